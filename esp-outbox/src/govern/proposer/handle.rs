//! Making a proposal once, and waiting for what comes of it.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use chrono::Utc;
use esp_core::__private::avro::{self, JsonForm};
use esp_core::__private::check_text;
use esp_core::{Action, Draft, End, Ends, Error, ErrorKind, Event, OwnedBy, Producer, Product};
use esp_core::{ProposedAction, Proposes, RulesOn, class};
use tokio::sync::Semaphore;
use tokio::time::timeout;

use super::content::Content;
use super::follow::{News, Subscribe, subscribe};
use super::table::{self, Request};
use super::{Caller, Proposal, ProposalRequest, Proposed, State};
use crate::backoff::{Backoff, bounded};
use crate::consume::consumer::ConsumerBuilder;
use crate::govern::gate::ExecutionState;
use crate::keys::handle::Keys;
use crate::publish::outbox::Outbox;
use crate::store::database::{Database, Session};

/// Proposes actions of type `A` for [`Caller`]s, and remembers each proposal until 30 days after its end.
///
/// It needs a relay, a consumer that [follows](crate::ConsumerBuilder::follow) it, and a gate that publishes
/// [ends](crate::gate::GateBuilder::ends). It is cheap to clone.
///
/// ```
/// # include!(concat!(env!("CARGO_MANIFEST_DIR"), "/../tests/doctests.rs"));
/// # #[tokio::main] async fn main() -> Done {
/// # let (mut sandbox, outbox, deployment) = sandbox().await?;
/// # let support = producer(&sandbox, "support").await?;
/// use esp_outbox::proposer::{Caller, ProposalRequest, Proposed, Proposer};
///
/// let refunds = Proposer::new::<RefundProposed, RefundRuled, RefundEnded>(&outbox, &support)?;
/// let caller = Caller::new(Actor::ai_agent("helper"), None);
/// let propose = |cents| refunds.propose(&caller, ProposalRequest::new(Refund { order_id: 7, cents }, "It came late."));
///
/// assert!(matches!(propose(500).await?, Proposed::New(_)));
/// assert!(matches!(propose(500).await?, Proposed::Repeat(_)));
/// assert!(matches!(propose(900).await?, Proposed::Conflict(_)));
/// # Ok(()) }
/// ```
pub struct Proposer<A: Action, Db: Database> {
    outbox: Outbox<Db>,
    subscribe: Subscribe<Db>,
    news: Arc<News>,
    /// However many callers wait, they take few of the pool's connections.
    polling: Arc<Semaphore>,
    form: Arc<JsonForm<A>>,
    draft: Arc<dyn Fn(ProposedAction<A>) -> Draft + Send + Sync>,
    keys: Option<Keys>,
    has_personal_fields: bool,
    max_open: usize,
}

type Owner<E> = <<E as Event>::Product as Product>::Owner;

impl<A: Action, Db: Database> Proposer<A, Db> {
    /// A proposer whose proposals `producer` signs as `P`, and which hears of them by the rulings `R` and the ends `E`.
    ///
    /// # Errors
    ///
    /// [`Config`](ErrorKind::Config) if the producer does not publish `P`.
    pub fn new<P, R, E>(outbox: &Outbox<Db>, producer: &Producer<Owner<P>>) -> Result<Self, Error>
    where
        P: Proposes<Action = A, Class = class::ProposedAction> + OwnedBy<Owner<P>>,
        R: RulesOn<Action = A, Class: class::Fact>,
        E: Ends<Action = A, Class: class::Fact>,
    {
        producer.check_publishes::<P>()?;
        let unusable = |error: avro::Error| Error::new(ErrorKind::Config, error.to_string());
        let (producer, form) = (producer.clone(), JsonForm::new().map_err(unusable)?);
        Ok(Self {
            outbox: outbox.clone(),
            subscribe: subscribe::<R, E, Db>,
            news: Arc::new(News::new()),
            polling: Arc::new(Semaphore::new(2)),
            form: Arc::new(form),
            keys: None,
            has_personal_fields: avro::Schema::of::<A>()
                .map_err(unusable)?
                .has_personal_fields(),
            draft: Arc::new(move |proposal| producer.event(P::wrap(proposal)).erase()),
            max_open: 100,
        })
    }

    /// Sets how many of one actor's proposals may have no end yet, over all replicas. The default is 100.
    #[must_use]
    pub fn max_open(mut self, count: usize) -> Self {
        self.max_open = count.max(1);
        self
    }

    /// Gives it the keys of the action's [`Personal`](esp_core::Personal) fields, which such an action needs: a
    /// repeated call has other ciphertexts, so it is compared as plaintext.
    #[must_use]
    pub fn keys(mut self, keys: &Keys) -> Self {
        self.keys = Some(keys.clone());
        self
    }

    /// Those keys, or `None` if the action has no personal field.
    ///
    /// # Errors
    ///
    /// [`Config`](ErrorKind::Config) if it has one, and the proposer was given no keys.
    pub fn action_keys(&self) -> Result<Option<&Keys>, Error> {
        let lacking = || {
            Error::new(
                ErrorKind::Config,
                "the action has personal fields, so its proposer needs `.keys(..)`",
            )
        };
        self.has_personal_fields
            .then(|| self.keys.as_ref().ok_or_else(lacking))
            .transpose()
    }

