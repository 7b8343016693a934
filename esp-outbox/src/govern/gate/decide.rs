//! The gate's transaction.

use std::fmt;
use std::time::Duration;

use esp_core::__private::Opened;
use esp_core::transport::Record;
use esp_core::{Action, AdmissibilityOutcome, Condition, Error, EventRef, Metadata, Verdict};
use futures_util::future::BoxFuture;

use super::case::{About, Case, Role, check_trust};
use super::denial::Denied;
use super::ledger::OfKey;
use super::recovery::Recover;
use super::rules::{self, LedgerFacts, Uses};
use super::{
    Attempt, Check, Denial, Ending, GateState, Outcome, OutsidePermit, Permit, attempts, ledger,
};
use crate::consume::handler::{HandlerError, Next, guard};
use crate::consume::savepoint;
use crate::store::database::{Database, Session, Tx, now};
use crate::telemetry::names;
use metrics::counter;

type Run<'a, T = ()> = BoxFuture<'a, Result<T, HandlerError>>;

/// Gives `None` for a condition of another type.
pub(super) type ConditionCheck<A, Db> =
    Box<dyn for<'a> Fn(&Condition, Check<'a, A, Db>) -> Option<Run<'a>> + Send + Sync>;
pub(super) type Recheck<A, Db> = Box<dyn for<'a> Fn(Check<'a, A, Db>) -> Run<'a> + Send + Sync>;
pub(super) type InDatabase<A, Db> = Box<dyn for<'a> Fn(Permit<'a, A, Db>) -> Run<'a> + Send + Sync>;
pub(super) type Outside<A> =
    Box<dyn for<'a> Fn(OutsidePermit<'a, A>) -> Run<'a, Outcome> + Send + Sync>;

pub(super) enum Effect<A: Action, Db: Database> {
    InDatabase(InDatabase<A, Db>),
    Outside(Outside<A>),
}

impl<A: Action, Db: Database> GateState<A, Db> {
    pub(super) async fn submit(&self, record: &Record) -> Result<Ending, HandlerError> {
        self.note_still_whole().await;
        let ending = loop {
            match self.hear(record).await? {
                Some(ending) => break ending,
                None => self.get_past_fence().await.map_err(HandlerError::pause)?,
            }
        };
        if let Ending::Executed(execution) = &ending {
            let (action, state) = (A::CONTRACT.name(), execution.state.as_str());
            counter!(names::EXECUTIONS, "action" => action, "state" => state).increment(1);
        }
        Ok(ending)
    }

    /// Gives `None` if it was stopped at the [fence](Self::is_fenced).
    async fn hear(&self, record: &Record) -> Result<Option<Ending>, HandlerError> {
        let opened = match self.open(record).await.map_err(HandlerError::pause)? {
            Ok(opened) => opened,
            Err(denied) => return self.turn_away(&About::default(), denied).await,
        };
        let event = Some(opened.identity.event.clone());
        let (ruling, trusted) = match &self.sources[opened.route].role {
            Role::Ruling(view, trusted) => (
                view(&*opened.input).ok_or_else(HandlerError::misrouted)?,
                trusted,
            ),
            Role::Retraction(view) => {
                return self
                    .retract(view(&*opened.input).ok_or_else(HandlerError::misrouted)?)
                    .await;
            }
            Role::Proposal(_) => {
                let about = About {
                    proposal: event,
                    ..About::default()
                };
                return self
                    .turn_away(
                        &about,
                        Denial::NotARuling.because("a proposal is never a command"),
                    )
                    .await;
            }
        };

        let about = About {
            ruling: event,
            ..About::default()
        };
        if let Err(denied) = check_trust(ruling.0, trusted) {
            return self.turn_away(&about, denied).await;
        }
        let carried = self
            .open(&ruling.1.proposal_record())
            .await
            .map_err(HandlerError::pause)?;
        let case = match &carried {
            Ok(carried) => self
                .proposal(carried)
                .and_then(|proposal| Case::make(record, ruling, proposal)),
            Err(denied) => Err(denied.of_its_proposal()),
        };
        match case {
            Ok(case) => self.decide(&case).await,
            // A trusted ruler's no stands, whatever is wrong with its copy of the proposal.
            Err(_) if ruling.1.verdict() == Verdict::NotAdmissible => {
                let about = About {
                    proposal: Some(ruling.1.proposal().clone()),
                    ..about
                };
                self.close(&about, Denial::NotAdmissible, ruled(ruling))
                    .await
            }
            Err(denied) => self.turn_away(&about, denied).await,
        }
    }

