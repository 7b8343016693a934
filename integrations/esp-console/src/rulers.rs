//! Rulers, with their types forgotten.

use std::collections::BTreeMap;
use std::time::Duration;

use async_trait::async_trait;
use chrono::{DateTime, Utc};
use esp_core::{Action, Approval, Classification, Error, Evidence, Proposes, Quorum, Ruling};
use esp_outbox::gate::{Balance, Gate};
use esp_outbox::{Approver, Authorisation, Database, Page, Ruler};

use crate::Person;
use crate::gates::AnyGate;
use crate::view::proposal::{Describer, Proposal};
use crate::view::stamp;

const AUTHORITY: &str = "console";
const ADMISSION_LIFE: Duration = Duration::from_secs(3600);

/// An escalation.
pub(crate) struct Case {
    pub(crate) id: i64,
    pub(crate) meaning: &'static str,
    pub(crate) classification: Classification,
    /// Or why it no longer verifies.
    pub(crate) proposal: Result<Proposal, String>,
    pub(crate) reason: String,
    pub(crate) context: BTreeMap<String, String>,
    pub(crate) evidence: Vec<Evidence>,
    pub(crate) escalated_at: DateTime<Utc>,
    pub(crate) deadline: DateTime<Utc>,
    pub(crate) quorum: Quorum,
    /// The ruler itself has asked for that quorum.
    is_gathered: bool,
    pub(crate) approvals: Vec<Approval>,
    /// `None` unless they were asked for, and the gate is in this service.
    pub(crate) balances: Option<Vec<Balance>>,
    /// Stands for the proposal and its terms. A decision must quote it.
    pub(crate) stamp: String,
}

#[derive(Clone, Copy)]
pub(crate) enum Decision {
    Approve,
    Refuse { closes_key: bool },
    Dismiss,
}

#[async_trait]
pub(crate) trait AnyRuler: Send + Sync {
    /// With the balances of the action's gate, if that is among `gates`.
    async fn cases(&self, page: Page, gates: &[Box<dyn AnyGate>]) -> Result<Vec<Case>, Error>;

    /// Says whether a ruling came of it.
    async fn decide(
        &self,
        case: &Case,
        decision: Decision,
        by: &Person,
        reason: &str,
    ) -> Result<bool, Error>;
}

pub(crate) struct MountedRuler<P: Proposes, Db: Database> {
    ruler: Ruler<P, Db>,
    role: String,
    describer: Describer<P::Action>,
}

impl<P: Proposes, Db: Database> MountedRuler<P, Db> {
    pub(crate) fn new(ruler: Ruler<P, Db>, role: String) -> Result<Self, Error> {
        Ok(Self {
            ruler,
            role,
            describer: Describer::new()?,
        })
    }
}

#[async_trait]
impl<P: Proposes, Db: Database> AnyRuler for MountedRuler<P, Db> {
    async fn cases(&self, page: Page, gates: &[Box<dyn AnyGate>]) -> Result<Vec<Case>, Error> {
        let gate = gates
            .iter()
            .find_map(|it| it.as_any().downcast_ref::<Gate<P::Action, Db>>());
        let mut cases = Vec::new();
        for it in self.ruler.escalations(page).await? {
            let envelope = it.proposal.as_ref().ok();
            let balances = match gate.zip(envelope) {
                Some((gate, proposal)) => Some(gate.balances(proposal).await?),
                None => None,
            };
            let (is_gathered, quorum) = (
                it.quorum.is_some(),
                it.quorum.unwrap_or_else(|| Quorum::new(1, &self.role)),
            );
            let terms = format!(
                "{} {:?} {quorum} {}",
                it.id,
                envelope.map(|it| it.metadata().identity()),
                it.reason
            );
            cases.push(Case {
                id: it.id,
                stamp: stamp([
                    terms.as_bytes(),
                    envelope
                        .and_then(|it| it.record().value())
                        .unwrap_or_default(),
                ]),
                meaning: <P::Action as Action>::CONTRACT.meaning(),
                classification: it.classification,
                proposal: match &it.proposal {
                    Ok(it) => Ok(self
                        .describer
                        .describe(it.data().content(), it.metadata())?),
                    Err(refusal) => Err(refusal.to_string()),
                },
                reason: it.reason,
                context: it.context,
                evidence: it.evidence,
                escalated_at: it.escalated_at,
                deadline: it.deadline,
                quorum,
                is_gathered,
                approvals: it.approvals,
                balances,
            });
        }
        Ok(cases)
    }

    async fn decide(
        &self,
        case: &Case,
        decision: Decision,
        by: &Person,
        reason: &str,
    ) -> Result<bool, Error> {
        let ruling = match decision {
            Decision::Dismiss => {
                return self
                    .ruler
                    .dismiss(case.id, &Authorisation::new(by.actor(), reason))
                    .await
                    .map(|()| true);
            }
            Decision::Approve if case.is_gathered => {
                return Ok(self
                    .ruler
                    .approve(case.id, &Approver::new(by.actor(), &by.roles), reason)
                    .await?
                    .is_some());
            }
            Decision::Approve => Ruling::admissible(AUTHORITY, reason, ADMISSION_LIFE),
            Decision::Refuse { closes_key: true } => {
                Ruling::not_admissible(AUTHORITY, reason).close_key()
            }
            Decision::Refuse { closes_key: false } => Ruling::not_admissible(AUTHORITY, reason),
        };
        self.ruler
            .decide(case.id, ruling, &by.actor())
            .await
            .map(|_| true)
    }
}
