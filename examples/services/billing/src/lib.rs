//! Writes an invoice for each order. It knows the orders service only by its catalog.

#[rustfmt::skip]
mod orders;

use esp_core::{Context, Deployment, Envelope};
use esp_outbox::{Consumer, ConsumerBuilder, HandlerError, Outbox, Projection};
use sqlx::Postgres;

use orders::OrderPlaced;

/// The context that owns invoices.
#[derive(Context)]
#[context(name = "billing", team = "Billing", contact = "billing@example.com")]
pub struct Billing;

/// Both `main` and the catalog's test call this, so the catalog says what the service does.
pub fn invoicing(outbox: &Outbox<Postgres>, deployment: &Deployment) -> ConsumerBuilder<Postgres> {
    Consumer::builder("invoicing", outbox, deployment).project(invoice)
}

async fn invoice(
    placed: &Envelope<OrderPlaced>,
    mut cx: Projection<'_, Postgres>,
) -> Result<(), HandlerError> {
    let order = placed.data();
    sqlx::query(
        "INSERT INTO invoices (order_id, customer_id, cents) VALUES ($1::uuid, $2::uuid, $3)",
    )
    .bind(order.order_id.to_string())
    .bind(order.customer_id.to_string())
    .bind(order.cents)
    .execute(cx.db())
    .await?;
    Ok(())
}
