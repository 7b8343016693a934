//! What a ruler is made of.

use std::fmt;
use std::sync::Arc;
use std::sync::atomic::AtomicU32;
use std::time::{Duration, Instant};

use chrono::{DateTime, Utc};
use esp_core::__private::{Opener, Subscriptions, Unopened};
use esp_core::transport::Record;
use esp_core::{Access, Context, Draft, Envelope, Error, ErrorKind, Event, Metadata, OwnedBy};
use esp_core::{Producer, Product, Proposes, Refusal, RulesOn, Ruling};
use futures_util::future::BoxFuture;

use crate::backoff::bounded;
use crate::consume::gate_step::AWAITS_UPGRADE;
use crate::consume::handler::HandlerError;
use crate::consume::patience::{self, WAIT_FOR_MISSING};
use crate::govern::closeness::check_keeps_close;
use crate::publish::outbox::Outbox;
use crate::publish::timers::table::OURS;
use crate::store::database::{Database, Tx};

/// Follows `OURS` in the kind of a ruler's timers.
pub(crate) const RULER_KIND: &str = "ruler ";

/// How long an evaluator may take outside a consumer, which has a deadline of its own.
pub(super) const DEADLINE: Duration = Duration::from_secs(30);

/// How fast a proposer's clock may be, where the age of its proposals is capped.
const MOST_AHEAD: Duration = Duration::from_secs(300);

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
/// It refuses an expired proposal without asking the evaluator.
///
/// Give it to [`ConsumerBuilder::assess`](crate::ConsumerBuilder::assess), or call
/// [`rule_on`](Self::rule_on) from a request handler. It is cheap to clone.
///
/// ```
/// # include!(concat!(env!("CARGO_MANIFEST_DIR"), "/../tests/doctests.rs"));
/// # #[tokio::main] async fn main() -> Done {
/// # let (mut sandbox, outbox, deployment) = sandbox().await?;
/// # let risk = producer(&sandbox, "risk").await?;
/// struct RefundPolicy;
///
/// impl Evaluator<RefundProposed, Sqlite> for RefundPolicy {
///     async fn evaluate(&self, proposal: &Envelope<RefundProposed>, _: &mut sqlx::SqliteConnection) -> Result<Ruling, HandlerError> {
///         Ok(match proposal.data().0.action().cents {
///             1..=2000 => Ruling::admissible("refunds/1", "It is small.", Duration::from_secs(600)),
///             _ => Ruling::escalate("refunds/1", "A person decides any other."),
///         })
///     }
/// }
///
/// let ruler = Ruler::new::<RefundRuled>(&outbox, &risk, Access::default(), RefundPolicy)?;
/// sandbox.add(&Consumer::builder("risk", &outbox, &deployment).assess(ruler).build()?);
///
/// let rulings = sandbox.given([refund(7, 5000)]).await?.events::<RefundRuled>()?;
/// assert_eq!(rulings[0].data().0.verdict(), Verdict::Escalate);
/// # Ok(()) }
/// ```
pub struct Ruler<P, Db: Database> {
    pub(super) shared: Arc<RulerState<P, Db>>,
    max_proposal_age: Option<Duration>,
}

