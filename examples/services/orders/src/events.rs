//! What this service promises to others. `catalog.json` is made from it.

use esp_core::{Actor, Context, Deployment, Event, Producer, ProducerBuilder, Product};
use uuid::Uuid;

/// The context that owns orders.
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
#[product(retention = "30d", classification = internal, max_lag = "5s")]
pub struct OrderLifecycle;

/// The customer confirmed the order and we accepted it. Payment may still fail.
#[derive(Event)]
#[event(product = OrderLifecycle, class = StateChange)]
#[event(name = "com.acme.order.placed", version = "1.0")]
pub struct OrderPlaced {
    /// Chosen by the client that placed the order.
    #[event(subject)]
    pub order_id: Uuid,
    /// Who is to pay.
    pub customer_id: Uuid,
    /// Gross, with tax, in euro cents.
    pub cents: i64,
}

/// Both `main` and the catalog's test call this, so the catalog says what the service does.
pub fn producer(deployment: &Deployment) -> ProducerBuilder<OrderManagement> {
    Producer::builder(deployment, Actor::service("orders")).publishes::<OrderPlaced>()
}
