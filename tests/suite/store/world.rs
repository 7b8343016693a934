//! A test's own tables, topics and producers.

use std::sync::Arc;
use std::time::Duration;

use esp_core::transport::{Publish, Receive, Record};
use esp_core::{Actor, ActorKind, Deployment, Producer};
pub use esp_core::{Envelope, Reason};
use esp_outbox::{
    Authorisation, Consumer, ConsumerBuilder, DeadLetter, HandlerError, Outbox, Page, Projection,
};
use esp_testkit::Stack;
use futures_util::{FutureExt, StreamExt, stream};
use sqlx::Pool;
use tokio::sync::OnceCell;
use tokio::task::JoinHandle;
use tokio_util::sync::{CancellationToken, DropGuard, WaitForCancellationFutureOwned};
use uuid::Uuid;

use super::super::backend;
pub use super::super::backend::Db;
use crate::contracts::*;
use crate::keys::Keys;
use crate::log::record_of;
use crate::wait::{until, within};

pub type Connection = <Db as sqlx::Database>::Connection;

/// A wait between retries that keeps tests quick.
pub const SOON: Duration = Duration::from_millis(1);

pub struct World {
    pub stack: Stack,
    pub pool: Pool<Db>,
    pub outbox: Outbox<Db>,
    pub deployment: Deployment,
    pub keys: Keys,
    pub accounts: Producer<Accounts>,
    pub support: Producer<Support>,
    #[allow(dead_code, reason = "SQLite's folder is only kept alive")]
    pub place: backend::Place,
    prefix: String,
    publisher: OnceCell<Arc<dyn Publish>>,
}

impl World {
    pub async fn new() -> Self {
        Self::on(backend::stack().await, backend::empty_database().await).await
    }

    pub async fn on(stack: Stack, (pool, place): (Pool<Db>, backend::Place)) -> Self {
        esp_outbox::migrate(&pool).await.unwrap();
        sqlx::query(backend::JOURNAL).execute(&pool).await.unwrap();

        let keys = Keys::default();
        let prefix = format!("t{}.", Uuid::new_v4().simple());
        let deployment = Deployment::new()
            .registry(stack.registry())
            .keyring(keys.keyring())
            .topic_prefix(&prefix);
        stack
            .create_topic(&deployment.topic_of::<Movements>(), 2)
            .await
            .unwrap();
        let accounts = Producer::builder(&deployment, Actor::service("accounts"))
            .publishes::<Deposited>()
            .publishes::<Frozen>()
            .publishes::<Scored>();
        let support = Producer::builder(&deployment, Actor::ai_agent("helper"))
            .signer(keys.issue("helper", "support", [ActorKind::AiAgent]))
            .publishes::<CreditProposed>();
        let _turn = crate::wait::REGISTRY.lock().await;
        Self {
            outbox: Outbox::open(pool.clone()).await.unwrap(),
            accounts: accounts.start().await.unwrap(),
            support: support.start().await.unwrap(),
            publisher: OnceCell::new(),
            stack,
            pool,
            deployment,
            keys,
            place,
            prefix,
        }
    }

    /// A topic's or a consumer's name in this world.
    pub fn name(&self, declared: &str) -> String {
        format!("{}{declared}", self.prefix)
    }

    /// Only `movements` exists from the start.
    pub async fn create_topic(&self, declared: &str) -> String {
        self.stack
            .create_topic(&self.name(declared), 1)
            .await
            .unwrap();
        self.name(declared)
    }

    pub fn consumer(&self, name: &str) -> ConsumerBuilder<Db> {
        Consumer::builder(self.name(name), &self.outbox, &self.deployment)
    }

    pub async fn commit(&self, events: impl IntoIterator<Item = Deposited>) {
        let drafts: Vec<_> = events
            .into_iter()
            .map(|event| self.accounts.event(event))
            .collect();
        let mut tx = self.pool.begin().await.unwrap();
        self.outbox.enqueue_all(&mut tx, drafts).await.unwrap();
        tx.commit().await.unwrap();
    }

    pub async fn sealed(&self, events: impl IntoIterator<Item = Deposited>) -> Vec<Record> {
        stream::iter(events)
            .then(|event| record_of(self.accounts.event(event)))
            .collect()
            .await
    }

    /// Writes raw records to Kafka, in order.
    pub async fn send(&self, records: impl IntoIterator<Item = Record>) {
        let publisher = async || Arc::new(self.stack.kafka().publisher().unwrap()) as _;
        let publisher = self.publisher.get_or_init(publisher).await;
        for record in records {
            publisher.publish(&record).await.unwrap();
        }
    }

