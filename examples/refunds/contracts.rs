//! What the teams declare: support proposes a refund, risk rules on it, and payments sends it.

use esp_core::{Action, AdmissibilityOutcome, Context, Event, ExecutionOutcome};
use esp_core::{Product, ProposalEnd, ProposedAction, Retraction};

#[derive(Context)]
#[context(name = "payments", team = "Payments", contact = "payments@example.com")]
pub(crate) struct Payments;

/// Sends some of a card payment back.
#[derive(Action)]
#[action(executor = Payments, name = "com.acme.refund.send")]
pub(crate) struct Refund {
    /// The card payment that is refunded.
    #[action(subject)]
    pub(crate) payment: String,
    /// A ticket earns one refund, however often that is proposed.
    #[action(key)]
    pub(crate) ticket: String,
    /// How much goes back to the card.
    pub(crate) euros: i64,
}

/// What became of the refunds that were asked for.
#[derive(Product)]
#[product(owner = Payments, topic = "payments.refunds", ordered_by = "payment", signed)]
#[product(retention = "30d", classification = internal)]
pub(crate) struct Refunds;

/// We tried to send a refund, and know how that ended.
#[derive(Event)]
#[event(product = Refunds, class = ExecutionOutcome, name = "com.acme.refund.settled", version = "1.0")]
pub(crate) struct RefundSettled(pub(crate) ExecutionOutcome<Refund>);

/// A proposed refund has ended, whether or not it was sent.
#[derive(Event)]
#[event(product = Refunds, class = ExecutionOutcome, name = "com.acme.refund.ended", version = "1.0")]
pub(crate) struct RefundEnded(pub(crate) ProposalEnd<Refund>);

#[derive(Context)]
#[context(name = "support", team = "Support", contact = "support@example.com")]
pub(crate) struct Support;

/// The refunds that the support agent would like to give.
#[derive(Product)]
#[product(owner = Support, topic = "support.refund-proposals", ordered_by = "payment", proposals)]
#[product(retention = "30d", classification = internal)]
pub(crate) struct RefundProposals;

/// The support agent thinks that a customer is owed a refund.
#[derive(Event)]
#[event(product = RefundProposals, class = ProposedAction, name = "com.acme.refund.proposed", version = "1.0")]
pub(crate) struct RefundProposed(pub(crate) ProposedAction<Refund>);

/// The proposals that support has thought better of.
#[derive(Product)]
#[product(owner = Support, topic = "support.refund-retractions", ordered_by = "payment")]
#[product(retention = "30d", classification = internal)]
pub(crate) struct RefundRetractions;

/// Support has withdrawn a proposed refund.
#[derive(Event)]
#[event(product = RefundRetractions, class = Revision, name = "com.acme.refund.retracted", version = "1.0")]
pub(crate) struct RefundRetracted(pub(crate) Retraction<RefundProposed>);

#[derive(Context)]
#[context(name = "risk", team = "Risk", contact = "risk@example.com")]
pub(crate) struct Risk;

/// Every ruling on a proposed refund.
#[derive(Product)]
#[product(owner = Risk, topic = "risk.refund-rulings", ordered_by = "payment")]
#[product(retention = "30d", classification = internal)]
pub(crate) struct RefundRulings;

/// The refund policy, or its officers, have ruled on a proposed refund.
#[derive(Event)]
#[event(product = RefundRulings, class = AdmissibilityOutcome, name = "com.acme.refund.ruled", version = "1.0")]
pub(crate) struct RefundRuled(pub(crate) AdmissibilityOutcome<Refund>);