pub(super) struct RulerState<P, Db: Database> {
    pub(super) outbox: Outbox<Db>,
    pub(super) opener: Opener,
    pub(super) ruling_type: &'static str,
    pub(super) classification: esp_core::Classification,
    /// Of its timers.
    pub(super) kind: String,
    /// How often it has looked for those that are due.
    pub(super) polls: AtomicU32,
    pub(super) evaluate: Box<Evaluate<P, Db>>,
    pub(super) draft: Box<DraftRuling<P>>,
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
                "rulings carry their proposals",
            ))
            .and_then(|()| subscriptions.finish());
        let evaluator = Arc::new(evaluator);
        let shared = RulerState {
            outbox: outbox.clone(),
            opener: opener
                .map_err(|error| error.during(format!("cannot rule on {}", P::CONTRACT.name())))?,
            ruling_type: R::CONTRACT.name(),
            classification: R::CONTRACT.product().classification(),
            kind: format!(
                "{OURS}{RULER_KIND}{} {}",
                R::CONTRACT.name(),
                P::CONTRACT.name()
            ),
            polls: AtomicU32::new(0),
            evaluate: Box::new(move |proposal, db| {
                let evaluator = Arc::clone(&evaluator);
                Box::pin(async move { evaluator.evaluate(proposal, db).await })
            }),
            draft: drafter::<R, P, _>(producer.clone()),
        };
        Ok(Self {
            shared: Arc::new(shared),
            max_proposal_age: None,
        })
    }

    /// Caps the life of every proposal at `age` from when it was made, whatever expiry its proposer
    /// gave it. Rulings and escalations end by then too. One that is dated over five minutes ahead is refused.
    ///
    /// # Errors
    ///
    /// [`Config`](ErrorKind::Config) if `age` is under a second.
    pub fn max_proposal_age(mut self, age: Duration) -> Result<Self, Error> {
        if age < Duration::from_secs(1) {
            return Err(Error::new(
                ErrorKind::Config,
                "`max_proposal_age` must be at least a second",
            ));
        }
        self.max_proposal_age = Some(age);
        Ok(self)
    }

    pub(super) fn now(&self) -> DateTime<Utc> {
        self.shared.opener.clock.at(Utc::now())
    }

    /// When a proposal expires, by its own word or by the ruler's cap.
    pub(super) fn expiry_of(&self, proposal: &Metadata) -> Option<DateTime<Utc>> {
        let made = proposal.recorded_at().min(self.now());
        let capped = self.max_proposal_age.map(|age| made + bounded(age));
        capped.into_iter().chain(proposal.expires_at()).min()
    }

    /// Whether its date would get it round the cap.
    pub(super) fn is_dated_ahead(&self, proposal: &Metadata) -> bool {
        self.max_proposal_age.is_some() && proposal.recorded_at() > self.now() + MOST_AHEAD
    }

    /// Opens a stored proposal that must be ended, whether or not its key is still good.
    pub(super) async fn open_to_end(&self, record: &Record) -> Result<Option<Envelope<P>>, Error> {
        match self.shared.opener.danger_open_unverified(record).await {
            Ok(opened) => Ok(opened.into_input()),
            Err(unopened) => unopened.into_refusal().map(|_| None),
        }
    }

    /// Fails if the proposal says something that this build's type has no place for.
    pub(super) async fn check_reads_all(&self, proposal: &Envelope<P>) -> Result<(), Error> {
        match self.shared.opener.unread_field(proposal.record()).await {
            Ok(None) => Ok(()),
            Ok(Some(field)) => {
                let version = proposal.metadata().version();
                let message = format!(
                    "{AWAITS_UPGRADE}: this ruler cannot read the field `{field}` of version {version} of {}",
                    P::CONTRACT.name()
                );
                Err(Error::new(ErrorKind::Invalid, message))
            }
            Err(unopened) => unopened
                .into_refusal()?
                .map_or(Ok(()), |it| Err(not_genuine(it))),
        }
    }

    pub(super) async fn publish(&self, mut tx: Tx<'_, Db>, ruling: Draft) -> Result<Record, Error> {
        let sealed = ruling.seal().await?;
        self.shared
            .outbox
            .insert(&mut tx, std::slice::from_ref(&sealed))
            .await?;
        tx.commit().await?;
        self.shared.outbox.committed(std::slice::from_ref(&sealed));
        Ok(sealed.into_newest())
    }

    pub(super) async fn open(
        &self,
        record: &Record,
    ) -> Result<Result<Envelope<P>, Refusal>, Error> {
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

pub(super) fn not_genuine(refusal: Refusal) -> Error {
    Error::new(
        ErrorKind::Invalid,
        format!("the proposal is refused: {refusal}"),
    )
}

impl<P, Db: Database> Clone for Ruler<P, Db> {
    fn clone(&self) -> Self {
        Self {
            shared: Arc::clone(&self.shared),
            max_proposal_age: self.max_proposal_age,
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
