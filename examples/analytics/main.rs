//! Publishes what `scripts/analytics` has Spark and Flink read, one stage at a time.
//!
//! It prints a line of JSON for each row that the recipes of `docs/guides/analytics.md` must then write.
//! A row's data comes from the values that went into the producer, never from a record's bytes.

mod contracts;

use std::collections::BTreeMap;
use std::env;

use anyhow::{Context as _, Result, bail};
use chrono::{DateTime, TimeDelta, Utc};
use esp_core::signing::{Key, Keyring, PrivateKey, Signer};
use esp_core::transport::{Bounds, History, Publish, Record};
use esp_core::{
    Actor, ActorKind, Deployment, Draft, Event, EventRef, Producer, ProducerBuilder,
    ProposedAction, Revision,
};
use esp_kafka::{Kafka, Publisher, Registry};
use futures_util::TryStreamExt;
use rust_decimal::Decimal;
use serde_json::json;

use crate::contracts::*;

#[tokio::main]
async fn main() -> Result<()> {
    let kafka = Kafka::from_env()?;
    let registry = Registry::new(&env::var("ESP_REGISTRY_URL").context("ESP_REGISTRY_URL")?)?;
    let stage = Stage {
        deployment: Deployment::new().registry(registry),
        publisher: kafka.publisher()?,
    };
    match env::args().nth(1).as_deref() {
        Some("first") => {
            let admin = kafka.admin().await?;
            for topic in ["orders.eu", "orders.us", "assistant.proposals"] {
                admin.create(topic, 3, Some(1), BTreeMap::new()).await?;
            }
            stage.first_minor().await
        }
        Some("later") => {
            stage.relay_again(&kafka).await?;
            stage.later_minors().await?;
            stage.rollout().await?;
            stage.proposals().await
        }
        Some("inexact") => stage.inexact_total().await,
        _ => bail!("name a stage: first, later or inexact"),
    }
}

/// An order as the recipes must show it.
struct Order {
    id: i64,
    occurred_at: DateTime<Utc>,
    total: Decimal,
    pay_by: DateTime<Utc>,
    delivery: Option<Delivery>,
    channel: &'static str,
}

impl Order {
    fn new(id: i64, channel: &'static str) -> Self {
        // Each is a month older than the one before: a watermark on event time would drop most.
        let occurred_at = DateTime::UNIX_EPOCH + TimeDelta::microseconds(1_780_000_000_123_456)
            - TimeDelta::days(30 * id);
        let cents = match id % 3 {
            0 => -id,
            1 => 4990 + id,
            // A double cannot hold these.
            _ => i64::MAX - id,
        };
        Self {
            id,
            occurred_at,
            total: Decimal::new(cents, 2),
            pay_by: occurred_at + TimeDelta::days(14) + TimeDelta::microseconds(id),
            delivery: (id % 2 == 0).then(|| Delivery {
                postcode: "8001".into(),
                city: format!("Zürich {id}"),
            }),
            channel,
        }
    }

    fn as_v1_1(&self) -> PlacedV1_1 {
        PlacedV1_1 {
            order_id: self.id,
            channel: self.channel.into(),
            total: self.total,
            pay_by: self.pay_by,
            delivery: self.delivery.clone(),
        }
    }

    fn as_v1_2(&self) -> PlacedV1_2 {
        PlacedV1_2 {
            coupon: Some("WINTER".into()),
            order_id: self.id,
            channel: self.channel.into(),
            total: self.total,
            pay_by: self.pay_by,
        }
    }

    fn as_v2(&self) -> PlacedV2 {
        PlacedV2 {
            order_id: self.id,
            channel: self.channel.into(),
            total: self.total - Decimal::ONE,
            tax: Decimal::ONE,
            pay_by: self.pay_by,
            delivery: self.delivery.clone(),
        }
    }

