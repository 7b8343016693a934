//! Putting one record before the gate, in a transaction of its own.

use std::sync::Arc;
use std::time::Instant;

use esp_core::__private::refuse_in_replay;
use esp_core::transport::Record;
use esp_core::{Action, Error};

use super::case::Case;
use super::decide::COMMITTED_BY_MISTAKE;
use super::decision::Decision;
use super::{Ending, Gate, GateState};
use crate::consume::gate_step::GateRecovery;
use crate::consume::handler::HandlerError;
use crate::store::database::{Database, Session};

impl<A: Action, Db: Database> Gate<A, Db> {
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
    /// [recovering](Self::recover) or cannot read its log. In a replay it is [`Forbidden`](esp_core::ErrorKind::Forbidden).
    pub async fn submit(&self, record: &Record) -> Result<Ending, Error> {
        refuse_in_replay()?;
        let ending = submit(&self.shared, record).await;
        let action = A::CONTRACT.name();
        ending.map(|(_, ending)| ending).map_err(|error| {
            error
                .into_error()
                .during(format_args!("the gate of {action}"))
        })
    }
}

pub(super) async fn submit<A: Action, Db: Database>(
    gate: &Arc<GateState<A, Db>>,
    record: &Record,
) -> Result<(Case<A>, Ending), HandlerError> {
    submit_case(gate, || gate.prepare_case(record, None, Instant::now())).await
}

/// A recovery takes a while, so the case is prepared afresh after one.
pub(super) async fn submit_case<A: Action, Db: Database, F>(
    gate: &Arc<GateState<A, Db>>,
    prepare: impl Fn() -> F,
) -> Result<(Case<A>, Ending), HandlerError>
where
    F: Future<Output = Result<Case<A>, Error>>,
{
    gate.note_still_whole().await;
    let (case, decisions) = loop {
        let case = prepare().await.map_err(HandlerError::pause)?;
        if case.admits() {
            gate.catch_up().await.map_err(HandlerError::pause)?;
        }
        let mut session = Session::open(gate.outbox.pool())
            .await
            .map_err(HandlerError::ours)?;
        let mut tx = session
            .begin_for(gate.deadline)
            .await
            .map_err(HandlerError::ours)?;
        if let Some(decisions) = gate.decide_cases(&mut tx, &[&case]).await? {
            // A deferred constraint fails here, and that is the action's fault.
            tx.commit().await?;
            break (case, decisions);
        }
        drop(tx);
        drop(session);
        gate.get_past_fence().await.map_err(HandlerError::pause)?;
    };
    let is_cut_short = decisions.is_cut_short;
    match decisions.confirm().pop() {
        _ if is_cut_short => Err(HandlerError::retry(COMMITTED_BY_MISTAKE)),
        Some(Decision::Ended(ending)) => Ok((case, ending)),
        Some(Decision::Call(call)) => Ok((case, gate.call_outside(*call).await?)),
        None => Err(HandlerError::misrouted()),
    }
}
