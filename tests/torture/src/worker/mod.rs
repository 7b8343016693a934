//! The processes under test. Each uses esp as a service would, until its standard input closes.

mod consumer;
mod executor;
mod notifier;
mod relay;
mod ruler;
mod sabotage;
mod writer;

use std::io;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::Result;
use esp_core::transport::Receive;
use esp_core::{Actor, Context, Deployment, Producer, ProducerBuilder};
use esp_kafka::{Kafka, Registry};
use esp_outbox::{Consumer, ConsumerBuilder, Outbox};
use futures_util::FutureExt;
use futures_util::future::{BoxFuture, Shared};
use serde::{Deserialize, Serialize};
use sqlx::Postgres;
use sqlx::postgres::PgPoolOptions;
use tokio::sync::oneshot;

use crate::contracts::{ENTRIES, FEES, PROPOSALS, RECEIPTS, RETRACTIONS, RULINGS};
use crate::keys;
use crate::options::Options;

pub(crate) use self::consumer::{FAULTY, FEE_MEMORY};

/// The environment variable that makes this program a worker.
pub(crate) const ASSIGNMENT: &str = "ESP_TORTURE_ASSIGNMENT";
/// While the run's directory has this file, writers slow to a trickle.
pub(crate) const THROTTLE: &str = "throttle";
/// While it has this one, relays keep in hand what they would publish.
pub(crate) const STALL: &str = "stall";
/// A consumer leaves a file of its name with this extension once it is ready.
pub(crate) const READY: &str = "ready";
/// How many processes each role has.
pub(crate) const REPLICAS: usize = 2;
pub(crate) const LEASE: Duration = Duration::from_secs(2);
pub(crate) const SESSION: Duration = Duration::from_secs(4);

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) enum Role {
    Writer,
    /// Holds one transaction open from its start until it is told to stop.
    SlowWriter,
    Relay,
    Consumer,
    /// A member of the consumers' group that lacks a handler for one type.
    OldConsumer,
    Notifier,
    Ruler,
    Executor,
}

/// The roles that are consumer groups, upstream first, with the topics that each reads.
pub(crate) const GROUPS: [(Role, &[&str]); 4] = [
    (Role::Consumer, &[ENTRIES, FEES]),
    (Role::Notifier, &[RECEIPTS]),
    (Role::Ruler, &[PROPOSALS]),
    (Role::Executor, &[RULINGS, RETRACTIONS]),
];

impl Role {
    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Writer => "writer",
            Self::SlowWriter => "slow-writer",
            Self::Relay => "relay",
            Self::Consumer => "consumer",
            Self::OldConsumer => "old-consumer",
            Self::Notifier => "notifier",
            Self::Ruler => "ruler",
            Self::Executor => "executor",
        }
    }
}

/// What all workers of a run share. Each address is a proxy's.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Setting {
    pub(crate) options: Options,
    pub(crate) directory: PathBuf,
    pub(crate) brokers: String,
    pub(crate) database_url: String,
    pub(crate) registry_url: String,
    pub(crate) provider_url: String,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Assignment {
    pub(crate) role: Role,
    /// Differs for every process of a run.
    pub(crate) incarnation: u32,
    pub(crate) setting: Setting,
}

impl Assignment {
    /// The process's name, in the chronicle and on its files.
    pub(crate) fn name(&self) -> String {
        format!("{}-{}", self.role.name(), self.incarnation)
    }
}

struct Worker {
    assignment: Assignment,
    outbox: Outbox<Postgres>,
    deployment: Deployment,
    kafka: Kafka,
    stop: Shared<BoxFuture<'static, ()>>,
}

pub(crate) async fn run(assignment: Assignment) -> Result<()> {
    let log = tracing_subscriber::fmt().with_writer(io::stderr);
    log.with_max_level(tracing::Level::INFO).init();

    let setting = &assignment.setting;
    let pool = PgPoolOptions::new().connect_lazy(&setting.database_url)?;
    let worker = Worker {
        outbox: patiently(async || Ok(Outbox::open(pool.clone()).await?)).await,
        deployment: Deployment::new()
            .registry(Registry::new(&setting.registry_url)?)
            .keyring(keys::keyring(&setting.directory)?),
        kafka: Kafka::new(&setting.brokers)
            .set("session.timeout.ms", SESSION.as_millis().to_string())
            .set("heartbeat.interval.ms", "500"),
        stop: end_of_input().boxed().shared(),
        assignment,
    };
    match worker.assignment.role {
        Role::Writer => writer::run(&worker).await,
        Role::SlowWriter => writer::run_slowly(&worker).await,
        Role::Relay => relay::run(&worker).await,
        Role::Consumer | Role::OldConsumer => consumer::run(&worker).await,
        Role::Notifier => notifier::run(&worker).await,
        Role::Ruler => ruler::run(&worker).await,
        Role::Executor => executor::run(&worker).await,
    }
}

impl Worker {
    fn consumer(&self, group: Role) -> ConsumerBuilder<Postgres> {
        Consumer::builder(group.name(), &self.outbox, &self.deployment)
    }

    async fn consume(&self, receiver: impl Receive) -> Result<()> {
        Ok(self.kafka.consume(receiver, self.stop.clone()).await?)
    }

    async fn producer<C: Context>(
        &self,
        context: &str,
        publishes: fn(ProducerBuilder<C>) -> ProducerBuilder<C>,
    ) -> Result<Producer<C>> {
        let key = keys::private(&self.assignment.setting.directory, context)?;
        let builder = || Producer::builder(&self.deployment, Actor::service(context));
        let start = async || Ok(publishes(builder().signer(key.clone())).start().await?);
        Ok(patiently(start).await)
    }

    fn is_stopped(&self) -> bool {
        self.stop.clone().now_or_never().is_some()
    }
}

/// A process may start in the middle of an outage, where an orchestrator would start it again.
async fn patiently<T>(start: impl AsyncFn() -> Result<T>) -> T {
    loop {
        match start().await {
            Ok(started) => return started,
            Err(error) => tracing::warn!("cannot start yet: {error:#}"),
        }
        tokio::time::sleep(Duration::from_millis(250)).await;
    }
}

fn end_of_input() -> impl Future<Output = ()> {
    let (ended, end) = oneshot::channel();
    // Tokio's own standard input would hold back the exit of a worker that fails.
    std::thread::spawn(move || ended.send(io::copy(&mut io::stdin(), &mut io::sink())));
    end.map(drop)
}
