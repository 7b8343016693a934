//! An order as a shop would publish it.

use chrono::{DateTime, Utc};
use esp_core::{Context, Data, Event, Product};
use serde::{Deserialize, Serialize};
use uuid::Uuid;

/// The context that owns the benchmarks' orders.
#[derive(Debug, Context)]
#[context(
    name = "order-management",
    team = "Orders",
    contact = "orders@example.com"
)]
pub struct OrderManagement;

/// Every accepted step in an order's life.
#[derive(Debug, Product)]
#[product(owner = OrderManagement, topic = "orders.lifecycle", ordered_by = "order")]
#[product(retention = "30d", classification = internal)]
pub struct OrderLifecycle;

/// The customer confirmed the order and we accepted it. Payment may still fail.
#[derive(Clone, PartialEq, Event, Serialize, Deserialize)]
#[event(product = OrderLifecycle, class = StateChange)]
#[event(name = "com.acme.order.placed", version = "1.0")]
#[serde(rename = "placed")]
pub struct OrderPlaced {
    /// The order.
    #[event(subject)]
    pub order_id: Uuid,
    /// The event's place in a benchmark's run, by which its arrival is checked.
    pub number: i64,
    /// Who placed it.
    pub customer_id: String,
    /// When they confirmed it.
    #[serde(with = "chrono::serde::ts_microseconds")]
    pub placed_at: DateTime<Utc>,
    /// Where they did.
    pub channel: Channel,
    /// What they bought.
    pub lines: Vec<Line>,
    /// Gross, with tax.
    pub total_cents: i64,
    /// ISO 4217.
    pub currency: String,
    /// The discount code, if any.
    pub coupon: Option<String>,
}

/// Where an order was placed.
#[derive(Debug, Clone, Copy, PartialEq, Data, Serialize, Deserialize)]
#[data(name = "com.acme.Channel")]
pub enum Channel {
    /// In a browser.
    Web,
    /// In the app.
    Mobile,
    /// At a till.
    Store,
}

/// One article of an order.
#[derive(Debug, Clone, PartialEq, Data, Serialize, Deserialize)]
#[data(name = "com.acme.Line")]
pub struct Line {
    /// The article.
    pub sku: String,
    /// How many.
    pub quantity: i32,
    /// The price of one.
    pub unit_cents: i64,
}

impl OrderPlaced {
    /// Event `number` of a run that goes round `subjects` orders.
    pub fn sample(number: u32, subjects: u32) -> Self {
        let subject = number % subjects.max(1);
        let lines: Vec<_> = (1..=3)
            .map(|line| Line {
                sku: format!("SKU-{:06}", (number + line * 7919) % 1_000_000),
                quantity: line.cast_signed(),
                unit_cents: 499 + i64::from(number % 5000),
            })
            .collect();
        let prices = lines.iter().map(|l| i64::from(l.quantity) * l.unit_cents);
        Self {
            // An odd multiplier keeps ids distinct, and scatters them as random ones would be.
            order_id: Uuid::from_u128(
                (u128::from(subject) + 1).wrapping_mul(0x9e37_79b9_7f4a_7c15_f39c_c060_5ced_c835),
            ),
            number: number.into(),
            customer_id: format!("customer-{subject:08}"),
            placed_at: DateTime::from_timestamp_nanos(
                1_800_000_000_000_000_000 + i64::from(number) * 1_000_000,
            ),
            channel: [Channel::Web, Channel::Mobile, Channel::Store][number as usize % 3],
            total_cents: prices.sum(),
            lines,
            currency: "EUR".into(),
            coupon: number.is_multiple_of(4).then(|| "WINTER-10".into()),
        }
    }
}
