//! The traffic: a bank posts entries and charges fees, some entries get a receipt, and the bank
//! proposes credits and payouts that risk rules on.

use esp_core::{Action, Context, Event, Product};
use esp_core::{AdmissibilityOutcome, ExecutionOutcome, ProposalEnd, ProposedAction, Retraction};

pub(crate) const ENTRIES: &str = "bank.entries";
pub(crate) const FEES: &str = "bank.fees";
pub(crate) const RECEIPTS: &str = "billing.receipts";
pub(crate) const PROPOSALS: &str = "bank.proposals";
pub(crate) const RULINGS: &str = "risk.rulings";
pub(crate) const OUTCOMES: &str = "treasury.outcomes";
pub(crate) const RETRACTIONS: &str = "bank.retractions";
pub(crate) const ENDS: &str = "treasury.ends";
pub(crate) const TOPICS: [&str; 8] = [
    ENTRIES,
    FEES,
    RECEIPTS,
    PROPOSALS,
    RULINGS,
    OUTCOMES,
    RETRACTIONS,
    ENDS,
];

#[derive(Context)]
#[context(name = "bank", team = "Bank", contact = "bank@example.com")]
pub(crate) struct Bank;

#[derive(Context)]
#[context(name = "billing", team = "Billing", contact = "billing@example.com")]
pub(crate) struct Billing;

#[derive(Context)]
#[context(name = "risk", team = "Risk", contact = "risk@example.com")]
pub(crate) struct Risk;

#[derive(Context)]
#[context(name = "treasury", team = "Treasury", contact = "treasury@example.com")]
pub(crate) struct Treasury;

/// Every entry on an account.
#[derive(Product)]
#[product(owner = Bank, topic = "bank.entries", ordered_by = "account")]
#[product(retention = "30d", classification = internal)]
pub(crate) struct Entries;

/// Every fee. An inbox forgets these within a run, while Kafka keeps them for the checks.
#[derive(Product)]
#[product(owner = Bank, topic = "bank.fees", ordered_by = "account")]
#[product(retention = "5s", classification = internal)]
pub(crate) struct Fees;

/// Every receipt for a bill.
#[derive(Product)]
#[product(owner = Billing, topic = "billing.receipts", ordered_by = "account")]
#[product(retention = "30d", classification = internal)]
pub(crate) struct Receipts;

/// What the bank would like to pay.
#[derive(Product)]
#[product(owner = Bank, topic = "bank.proposals", ordered_by = "account", proposals)]
#[product(retention = "30d", classification = internal)]
pub(crate) struct Proposals;

/// Every ruling on a proposal.
#[derive(Product)]
#[product(owner = Risk, topic = "risk.rulings", ordered_by = "account")]
#[product(retention = "30d", classification = internal)]
pub(crate) struct Rulings;

/// How each attempt to pay ended.
#[derive(Product)]
#[product(owner = Treasury, topic = "treasury.outcomes", ordered_by = "account", signed)]
#[product(retention = "30d", classification = internal)]
pub(crate) struct Outcomes;

/// The payouts that the bank has thought better of.
#[derive(Product)]
#[product(owner = Bank, topic = "bank.retractions", ordered_by = "account")]
#[product(retention = "30d", classification = internal)]
pub(crate) struct Retractions;

/// How each proposal ended.
#[derive(Product)]
#[product(owner = Treasury, topic = "treasury.ends", ordered_by = "account")]
#[product(retention = "30d", classification = internal)]
pub(crate) struct Ends;

/// An entry was posted to an account.
#[derive(Event)]
#[event(product = Entries, class = StateChange, name = "torture.entry.posted", version = "1.0")]
pub(crate) struct Posted {
    #[event(subject)]
    pub(crate) account: i32,
    pub(crate) number: i64,
}

/// An account was adjusted. The consumer's old release has no handler for this.
#[derive(Event)]
#[event(product = Entries, class = StateChange, name = "torture.entry.adjusted", version = "1.0")]
pub(crate) struct Adjusted {
    #[event(subject)]
    pub(crate) account: i32,
    pub(crate) number: i64,
}