    /// Gives the event's identity, and the records that an outbox would store.
    async fn seal<E: Event>(&self, draft: Draft<E>) -> Result<(EventRef, Vec<Record>)> {
        let sealed = draft.occurred_at(self.occurred_at).seal().await?;
        Ok((sealed.identity, sealed.records))
    }

    fn expect(&self, identity: &EventRef, version: &str) {
        let row = json!({
            "source": identity.source(),
            "id": identity.id(),
            "subject": self.id.to_string(),
            "actor": "service:shop",
            "version": version,
            "occurred_at": self.occurred_at,
            "order_id": self.id,
            "total": self.total.to_string(),
            "pay_by": self.pay_by,
            "city": self.delivery.as_ref().map(|delivery| &delivery.city),
            "channel": self.channel,
        });
        println!("{}", json!({ "orders": row }));
    }
}

struct Stage {
    deployment: Deployment,
    publisher: Publisher,
}

impl Stage {
    fn sales(&self) -> ProducerBuilder<Sales> {
        Producer::builder(&self.deployment, Actor::service("shop"))
    }

    /// Writes every record twice, as a relay does that dies before it notes what it has sent.
    async fn send_twice(&self, records: &[Record]) -> Result<()> {
        for record in records.iter().chain(records) {
            self.publisher.publish(record).await?;
        }
        Ok(())
    }

    async fn send_unreadable(&self, record: &Record) -> Result<()> {
        let at = self.publisher.publish(record).await?;
        let row =
            json!({ "topic": record.topic(), "partition": at.partition(), "offset": at.offset() });
        println!("{}", json!({ "unread": row }));
        Ok(())
    }

    async fn first_minor(&self) -> Result<()> {
        let sales = self.sales().publishes::<PlacedV1_0>().start().await?;
        for order in (1..=12).map(|id| Order::new(id, "web")) {
            let placed = PlacedV1_0 {
                order_id: order.id,
                total: order.total,
                pay_by: order.pay_by,
                delivery: order.delivery.clone(),
            };
            let (identity, records) = order.seal(sales.event(placed)).await?;
            self.send_twice(&records).await?;
            order.expect(&identity, "1.0");
        }
        Ok(())
    }

    /// Repeats the first stage's records, which a job that has restarted since must remember.
    async fn relay_again(&self, kafka: &Kafka) -> Result<()> {
        let mut earlier = kafka.read(&["orders.eu".into()], &Bounds::All).await?;
        while let Some((_, record)) = earlier.records.try_next().await? {
            self.publisher.publish(&record).await?;
        }
        Ok(())
    }

    async fn later_minors(&self) -> Result<()> {
        let eu = self.sales().publishes::<PlacedV1_1>();
        let eu = eu.publishes::<Shipped>().publishes::<PlacedRevised>();
        let eu = eu.start().await?;
        let us = self.sales().publishes::<PlacedV1_2>().start().await?;

        for id in 13..=18 {
            let order = Order::new(id, "app");
            let (identity, records) = order.seal(eu.event(order.as_v1_1())).await?;
            self.send_twice(&records).await?;
            order.expect(&identity, "1.1");

            let (_, shipped) = order.seal(eu.event(Shipped { order_id: id })).await?;
            self.send_twice(&shipped).await?;

            // An id is unique only within its source, so this is another event.
            let twin = Order {
                delivery: None,
                ..Order::new(id + 100, "phone")
            };
            let (own, records) = twin.seal(us.event(twin.as_v1_2())).await?;
            let shared = with_header(&records[0], "ce_id", Some(identity.id()));
            self.send_twice(&[shared]).await?;
            twin.expect(&EventRef::new(own.source(), identity.id()), "1.2");

            if id == 18 {
                let by = Actor::human("controller");
                let retraction = Revision::retract(identity, id.to_string(), "a test", &by);
                let (_, revised) = order.seal(eu.event(PlacedRevised(retraction))).await?;
                self.send_unreadable(&revised[0]).await?;
                for name in ["ce_id", "ce_type", "ce_espclass", "ce_espversion"] {
                    let incomplete = with_header(&records[0], name, None);
                    self.send_unreadable(&incomplete).await?;
                }
            }
        }
        Ok(())
    }

