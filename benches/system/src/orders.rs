//! The events of a run, and the records that esp makes of them.

use std::ops::Range;

use anyhow::{Context, Result};
use esp_avro::{Limits, Reader, Schema};
use esp_bench_codec::order::{OrderManagement, OrderPlaced};
use esp_core::signing::{Key, Keyring, PrivateKey, Signer};
use esp_core::transport::Record;
use esp_core::{Actor, ActorKind, Deployment, Draft, Event, Producer, Product};
use esp_outbox::personal::Keys;
use futures_util::{StreamExt, TryStreamExt, stream};
use uuid::Uuid;

use crate::personal;
use crate::store::CONNECTIONS;
use crate::topics::Topics;

/// How many orders a run is about, unless it says otherwise.
pub(crate) const SUBJECTS: u32 = 10_000;

/// Every accepted step in an order's life, signed.
#[derive(Product)]
#[product(owner = OrderManagement, topic = "orders.signed", ordered_by = "order", signed)]
#[product(retention = "30d", classification = internal)]
pub(crate) struct SignedLifecycle;

/// The customer confirmed the order and we accepted it.
#[derive(Event)]
#[event(product = SignedLifecycle, class = StateChange)]
#[event(name = "com.acme.order.signed", version = "1.0")]
pub(crate) struct SignedOrder {
    #[event(subject)]
    order_id: Uuid,
    pub(crate) placed: OrderPlaced,
}

#[derive(Clone)]
pub(crate) struct Orders {
    pub(crate) producer: Producer<OrderManagement>,
    pub(crate) deployment: Deployment,
    pub(crate) subjects: u32,
    pub(crate) form: Form,
}

/// Which event an order is published as.
#[derive(Clone)]
pub(crate) enum Form {
    Plain,
    Signed,
    /// With an email, which is encrypted if there are keys.
    WithEmail(Option<Keys>),
}

impl Orders {
    pub(crate) async fn new(topics: &Topics<'_>, subjects: u32) -> Result<Self> {
        let deployment = topics.deployment();
        let builder = Producer::builder(&deployment, Actor::service("orders"));
        Ok(Self {
            producer: builder.publishes::<OrderPlaced>().start().await?,
            deployment,
            subjects,
            form: Form::Plain,
        })
    }

    pub(crate) async fn signed(topics: &Topics<'_>) -> Result<Self> {
        let key = PrivateKey::generate_ed25519()?;
        let public = key.public_key().clone();
        let trusted = Key::new(public, "orders", "order-management", [ActorKind::Service]);
        let deployment = topics.deployment().keyring(Keyring::new(vec![trusted]));
        let builder = Producer::builder(&deployment, Actor::service("orders")).signer(key);
        Ok(Self {
            producer: builder.publishes::<SignedOrder>().start().await?,
            deployment,
            subjects: SUBJECTS,
            form: Form::Signed,
        })
    }

    pub(crate) fn sample(&self, number: u32) -> OrderPlaced {
        OrderPlaced::sample(number, self.subjects)
    }

    /// For an order with no email, which takes no waiting.
    pub(crate) fn draft(&self, placed: OrderPlaced) -> Draft {
        let order_id = placed.order_id;
        match self.form {
            Form::Signed => self
                .producer
                .event(SignedOrder { order_id, placed })
                .erase(),
            _ => self.producer.event(placed).erase(),
        }
    }

    pub(crate) async fn draft_in_its_form(&self, placed: OrderPlaced) -> Result<Draft> {
        match &self.form {
            Form::WithEmail(keys) => personal::draft(&self.producer, keys.as_ref(), placed).await,
            _ => Ok(self.draft(placed)),
        }
    }

    /// The bytes that an enqueue would store, for a peer to work with.
    pub(crate) async fn records(&self, numbers: Range<u32>) -> Result<Vec<Record>> {
        let sealing = stream::iter(numbers).map(async |number| {
            Ok(self
                .draft_in_its_form(self.sample(number))
                .await?
                .seal()
                .await?
                .records)
        });
        sealing.buffered(CONNECTIONS as usize).try_concat().await
    }
}

/// The numbers up to `events`, in runs that suit one statement.
pub(crate) fn in_bulk(events: u32) -> impl Iterator<Item = Range<u32>> {
    const BULK: u32 = 5000;
    (0..events.div_ceil(BULK)).map(move |run| run * BULK..events.min((run + 1) * BULK))
}

/// Reads a record's value as cheaply as hand-written code could: one schema, and no envelope.
pub(crate) struct Decoder(Reader<OrderPlaced>, Limits);

impl Decoder {
    pub(crate) fn new() -> Result<Self> {
        let reader = Reader::new(&Schema::of::<OrderPlaced>()?)?;
        Ok(Self(reader, Limits::default()))
    }

    pub(crate) fn read(&self, value: Option<&[u8]>) -> Result<OrderPlaced> {
        let datum = value.and_then(|framed| framed.get(5..));
        Ok(self
            .0
            .read(datum.context("a record has no datum")?, &self.1)?)
    }
}
