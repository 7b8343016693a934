//! Drafting the ends of proposals. Their ids are derived, so an end that is told again is a copy.

use esp_core::__private::{Emission, EndReport, avro};
use esp_core::{Action, Draft, End, EventRef, ExecutionStatus};

use super::case::Case;
use super::denial::Denied;
use super::{Execution, ExecutionState, GateState, Outcome};
use crate::store::database::Database;

impl<A: Action, Db: Database> GateState<A, Db> {
    pub(super) fn end_by_denial(&self, case: &Case<A>, denied: &Denied) -> Option<Draft> {
        let (event, proposal) = (
            case.event.as_ref()?.metadata(),
            case.about.proposal.as_ref()?,
        );
        let report = EndReport {
            subject: event.subject().into(),
            proposal: proposal.clone(),
            end: denied.end,
            status: None,
            denial: Some(denied.denial.to_string()),
            detail: denied.detail.clone(),
        };
        // A proposal is closed once, but each of its rulings can be denied.
        let ruling = case
            .about
            .ruling
            .as_ref()
            .filter(|_| !denied.denial.closes_the_proposal());
        let draft = self.draft_end(report, case.ruled().map(|it| it.action()), ruling)?;
        Some(
            draft
                .caused_by(event)
                .classification(event.classification()),
        )
    }

    pub(super) fn end_by_outcome(
        &self,
        execution: &Execution,
        outcome: &Outcome,
        action: Option<&A>,
    ) -> Option<Draft> {
        let status = outcome.state.status()?;
        let report = EndReport {
            subject: execution.subject.clone(),
            proposal: execution.proposal.clone(),
            end: if status == ExecutionStatus::Failed {
                End::Failed
            } else {
                End::Executed
            },
            status: Some(status),
            denial: None,
            detail: outcome.detail.clone(),
        };
        Some(execution.as_cause_of(self.draft_end(report, action, Some(&execution.ruling))?))
    }

    fn draft_end(
        &self,
        report: EndReport,
        action: Option<&A>,
        ruling: Option<&EventRef>,
    ) -> Option<Draft> {
        let (ends, limits) = (self.ends.as_ref()?, avro::Limits::default());
        let copy = action.and_then(|action| {
            let mut datum = Vec::new();
            avro::encode(action, &mut datum, usize::MAX, &limits).ok()?;
            ends.reader.read(&datum, &limits).ok()
        });
        let (proposal, ruling) = (report.proposal.clone(), ruling.map_or("", EventRef::id));
        let state = report
            .status
            .map_or("", |it| ExecutionState::told_by(it).as_str());
        let decision = format!("{} {state} {ruling}", report.end);
        let draft = (ends.draft)(report, copy)
            .evidence(proposal.clone())
            .deciding(decision);
        Some(Emission::new(A::CONTRACT.name(), &proposal).identify(draft))
    }
}
