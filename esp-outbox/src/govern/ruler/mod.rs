//! Ruling on proposals.

pub(crate) mod escalations;

use std::fmt;
use std::sync::Arc;
use std::time::{Duration, Instant};

use esp_core::__private::{Opener, Subscriptions, Unopened, refuse_in_replay};
use esp_core::transport::Record;
use esp_core::{
    Access, Context, Draft, Envelope, Error, ErrorKind, Event, OwnedBy, Producer, Product,
};
use esp_core::{ProductContract, Proposes, Refusal, RulesOn, Ruling, Verdict};
use futures_util::future::BoxFuture;

use crate::consume::handler::{Assessment, Handler, HandlerError, guard};
use crate::consume::patience::{self, WAIT_FOR_MISSING};
use crate::publish::outbox::Outbox;
use crate::store::database::{Database, Session, Sql, Tx, sql};

/// How long an evaluator may take outside a consumer, which has a deadline of its own.
const DEADLINE: Duration = Duration::from_secs(30);

/// Decides whether proposals of type `P` are admissible. The policy is yours.
pub trait Evaluator<P, Db: Database>: Send + Sync + 'static {
    /// Rules on a proposal whose signature has been verified.
    ///
    /// `db` is in the transaction that enqueues the ruling. It may be called more than once for a
    /// proposal, and only a call that commits is published. An error is no verdict: the proposal
    /// is tried again as the error says.
    fn evaluate(
        &self,
        proposal: &Envelope<P>,
        db: &mut Db::Connection,
    ) -> impl Future<Output = Result<Ruling, HandlerError>> + Send;
}

type Evaluate<P, Db> = dyn for<'a> Fn(
        &'a Envelope<P>,
        &'a mut <Db as sqlx::Database>::Connection,
    ) -> BoxFuture<'a, Result<Ruling, HandlerError>>
    + Send
    + Sync;

/// Turns an [`Evaluator`]'s answers into signed rulings, and keeps what it escalates for a person.
///
/// Give it to [`ConsumerBuilder::assess`](crate::ConsumerBuilder::assess), or call
/// [`rule_on`](Self::rule_on) from a request handler. It is cheap to clone.
pub struct Ruler<P, Db: Database> {
    shared: Arc<RulerState<P, Db>>,
}

struct RulerState<P, Db: Database> {
    outbox: Outbox<Db>,
    opener: Opener,
    ruling_type: &'static str,
    evaluate: Box<Evaluate<P, Db>>,
    draft: Box<DraftRuling<P>>,
}

type Owner<E> = <<E as Event>::Product as Product>::Owner;
type DraftRuling<P> = dyn Fn(&Envelope<P>, Ruling) -> Draft + Send + Sync;

impl<P: Proposes, Db: Database> Ruler<P, Db> {
    /// A ruler whose rulings `producer` signs and publishes as `R`. It reads proposals under `access`.
    ///
    /// # Errors
    ///
    /// [`Config`](ErrorKind::Config) if the producer does not publish `R` or its deployment has no
    /// keyring, and [`Forbidden`](ErrorKind::Forbidden) if `P`'s product does not allow `access`,
    /// or is held more closely than `R`'s.
    pub fn new<R>(
        outbox: &Outbox<Db>,
        producer: &Producer<Owner<R>>,
        access: Access,
        evaluator: impl Evaluator<P, Db>,
    ) -> Result<Self, Error>
    where
        R: RulesOn<Action = P::Action> + OwnedBy<Owner<R>>,
    {
        Self::stand_in::<R>(outbox, producer, access, evaluator)
    }

    /// For the testkit, which plays the owners of products that are `consume_only`.
    #[doc(hidden)]
    pub fn stand_in<R: RulesOn<Action = P::Action>>(
        outbox: &Outbox<Db>,
        producer: &Producer<Owner<R>>,
        access: Access,
        evaluator: impl Evaluator<P, Db>,
    ) -> Result<Self, Error> {
        let mut subscriptions = Subscriptions::new(producer.deployment());
        subscriptions.add::<Envelope<P>>();
        subscriptions.access(access);
        let opener = producer
            .check_publishes::<R>()
            .and(check_keeps_close(
                P::CONTRACT.product(),
                R::CONTRACT.product(),
            ))
            .and_then(|()| subscriptions.finish());
        let evaluator = Arc::new(evaluator);
        let shared = RulerState {
            outbox: outbox.clone(),
            opener: opener
                .map_err(|error| error.during(format!("cannot rule on {}", P::CONTRACT.name())))?,
            ruling_type: R::CONTRACT.name(),
            evaluate: Box::new(move |proposal, db| {
                let evaluator = Arc::clone(&evaluator);
                Box::pin(async move { evaluator.evaluate(proposal, db).await })
            }),
            draft: drafter::<R, P, _>(producer.clone()),
        };
        Ok(Self {
            shared: Arc::new(shared),
        })
    }

