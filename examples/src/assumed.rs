// What the manual's pages take for granted. `build.rs` puts it before each, and a page's own
// declarations win.

pub use std::time::Duration;

pub use async_trait::async_trait;
pub use esp_catalog::Catalog;
pub use esp_core::signing::{PublicKey, Signer};
pub use esp_core::*;
pub use esp_kafka::{Kafka, Registry};
pub use esp_outbox::gate::{Budget, Check, Ending, Execution, Gate, Resolver};
pub use esp_outbox::*;
pub use sqlx::{PgConnection, Postgres};

#[derive(Context)]
#[context(
    name = "order-management",
    team = "Orders",
    contact = "orders@example.com"
)]
pub struct OrderManagement;

/// Every accepted step in an order's life.
#[derive(Product)]
#[product(owner = OrderManagement, topic = "orders.lifecycle", ordered_by = "order")]
#[product(retention = "30d", classification = internal)]
pub struct OrderLifecycle;

/// The customer confirmed the order and we accepted it.
#[derive(Event)]
#[event(product = OrderLifecycle, class = StateChange, name = "com.acme.order.placed", version = "1.0")]
pub struct OrderPlaced {
    #[event(subject)]
    pub order_id: i64,
    pub cents: i64,
}

pub async fn invoice(
    _: &Envelope<OrderPlaced>,
    _: Projection<'_, Postgres>,
) -> Result<(), HandlerError> {
    Ok(())
}

#[derive(Context)]
#[context(name = "billing", team = "Billing", contact = "billing@example.com")]
pub struct Billing;

/// What happens to customers' accounts.
#[derive(Product)]
#[product(owner = Billing, topic = "billing.credits", ordered_by = "account")]
#[product(retention = "30d", classification = internal)]
pub struct Credits;

/// We asked the customer to pay.
#[derive(Event)]
#[event(product = Credits, class = StateChange, name = "com.acme.invoice.issued", version = "1.0")]
pub struct InvoiceIssued {
    #[event(subject)]
    pub order_id: i64,
}

/// The account stood at this.
#[derive(Event)]
#[event(product = Credits, class = StateChange, name = "com.acme.balance.struck", version = "1.0")]
pub struct BalanceStruck {
    #[event(subject)]
    pub account: String,
    pub cents: i64,
}

/// A balance was wrong.
#[derive(Event)]
#[event(product = Credits, class = Revision, name = "com.acme.balance.revised", version = "1.0")]
pub struct BalanceRevised(pub Revision<BalanceStruck>);

/// The customer complained.
#[derive(Event)]
#[event(product = Credits, class = Observation, name = "com.acme.complaint.raised", version = "1.0")]
pub struct ComplaintRaised {
    #[event(subject)]
    pub account: String,
}

/// The customer gave or withdrew consent.
#[derive(Event)]
#[event(product = Credits, class = StateChange, name = "com.acme.consent.changed", version = "1.0")]
pub struct ConsentChanged {
    #[event(subject)]
    pub customer: String,
    pub email: bool,
}

#[derive(serde::Deserialize)]
pub struct CustomerUpdate {
    pub id: String,
    pub customer: String,
    pub deleted: bool,
    pub opt_in: bool,
    pub time: chrono::DateTime<chrono::Utc>,
}

impl ForeignEvent for CustomerUpdate {
    type Format = Json;
    const TOPIC: &str = "customer-updates";

    fn identify(&self, _: &ForeignRecord<'_>) -> Option<ForeignId> {
        Some(ForeignId::new(&self.id, &self.customer))
    }
}

#[derive(Context)]
#[context(name = "support", team = "Support", contact = "support@example.com")]
pub struct Support;

/// The credits that the support agent would like to give.
#[derive(Product)]
#[product(owner = Support, topic = "support.credit-proposals", ordered_by = "account", proposals)]
#[product(retention = "30d", classification = internal)]
pub struct CreditProposals;

/// Pays a customer something.
#[derive(Action)]
#[action(executor = Billing, name = "com.acme.credit.issue")]
pub struct IssueCredit {
    #[action(subject, key)]
    pub account: String,
}

/// The support agent thinks that a customer deserves a credit.
#[derive(Event)]
#[event(product = CreditProposals, class = ProposedAction, name = "com.acme.credit.proposed", version = "1.0")]
pub struct CreditProposed(pub ProposedAction<IssueCredit>);

#[derive(Context)]
#[context(name = "risk", team = "Risk", contact = "risk@example.com")]
pub struct Risk;

/// Every ruling on a proposed credit.
#[derive(Product)]
#[product(owner = Risk, topic = "risk.credit-rulings", ordered_by = "account")]
#[product(retention = "30d", classification = internal)]
pub struct CreditRulings;

/// The variables that a block of statements may use.
pub struct AtHand {
    pub outbox: Outbox<Postgres>,
    pub deployment: Deployment,
    pub risk: Producer<Risk>,
    pub billing: Producer<Billing>,
    pub agent: Producer<Support>,
    pub credit: super::IssueCredit,
}

pub async fn account_is_open(
    _: &super::IssueCredit,
    _: Check<'_, super::IssueCredit, Postgres>,
) -> Result<(), HandlerError> {
    Ok(())
}

pub enum Answer {
    Paid(String),
    Declined(String),
    ConnectionRefused,
}

/// A payment provider's client, which cannot be reached.
pub mod provider {
    use std::io::{ErrorKind, Result};

    pub async fn pay<A>(_key: &str, _action: &A) -> Result<super::Answer> {
        Err(ErrorKind::NotConnected.into())
    }

    pub async fn receipt(_key: &str) -> Result<Option<String>> {
        Err(ErrorKind::NotConnected.into())
    }
}

pub struct KmsSigner {
    pub client: KmsClient,
    pub key_name: String,
    pub public_key: PublicKey,
}

pub struct KmsClient;

impl KmsClient {
    pub async fn sign(&self, _key_name: &str, _message: &[u8]) -> std::io::Result<Vec<u8>> {
        Err(std::io::ErrorKind::NotConnected.into())
    }
}