    pub(super) fn proposal<'a>(
        &self,
        carried: &'a Opened,
    ) -> Result<(&'a Metadata, &'a A), Denied> {
        let proposal = match &self.sources[carried.route].role {
            Role::Proposal(view) => view(&*carried.input),
            _ => None,
        };
        proposal.ok_or_else(|| Denial::NotGenuine.because("what it carries is no proposal"))
    }

    async fn session(&self) -> Result<Session<Db>, HandlerError> {
        Session::open(self.outbox.pool())
            .await
            .map_err(HandlerError::ours)
    }

    async fn turn_away(
        &self,
        about: &About,
        denied: Denied,
    ) -> Result<Option<Ending>, HandlerError> {
        let mut session = self.session().await?;
        deny::<A, Db>(
            session.begin().await.map_err(HandlerError::ours)?,
            about,
            denied,
            Uses::Nothing,
        )
        .await
        .map(Some)
    }

    async fn retract(
        &self,
        (retraction, proposal): (&Metadata, &EventRef),
    ) -> Result<Option<Ending>, HandlerError> {
        let about = About {
            proposal: Some(proposal.clone()),
            ..About::default()
        };
        let detail = format!(
            "{} retracted the proposal in {}",
            retraction.actor(),
            retraction.identity()
        );
        self.close(&about, Denial::Retracted, detail).await
    }

    async fn close(
        &self,
        about: &About,
        denial: Denial,
        detail: String,
    ) -> Result<Option<Ending>, HandlerError> {
        let mut session = self.session().await?;
        let mut tx = session.begin().await.map_err(HandlerError::ours)?;
        if self.is_fenced(&mut tx).await.map_err(HandlerError::ours)? {
            return Ok(None);
        }
        let facts = ledger::lock::<A, Db>(&mut tx, about)
            .await
            .map_err(HandlerError::ours)?;
        let (denial, uses) = rules::close(denial, facts);
        deny::<A, Db>(tx, about, denial.because(detail), uses)
            .await
            .map(Some)
    }

    async fn decide(&self, case: &Case<'_, A>) -> Result<Option<Ending>, HandlerError> {
        let (about, ours) = (case.about(), HandlerError::ours);
        let mut session = self.session().await?;
        let mut tx = session.begin_for(self.deadline).await.map_err(ours)?;
        if self.is_fenced(&mut tx).await.map_err(ours)? {
            return Ok(None);
        }
        let mut facts = ledger::lock::<A, Db>(&mut tx, &about).await.map_err(ours)?;
        ledger::check_key_fields::<A, Db>(&mut tx)
            .await
            .map_err(ours)?;
        let is_rerun = facts.key_taken && self.free_for_rerun(&mut tx, case).await.map_err(ours)?;
        if is_rerun {
            facts = ledger::lock::<A, Db>(&mut tx, &about).await.map_err(ours)?;
        }

        if let Some((denied, uses)) = self.denial(&mut tx, case, facts).await? {
            if is_rerun {
                let doubt = cannot_rerun(format_args!("{}: {}", denied.denial, denied.detail));
                let (intent, at_once) = (case.intent(), Duration::ZERO);
                (ledger::insert::<A, Db>(&mut tx, &intent, &doubt, at_once, false).await)
                    .map_err(ours)?;
            }
            return deny::<A, Db>(tx, &about, denied, uses).await.map(Some);
        }
        match &self.effect {
            Effect::InDatabase(execute) => self.execute(tx, case, execute, is_rerun).await,
            Effect::Outside(call) => {
                savepoint::keep::<Db>(&mut tx).await?;
                let taken = self.commit_intent(tx, case).await?;
                drop(session);
                self.call_outside(case, taken, call).await
            }
        }
        .map(Some)
    }

    /// An action in the database is forgotten together with its effect, so it runs again. This
    /// removes the row that kept its key for it, if there is one.
    async fn free_for_rerun(
        &self,
        conn: &mut Db::Connection,
        case: &Case<'_, A>,
    ) -> Result<bool, Error> {
        if self.calls_outside() {
            return Ok(false);
        }
        let of_key = OfKey::lock::<A, Db>(conn, &case.business_key).await?;
        match of_key.under(case.ruling.identity()) {
            Some(kept) if kept.is_forgotten => {
                ledger::remove::<Db>(conn, kept.id).await.map(|()| true)
            }
            _ => Ok(false),
        }
    }

    /// With none, it leaves open the savepoint that covers the checks.
    async fn denial(
        &self,
        conn: &mut Db::Connection,
        case: &Case<'_, A>,
        facts: LedgerFacts,
    ) -> Result<Option<(Denied, Uses)>, HandlerError> {
        let expired = self.has_expired(conn, case).await?;
        if let Some((denial, uses)) = rules::judge(case.outcome.verdict(), facts, expired) {
            return Ok(Some((
                denial.because(ruled((case.ruling, case.outcome))),
                uses,
            )));
        }
        savepoint::set::<Db>(conn)
            .await
            .map_err(HandlerError::ours)?;
        let Some(denied) = self.check(conn, case).await? else {
            return Ok(None);
        };
        savepoint::undo::<Db>(conn)
            .await
            .map_err(HandlerError::ours)?;
        Ok(Some((denied, Uses::Ruling)))
    }

    /// Runs the conditions' checks and the executor's own.
    async fn check(
        &self,
        conn: &mut Db::Connection,
        case: &Case<'_, A>,
    ) -> Result<Option<Denied>, HandlerError> {
        let action = case.action;
        savepoint::set::<Db>(conn)
            .await
            .map_err(HandlerError::ours)?;
        'conditions: for condition in case.outcome.conditions() {
            for check in &self.conditions {
                if let Some(run) = check(condition, Check { action, conn }) {
                    match rejection(guard(self.deadline, run).await)? {
                        Some(why) => {
                            return Ok(Some(
                                Denial::UnmetCondition
                                    .because(format!("{}: {why}", condition.name())),
                            ));
                        }
                        None => continue 'conditions,
                    }
                }
            }
            let detail = format!(
                "the gate has no check for this version of {}",
                condition.name()
            );
            return Ok(Some(Denial::UnknownCondition.because(detail)));
        }
        if let Some(why) =
            rejection(guard(self.deadline, (self.recheck)(Check { action, conn })).await)?
        {
            return Ok(Some(Denial::StateChanged.because(why)));
        }
        savepoint::keep::<Db>(conn).await?;
        // The checks may have waited for locks of their own.
        let expired = self.has_expired(conn, case).await?;
        Ok(expired.then(|| Denial::Expired.because("it expired while the checks ran")))
    }

    async fn has_expired(
        &self,
        conn: &mut Db::Connection,
        case: &Case<'_, A>,
    ) -> Result<bool, HandlerError> {
        let now = now::<Db>(conn).await.map_err(HandlerError::ours)?;
        let (ruling, proposal) = (case.ruling.expires_at(), case.proposal.expires_at());
        Ok(rules::has_expired(
            ruling,
            proposal,
            self.opener.clock.at(now),
        ))
    }

    async fn execute(
        &self,
        mut tx: Tx<'_, Db>,
        case: &Case<'_, A>,
        execute: &InDatabase<A, Db>,
        is_rerun: bool,
    ) -> Result<Ending, HandlerError> {
        let ours = HandlerError::ours;
        // First, so that a handler which commits by mistake commits the ledger's row with its own.
        let intent = case.intent();
        let mut taken = ledger::take::<A, Db>(&mut tx, &intent, self.deadline)
            .await
            .map_err(ours)?;
        let permit = Permit {
            action: case.action,
            ruling: case.ruling,
            conn: &mut *tx,
        };
        let outcome = match rejection(guard(self.deadline, execute(permit)).await)? {
            None => savepoint::keep::<Db>(&mut tx)
                .await
                .map(|()| Outcome::committed(""))?,
            Some(why) => {
                savepoint::undo::<Db>(&mut tx).await.map_err(ours)?;
                taken = ledger::take::<A, Db>(&mut tx, &intent, self.deadline)
                    .await
                    .map_err(ours)?;
                if is_rerun {
                    cannot_rerun(why)
                } else {
                    Outcome::failed(why)
                }
            }
        };
        let execution = self
            .record(&mut tx, taken, outcome, None)
            .await
            .map_err(ours)?;
        tx.commit().await?;
        self.outbox.wake().notify_one();
        Ok(Ending::Executed(execution.into()))
    }
}

