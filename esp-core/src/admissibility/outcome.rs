//! A ruling as it is published: bound to one proposal, byte for byte.

use std::collections::BTreeMap;
use std::fmt;
use std::marker::PhantomData;

use base64::prelude::{BASE64_STANDARD, Engine};
use bytes::Bytes;
use chrono::{DateTime, SubsecRound, TimeDelta, Utc};
use esp_avro::{Limits, Reader, Redacted, Schema};

use super::approval::Approvals;
use super::ruling::{ClosesKey, Undecided};
use super::{Approval, Condition, End, Ruling, Verdict};
use crate::content::check_action;
use crate::contract::derived::{Bindings, Content};
use crate::produce::stable_id;
use crate::transport::Record;
use crate::wire::{Attribute, Reason, Refusal, check_text};
use crate::{Action, Context, Data, Draft, Envelope, Error, ErrorKind, EventRef};
use crate::{Metadata, Producer, Proposes, Wraps, class};

/// A ruling on one proposal. It carries that proposal's signed bytes, so that the executor needs
/// no join and nobody can swap the action.
///
/// Reading one permits nothing. Only a gate turns it into a permit.
#[derive(Data)]
#[data(name = "esp.AdmissibilityOutcome")]
pub struct AdmissibilityOutcome<A: Action> {
    /// The action's name.
    action_name: String,
    /// The context that may execute it.
    executor: String,
    /// The proposal's subject.
    subject: String,
    /// The proposal that was evaluated.
    proposal: EventRef,
    /// The verdict.
    verdict: Verdict,
    /// What must hold at execution.
    conditions: Vec<Condition>,
    /// The policy or delegation on which the ruling rests.
    authority: String,
    /// Why.
    reason: String,
    /// What was so at the time.
    context: BTreeMap<String, String>,
    /// When the proposal was evaluated.
    evaluated_at: DateTime<Utc>,
    /// The proposal's CloudEvents headers.
    #[data(sensitive)]
    proposal_headers: Vec<Header>,
    /// The proposal's value.
    #[data(sensitive)]
    proposal_value: Vec<u8>,
    /// The evaluator's own Avro schema for the action.
    evaluated_schema: String,
    /// The action as the evaluator read it, in that schema.
    #[data(sensitive)]
    evaluated_action: Vec<u8>,
    action: PhantomData<A>,
}

/// A Kafka header.
#[derive(Data)]
#[data(name = "esp.Header")]
struct Header {
    name: Vec<u8>,
    value: Vec<u8>,
}

/// An event that is a ruling on an action: a newtype of [`AdmissibilityOutcome`].
pub trait RulesOn: Wraps<Content = AdmissibilityOutcome<<Self as RulesOn>::Action>> {
    /// The action.
    type Action: Action;
}

impl<A: Action, E: Wraps<Content = AdmissibilityOutcome<A>>> RulesOn for E {
    type Action = A;
}

impl<A: Action> AdmissibilityOutcome<A> {
    /// The proposal that was evaluated.
    pub fn proposal(&self) -> &EventRef {
        &self.proposal
    }

    /// The verdict.
    pub fn verdict(&self) -> Verdict {
        self.verdict
    }

    /// What must hold at execution.
    pub fn conditions(&self) -> &[Condition] {
        &self.conditions
    }

    /// The approvals that people gave to exactly this proposal, on the ruler's word.
    pub fn approvals(&self) -> Vec<Approval> {
        let recorded = self.conditions.iter().find_map(|it| self.approvals_in(it));
        recorded.unwrap_or_default()
    }

    /// Gives `None` for any other condition, and for approvals of another proposal.
    #[doc(hidden)]
    pub fn approvals_in(&self, condition: &Condition) -> Option<Vec<Approval>> {
        let recorded =
            (condition.name() == Approvals::NAME).then(|| condition.get::<Approvals>())??;
        (recorded.proposal_digest == Approvals::digest(&self.proposal_value))
            .then_some(recorded.approvals)
    }

