//! The owners' own types: three services that between them use all that can be declared.

use std::collections::BTreeMap;

use chrono::{DateTime, NaiveDate, NaiveDateTime, NaiveTime, Utc};
use esp_catalog::Catalog;
use esp_core::{Action, Actor, Context, Data, Deployment, Event, EventRef, Product};
use esp_core::{AdmissibilityOutcome, ExecutionOutcome, ProposedAction, Retraction, Revision};
use esp_core::{Producer, ProducerBuilder};
use rust_decimal::Decimal;
use serde::{Deserialize, Serialize};
use uuid::Uuid;

#[derive(Context)]
#[context(name = "payments", team = "Payments", contact = "#payments on chat")]
pub(super) struct Payments;

/// Every step in a payment's life.
#[derive(Product)]
#[product(owner = Payments, name = "payments", topic = "payments.steps", ordered_by = "payment")]
#[product(retention = "36h", classification = confidential, purposes("audit"), readers("risk"))]
#[product(compatibility = backward, replay("rebuild"), max_lag = "250ms", availability = "99.95%")]
#[product(
    guidance = "Say \"no\" to floats.",
    references("ISO 20022", "https://example.com/pay")
)]
#[product(
    clarification = "Refunds always counted.",
    deprecated = "Use payments.all.",
    sunset = "2999-01-01"
)]
pub(super) struct Steps;

/// An amount in one currency.
#[derive(Clone, Data, Serialize, Deserialize)]
#[data(name = "com.acme.Money", alias = "com.acme.Amount")]
pub(super) struct Money {
    #[data(scale = 2, precision = 12)]
    pub(super) amount: Decimal,
    #[data(alias = "ccy", default = "EUR")]
    pub(super) currency: String,
}

#[derive(Clone, Data, Serialize, Deserialize)]
#[data(name = "com.acme.Channel")]
#[serde(rename_all = "SCREAMING_SNAKE_CASE")]
pub(super) enum Channel {
    #[data(name = "IN_BRANCH")]
    InBranch,
    #[data(name = "ONLINE")]
    Online,
    #[data(name = "OTHER", default)]
    Other,
}

#[derive(Clone, Data, Serialize, Deserialize)]
#[data(name = "com.acme.Method")]
pub(super) enum Method {
    Cash,
    /// By card.
    Card {
        #[data(sensitive)]
        number: String,
    },
    Voucher(String),
    Split(Box<Method>, Box<Method>),
}

#[derive(Clone, Data)]
#[data(name = "com.acme.Hop")]
pub(super) struct Hop {
    pub(super) bank: String,
    pub(super) next: Option<Box<Hop>>,
    pub(super) branches: Vec<Hop>,
}

/// The payer's bank made the payment.
#[derive(Clone, Event)]
#[event(product = Steps, class = StateChange, name = "com.acme.payment.made", version = "1.2")]
#[event(
    aliases("com.acme.payment.done", "com.acme.Paid"),
    references("https://example.com/made")
)]
#[event(rule("The amount is positive.", self.total.amount > Decimal::ZERO))]
pub(super) struct Made {
    #[event(subject, name = "paymentId")]
    pub(super) id: Uuid,
    /// Gross, with fees.
    pub(super) total: Money,
    pub(super) r#type: Channel,
    pub(super) method: Method,
    pub(super) fallback: Option<Method>,
    pub(super) route: Hop,
    #[event(scale = 4)]
    pub(super) rates: BTreeMap<String, Vec<Decimal>>,
    pub(super) digest: [u8; 4],
    #[event(sensitive)]
    pub(super) token: Vec<u8>,
    pub(super) at: DateTime<Utc>,
    pub(super) local: NaiveDateTime,
    pub(super) day: NaiveDate,
    pub(super) cut_off: NaiveTime,
    pub(super) order: EventRef,
    #[event(unit = "days", default = Some(2))]
    pub(super) settles_in: Option<i32>,
    #[event(default = [("$ref".into(), "#/nowhere".into())].into())]
    pub(super) tags: BTreeMap<String, String>,
    #[event(default = i64::MAX)]
    pub(super) limit: i64,
}

/// Another type under the name of [`Money`].
#[derive(Clone, Data)]
#[data(name = "com.acme.Money")]
pub(super) struct Cents {
    pub(super) cents: i64,
}

/// The payer's bank made the payment, net of fees.
#[derive(Clone, Event)]
#[event(product = Steps, class = StateChange, name = "com.acme.payment.made", version = "2.0")]
#[event(record = "com.acme.NetPayment")]
pub(super) struct MadeV2 {
    #[event(subject)]
    pub(super) id: Uuid,
    pub(super) net: Cents,
    pub(super) method: Method,
}