    /// Verifies a proposal's record, evaluates it and enqueues the ruling. It returns the ruling's
    /// record too, for a gate in this process. Unlike a consumer, it rules on a proposal again.
    ///
    /// # Errors
    ///
    /// [`Invalid`](ErrorKind::Invalid) if the record is not a genuine `P`, and
    /// [`Handler`](ErrorKind::Handler) if the evaluator failed. Nothing is then published.
    pub async fn rule_on(&self, proposal: &Record) -> Result<Record, Error> {
        let proposal = self.open(proposal).await?.map_err(not_genuine)?;
        let mut session = Session::open(self.shared.outbox.pool()).await?;
        let mut tx = session.begin_for(DEADLINE).await?;
        self.note_ruled(&mut tx, &proposal).await?;
        let draft = guard(DEADLINE, self.assess(&proposal, &mut tx))
            .await
            .map_err(HandlerError::into_error)?;
        self.publish(tx, draft).await
    }

    /// Says whether this is the first ruling on the proposal.
    async fn note_ruled(
        &self,
        conn: &mut Db::Connection,
        proposal: &Envelope<P>,
    ) -> Result<bool, Error> {
        const NOTE: Sql = sql!(
            "INSERT INTO esp_ruled (ruling_type, proposal_source, proposal_id) VALUES ($1, $2, $3)"
            "ON CONFLICT DO NOTHING RETURNING proposal_id"
        );
        let event = proposal.metadata().identity();
        let args = [self.shared.ruling_type, event.source(), event.id()].map(Into::into);
        Ok(NOTE.row::<Db>(conn, &args).await?.is_some())
    }

    async fn assess(
        &self,
        proposal: &Envelope<P>,
        conn: &mut Db::Connection,
    ) -> Result<Draft, HandlerError> {
        let ruling = (self.shared.evaluate)(proposal, conn).await?;
        if ruling.verdict() == Verdict::Escalate {
            self.escalate(conn, proposal, ruling.reason()).await?;
        }
        Ok((self.shared.draft)(proposal, ruling))
    }

    async fn publish(&self, mut tx: Tx<'_, Db>, ruling: Draft) -> Result<Record, Error> {
        let sealed = ruling.seal().await?;
        self.shared
            .outbox
            .insert(&mut tx, std::slice::from_ref(&sealed))
            .await?;
        tx.commit().await?;
        self.shared.outbox.committed(std::slice::from_ref(&sealed));
        Ok(sealed.into_newest())
    }

    async fn open(&self, record: &Record) -> Result<Result<Envelope<P>, Refusal>, Error> {
        let open = || self.shared.opener.open_unplaced(record);
        let other_type = || {
            Refusal::new(
                esp_core::Reason::WrongClass,
                format!("it is no {}", P::CONTRACT.name()),
            )
        };
        Ok(
            match patience::open(open, Instant::now(), WAIT_FOR_MISSING).await {
                Ok(opened) => opened.into_input().ok_or_else(other_type),
                Err(unopened) => Err(Unopened::into_refusal(unopened)?.unwrap_or_else(other_type)),
            },
        )
    }
}

fn drafter<R, P, C>(producer: Producer<C>) -> Box<DraftRuling<P>>
where
    R: RulesOn<Action = P::Action>,
    P: Proposes,
    C: Context,
{
    Box::new(move |proposal, ruling| producer.ruling::<R, P>(proposal, ruling).erase())
}

/// A ruling carries its proposal, and a topic's readers see all of its bytes whatever their labels.
fn check_keeps_close(proposals: ProductContract, rulings: ProductContract) -> Result<(), Error> {
    let (allowed, offered) = (proposals.purposes(), rulings.purposes());
    let no_wider =
        allowed.is_empty() || (!offered.is_empty() && offered.iter().all(|p| allowed.contains(p)));
    if no_wider && rulings.classification() >= proposals.classification() {
        return Ok(());
    }
    let message = format!(
        "rulings carry their proposals, so {} must be at least {} and have no purpose that {} lacks",
        rulings.name(),
        proposals.classification(),
        proposals.name(),
    );
    Err(Error::new(ErrorKind::Forbidden, message))
}

fn not_genuine(refusal: Refusal) -> Error {
    Error::new(
        ErrorKind::Invalid,
        format!("the proposal is refused: {refusal}"),
    )
}

#[diagnostic::do_not_recommend]
impl<P: Proposes, Db: Database, S: Sync> Handler<Envelope<P>, Assessment<'_, Db, S>>
    for Ruler<P, Db>
{
    async fn handle(
        &self,
        proposal: &Envelope<P>,
        mut cx: Assessment<'_, Db, S>,
    ) -> Result<(), HandlerError> {
        // Under a new consumer name, every old proposal would otherwise get a second chance.
        let is_simulated = refuse_in_replay().is_err();
        if is_simulated || self.note_ruled(cx.db(), proposal).await? {
            let ruling = self.assess(proposal, cx.db()).await?;
            cx.emit(ruling);
        }
        Ok(())
    }
}

impl<P, Db: Database> Clone for Ruler<P, Db> {
    fn clone(&self) -> Self {
        Self {
            shared: Arc::clone(&self.shared),
        }
    }
}

impl<P, Db: Database> fmt::Debug for Ruler<P, Db> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Ruler")
            .field("rulings", &self.shared.ruling_type)
            .finish_non_exhaustive()
    }
}