    /// Whether it is a refusal that [closes the business key](Ruling::close_key).
    pub fn closes_key(&self) -> bool {
        self.verdict == Verdict::NotAdmissible
            && self
                .conditions
                .iter()
                .any(|it| it.get::<ClosesKey>().is_some())
    }

    /// How its proposal ends, if it is a refusal.
    #[doc(hidden)]
    pub fn end_if_refusal(&self) -> End {
        let undecided = self.conditions.iter().find_map(Condition::get::<Undecided>);
        match undecided.and_then(|it| End::from_label(&it.end)) {
            Some(end @ (End::Expired | End::Dismissed)) => end,
            _ => End::Refused,
        }
    }

    /// The policy or delegation on which the ruling rests.
    pub fn authority(&self) -> &str {
        &self.authority
    }

    /// Why.
    pub fn reason(&self) -> &str {
        &self.reason
    }

    /// What was so at the time.
    pub fn context(&self) -> &BTreeMap<String, String> {
        &self.context
    }

    /// When the proposal was evaluated.
    pub fn evaluated_at(&self) -> DateTime<Utc> {
        self.evaluated_at
    }

    /// The proposal's record, which has yet to be verified.
    #[doc(hidden)]
    pub fn proposal_record(&self) -> Record {
        let headers = self
            .proposal_headers
            .iter()
            .map(|h| (&h.name, Some(&*h.value)));
        let [key, value] =
            [self.subject.as_bytes(), &self.proposal_value].map(Bytes::copy_from_slice);
        Record::new("", Some(key), headers.collect(), Some(value))
    }

    /// Whether the evaluator saw all of `action`. With an older schema it may have skipped a field.
    /// `own` is the schema of `A`.
    #[doc(hidden)]
    pub fn evaluated(&self, action: &A, own: &Schema) -> bool {
        let compare = || {
            let limits = Limits::default();
            let theirs = Schema::parse(&self.evaluated_schema, &[], &limits)?;
            let seen = Reader::<A>::new(&theirs)?.read(&self.evaluated_action, &limits)?;
            Ok::<_, esp_avro::Error>(datum(&seen)? == datum(action)?)
        };
        own.json() == self.evaluated_schema || compare().unwrap_or(false)
    }

    fn new<P: Proposes<Action = A>>(
        proposal: &Envelope<P>,
        ruling: Ruling,
        evaluated_at: DateTime<Utc>,
    ) -> Result<Self, String> {
        let (action, record) = (proposal.data().content().action(), proposal.record());
        Ok(Self {
            action_name: A::CONTRACT.name().into(),
            executor: A::CONTRACT.executor().name().into(),
            subject: proposal.metadata().subject().into(),
            proposal: proposal.metadata().identity().clone(),
            verdict: ruling.verdict,
            conditions: ruling.conditions.into_iter().collect::<Result<_, _>>()?,
            authority: ruling.authority,
            reason: ruling.reason,
            context: ruling.context,
            evaluated_at,
            proposal_headers: signed_headers(record, proposal.metadata()),
            proposal_value: record.value().unwrap_or_default().into(),
            evaluated_schema: Schema::of::<A>().map_err(|e| e.to_string())?.json().into(),
            evaluated_action: datum(action).map_err(|e| e.to_string())?,
            action: PhantomData,
        })
    }

    /// The proposal, the verdict and the conditions, but not the words or the times.
    fn decision(&self) -> String {
        // A condition that cannot be written makes the whole draft invalid.
        let conditions = BASE64_STANDARD.encode(datum(&self.conditions).unwrap_or_default());
        let (source, id) = (self.proposal.source(), self.proposal.id());
        stable_id(&[source, id, self.verdict.as_str(), &conditions])
    }

