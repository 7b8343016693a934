//! The processes under test. Each uses esp as a service would, until its standard input closes.

mod executor;
mod handlers;
mod sabotage;
mod writer;

use std::io;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::Result;
use esp_core::{Actor, Context, Deployment, Producer, ProducerBuilder};
use esp_kafka::{Kafka, Registry};
use esp_outbox::{Consumer, ConsumerBuilder, Outbox};
use futures_util::FutureExt;
use futures_util::future::{BoxFuture, Shared};
use serde::{Deserialize, Serialize};
use sqlx::Postgres;
use sqlx::postgres::PgPoolOptions;
use tokio::sync::oneshot;

use crate::contracts::{ENTRIES, PROPOSALS, RULINGS};
use crate::keys;
use crate::options::{Options, Sabotage};

/// The environment variable that makes this program a worker.
pub(crate) const ASSIGNMENT: &str = "ESP_TORTURE_ASSIGNMENT";
/// While the run's directory has this file, writers slow to a trickle.
pub(crate) const THROTTLE: &str = "throttle";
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
    Ruler,
    Executor,
}

/// The roles that are consumer groups, upstream first, with the topic that each reads.
pub(crate) const GROUPS: [(Role, &str); 3] = [
    (Role::Consumer, ENTRIES),
    (Role::Ruler, PROPOSALS),
    (Role::Executor, RULINGS),
];

impl Role {
    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Writer => "writer",
            Self::SlowWriter => "slow-writer",
            Self::Relay => "relay",
            Self::Consumer => "consumer",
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
    let (kafka, stop) = (&worker.kafka, worker.stop.clone());
    let sabotage = worker.assignment.setting.options.sabotage;
    match worker.assignment.role {
        Role::Writer => writer::run(&worker).await?,
        Role::SlowWriter => writer::run_slowly(&worker).await?,
        Role::Relay if sabotage == Some(Sabotage::IdCursor) => {
            sabotage::relay_by_cursor(&worker).await?;
        }
        Role::Relay => {
            let relay = worker.outbox.relay(kafka.publisher()?);
            relay.lease(LEASE).run(stop).await;
        }
        Role::Consumer if sabotage == Some(Sabotage::EarlyOffsets) => {
            let hasty = sabotage::EarlyOffsets(handlers::consumer(&worker)?);
            kafka.consume(hasty, stop).await?;
        }
        Role::Consumer => kafka.consume(handlers::consumer(&worker)?, stop).await?,
        Role::Ruler => kafka.consume(handlers::ruler(&worker).await?, stop).await?,
        Role::Executor => executor::run(&worker).await?,
    }
    Ok(())
}

impl Worker {
    fn consumer(&self) -> ConsumerBuilder<Postgres> {
        Consumer::builder(self.assignment.role.name(), &self.outbox, &self.deployment)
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
