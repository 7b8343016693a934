//! Support, risk and payments, in one process on SQLite and the embedded cluster.

use std::time::Duration;

use anyhow::{Result, bail};
use esp_cedar::Policies;
use esp_core::{Access, Deployment, Envelope};
use esp_examples::{Database, Servers};
use esp_outbox::proposer::Proposer;
use esp_outbox::{Consumer, Outbox, Ruler};
use sqlx::Sqlite;
use tokio::task::JoinSet;
use tokio_util::sync::CancellationToken;

use crate::contracts::*;
use crate::parties::{self, Parties};
use crate::payments;
use crate::provider::Provider;

pub(crate) const POLICIES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/refunds.cedar");

pub(crate) struct Services {
    pub(crate) refunds: Proposer<Refund, Sqlite>,
    pub(crate) ruler: Ruler<RefundProposed, Sqlite>,
    pub(crate) policies: Policies<Refund>,
    pub(crate) provider: Provider,
    pub(crate) outbox: Outbox<Sqlite>,
    pub(crate) deployment: Deployment,
    pub(crate) servers: Servers,
}

pub(crate) type Running = JoinSet<Result<(), esp_core::Error>>;

/// They run until `stop` is cancelled.
pub(crate) async fn start(stop: &CancellationToken) -> Result<(Services, Running)> {
    let (servers, provider) = (Servers::embedded().await?, Provider::default());
    let Database::Sqlite(pool, _) = &servers.database else {
        bail!("the embedded database is SQLite")
    };
    sqlx::raw_sql(payments::TABLES).execute(pool).await?;
    esp_outbox::migrate(pool).await?;
    let outbox = Outbox::open(pool.clone()).await?;

    let Parties {
        deployment,
        support,
        risk,
        payments,
    } = parties::meet(&servers.stack).await?;
    let refunds = Proposer::new::<RefundProposed, RefundRuled, RefundEnded>(&outbox, &support)?;
    let policies = Policies::load(POLICIES).await?;
    let ruler = Ruler::new::<RefundRuled>(&outbox, &risk, Access::default(), policies.clone())?;
    let gate = payments::gate(&outbox, &payments, &provider, Duration::from_secs(30))?;

    let (kafka, mut running) = (servers.stack.kafka(), Running::new());
    let relay = outbox
        .relay(kafka.publisher()?)
        .run(stop.clone().cancelled_owned());
    running.spawn(async {
        relay.await;
        Ok(())
    });
    let consumer = |name| Consumer::builder(name, &outbox, &deployment);
    for consumer in [
        consumer("support").follow(&refunds),
        consumer("risk").assess::<Envelope<RefundProposed>>(ruler.clone()),
        consumer("payments").execute(gate),
    ] {
        running.spawn(kafka.consume(consumer.build()?, stop.clone().cancelled_owned()));
    }
    Ok((
        Services {
            refunds,
            ruler,
            policies,
            provider,
            outbox,
            deployment,
            servers,
        },
        running,
    ))
}
