//! Undoing the intent of a call that was never sent, and setting a timer to try its ruling again.

use std::time::Duration;

use chrono::{DateTime, Utc};
use esp_core::{Action, Error};
use tokio::time::{Instant, sleep};

use super::budget::accounts;
use super::calls::TIME_TO_RECORD;
use super::case::RuledProposal;
use super::decision::DueCall;
use super::holds::IfHookFails;
use super::ledger::{self, Change, OfKey};
use super::{Attempt, Denial, GateState, Outcome, attempts};
use crate::backoff::Backoff;
use crate::publish::timers::table::{OURS, TimerRow, key_for, new_token};
use crate::store::database::{Database, Session};

/// The kind of a gate's timers for such rulings.
pub(super) fn unsent_kind<A: Action>() -> String {
    format!("{OURS}call {}", A::CONTRACT.name())
}

/// Sets the timer that puts a ruling before the gate again.
pub(super) async fn call_later<A: Action, Db: Database>(
    conn: &mut Db::Connection,
    ruled: &RuledProposal<A>,
    now: DateTime<Utc>,
) -> Result<(), Error> {
    let (kind, ruling) = (unsent_kind::<A>(), ruled.ruling());
    let waited = (now - ruling.recorded_at()).to_std().unwrap_or_default();
    let timer = TimerRow {
        key: key_for(&kind, ruling.identity()),
        kind,
        purpose: "call".into(),
        token: new_token(),
        records: vec![ruled.record().clone()],
        due: now + (waited / 4).clamp(Duration::from_secs(1), Duration::from_secs(30)),
    };
    timer.set::<Db>(conn).await
}

impl<A: Action, Db: Database> GateState<A, Db> {
    /// Gives `None` if that cannot be done, and the call is to be recorded as failed.
    pub(super) async fn put_off(&self, call: &DueCall<A>, answer: &Outcome) -> Option<Attempt> {
        let (began, mut failures) = (Instant::now(), 0);
        loop {
            match self.try_put_off(call, answer).await {
                Ok(attempt) => return attempt,
                Err(error) if error.is_retryable() && began.elapsed() < TIME_TO_RECORD / 3 => {
                    failures += 1
                }
                Err(error) => {
                    tracing::warn!(
                        action = A::CONTRACT.name(),
                        "a call that was not sent will not be tried again: {error:#}"
                    );
                    return None;
                }
            }
            sleep(Backoff::OUTAGE.after(failures)).await;
        }
    }

    async fn try_put_off(
        &self,
        call: &DueCall<A>,
        answer: &Outcome,
    ) -> Result<Option<Attempt>, Error> {
        let (about, ruling) = (call.execution.about(), &call.execution.ruling);
        let mut session = Session::open(self.outbox.pool()).await?;
        let mut tx = session.begin().await?;
        ledger::lock::<A, Db>(&mut tx, [&about]).await?;
        let snapshot = ledger::read_facts::<A, Db>(&mut tx, &[&about], false).await?;
        let of_key = OfKey::read::<A, Db>(&mut tx, &call.execution.business_key).await?;
        // A proposal that was closed during the call has yet to end, and does so by failing.
        let is_open = snapshot.facts.iter().all(|it| !it.proposal_closed);
        match of_key.under(ruling) {
            // An earlier commit of this went through unconfirmed, or the database has gone back.
            None => {}
            Some(later) if later.follows(call.execution.try_id()) => {}
            Some(own) if own.awaits_its_answer && is_open => {
                accounts::release::<Db>(&mut tx, vec![own.id]).await?;
                if own.is_reserved {
                    // The proposal has not ended, so nothing is published.
                    self.settle_holds(&mut tx, &Change::new(own, answer), true, IfHookFails::Stop)
                        .await?;
                }
                ledger::give_back::<A, Db>(&mut tx, own).await?;
            }
            Some(_) => return tx.commit().await.map(|()| None),
        }

        call_later::<A, Db>(&mut tx, &call.ruled, self.opener.clock.at(snapshot.now())).await?;
        let attempt =
            attempts::log::<A, Db>(&mut tx, &about, &Denial::NotSent.because(&answer.detail))
                .await?;
        tx.commit().await?;
        self.calls.call_off(call.execution.try_id());
        Ok(Some(attempt))
    }
}
