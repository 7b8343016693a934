//! Support, risk, payments and the mailer, in one process on SQLite and the embedded cluster.

use anyhow::{Result, bail};
use esp_core::{Access, Actor, Envelope, Error, Producer};
use esp_examples::{Database, Servers};
use esp_outbox::gate::Gate;
use esp_outbox::{Consumer, Health, Outbox, Ruler};
use sqlx::Sqlite;
use tokio::task::JoinSet;
use tokio_util::sync::CancellationToken;

use crate::contracts::*;
use crate::mail::{self, IsMended, NoticeDue, Notices};
use crate::parties::{self, Parties};
use crate::payments;
use crate::provider::Provider;
use crate::risk::{HOUR, RefundPolicy};

pub(crate) struct Services {
    pub(crate) servers: Servers,
    pub(crate) parties: Parties,
    pub(crate) notices: Producer<Support>,
    pub(crate) outbox: Outbox<Sqlite>,
    pub(crate) ruler: Ruler<RefundProposed, Sqlite>,
    pub(crate) gate: Gate<Refund, Sqlite>,
    pub(crate) provider: Provider,
    pub(crate) is_mended: IsMended,
    pub(crate) healths: Vec<(String, Health)>,
    pub(crate) running: JoinSet<Result<(), Error>>,
}

/// They run until `stop` is cancelled.
pub(crate) async fn start(stop: &CancellationToken) -> Result<Services> {
    let (servers, provider, is_mended) = (
        Servers::embedded().await?,
        Provider::default(),
        IsMended::default(),
    );
    let Database::Sqlite(pool, _) = &servers.database else {
        bail!("the embedded database is SQLite")
    };
    sqlx::raw_sql(payments::TABLES).execute(pool).await?;
    esp_outbox::migrate(pool).await?;
    let (outbox, parties) = (
        Outbox::open(pool.clone()).await?,
        parties::meet(&servers.stack).await?,
    );
    servers
        .stack
        .create_topic(&parties.deployment.topic_of::<Notices>(), 1)
        .await?;
    let notices = Producer::builder(&parties.deployment, Actor::service("support"))
        .publishes::<NoticeDue>()
        .start()
        .await?;
    let ruler = Ruler::new::<RefundRuled>(&outbox, &parties.risk, Access::default(), RefundPolicy)?;
    // Seldom, so that the call in doubt is left to you.
    let gate = payments::gate(&outbox, &parties.payments, &provider, 24 * HOUR)?;

    let (kafka, mut running) = (servers.stack.kafka(), JoinSet::new());
    // As if the broker's limit were low.
    let relay = outbox
        .relay(
            kafka
                .clone()
                .set("message.max.bytes", "20000")
                .publisher()?,
        )
        .timers(&notices);
    let mut healths = vec![("Relay".into(), relay.health())];
    let relay = relay.run(stop.clone().cancelled_owned());
    running.spawn(async {
        relay.await;
        Ok(())
    });
    let named = |name| Consumer::builder(name, &outbox, &parties.deployment);
    for (name, consumer) in [
        (
            "risk",
            named("risk")
                .assess::<Envelope<RefundProposed>>(ruler.clone())
                .build()?,
        ),
        ("payments", named("payments").execute(gate.clone()).build()?),
        (
            "mailer",
            named("mailer")
                .state(is_mended.clone())
                .project(mail::send)
                .build()?,
        ),
    ] {
        healths.push((format!("Consumer {name}"), consumer.health()));
        running.spawn(kafka.consume(consumer, stop.clone().cancelled_owned()));
    }
    Ok(Services {
        servers,
        parties,
        notices,
        outbox,
        ruler,
        gate,
        provider,
        is_mended,
        healths,
        running,
    })
}
