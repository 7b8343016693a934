//! Making one ruling, and writing down what follows from it.

use std::time::Duration;

use chrono::{DateTime, Utc};
use esp_core::transport::Record;
use esp_core::{
    Action, Draft, End, Envelope, Error, ErrorKind, EventRef, Proposes, Ruling, Verdict,
};

use super::Ruler;
use super::queue::{LONGEST_WAIT, Queued};
use crate::backoff::bounded;
use crate::consume::handler::HandlerError;
use crate::publish::timers::table::{self, TimerRow, key_for, new_token};
use crate::store::database::{Database, Sql, sql};

/// The purposes of a proposal's timer.
pub(super) const RULE_AGAIN: &str = "rule again";
pub(super) const EXPIRE: &str = "expire";
pub(super) const END_ESCALATION: &str = "end escalation";
pub(crate) const DISMISS_ERASED: &str = "dismiss erased";

/// Among the proposals that were ruled on, a closed business key has this for its source.
const KEY: &str = "key";

impl<P: Proposes, Db: Database> Ruler<P, Db> {
    /// Says whether this is the first ruling on the proposal.
    pub(super) async fn note_ruled(
        &self,
        conn: &mut Db::Connection,
        proposal: &EventRef,
    ) -> Result<bool, Error> {
        const NOTE: Sql = sql!(
            "INSERT INTO esp_ruled (ruling_type, proposal_source, proposal_id) VALUES ($1, $2, $3)"
            "ON CONFLICT DO NOTHING RETURNING proposal_id"
        );
        let args = [self.shared.ruling_type, proposal.source(), proposal.id()].map(Into::into);
        Ok(NOTE.row::<Db>(conn, &args).await?.is_some())
    }

    /// The refusal that is due to a proposal whatever the policy or a person would say.
    pub(super) async fn foregone(
        &self,
        conn: &mut Db::Connection,
        proposal: &Envelope<P>,
    ) -> Result<Option<Ruling>, Error> {
        const FIND: Sql = sql!(
            "SELECT 1 FROM esp_ruled WHERE ruling_type = $1 AND proposal_source = $2 AND proposal_id = $3"
        );
        if let Some(expiry) = self
            .expiry_of(proposal.metadata())
            .filter(|it| *it <= self.now())
        {
            return Ok(Some(Ruling::undecided(
                End::Expired,
                format!("the proposal has expired, at {expiry}"),
            )));
        }
        if self.is_dated_ahead(proposal.metadata()) {
            let made = proposal.metadata().recorded_at();
            return Ok(Some(Ruling::not_admissible(
                "esp",
                format!("its age is unknown, for it is dated ahead: {made}"),
            )));
        }
        let key = business_key(proposal);
        let args = [self.shared.ruling_type, KEY, &key].map(Into::into);
        let is_closed = FIND.row::<Db>(conn, &args).await?.is_some();
        Ok(is_closed.then(|| {
            Ruling::not_admissible("esp", "an earlier refusal has closed its business key")
        }))
    }

    pub(super) async fn assess(
        &self,
        conn: &mut Db::Connection,
        proposal: &Envelope<P>,
        is_first: bool,
    ) -> Result<Draft, HandlerError> {
        let ruling = match self.foregone(conn, proposal).await? {
            Some(refusal) => refusal,
            None => match self.check_reads_all(proposal).await {
                Ok(()) => match (self.shared.evaluate)(proposal, conn).await {
                    Err(why) if why.dismisses => {
                        tracing::warn!(
                            "{} cannot be judged, and is dismissed: {why}",
                            proposal.metadata().identity()
                        );
                        Ruling::undecided(End::Dismissed, why.to_string())
                    }
                    evaluated => evaluated?,
                },
                Err(error) if error.kind() == ErrorKind::Invalid => {
                    return Err(HandlerError::reject(error));
                }
                Err(error) => return Err(HandlerError::pause(error)),
            },
        };
        let is_final = !matches!(
            ruling.verdict(),
            Verdict::Escalate | Verdict::InsufficientInformation
        );
        if is_final && !is_first {
            self.stop_waiting(conn, proposal.metadata().identity())
                .await?;
        }
        Ok(self.follow_up(conn, proposal, ruling).await?)
    }

    /// Queues the proposal, sets its timer or closes its key, as the ruling asks. Gives the ruling's draft.
    pub(super) async fn follow_up(
        &self,
        conn: &mut Db::Connection,
        proposal: &Envelope<P>,
        mut ruling: Ruling,
    ) -> Result<Draft, Error> {
        let (now, expiry) = (self.now(), self.expiry_of(proposal.metadata()));
        let after = |wait: Duration| expiry.into_iter().fold(now + bounded(wait), Ord::min);
        let waiting = (proposal.metadata().identity(), proposal.record());
        match ruling.verdict() {
            Verdict::Escalate => {
                let deadline = after(ruling.wait().unwrap_or(LONGEST_WAIT));
                match self.escalate(conn, proposal, &ruling, deadline).await? {
                    Queued::Until(deadline) => {
                        self.set_timer(conn, waiting, END_ESCALATION, deadline)
                            .await?
                    }
                    Queued::Already(first) => {
                        self.stop_waiting(conn, proposal.metadata().identity())
                            .await?;
                        ruling = Ruling::undecided(
                            End::Dismissed,
                            format!("it repeats {first}, which waits for a person"),
                        );
                    }
                }
            }
            Verdict::InsufficientInformation => {
                let due = after(ruling.wait().unwrap_or(LONGEST_WAIT));
                let asks_again = ruling.wait().is_some() && Some(due) != expiry;
                self.set_timer(
                    conn,
                    waiting,
                    if asks_again { RULE_AGAIN } else { EXPIRE },
                    due,
                )
                .await?;
            }
            Verdict::NotAdmissible if ruling.closes_key() => {
                self.note_ruled(conn, &EventRef::new(KEY, business_key(proposal)))
                    .await?;
            }
            // The gate knows the proposal's own expiry, and not the ruler's cap.
            _ => {
                if let Some(cap) = expiry.filter(|_| expiry != proposal.metadata().expires_at()) {
                    ruling = ruling.valid_for_at_most((cap - now).to_std().unwrap_or_default());
                }
            }
        }
        Ok((self.shared.draft)(proposal, ruling))
    }

    pub(super) async fn set_timer(
        &self,
        conn: &mut Db::Connection,
        (proposal, record): (&EventRef, &Record),
        purpose: &str,
        due: DateTime<Utc>,
    ) -> Result<(), Error> {
        let timer = TimerRow {
            key: key_for(&self.shared.kind, proposal),
            kind: self.shared.kind.clone(),
            purpose: purpose.into(),
            token: new_token(),
            records: vec![record.clone()],
            due,
        };
        timer.set::<Db>(conn).await
    }

    /// Takes a proposal off the queue, and cancels its timer.
    pub(super) async fn stop_waiting(
        &self,
        conn: &mut Db::Connection,
        proposal: &EventRef,
    ) -> Result<(), Error> {
        self.dequeue(conn, proposal).await?;
        table::cancel::<Db>(conn, &key_for(&self.shared.kind, proposal))
            .await
            .map(drop)
    }
}

fn business_key<P: Proposes>(proposal: &Envelope<P>) -> String {
    proposal.data().content().action().key()
}