    async fn rollout(&self) -> Result<()> {
        let both = self.sales().publishes::<PlacedV2>();
        let both = both.also_as(|new: &PlacedV2| PlacedV1_1 {
            order_id: new.order_id,
            channel: new.channel.clone(),
            total: new.total + new.tax,
            pay_by: new.pay_by,
            delivery: new.delivery.clone(),
        });
        let both = both.start().await?;
        for order in (19..=24).map(|id| Order::new(id, "kiosk")) {
            let (identity, records) = order.seal(both.event(order.as_v2())).await?;
            self.send_twice(&records).await?;
            order.expect(&identity, "1.1");
        }

        // The owner has stopped publishing major 1 too early for these readers.
        let alone = self.sales().publishes::<PlacedV2>().start().await?;
        let order = Order::new(25, "kiosk");
        let (_, records) = order.seal(alone.event(order.as_v2())).await?;
        self.send_unreadable(&records[0]).await
    }

    async fn proposals(&self) -> Result<()> {
        let key = PrivateKey::generate_ed25519()?;
        let public = key.public_key().clone();
        let public = Key::new(public, "assistant", "assistant", [ActorKind::AiAgent]);
        let deployment = self.deployment.clone().keyring(Keyring::new(vec![public]));
        let assistant = Producer::<Assistant>::builder(&deployment, Actor::ai_agent("shopper"));
        let assistant = assistant.signer(key).publishes::<Proposed>();
        let assistant = assistant.start().await?;

        let action = ProposedAction::new(PlaceOrder { order_id: 26 }, "They ran out of tea.");
        let proposal = assistant.event(Proposed(action)).sign().await?;
        self.publisher.publish(&proposal).await?;
        let stray = Record::new(
            "orders.eu",
            proposal.key().map(|key| key.to_vec().into()),
            proposal.headers().clone(),
            proposal.value().map(|value| value.to_vec().into()),
        );
        self.send_unreadable(&stray).await?;

        // Only its class tells this one from a fact, and the fact that follows has the same id.
        let sales = self.sales().publishes::<PlacedV1_1>().start().await?;
        let order = Order::new(27, "app");
        let (identity, records) = order.seal(sales.event(order.as_v1_1())).await?;
        let wish = Order::new(27, "assistant");
        let (_, wished) = wish.seal(sales.event(wish.as_v1_1())).await?;
        let posing = with_header(&wished[0], "ce_espclass", Some("proposed-action"));
        let posing = with_header(&posing, "ce_id", Some(identity.id()));
        self.send_unreadable(&posing).await?;
        self.send_twice(&records).await?;
        order.expect(&identity, "1.1");
        Ok(())
    }

    /// Publishes a total that the recipes' column could hold only by rounding it.
    async fn inexact_total(&self) -> Result<()> {
        let us = self.sales().publishes::<PlacedV1_2>().start().await?;
        let order = Order {
            total: Decimal::new(1005, 3),
            ..Order::new(28, "phone")
        };
        let (_, records) = order.seal(us.event(order.as_v1_2())).await?;
        self.send_twice(&records).await
    }
}

/// The record with another value for a header, or without that header.
fn with_header(record: &Record, name: &str, value: Option<&str>) -> Record {
    let others = record.headers().iter();
    let others = others.filter(|(other, _)| *other != name.as_bytes());
    let replaced = value.map(|value| (name.as_bytes(), Some(value.as_bytes())));
    Record::new(
        record.topic(),
        record.key().map(|key| key.to_vec().into()),
        others.chain(replaced).collect(),
        record.value().map(|value| value.to_vec().into()),
    )
}
