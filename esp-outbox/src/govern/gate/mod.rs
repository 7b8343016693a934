//! The gate: the only way from a proposal to a consequence.
//!
//! A [`Gate`] guards one action for the context that executes it. It takes a signed ruling, and
//! lends a [`Permit`] or an [`OutsidePermit`] only if all of this holds: the ruling and the
//! proposal inside it verify; the ruler is trusted and is not the proposer; the verdict is
//! admissible and every condition is known and met; neither has expired; the executor's own
//! re-check passes; and the ledger has no execution under the action's business key.

mod attempts;
mod builder;
mod case;
mod decide;
mod denial;
mod execution;
mod ledger;
mod outside;
mod permit;
mod recovery;
mod rules;
mod settle;

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use esp_core::__private::{Opener, Settlement, refuse_in_replay};
use esp_core::transport::Record;
use esp_core::{Action, Draft, Error, EventContract, OwnedBy, Producer, Refusal, Settles};

pub use attempts::Attempt;
pub use builder::GateBuilder;
pub use denial::Denial;
pub use execution::{Execution, ExecutionState, Outcome};
pub use permit::{Check, Execute, OutsidePermit, Permit};
pub(crate) use recovery::Recover;
pub use settle::Resolver;

use crate::consume::handler::HandlerError;
use crate::publish::outbox::Outbox;
use crate::store::database::Database;

/// Executes action `A` at most once for each business key, and only on an admissible ruling.
///
/// Give it to [`ConsumerBuilder::execute`](crate::ConsumerBuilder::execute), or call
/// [`submit`](Self::submit) from a request handler, or both. It is cheap to clone.
pub struct Gate<A: Action, Db: Database> {
    pub(crate) shared: Arc<GateState<A, Db>>,
}

pub(crate) struct GateState<A: Action, Db: Database> {
    outbox: Outbox<Db>,
    opener: Opener,
    /// By the opener's route.
    pub(crate) sources: Vec<case::Source<A>>,
    conditions: Vec<decide::ConditionCheck<A, Db>>,
    recheck: decide::Recheck<A, Db>,
    effect: decide::Effect<A, Db>,
    announce: Box<dyn Fn(Settlement) -> Draft + Send + Sync>,
    deadline: Duration,
    outcomes: recovery::Outcomes,
    calls: recovery::Calls,
    fence: recovery::Fence,
}

/// How the gate answered.
#[derive(Debug, Clone)]
#[must_use = "the gate may have denied it"]
pub enum Ending {
    /// It lent a permit. The execution's state says what came of that, which may be a failure.
    Executed(Box<Execution>),
    /// It lent none, and logged this attempt.
    Denied(Box<Attempt>),
}

impl<A: Action, Db: Database> Gate<A, Db> {
    /// Starts to describe the gate whose outcomes `executor` publishes as `O`.
    pub fn builder<O>(outbox: &Outbox<Db>, executor: &Producer<A::Executor>) -> GateBuilder<A, Db>
    where
        O: Settles<Action = A> + OwnedBy<A::Executor>,
    {
        GateBuilder::new::<O>(outbox.clone(), executor.clone())
    }

    /// Puts a ruling, or a proposal's retraction, before the gate. The record's topic is ignored.
    ///
    /// The gate uses a transaction of its own. Submitting a record again is safe. If the future is
    /// dropped during an outside call, that execution is in doubt.
    ///
    /// # Errors
    ///
    /// A denial is not an error. After an error, submit the record again:
    /// [`Handler`](esp_core::ErrorKind::Handler) means that a check or the execution failed and was
    /// rolled back, and [`Unavailable`](esp_core::ErrorKind::Unavailable) may mean that the gate is
    /// [recovering](Self::recover). In a replay it is [`Forbidden`](esp_core::ErrorKind::Forbidden).
    pub async fn submit(&self, record: &Record) -> Result<Ending, Error> {
        refuse_in_replay()?;
        let ending = self.shared.submit(record).await;
        ending.map_err(|error| {
            error
                .into_error()
                .during(format_args!("the gate of {}", A::CONTRACT.name()))
        })
    }
}

impl<A: Action, Db: Database> Clone for Gate<A, Db> {
    fn clone(&self) -> Self {
        Self {
            shared: Arc::clone(&self.shared),
        }
    }
}

impl<A: Action, Db: Database> fmt::Debug for Gate<A, Db> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Gate")
            .field("action", &A::CONTRACT.name())
            .finish_non_exhaustive()
    }
}

/// A gate with its action forgotten, as a consumer holds it.
#[async_trait]
pub(crate) trait AnyGate<Db: Database>: Recover {
    fn action(&self) -> &'static str;

    async fn take(&self, record: &Record) -> Result<(), HandlerError>;

    /// Logs a record that the consumer refused before it got here, if it was meant for this gate.
    async fn note_refusal(
        &self,
        conn: &mut Db::Connection,
        record: &Record,
        refusal: &Refusal,
    ) -> Result<(), Error>;
}

#[async_trait]
impl<A: Action, Db: Database> AnyGate<Db> for GateState<A, Db> {
    fn action(&self) -> &'static str {
        A::CONTRACT.name()
    }

    async fn take(&self, record: &Record) -> Result<(), HandlerError> {
        match self.submit(record).await? {
            // As a dead letter it can be redriven, once the gate has the key or the type it lacks.
            Ending::Denied(attempt) if attempt.may_mend => {
                Err(HandlerError::reject(attempt.detail))
            }
            Ending::Denied(_) | Ending::Executed(_) => Ok(()),
        }
    }

    async fn note_refusal(
        &self,
        conn: &mut Db::Connection,
        record: &Record,
        refusal: &Refusal,
    ) -> Result<(), Error> {
        let claimed = record.headers().get("ce_type");
        let is_claimed = |contract: EventContract| claimed == Some(contract.name().as_bytes());
        if self
            .sources
            .iter()
            .any(|source| is_claimed(source.contract))
        {
            attempts::log::<A, Db>(
                conn,
                &case::About::default(),
                &denial::Denied::not_genuine(refusal),
            )
            .await?;
        }
        Ok(())
    }
}
