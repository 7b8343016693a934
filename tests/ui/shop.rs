// Sound declarations, for the cases to include.

pub use esp_core::{Action, Context, Envelope, Event, Producer, Product, ProposedAction};
pub use esp_core::{AdmissibilityOutcome, ExecutionOutcome, Retraction, Revision};
pub use esp_outbox::gate::{Outcome, OutsidePermit, Permit};
pub use esp_outbox::{Assessment, Effect, HandlerError, Projection, Reaction};

pub type Db = sqlx::Postgres;
pub type Builder = esp_outbox::ConsumerBuilder<Db>;
pub type GateBuilder = esp_outbox::gate::GateBuilder<Refund, Db>;

#[derive(Context)]
#[context(name = "sales", team = "Sales", contact = "sales@example.com")]
pub struct Sales;

#[derive(Context)]
#[context(name = "support", team = "Support", contact = "support@example.com")]
pub struct Support;

/// Every step in an order's life.
#[derive(Product)]
#[product(owner = Sales, topic = "orders", ordered_by = "order")]
#[product(retention = "30d", classification = internal)]
pub struct Orders;

/// What visitors look at.
#[derive(Product)]
#[product(owner = Sales, topic = "views", ordered_by = "visitor", format = json)]
#[product(retention = "1d", classification = internal)]
pub struct Views;

/// What support would like done.
#[derive(Product)]
#[product(owner = Support, topic = "proposals", ordered_by = "order", proposals)]
#[product(retention = "30d", classification = internal)]
pub struct Proposals;

/// What support has done.
#[derive(Product)]
#[product(owner = Support, topic = "tickets", ordered_by = "order")]
#[product(retention = "30d", classification = internal)]
pub struct Tickets;

/// What has been paid back.
#[derive(Product)]
#[product(owner = Sales, topic = "refunds", ordered_by = "order")]
#[product(retention = "30d", classification = internal)]
pub struct Refunds;

/// We accepted an order.
#[derive(Event)]
#[event(product = Orders, class = StateChange, name = "com.acme.placed", version = "1.0")]
pub struct Placed {
    #[event(subject)]
    pub order: u64,
}

/// Pays an order back.
#[derive(Action)]
#[action(executor = Sales, name = "com.acme.refund")]
pub struct Refund {
    #[action(subject, key)]
    pub order: u64,
}

/// Support would like an order paid back.
#[derive(Event)]
#[event(product = Proposals, class = ProposedAction, name = "com.acme.proposed", version = "1.0")]
pub struct RefundProposed(pub ProposedAction<Refund>);
