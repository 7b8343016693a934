//! The contracts that esp shares with the peers, which spell them out for themselves.

use chrono::{DateTime, Utc};
use esp_core::{Data, Event, Product};
use rust_decimal::Decimal;
use serde::{Deserialize, Serialize};
use uuid::Uuid;

pub use crate::contexts::Payments;

/// The money that reaches the bank.
#[derive(Product)]
#[product(owner = Payments, topic = "payments.receipts", ordered_by = "account", signed)]
#[product(retention = "forever", classification = internal)]
pub struct Receipts;

/// Money for an account has reached the bank.
#[derive(Event, Debug, Clone, PartialEq, Serialize, Deserialize)]
#[event(product = Receipts, class = StateChange, name = "com.acme.payment.received", version = "1.0")]
pub struct Received {
    pub payment_id: Uuid,
    #[event(subject)]
    pub account: String,
    #[event(scale = 2)]
    pub amount: Decimal,
    pub booked_at: DateTime<Utc>,
    pub method: Method,
    pub reference: Option<String>,
}

/// How the money came.
#[derive(Data, Debug, Clone, PartialEq, Serialize, Deserialize)]
#[data(name = "com.acme.Method")]
pub enum Method {
    Card { last_digits: String },
    Transfer { iban: String },
}

/// What the checks on incoming money find.
#[derive(Product)]
#[product(owner = Payments, topic = "payments.screenings", ordered_by = "account")]
#[product(retention = "forever", classification = internal, format = json)]
pub struct Screenings;

/// A payment to an account was held against the sanctions lists.
#[derive(Event, Debug, Clone, PartialEq, Serialize, Deserialize)]
#[event(product = Screenings, class = Observation, name = "com.acme.payment.screened", version = "1.0")]
pub struct Screened {
    #[event(subject)]
    pub account: String,
    #[event(scale = 2)]
    pub amount: Decimal,
    pub matches: Vec<String>,
}

/// The data of either type, as the peers and the vectors give it.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(untagged)]
pub enum Payment {
    Received(Received),
    Screened(Screened),
}

impl Payment {
    pub fn event_type(&self) -> &'static str {
        match self {
            Self::Received(_) => Received::CONTRACT.name(),
            Self::Screened(_) => Screened::CONTRACT.name(),
        }
    }
}