fn cannot_rerun(why: impl fmt::Display) -> Outcome {
    Outcome::in_doubt(format_args!(
        "the database may have forgotten it and its effect, and it cannot run again: {why}"
    ))
}

fn ruled<A: Action>((ruling, outcome): (&Metadata, &AdmissibilityOutcome<A>)) -> String {
    format!(
        "{} ruled {}: {}",
        ruling.actor(),
        outcome.verdict(),
        outcome.reason()
    )
}

/// Separates a handler's definite no from a failure that decides nothing.
fn rejection(result: Result<(), HandlerError>) -> Result<Option<HandlerError>, HandlerError> {
    match result {
        Ok(()) => Ok(None),
        Err(error) if error.next == Next::Reject => Ok(Some(error)),
        Err(error) => Err(error),
    }
}

async fn deny<A: Action, Db: Database>(
    mut tx: Tx<'_, Db>,
    about: &About,
    denied: Denied,
    uses: Uses,
) -> Result<Ending, HandlerError> {
    let used = match uses {
        Uses::Nothing => None,
        Uses::Ruling => about.ruling.as_ref(),
        Uses::Proposal => about.proposal.as_ref(),
    };
    let recorded = async {
        if let Some(event) = used {
            ledger::use_up::<A, Db>(&mut tx, event).await?;
        }
        let attempt = attempts::log::<A, Db>(&mut tx, about, &denied).await?;
        tx.commit().await?;
        Ok(Ending::Denied(
            Attempt {
                may_mend: denied.may_mend,
                ..attempt
            }
            .into(),
        ))
    };
    recorded.await.map_err(HandlerError::ours)
}
