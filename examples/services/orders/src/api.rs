//! `POST /orders`.

use axum::extract::State;
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use axum::routing::post;
use axum::{Json, Router};
use esp_core::Producer;
use esp_outbox::Outbox;
use serde::Deserialize;
use sqlx::Postgres;
use uuid::Uuid;

use crate::events::{OrderManagement, OrderPlaced};

/// The service's routes.
pub fn routes(outbox: Outbox<Postgres>, producer: Producer<OrderManagement>) -> Router {
    Router::new()
        .route("/orders", post(place))
        .with_state(Orders { outbox, producer })
}

#[derive(Clone)]
struct Orders {
    outbox: Outbox<Postgres>,
    producer: Producer<OrderManagement>,
}

/// The client chooses the id, so that it can repeat a request whose answer it never got.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Order {
    order_id: Uuid,
    customer_id: Uuid,
    cents: i64,
}

enum Saved {
    Now,
    Before,
    IdTaken,
}

async fn place(State(orders): State<Orders>, Json(order): Json<Order>) -> Response {
    if order.cents <= 0 {
        return (StatusCode::UNPROCESSABLE_ENTITY, "cents must be positive\n").into_response();
    }
    let answer = match orders.save(&order).await {
        Ok(Saved::Now) => (StatusCode::CREATED, "placed\n"),
        Ok(Saved::Before) => (StatusCode::OK, "already placed\n"),
        Ok(Saved::IdTaken) => (StatusCode::CONFLICT, "another order has this order_id\n"),
        Err(error) => {
            tracing::error!(order = %order.order_id, "cannot save an order: {error:#}");
            (
                StatusCode::SERVICE_UNAVAILABLE,
                "send the same order again later\n",
            )
        }
    };
    answer.into_response()
}

impl Orders {
    /// The row and the event commit together. Kafka plays no part, and may be down.
    async fn save(&self, order: &Order) -> anyhow::Result<Saved> {
        const INSERT: &str = "INSERT INTO orders (id, customer_id, cents) \
                              VALUES ($1::uuid, $2::uuid, $3) ON CONFLICT (id) DO NOTHING";
        const SAME: &str =
            "SELECT FROM orders WHERE (id, customer_id, cents) = ($1::uuid, $2::uuid, $3)";
        let &Order {
            order_id,
            customer_id,
            cents,
        } = order;
        let query = |sql: &'static str| {
            sqlx::query::<Postgres>(sql)
                .bind(order_id.to_string())
                .bind(customer_id.to_string())
                .bind(cents)
        };

        let mut tx = self.outbox.pool().begin().await?;
        if query(INSERT).execute(&mut *tx).await?.rows_affected() == 0 {
            let same = query(SAME).fetch_optional(&mut *tx).await?;
            return Ok(same.map_or(Saved::IdTaken, |_| Saved::Before));
        }
        let placed = OrderPlaced {
            order_id,
            customer_id,
            cents,
        };
        self.outbox
            .enqueue(&mut tx, self.producer.event(placed))
            .await?;
        tx.commit().await?;
        Ok(Saved::Now)
    }
}
