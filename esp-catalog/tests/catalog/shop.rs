//! Two services and their catalogs: orders publishes, and billing reads it and derives from it.
#![allow(dead_code, reason = "two test binaries share it")]

use std::path::{Path, PathBuf};

use esp_catalog::Catalog;
use esp_core::{Access, Actor, Classification, Context, Data, Deployment, Envelope, Event};
use esp_core::{Producer, ProducerBuilder, Product};
use esp_outbox::archive::Policy;
use esp_outbox::{Consumer, HandlerError, Outbox, Projection};
use rust_decimal::Decimal;
use serde_json::Value;
use sqlx::Sqlite;

#[derive(Context)]
#[context(
    name = "order-management",
    team = "Orders",
    contact = "orders@example.com"
)]
pub(crate) struct OrderManagement;

/// Every accepted step in an order's life.
#[derive(Product)]
#[product(owner = OrderManagement, topic = "orders.lifecycle", ordered_by = "order")]
#[product(retention = "30d", partitions = 3, classification = internal)]
#[product(
    purposes("fulfilment", "billing"),
    max_lag = "5s",
    availability = "99.9%"
)]
#[product(
    guidance = "Expect a burst at midnight.",
    references("https://glossary.example.com/order")
)]
pub(crate) struct OrderLifecycle;

/// An amount in one currency.
#[derive(Debug, Clone, PartialEq, Data)]
#[data(name = "com.acme.Money")]
pub(crate) struct Money {
    #[data(scale = 2)]
    pub(crate) amount: Decimal,
    /// ISO 4217.
    pub(crate) currency: String,
}

/// The customer confirmed the order and we accepted it. Payment may still fail.
#[derive(Debug, Clone, PartialEq, Event)]
#[event(product = OrderLifecycle, class = StateChange, name = "com.acme.order.placed", version = "1.0")]
#[event(rule("The total is not negative.", self.total.amount >= Decimal::ZERO))]
pub(crate) struct OrderPlaced {
    #[event(subject)]
    pub(crate) order_id: i64,
    /// Gross, with tax.
    pub(crate) total: Money,
    /// Of the parcel.
    #[event(unit = "grams")]
    pub(crate) weight: i32,
    #[event(sensitive)]
    pub(crate) email: String,
}

#[derive(Context)]
#[context(name = "billing", team = "Billing", contact = "billing@example.com")]
pub(crate) struct Billing;

#[derive(Context)]
#[context(name = "support", team = "Support", contact = "support@example.com")]
pub(crate) struct Support;

/// What was ordered on each day.
#[derive(Product)]
#[product(owner = Billing, topic = "billing.revenue", ordered_by = "day")]
#[product(retention = "compacted", classification = confidential, derived_from(OrderPlaced))]
#[product(
    transformation = "Sums the totals of each day's orders.",
    processing_version = "1"
)]
#[product(quality = "Cancellations are not taken off.")]
pub(crate) struct Revenue;

/// The sum of a day's orders so far.
#[derive(Debug, Clone, PartialEq, Event)]
#[event(product = Revenue, class = Observation, name = "com.acme.revenue.summed", version = "1.0")]
pub(crate) struct RevenueSummed {
    #[event(subject)]
    pub(crate) day: String,
    #[event(unit = "cents")]
    pub(crate) sum: i64,
}

pub(crate) fn order_producer(deployment: &Deployment) -> ProducerBuilder<OrderManagement> {
    Producer::builder(deployment, Actor::service("orders")).publishes::<OrderPlaced>()
}

pub(crate) fn orders() -> Catalog {
    Catalog::of::<OrderManagement>("orders", &[&order_producer(&Deployment::new())]).unwrap()
}

pub(crate) fn billing() -> Catalog {
    async fn invoice(
        _: &Envelope<OrderPlaced>,
        _: Projection<'_, Sqlite>,
    ) -> Result<(), HandlerError> {
        Ok(())
    }
    let deployment = Deployment::new();
    let producer = Producer::<Billing>::builder(&deployment, Actor::service("billing"))
        .publishes::<RevenueSummed>();
    let consumer = Consumer::builder("invoicing", &Outbox::<Sqlite>::detached(), &deployment)
        .access(Access::new("billing", Classification::Internal))
        .project(invoice);
    Catalog::of::<Billing>("billing", &[&producer, &consumer]).unwrap()
}

/// A service that takes all that orders publishes, and has no type for it.
pub(crate) fn archive() -> Catalog {
    let consumer = Consumer::builder("keeper", &Outbox::<Sqlite>::detached(), &Deployment::new())
        .access(Access::new("billing", Classification::Confidential).authoritative_only())
        .archive::<OrderLifecycle>(Policy::all());
    Catalog::of::<Billing>("archive", &[&consumer]).unwrap()
}

/// A catalog as it would be after an edit of its JSON.
/// The orders service as an executor: its product's first event is the outcome of an action.
pub(crate) fn executor() -> Catalog {
    edited(&orders(), |json| {
        let context = json["context"].clone();
        let event = &mut json["products"][0]["events"][0];
        event["class"] = "execution-outcome".into();
        event["action"] = serde_json::json!({
            "name": "com.acme.order.place", "meaning": "Places it.", "executor": context, "key": [event["key"]],
        });
    })
}

pub(crate) fn edited(catalog: &Catalog, edit: impl FnOnce(&mut Value)) -> Catalog {
    let mut json = serde_json::to_value(catalog).unwrap();
    edit(&mut json);
    serde_json::from_value(json).unwrap()
}

pub(crate) fn saved(catalog: &Catalog, folder: &Path, name: &str) -> PathBuf {
    let file = folder.join(name);
    std::fs::write(&file, catalog.to_json()).unwrap();
    file
}
