//! A service that only publishes: it places one order, and then relays its outbox until it is killed.

use std::{env, error::Error};

use esp_core::{Actor, Context, Deployment, Event, Producer, Product};
use esp_kafka::{Kafka, Registry};
use esp_outbox::Outbox;
use sqlx::PgPool;

#[derive(Context)]
#[context(
    name = "order-management",
    team = "Orders",
    contact = "orders@example.com"
)]
struct OrderManagement;

/// Every accepted step in an order's life.
#[derive(Product)]
#[product(owner = OrderManagement, topic = "orders.lifecycle", ordered_by = "order")]
#[product(retention = "30d", classification = internal)]
struct OrderLifecycle;

/// The customer confirmed the order and we accepted it. Payment may still fail.
#[derive(Event)]
#[event(product = OrderLifecycle, class = StateChange, name = "com.acme.order.placed", version = "1.0")]
struct OrderPlaced {
    #[event(subject)]
    order_id: i64,
    cents: i64,
}

#[tokio::main]
async fn main() -> Result<(), Box<dyn Error>> {
    let kafka = Kafka::new(setting("ESP_KAFKA_BROKERS")?);
    let registry = Registry::new(&setting("ESP_REGISTRY_URL")?)?;
    let pool = PgPool::connect(&setting("DATABASE_URL")?).await?;

    esp_outbox::migrate(&pool).await?;
    let outbox = Outbox::open(pool.clone()).await?;
    let deployment = Deployment::new().registry(registry);
    let orders = Producer::<OrderManagement>::builder(&deployment, Actor::service("orders"))
        .publishes::<OrderPlaced>()
        .start()
        .await?;

    let mut tx = pool.begin().await?;
    let placed = OrderPlaced {
        order_id: 7,
        cents: 4990,
    };
    outbox.enqueue(&mut tx, orders.event(placed)).await?;
    tx.commit().await?;

    outbox
        .relay(kafka.publisher()?)
        .run(std::future::pending())
        .await;
    Ok(())
}

fn setting(name: &str) -> Result<String, String> {
    env::var(name).map_err(|error| format!("{name}: {error}"))
}
