//! The gate's transaction.

use esp_core::__private::Opened;
use esp_core::transport::Record;
use esp_core::{Action, AdmissibilityOutcome, Condition, EventRef, Metadata, Verdict};
use futures_util::future::BoxFuture;
use tokio::time::Instant;

use super::case::{About, Case, Role, check_trust};
use super::denial::Denied;
use super::rules::{self, Uses};
use super::{
    Attempt, Check, Denial, Ending, Outcome, OutsidePermit, Permit, Shared, attempts, ledger,
};
use crate::HandlerError;
use crate::database::{Database, Session, Tx, now, savepoint};
use crate::handler::{Next, guard};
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

impl<A: Action, Db: Database> Shared<A, Db> {
    pub(super) async fn submit(&self, record: &Record) -> Result<Ending, HandlerError> {
        let ending = self.hear(record).await?;
        if let Ending::Executed(execution) = &ending {
            let (action, state) = (A::CONTRACT.name(), execution.state.as_str());
            counter!(names::EXECUTIONS, "action" => action, "state" => state).increment(1);
        }
        Ok(ending)
    }

    async fn hear(&self, record: &Record) -> Result<Ending, HandlerError> {
        let opened = match self.open(record).await.map_err(HandlerError::ours)? {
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
            .map_err(HandlerError::ours)?;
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

    fn proposal<'a>(&self, carried: &'a Opened) -> Result<(&'a Metadata, &'a A), Denied> {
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

    async fn turn_away(&self, about: &About, denied: Denied) -> Result<Ending, HandlerError> {
        let mut session = self.session().await?;
        deny::<A, Db>(
            session.begin().await.map_err(HandlerError::ours)?,
            about,
            denied,
            Uses::Nothing,
        )
        .await
    }

    async fn retract(
        &self,
        (retraction, proposal): (&Metadata, &EventRef),
    ) -> Result<Ending, HandlerError> {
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
    ) -> Result<Ending, HandlerError> {
        let mut session = self.session().await?;
        let mut tx = session.begin().await.map_err(HandlerError::ours)?;
        let standing = ledger::lock::<A, Db>(&mut tx, about)
            .await
            .map_err(HandlerError::ours)?;
        let (denial, uses) = rules::close(denial, standing);
        deny::<A, Db>(tx, about, denial.because(detail), uses).await
    }

    async fn decide(&self, case: &Case<'_, A>) -> Result<Ending, HandlerError> {
        let (about, ours) = (case.about(), HandlerError::ours);
        let mut session = self.session().await?;
        let mut tx = session.begin_for(self.deadline).await.map_err(ours)?;
        let standing = ledger::lock::<A, Db>(&mut tx, &about).await.map_err(ours)?;
        ledger::check_key_fields::<A, Db>(&mut tx)
            .await
            .map_err(ours)?;
        let (verdict, expired) = (
            case.outcome.verdict(),
            self.has_expired(&mut tx, case).await?,
        );
        if let Some((denial, uses)) = rules::judge(verdict, standing, expired) {
            let detail = ruled((case.ruling, case.outcome));
            return deny::<A, Db>(tx, &about, denial.because(detail), uses).await;
        }

        savepoint::set::<Db>(&mut tx).await.map_err(ours)?;
        if let Some(denied) = self.check(&mut tx, case).await? {
            savepoint::undo::<Db>(&mut tx).await.map_err(ours)?;
            return deny::<A, Db>(tx, &about, denied, Uses::Ruling).await;
        }
        match &self.effect {
            Effect::InDatabase(execute) => self.execute(tx, case, execute).await,
            Effect::Outside(call) => {
                savepoint::keep::<Db>(&mut tx).await?;
                // Taken before the ledger's own, so that we stop waiting before anyone may settle.
                let deadline = Instant::now() + self.deadline;
                let intent = ledger::take::<A, Db>(&mut tx, case, self.deadline)
                    .await
                    .map_err(ours)?;
                tx.commit().await?;
                drop(session);
                self.call_outside(case, intent, deadline, call).await
            }
        }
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
    ) -> Result<Ending, HandlerError> {
        let ours = HandlerError::ours;
        // First, so that a handler which commits by mistake commits the ledger's row with its own.
        let mut intent = ledger::take::<A, Db>(&mut tx, case, self.deadline)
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
                intent = ledger::take::<A, Db>(&mut tx, case, self.deadline)
                    .await
                    .map_err(ours)?;
                Outcome::failed(why)
            }
        };
        let execution = self
            .record(&mut tx, intent, outcome, None)
            .await
            .map_err(ours)?;
        tx.commit().await?;
        self.outbox.wake().notify_one();
        Ok(Ending::Executed(execution.into()))
    }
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
