//! What a ruler does when a proposal's timer is due.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use async_trait::async_trait;
use esp_core::__private::Emission;
use esp_core::{End, Error, ErrorKind, Proposes, Ruling};

use super::Ruler;
use super::assess::{DISMISS_ERASED, END_ESCALATION, RULE_AGAIN};
use super::handle::DEADLINE;
use crate::consume::handler::{HandlerError, guard};
use crate::publish::outbox::Outbox;
use crate::publish::timers::firing::{Sealed, SetsTimers, TimerJobs, TimerWork};
use crate::publish::timers::table::{self, TimerRow, Wanted};
use crate::store::database::{Database, Session};

impl<P: Proposes, Db: Database> Sealed for Ruler<P, Db> {}

impl<P: Proposes, Db: Database> SetsTimers<Db> for Ruler<P, Db> {
    fn timer_jobs(&self, _: &Outbox<Db>) -> TimerJobs {
        TimerJobs(vec![Arc::new(self.clone())])
    }
}

#[async_trait]
impl<P: Proposes, Db: Database> TimerWork for Ruler<P, Db> {
    async fn claim(&self) -> Result<Vec<TimerRow>, Error> {
        if self.shared.polls.fetch_add(1, Relaxed).is_multiple_of(64) {
            self.time_old_escalations().await?;
        }
        let wanted = Wanted {
            kinds: std::slice::from_ref(&self.shared.kind),
            ahead: self.shared.opener.clock.ahead(),
            most: 16,
            lease: DEADLINE,
        };
        table::claim(self.shared.outbox.pool(), wanted).await
    }

    async fn fire(&self, due: Vec<TimerRow>) -> Result<(), Error> {
        for timer in &due {
            if let Err(error) = self.act_on(timer).await {
                timer
                    .note_failure(self.shared.outbox.pool(), format!("{error:#}"))
                    .await;
            }
        }
        Ok(())
    }
}

impl<P: Proposes, Db: Database> Ruler<P, Db> {
    async fn time_old_escalations(&self) -> Result<(), Error> {
        let mut session = Session::open(self.shared.outbox.pool()).await?;
        let mut tx = session.begin().await?;
        for entry in self.take_untimed(&mut tx).await? {
            let waiting = (&entry.proposal, &entry.record);
            self.set_timer(&mut tx, waiting, END_ESCALATION, entry.deadline)
                .await?;
        }
        tx.commit().await
    }

    async fn act_on(&self, timer: &TimerRow) -> Result<(), Error> {
        let unreadable = || Error::new(ErrorKind::Invalid, "its proposal can no longer be read");
        let record = timer.records.first().ok_or_else(unreadable)?;
        let (proposal, fault) = match self.open(record).await? {
            Ok(proposal) => (proposal, None),
            Err(refusal) => (
                self.open_to_end(record).await?.ok_or_else(unreadable)?,
                Some(refusal),
            ),
        };
        let event = proposal.metadata().identity();
        let mut session = Session::open(self.shared.outbox.pool()).await?;
        let mut tx = session.begin_for(DEADLINE).await?;
        // The queue's row comes before the timer's, as it does for whoever decides.
        let was_queued = timer.purpose != RULE_AGAIN && self.dequeue(&mut tx, event).await?;
        if table::take::<Db>(&mut tx, &[timer]).await?.is_empty() {
            return Ok(());
        }
        let undecided =
            |end, why: &str| (self.shared.draft)(&proposal, Ruling::undecided(end, why));
        let draft = match (&*timer.purpose, fault) {
            (RULE_AGAIN, None) => {
                let assessed = guard(DEADLINE, self.assess(&mut tx, &proposal, false)).await;
                assessed.map_err(HandlerError::into_error)?
            }
            (RULE_AGAIN, Some(fault)) => {
                undecided(End::Dismissed, &format!("it no longer verifies: {fault}"))
            }
            (DISMISS_ERASED, _) => undecided(End::Dismissed, "its subject was erased"),
            // A replica of release 0.1.0 has decided it, and left the timer.
            (END_ESCALATION, _) if !was_queued => return tx.commit().await,
            (END_ESCALATION, _) => undecided(End::Expired, "nobody decided before its deadline"),
            _ => undecided(
                End::Expired,
                "the information that it lacked did not come in time",
            ),
        };
        let draft = Emission::new(&self.shared.kind, event).identify(draft);
        self.publish(tx, draft).await.map(drop)
    }
}
