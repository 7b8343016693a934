//! What the payments team declares: a transfer names two people, and each one's details are their own.

use esp_core::{Context, Data, Event, Personal, Product};

#[derive(Context)]
#[context(name = "payments", team = "Payments", contact = "payments@example.com")]
pub(crate) struct Payments;

/// Every transfer between customers.
#[derive(Product)]
#[product(owner = Payments, topic = "payments.transfers", ordered_by = "transfer", signed)]
#[product(retention = "forever", classification = internal)]
pub(crate) struct Transfers;

/// Money has gone from one customer to another.
#[derive(Debug, Event)]
#[event(product = Transfers, class = StateChange, name = "com.acme.transfer.made", version = "1.0")]
pub(crate) struct TransferMade {
    #[event(subject)]
    pub(crate) transfer: String,
    pub(crate) payer: Party,
    pub(crate) payee: Party,
    pub(crate) euros: i64,
}

#[derive(Debug, Data)]
#[data(name = "com.acme.Party")]
pub(crate) struct Party {
    /// An opaque id, which stays after an erasure.
    pub(crate) customer: String,
    #[data(person = customer)]
    pub(crate) email: Personal<String>,
}