    pub fn relay(&self) -> Running {
        self.relay_to(self.stack.kafka().publisher().unwrap())
    }

    pub fn relay_to(&self, publisher: impl Publish) -> Running {
        Running::spawn(|stop| self.outbox.relay(publisher).run(stop))
    }

    pub fn consume(&self, consumer: &Consumer<Db>) -> Running {
        Running::spawn(|stop| {
            self.stack
                .kafka()
                .consume(consumer.clone(), stop)
                .map(Result::unwrap)
        })
    }

    /// Runs a consumer that gets no deliveries, for its redriven dead letters.
    pub fn idle(&self, consumer: &Consumer<Db>) -> Running {
        let consumer = consumer.clone();
        Running::spawn(|stop| async move {
            consumer
                .receive(stream::pending().boxed(), stop.boxed())
                .await
                .unwrap();
        })
    }

    pub async fn count(&self, sql: &'static str) -> i64 {
        sqlx::query_scalar(sql).fetch_one(&self.pool).await.unwrap()
    }

    pub async fn pending(&self) -> i64 {
        self.count("SELECT count(*) FROM esp_outbox").await
    }

    pub async fn drained(&self) {
        until("an empty outbox", async || self.pending().await == 0).await;
    }

    pub async fn records(&self, declared: &str) -> Vec<Record> {
        let records = self.stack.records(&self.name(declared)).await.unwrap();
        records.into_iter().map(|(_, record)| record).collect()
    }

    /// The deposits in Kafka, copies included: by account, and for each in the log's order.
    pub async fn published(&self) -> Vec<String> {
        let mut records = self.records("movements").await;
        records.sort_by(|a, b| a.key().cmp(&b.key()));
        records
            .iter()
            .map(crate::contracts::read_deposit)
            .map(|event| line(&event))
            .collect()
    }

    /// What handlers wrote: by first word, and for each in the order written.
    pub async fn journal(&self) -> Vec<String> {
        let entries = sqlx::query_scalar("SELECT entry FROM journal ORDER BY n");
        let mut entries: Vec<String> = entries.fetch_all(&self.pool).await.unwrap();
        entries.sort_by_key(|entry| entry.split(' ').next().map(str::to_owned));
        entries
    }

    pub async fn journal_reaches(&self, entries: usize) -> Vec<String> {
        until("the journal", async || {
            self.journal().await.len() >= entries
        })
        .await;
        self.journal().await
    }

    pub async fn letters(&self, consumer: &str) -> Vec<DeadLetter> {
        self.outbox
            .dead_letters(&self.name(consumer), Page::first(1000))
            .await
            .unwrap()
    }

    pub async fn reasons(&self, consumer: &str) -> Vec<Reason> {
        self.letters(consumer)
            .await
            .iter()
            .map(|letter| letter.refusal.reason())
            .collect()
    }
}

/// A relay or a consumer, which is told to stop when this is dropped.
pub struct Running(DropGuard, JoinHandle<()>);

impl Running {
    pub fn spawn<F>(run: impl FnOnce(WaitForCancellationFutureOwned) -> F) -> Self
    where
        F: Future<Output = ()> + Send + 'static,
    {
        let stop = CancellationToken::new();
        Self(
            stop.clone().drop_guard(),
            tokio::spawn(run(stop.cancelled_owned())),
        )
    }

    pub async fn stop(self) {
        drop(self.0);
        within("the shutdown", self.1).await.unwrap();
    }

    /// Ends it wherever it is, as a crash would.
    pub async fn kill(self) {
        self.1.abort();
        assert!(self.1.await.unwrap_err().is_cancelled());
    }
}

pub fn operator() -> Authorisation {
    Authorisation::new(Actor::human("on-call"), "the cause is mended")
}

pub fn line(event: &Deposited) -> String {
    format!("{} {}", event.account, event.cents)
}

/// The journal has no unique constraint, so a second effect shows as a second entry.
pub async fn note(conn: &mut Connection, entry: &str) -> sqlx::Result<()> {
    sqlx::query("INSERT INTO journal (entry) VALUES ($1)")
        .bind(entry)
        .execute(conn)
        .await
        .map(drop)
}

pub async fn journal_deposit(
    event: &Envelope<Deposited>,
    mut cx: Projection<'_, Db>,
) -> Result<(), HandlerError> {
    Ok(note(cx.db(), &line(event.data())).await?)
}
