//! Events and an action that have personal fields.

#![allow(dead_code, reason = "each test binary uses a part")]

use std::collections::BTreeMap;

use esp_core::{
    Action, AdmissibilityOutcome, Context, Data, Event, ExecutionOutcome, Personal, Product,
    ProposalEnd, ProposedAction,
};
use esp_outbox::personal::Keys;
use serde::{Deserialize, Serialize};
use uuid::Uuid;

#[derive(Context)]
#[context(name = "profile", team = "Profile", contact = "profile@example.com")]
pub struct Profile;

/// What customers have told us.
#[derive(Product)]
#[product(owner = Profile, topic = "customers", ordered_by = "customer", signed)]
#[product(retention = "forever", classification = internal)]
pub struct Customers;

/// A customer has registered.
#[derive(Debug, Clone, Event)]
#[event(product = Customers, class = StateChange, name = "test.customer.registered", version = "1.0")]
pub struct Registered {
    #[event(subject)]
    pub customer: String,
    #[event(person = customer)]
    pub email: Personal<String>,
    #[event(default)]
    pub household: Vec<Member>,
}

#[derive(Debug, Clone, Data, Serialize, Deserialize)]
#[data(name = "test.Member")]
pub struct Member {
    pub id: Option<MemberId>,
    #[data(person = id)]
    pub address: Option<Personal<Address>>,
    #[data(person = id, alias = "numbers")]
    pub phones: BTreeMap<String, Personal<i64>>,
}

#[derive(Debug, Clone, Data, Serialize, Deserialize)]
pub struct MemberId(pub Uuid);

#[derive(Debug, Clone, PartialEq, Data)]
#[data(name = "test.Address")]
pub struct Address {
    pub street: String,
    pub floor: u8,
}

/// The same, in JSON.
#[derive(Product)]
#[product(owner = Profile, topic = "contacts", ordered_by = "customer", format = json)]
#[product(retention = "30d", classification = internal)]
pub struct Contacts;

/// A customer has given new details.
#[derive(Debug, Clone, Event, Serialize, Deserialize)]
#[event(product = Contacts, class = StateChange, name = "test.contact.changed", version = "1.0")]
pub struct ContactChanged {
    #[event(subject)]
    pub customer: String,
    #[event(person = customer)]
    pub email: Personal<String>,
    #[event(person = customer)]
    pub name: Personal<String>,
}

/// Pays a customer.
#[derive(Debug, Action)]
#[action(executor = Profile, name = "test.payout.send")]
pub struct Payout {
    #[action(subject, key)]
    pub claim: String,
    pub payee: String,
    #[action(person = payee)]
    pub iban: Personal<String>,
    #[action(person = payee)]
    pub post_to: Option<Personal<Address>>,
    pub euros: i64,
    /// It is not encrypted.
    #[action(default)]
    pub memo: String,
}

/// Payouts that are asked for.
#[derive(Product)]
#[product(owner = Profile, topic = "payout-proposals", ordered_by = "claim", proposals)]
#[product(retention = "30d", classification = internal)]
pub struct PayoutProposals;

/// A payout is proposed.
#[derive(Event)]
#[event(product = PayoutProposals, class = ProposedAction, name = "test.payout.proposed", version = "1.0")]
pub struct PayoutProposed(pub ProposedAction<Payout>);

/// Every ruling on a payout.
#[derive(Product)]
#[product(owner = Profile, topic = "payout-rulings", ordered_by = "claim")]
#[product(retention = "30d", classification = internal)]
pub struct PayoutRulings;

/// A payout has been ruled on.
#[derive(Event)]
#[event(product = PayoutRulings, class = AdmissibilityOutcome, name = "test.payout.ruled", version = "1.0")]
pub struct PayoutRuled(pub AdmissibilityOutcome<Payout>);

/// What became of payouts.
#[derive(Product)]
#[product(owner = Profile, topic = "payouts", ordered_by = "claim", signed)]
#[product(retention = "30d", classification = internal)]
pub struct Payouts;

/// A payout was tried.
#[derive(Event)]
#[event(product = Payouts, class = ExecutionOutcome, name = "test.payout.settled", version = "1.0")]
pub struct PayoutSettled(pub ExecutionOutcome<Payout>);

/// A proposed payout has ended.
#[derive(Event)]
#[event(product = Payouts, class = ExecutionOutcome, name = "test.payout.ended", version = "1.0")]
pub struct PayoutEnded(pub ProposalEnd<Payout>);

pub async fn encrypted<T: Data>(keys: &Keys, person: &str, field: &str, value: T) -> Personal<T> {
    keys.encrypt(person, field, &value)
        .await
        .unwrap()
        .value()
        .unwrap()
}

pub fn email_of(person: &str) -> String {
    format!("{person}@mail.example")
}

pub fn iban_of(person: &str) -> String {
    format!("IBAN-OF-{person}")
}

pub async fn registered(keys: &Keys, person: &str) -> Registered {
    Registered {
        customer: person.into(),
        email: encrypted(keys, person, "email", email_of(person)).await,
        household: Vec::new(),
    }
}

pub async fn payout(keys: &Keys, claim: &str, person: &str, euros: i64) -> Payout {
    let iban = encrypted(keys, person, "iban", iban_of(person)).await;
    Payout {
        claim: claim.into(),
        payee: person.into(),
        iban,
        post_to: None,
        euros,
        memo: String::new(),
    }
}
