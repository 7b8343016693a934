//! An admissible ruling that waits for its approvals, in the form in which a ruler stores it.

use std::collections::BTreeMap;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::approval::Approvals;
use super::{Approval, Condition, Quorum, Ruling};
use crate::Evidence;
use crate::transport::Record;

/// What will be ruled once a quorum has approved.
#[derive(Serialize, Deserialize)]
pub struct ApprovalTerms {
    /// Who must approve.
    pub quorum: Quorum,
    /// Who has.
    pub approvals: Vec<Approval>,
    authority: String,
    valid_for: Duration,
    conditions: Vec<(String, String, Vec<u8>)>,
    context: BTreeMap<String, String>,
    evidence: Vec<Evidence>,
}

impl ApprovalTerms {
    /// Gives `None` unless `ruling` asks for a quorum.
    pub fn of(ruling: &Ruling) -> Option<Self> {
        let (quorum, valid_for) = ruling.once_approved.clone()?;
        let conditions = ruling.conditions.iter().flatten().cloned();
        Some(Self {
            quorum,
            approvals: Vec::new(),
            authority: ruling.authority.clone(),
            valid_for,
            conditions: conditions.map(Condition::into_parts).collect(),
            context: ruling.context.clone(),
            evidence: ruling.evidence.clone(),
        })
    }

    /// The ruling that admits `proposal`, and records its approvals.
    pub fn into_ruling(self, proposal: &Record) -> Ruling {
        let people = Vec::from_iter(self.approvals.iter().map(Approval::approver));
        let reason = format!("It was approved by {}.", people.join(", "));
        let conditions = self.conditions.into_iter().map(Condition::from_parts);
        let ruling = Ruling {
            conditions: conditions.map(Ok).collect(),
            context: self.context,
            evidence: self.evidence,
            ..Ruling::admissible(self.authority, reason, self.valid_for)
        };
        ruling.on_condition(&Approvals {
            proposal_digest: Approvals::digest(proposal.value().unwrap_or_default()),
            approvals: self.approvals,
        })
    }
}
