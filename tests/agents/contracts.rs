//! A refund with a field of each kind, and its events.

#![allow(dead_code, reason = "the service and the tests each use a part")]

use chrono::{DateTime, Utc};
use esp_core::ActorKind::{AiAgent, Human, Service};
use esp_core::signing::{Key, Keyring, PrivateKey, Signer};
use esp_core::{
    Action, AdmissibilityOutcome, Context, Data, Event, ExecutionOutcome, Product, ProposalEnd,
    ProposedAction,
};
use rust_decimal::Decimal;
use uuid::Uuid;

pub const SCOPE: &str = "refunds:propose";

#[derive(Context)]
#[context(name = "bank", team = "Bank", contact = "bank@example.com")]
pub struct Bank;

#[derive(Context)]
#[context(name = "support", team = "Support", contact = "support@example.com")]
pub struct Support;

/// Sends some of a card payment back.
#[derive(Action)]
#[action(executor = Bank, name = "test.refund.send")]
pub struct Refund {
    #[action(subject)]
    pub payment: String,
    /// The customer's ticket.
    #[action(key)]
    pub ticket: String,
    #[action(scale = 6, unit = "euros")]
    pub amount: Decimal,
    #[action(default = Ground::Lost)]
    pub ground: Ground,
    pub to: Option<Destination>,
    pub order: Option<Uuid>,
    pub paid_at: Option<DateTime<Utc>>,
}

/// Why the customer is owed it.
#[derive(Data)]
#[data(name = "test.Ground")]
pub enum Ground {
    Lost,
    Goodwill,
}

#[derive(Data)]
#[data(name = "test.Destination")]
pub enum Destination {
    Card,
    Account {
        #[data(sensitive)]
        iban: String,
    },
}

/// The refunds that agents would like to give.
#[derive(Product)]
#[product(owner = Support, topic = "proposals", ordered_by = "payment", proposals)]
#[product(retention = "30d", classification = internal)]
pub struct Proposals;

/// An agent proposes a refund.
#[derive(Event)]
#[event(product = Proposals, class = ProposedAction, name = "test.refund.proposed", version = "1.0")]
pub struct Proposed(pub ProposedAction<Refund>);

/// Every ruling.
#[derive(Product)]
#[product(owner = Bank, topic = "rulings", ordered_by = "payment")]
#[product(retention = "30d", classification = internal)]
pub struct Rulings;

/// A refund has been ruled on.
#[derive(Event)]
#[event(product = Rulings, class = AdmissibilityOutcome, name = "test.refund.ruled", version = "1.0")]
pub struct Ruled(pub AdmissibilityOutcome<Refund>);

/// What became of the refunds.
#[derive(Product)]
#[product(owner = Bank, topic = "refunds", ordered_by = "payment", signed)]
#[product(retention = "30d", classification = internal)]
pub struct Refunds;

/// A refund was tried.
#[derive(Event)]
#[event(product = Refunds, class = ExecutionOutcome, name = "test.refund.settled", version = "1.0")]
pub struct Settled(pub ExecutionOutcome<Refund>);

/// A proposed refund has ended.
#[derive(Event)]
#[event(product = Refunds, class = ExecutionOutcome, name = "test.refund.ended", version = "1.0")]
pub struct Ended(pub ProposalEnd<Refund>);

pub fn keyring([support, risk, payments]: &[PrivateKey; 3]) -> Keyring {
    Keyring::new(vec![
        Key::new(
            support.public_key().clone(),
            "support",
            "support",
            [AiAgent],
        ),
        Key::new(risk.public_key().clone(), "risk", "bank", [Service, Human]),
        Key::new(
            payments.public_key().clone(),
            "payments",
            "bank",
            [Service, Human],
        ),
    ])
}