/// An account was billed, which calls for a receipt.
#[derive(Event)]
#[event(product = Entries, class = StateChange, name = "torture.entry.billed", version = "1.0")]
pub(crate) struct Billed {
    #[event(subject)]
    pub(crate) account: i32,
    pub(crate) number: i64,
}

/// A fee was charged to an account.
#[derive(Event)]
#[event(product = Fees, class = StateChange, name = "torture.fee.charged", version = "1.0")]
pub(crate) struct Charged {
    #[event(subject)]
    pub(crate) account: i32,
    pub(crate) number: i64,
}

/// The bill with this number has a receipt.
#[derive(Event)]
#[event(product = Receipts, class = StateChange, name = "torture.receipt.issued", version = "1.0")]
pub(crate) struct Receipted {
    #[event(subject)]
    pub(crate) account: i32,
    pub(crate) number: i64,
}

/// Pays into an account in the executor's own database.
#[derive(Action)]
#[action(executor = Treasury, name = "torture.credit")]
pub(crate) struct Credit {
    #[action(subject)]
    pub(crate) account: i32,
    #[action(key)]
    pub(crate) key: String,
    pub(crate) cents: i64,
}

/// The bank would like to credit an account.
#[derive(Event)]
#[event(product = Proposals, class = ProposedAction)]
#[event(name = "torture.credit.proposed", version = "1.0")]
pub(crate) struct CreditProposed(pub(crate) ProposedAction<Credit>);

/// Risk has ruled on a credit.
#[derive(Event)]
#[event(product = Rulings, class = AdmissibilityOutcome)]
#[event(name = "torture.credit.ruled", version = "1.0")]
pub(crate) struct CreditRuled(pub(crate) AdmissibilityOutcome<Credit>);

/// A credit has ended.
#[derive(Event)]
#[event(product = Outcomes, class = ExecutionOutcome)]
#[event(name = "torture.credit.settled", version = "1.0")]
pub(crate) struct CreditSettled(pub(crate) ExecutionOutcome<Credit>);

/// Pays through the outside provider.
#[derive(Action)]
#[action(executor = Treasury, name = "torture.payout")]
pub(crate) struct Payout {
    #[action(subject)]
    pub(crate) account: i32,
    #[action(key)]
    pub(crate) key: String,
    pub(crate) cents: i64,
}

/// The bank would like to pay money out.
#[derive(Event)]
#[event(product = Proposals, class = ProposedAction)]
#[event(name = "torture.payout.proposed", version = "1.0")]
pub(crate) struct PayoutProposed(pub(crate) ProposedAction<Payout>);

/// Risk has ruled on a payout.
#[derive(Event)]
#[event(product = Rulings, class = AdmissibilityOutcome)]
#[event(name = "torture.payout.ruled", version = "1.0")]
pub(crate) struct PayoutRuled(pub(crate) AdmissibilityOutcome<Payout>);

/// A payout has ended.
#[derive(Event)]
#[event(product = Outcomes, class = ExecutionOutcome)]
#[event(name = "torture.payout.settled", version = "1.0")]
pub(crate) struct PayoutSettled(pub(crate) ExecutionOutcome<Payout>);

/// The bank has withdrawn a payout.
#[derive(Event)]
#[event(product = Retractions, class = Revision)]
#[event(name = "torture.payout.retracted", version = "1.0")]
pub(crate) struct PayoutRetracted(pub(crate) Retraction<PayoutProposed>);

/// A proposed credit has ended.
#[derive(Event)]
#[event(product = Ends, class = ExecutionOutcome)]
#[event(name = "torture.credit.ended", version = "1.0")]
pub(crate) struct CreditEnded(pub(crate) ProposalEnd<Credit>);

/// A proposed payout has ended.
#[derive(Event)]
#[event(product = Ends, class = ExecutionOutcome)]
#[event(name = "torture.payout.ended", version = "1.0")]
pub(crate) struct PayoutEnded(pub(crate) ProposalEnd<Payout>);
