//! The ways in which a proposal reaches a ruler.

use esp_core::__private::refuse_in_replay;
use esp_core::transport::Record;
use esp_core::{Envelope, Error, Proposes, Retraction, Wraps};

use super::Ruler;
use super::handle::{DEADLINE, not_genuine};
use crate::consume::handler::{Assessment, Handler, HandlerError, Reaction, guard};
use crate::publish::timers::firing::{SetsTimers, TimerJobs};
use crate::store::database::{Database, Session};

impl<P: Proposes, Db: Database> Ruler<P, Db> {
    /// Verifies a proposal's record, evaluates it and enqueues the ruling. It returns the ruling's
    /// record too, for a gate in this process. Unlike a consumer, it rules on a proposal again.
    ///
    /// # Errors
    ///
    /// [`Invalid`](esp_core::ErrorKind::Invalid) if the record is not a genuine `P` or uses a field
    /// that `P` lacks, and [`Handler`](esp_core::ErrorKind::Handler) if the evaluator failed. Nothing
    /// is then published.
    pub async fn rule_on(&self, proposal: &Record) -> Result<Record, Error> {
        let proposal = self.open(proposal).await?.map_err(not_genuine)?;
        let mut session = Session::open(self.shared.outbox.pool()).await?;
        let mut tx = session.begin_for(DEADLINE).await?;
        let is_first = self
            .note_ruled(&mut tx, proposal.metadata().identity())
            .await?;
        let draft = guard(DEADLINE, self.assess(&mut tx, &proposal, is_first)).await;
        self.publish(tx, draft.map_err(HandlerError::into_error)?)
            .await
    }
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
        if refuse_in_replay().is_err() {
            // A simulation asks what the policy would say, however old the proposal is.
            let ruling = (self.shared.evaluate)(proposal, cx.db()).await?;
            cx.emit((self.shared.draft)(proposal, ruling));
        } else if self
            .note_ruled(cx.db(), proposal.metadata().identity())
            .await?
        {
            // Under a new consumer name, every old proposal would otherwise get a second chance.
            let ruling = self.assess(cx.db(), proposal, true).await?;
            cx.emit(ruling);
        }
        Ok(())
    }

    fn timers_to_fire(&self) -> TimerJobs {
        self.timer_jobs(&self.shared.outbox)
    }
}

/// Takes a retracted proposal off the queue, and keeps one that has yet to arrive from a ruling.
#[diagnostic::do_not_recommend]
impl<P, W, Db, S> Handler<Envelope<W>, Reaction<'_, Db, S>> for Ruler<P, Db>
where
    P: Proposes,
    W: Wraps<Content = Retraction<P>>,
    Db: Database,
    S: Sync,
{
    async fn handle(
        &self,
        retraction: &Envelope<W>,
        mut cx: Reaction<'_, Db, S>,
    ) -> Result<(), HandlerError> {
        let proposal = retraction.data().content().original();
        self.note_ruled(cx.db(), proposal).await?;
        Ok(self.stop_waiting(cx.db(), proposal).await?)
    }
}