    fn check(&self) -> Result<(), Refusal> {
        check_action::<A>(&self.action_name, &self.executor)?;
        for text in [self.proposal.source(), self.proposal.id()] {
            check_text("proposal", text).map_err(|why| Refusal::new(Reason::BadData, why))?;
        }
        let fault = if self.authority.trim().is_empty() || self.reason.trim().is_empty() {
            "a ruling needs an authority and a reason"
        } else if self.verdict == Verdict::AdmissibleWithConditions && self.conditions.is_empty() {
            "the verdict speaks of conditions, and there are none"
        } else {
            return Ok(());
        };
        Err(Refusal::new(Reason::BadData, fault))
    }
}

/// Each header that the signature covers, once. Any other may hold anything, of any size.
fn signed_headers(record: &Record, event: &Metadata) -> Vec<Header> {
    let is_covered = |name: &[u8], value: &[u8]| match name.strip_prefix(b"ce_") {
        Some(b"traceparent" | b"tracestate") => value.len() <= 1024,
        Some(name) => {
            Attribute::named(name).is_some()
                || str::from_utf8(name).is_ok_and(|name| event.extensions().contains_key(name))
        }
        None => name.eq_ignore_ascii_case(b"content-type"),
    };
    let headers = record
        .headers()
        .iter()
        .filter_map(|(name, value)| Some((name, value?)));
    let covered: BTreeMap<_, _> = (headers.filter(|(name, value)| is_covered(name, value)))
        .map(|(name, value)| (name.to_ascii_lowercase(), value.to_vec()))
        .collect();
    covered
        .into_iter()
        .map(|(name, value)| Header { name, value })
        .collect()
}

fn datum(data: &impl Data) -> Result<Vec<u8>, esp_avro::Error> {
    let mut datum = Vec::new();
    esp_avro::encode(data, &mut datum, usize::MAX, &Limits::default()).map(|()| datum)
}

#[diagnostic::do_not_recommend]
impl<A: Action, P> Content<class::AdmissibilityOutcome, P> for AdmissibilityOutcome<A> {
    const ACTION: Option<&'static crate::ActionContract> = Some(&A::CONTRACT);

    fn bindings(&self) -> Bindings {
        Bindings::new(&self.subject, self.check())
    }
}

impl<A: Action> fmt::Debug for AdmissibilityOutcome<A> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        Redacted::new(self).fmt(f)
    }
}

impl<C: Context> Producer<C> {
    /// Drafts a ruling, which takes its proposal's subject, flow and classification.
    #[doc(hidden)]
    pub fn ruling<R, P>(&self, proposal: &Envelope<P>, mut ruling: Ruling) -> Draft<R>
    where
        R: RulesOn,
        P: Proposes<Action = R::Action>,
    {
        let (evidence, valid_for) = (std::mem::take(&mut ruling.evidence), ruling.valid_for);
        let evaluated_at = self.deployment().clock.at(Utc::now()).trunc_subsecs(6);
        let outcome = match AdmissibilityOutcome::new(proposal, ruling, evaluated_at) {
            Ok(outcome) => outcome,
            Err(why) => {
                return Draft::new(R::CONTRACT.name(), Err(Error::new(ErrorKind::Invalid, why)));
            }
        };
        let (verdict, decision) = (outcome.verdict, outcome.decision());
        let draft = (self.draft(&R::wrap(outcome)))
            .deciding(decision)
            .rules(R::Action::CONTRACT.name(), verdict)
            .occurred_at(evaluated_at)
            .caused_by(proposal.metadata())
            .classification(proposal.metadata().classification());
        let draft = evidence.into_iter().fold(draft, Draft::evidence);
        let Some(valid_for) = valid_for else {
            return draft;
        };
        // One that overflows is refused with the other times that cannot be written.
        let expiry = TimeDelta::from_std(valid_for)
            .ok()
            .and_then(|d| evaluated_at.checked_add_signed(d));
        draft.expires_at(expiry.unwrap_or(DateTime::<Utc>::MAX_UTC).trunc_subsecs(0))
    }
}
