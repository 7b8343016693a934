//! What the teams declare: support proposes a credit, risk rules on it, and billing pays it.

use esp_core::{Action, Context, Data, Event, Product};
use esp_core::{AdmissibilityOutcome, ExecutionOutcome, ProposedAction};

#[derive(Context)]
#[context(name = "billing", team = "Billing", contact = "billing@example.com")]
pub(crate) struct Billing;

/// Pays a customer something, to make up for what they complained of.
#[derive(Action)]
#[action(executor = Billing, name = "com.acme.credit.issue")]
pub(crate) struct IssueCredit {
    #[action(subject)]
    pub(crate) account: String,
    /// A complaint earns one credit, however often that is proposed.
    #[action(key)]
    pub(crate) complaint: String,
    pub(crate) cents: i64,
}

/// A condition that billing can check: when it is paid, the account owes no more than this.
#[derive(Data)]
#[data(name = "com.acme.OwesAtMost")]
pub(crate) struct OwesAtMost {
    pub(crate) cents: i64,
}

/// How each attempt to pay a credit ended.
#[derive(Product)]
#[product(owner = Billing, topic = "billing.credits", ordered_by = "account", signed)]
#[product(retention = "30d", classification = internal)]
pub(crate) struct Credits;

/// We tried to pay a credit, and know how that ended.
#[derive(Event)]
#[event(product = Credits, class = ExecutionOutcome)]
#[event(name = "com.acme.credit.settled", version = "1.0")]
pub(crate) struct CreditSettled(pub(crate) ExecutionOutcome<IssueCredit>);

#[derive(Context)]
#[context(name = "support", team = "Support", contact = "support@example.com")]
pub(crate) struct Support;

/// The credits that the support agent would like to give.
#[derive(Product)]
#[product(owner = Support, topic = "support.credit-proposals", ordered_by = "account", proposals)]
#[product(retention = "30d", classification = internal)]
pub(crate) struct CreditProposals;

/// The support agent thinks that a customer deserves a credit.
#[derive(Event)]
#[event(product = CreditProposals, class = ProposedAction)]
#[event(name = "com.acme.credit.proposed", version = "1.0")]
pub(crate) struct CreditProposed(pub(crate) ProposedAction<IssueCredit>);

#[derive(Context)]
#[context(name = "risk", team = "Risk", contact = "risk@example.com")]
pub(crate) struct Risk;

/// Every ruling on a proposed credit.
#[derive(Product)]
#[product(owner = Risk, topic = "risk.credit-rulings", ordered_by = "account")]
#[product(retention = "30d", classification = internal)]
pub(crate) struct CreditRulings;

/// The credit policy, or a credit officer, has ruled on a proposed credit.
#[derive(Event)]
#[event(product = CreditRulings, class = AdmissibilityOutcome)]
#[event(name = "com.acme.credit.ruled", version = "1.0")]
pub(crate) struct CreditRuled(pub(crate) AdmissibilityOutcome<IssueCredit>);