/// A payment was recorded wrongly.
#[derive(Event)]
#[event(product = Steps, class = Revision, name = "com.acme.payment.made-revised", version = "1.0")]
pub(super) struct MadeRevised(pub(super) Revision<Made>);

/// What the terminals report.
#[derive(Product)]
#[product(owner = Payments, topic = "payments.terminals", ordered_by = "terminal", format = json)]
#[product(retention = "forever", classification = internal, replay())]
pub(super) struct Terminals;

/// A terminal was used.
#[derive(Clone, Event, Serialize, Deserialize)]
#[event(product = Terminals, class = Observation, name = "com.acme.terminal.used", version = "1.0")]
pub(super) struct Used {
    #[event(subject, name = "terminalId")]
    #[serde(rename = "terminalId")]
    pub(super) terminal: u32,
    pub(super) total: Money,
    pub(super) channel: Channel,
    pub(super) methods: Vec<Method>,
    pub(super) at: Option<DateTime<Utc>>,
}

/// Pays an amount back.
#[derive(Clone, Action)]
#[action(executor = Payments, name = "com.acme.refund.issue")]
pub(super) struct Refund {
    #[action(subject, key)]
    pub(super) payment: Uuid,
    #[action(key)]
    pub(super) line: i32,
    pub(super) amount: Money,
}

/// What became of a refund.
#[derive(Event)]
#[event(product = Steps, class = ExecutionOutcome, name = "com.acme.refund.settled", version = "1.0")]
pub(super) struct Settled(ExecutionOutcome<Refund>);

#[derive(Context)]
#[context(
    name = "support",
    team = "Support",
    contact = "https://example.com/support"
)]
pub(super) struct Support;

/// What support would like to do.
#[derive(Product)]
#[product(owner = Support, topic = "support.proposals", ordered_by = "payment", proposals)]
#[product(retention = "7d", classification = internal)]
pub(super) struct Proposals;

/// A customer should be refunded.
#[derive(Event)]
#[event(product = Proposals, class = ProposedAction, name = "com.acme.refund.proposed", version = "1.0")]
pub(super) struct Proposed(pub(super) ProposedAction<Refund>);

/// What support has thought better of.
#[derive(Product)]
#[product(owner = Support, topic = "support.retractions", ordered_by = "payment")]
#[product(retention = "7d", classification = internal)]
pub(super) struct Retractions;

/// The customer should not be refunded after all.
#[derive(Event)]
#[event(product = Retractions, class = Revision, name = "com.acme.refund.withdrawn", version = "1.0")]
pub(super) struct Withdrawn(pub(super) Retraction<Proposed>);

#[derive(Context)]
#[context(name = "risk", team = "Risk", contact = "risk@example.com")]
pub(super) struct Risk;

/// What risk has ruled.
#[derive(Product)]
#[product(owner = Risk, topic = "risk.rulings", ordered_by = "payment", signed)]
#[product(retention = "7d", classification = internal)]
pub(super) struct Rulings;

/// Whether a refund may be paid.
#[derive(Event)]
#[event(product = Rulings, class = AdmissibilityOutcome, name = "com.acme.refund.ruled", version = "1.0")]
pub(super) struct Ruled(AdmissibilityOutcome<Refund>);

pub(super) fn payments(deployment: &Deployment) -> ProducerBuilder<Payments> {
    let builder = Producer::builder(deployment, Actor::service("payments"));
    let builder = builder
        .publishes::<Made>()
        .publishes::<MadeV2>()
        .publishes::<MadeRevised>();
    builder.publishes::<Used>().publishes::<Settled>()
}

pub(super) fn support(deployment: &Deployment) -> ProducerBuilder<Support> {
    let builder = Producer::builder(deployment, Actor::service("support"));
    builder.publishes::<Proposed>().publishes::<Withdrawn>()
}

pub(super) fn risk(deployment: &Deployment) -> ProducerBuilder<Risk> {
    Producer::builder(deployment, Actor::service("risk")).publishes::<Ruled>()
}

/// Those of payments, support and risk.
pub(super) fn catalogs() -> [Catalog; 3] {
    let deployment = Deployment::new();
    [
        Catalog::of::<Payments>("payments", &[&payments(&deployment)]).unwrap(),
        Catalog::of::<Support>("support", &[&support(&deployment)]).unwrap(),
        Catalog::of::<Risk>("risk", &[&risk(&deployment)]).unwrap(),
    ]
}