    /// Enqueues a signed proposal, unless the caller has one under the action's business key.
    ///
    /// A repeat cannot be told from a wish to try again, so that takes [`ProposalRequest::replaces`]. Whatever became
    /// of a call, it is therefore safe to make the same one again.
    ///
    /// # Errors
    ///
    /// [`Invalid`](ErrorKind::Invalid) if the proposal cannot be published. After any other, it may have been made.
    pub async fn propose(
        &self,
        caller: &Caller,
        request: ProposalRequest<A>,
    ) -> Result<Proposed<A>, Error> {
        let ProposalRequest {
            action,
            rationale,
            replaces,
        } = request;
        let invalid = |error: avro::Error| Error::new(ErrorKind::Invalid, error.to_string());
        let keys = self.action_keys()?;
        let request = Request::new(&self.form, caller, &action).map_err(invalid)?;
        let content = Content::of(&self.form, keys, &action).await?;
        let draft =
            (self.draft)(ProposedAction::new(action, rationale)).actor(caller.actor.clone());
        // The signer may be remote, so it is not called under the lock.
        let sealed = [caller
            .person
            .iter()
            .fold(draft, Draft::on_behalf_of)
            .seal()
            .await?];

        let mut session = Session::open(self.outbox.pool()).await?;
        let mut tx = session.begin().await?;
        match request.lock::<Db>(&mut tx).await? {
            Some(latest)
                if latest.state.is_replaceable() && replaces.as_ref() == Some(&latest.id) =>
            {
                request.retire_latest::<Db>(&mut tx).await?;
            }
            Some(latest) => {
                tx.commit().await?;
                return Ok(match &latest.action {
                    Some(earlier)
                        if content.repeats(&Content::of(&self.form, keys, earlier).await?) =>
                    {
                        Proposed::Repeat(latest)
                    }
                    None if latest.is_erased => Proposed::Repeat(latest),
                    _ => Proposed::Conflict(latest),
                });
            }
            None => {}
        }
        let Some(proposal) = request
            .insert::<Db>(&mut tx, &sealed[0], self.max_open)
            .await?
        else {
            return Ok(Proposed::TooManyOpen {
                limit: self.max_open,
            });
        };
        self.outbox.insert(&mut tx, &sealed).await?;
        tx.commit().await?;
        self.outbox.committed(&sealed);
        Ok(Proposed::New(proposal))
    }

    /// The caller's own proposal with this id.
    ///
    /// # Errors
    ///
    /// If the database is unavailable.
    pub async fn find(&self, caller: &Caller, id: &str) -> Result<Option<Proposal<A>>, Error> {
        match check_text("id", id) {
            Ok(()) => table::find(self.outbox.pool(), &self.form, caller, id).await,
            Err(_) => Ok(None),
        }
    }

    /// Waits until a proposal has ended or waits for people, or else for `at_most`. It gives the latest
    /// state that it could read.
    pub async fn wait(
        &self,
        caller: &Caller,
        mut proposal: Proposal<A>,
        at_most: Duration,
    ) -> Proposal<A> {
        /// For the commit that follows the news, and for news that another replica gets.
        const POLL: Backoff = Backoff {
            first: Duration::from_micros(500),
            longest: Duration::from_millis(250),
        };
        /// With no news, the first look comes after about 60 ms.
        const QUIET: u32 = 7;
        let (mut news, mut polls) = (self.news.of(&proposal.id).subscribe(), QUIET);
        let watch = async {
            while !matches!(proposal.state, State::Ended(_) | State::Escalated) {
                polls = polls.saturating_add(1);
                if timeout(POLL.after(polls), news.changed()).await.is_ok() {
                    polls = 0;
                    let executed = news.borrow_and_update().clone();
                    if let Some(executed) = executed.filter(|it| it.proposal == proposal.id) {
                        (proposal.state, proposal.execution) =
                            (State::Ended(End::Executed), Some(ExecutionState::Committed));
                        (proposal.detail, proposal.updated_at) = (executed.detail, Utc::now());
                        return;
                    }
                }
                let _turn = self.polling.acquire().await;
                match self.find(caller, &proposal.id).await {
                    Ok(Some(newer)) => proposal = newer,
                    Ok(None) => {}
                    Err(error) => tracing::debug!("cannot read a proposal's state: {error:#}"),
                }
            }
        };
        timeout(bounded(at_most), watch).await.ok();
        proposal
    }
}

impl<Db: Database, S: Send + Sync + 'static> ConsumerBuilder<Db, S> {
    /// Reads the rulings and the ends of a proposer's proposals, for it to answer with. The consumer must be on
    /// the proposer's database.
    pub fn follow<A: Action>(self, proposer: &Proposer<A, Db>) -> Self {
        let pool = proposer.outbox.pool().clone();
        self.with_state(Arc::clone(&proposer.news), proposer.subscribe)
            .add_chore(Arc::new(move || {
                let pool = pool.clone();
                Box::pin(async move { table::forget_old(&pool, A::CONTRACT.name()).await })
            }))
    }
}

impl<A: Action, Db: Database> Clone for Proposer<A, Db> {
    fn clone(&self) -> Self {
        Self {
            outbox: self.outbox.clone(),
            news: Arc::clone(&self.news),
            polling: Arc::clone(&self.polling),
            form: Arc::clone(&self.form),
            draft: Arc::clone(&self.draft),
            keys: self.keys.clone(),
            ..*self
        }
    }
}

impl<A: Action, Db: Database> fmt::Debug for Proposer<A, Db> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Proposer")
            .field("action", &A::CONTRACT.name())
            .finish_non_exhaustive()
    }
}
