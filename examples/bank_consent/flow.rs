//! The story: two translators and the marketing service, in one process.

mod consent;
mod marketing;
mod profile;

use std::time::Duration;

use anyhow::Result;
use esp_core::transport::{Headers, Publish, Record};
use esp_core::{Actor, Deployment, Producer};
use esp_examples::{check, unique_prefix, wait_for};
use esp_outbox::reconciliation::{Difference, State, reconcile};
use esp_outbox::{Consumer, OnGap, Outbox};
use esp_testkit::Stack;
use futures_util::{Stream, TryStreamExt};
use serde_json::{Value, json};
use sqlx::Pool;
use tokio::task::JoinSet;
use tokio_util::sync::CancellationToken;

use super::Db;
use crate::contracts::*;

pub(crate) async fn run(stack: &Stack, pool: Pool<Db>) -> Result<()> {
    let prefix = unique_prefix();
    let deployment = Deployment::new()
        .registry(stack.registry())
        .topic_prefix(&prefix);
    let legacy_topic = format!("{prefix}customer-updates");
    let owned = [
        deployment.topic_of::<Profiles>(),
        deployment.topic_of::<Consents>(),
    ];
    for topic in owned.iter().chain([&legacy_topic]) {
        stack.create_topic(topic, 1).await?;
    }
    for tables in [consent::TABLES, marketing::TABLES] {
        sqlx::raw_sql(tables).execute(&pool).await?;
    }
    esp_outbox::migrate(&pool).await?;
    let outbox = Outbox::open(pool.clone()).await?;

    let profiles = Producer::<CustomerProfile>::builder(&deployment, Actor::service("profile"));
    let profiles = profiles.publishes::<EmailChanged>().start().await?;
    let consents = Producer::<ConsentManagement>::builder(&deployment, Actor::service("consent"));
    let consents = consents.publishes::<ConsentChanged>().start().await?;

    // Each owner translates its own part of the legacy topic. Neither could publish the other's.
    let consumer = |name| Consumer::builder(format!("{prefix}{name}"), &outbox, &deployment);
    let profile = (consumer("profile").state(profiles)).translate(profile::translate);
    let consent = (consumer("consent").state(consents.clone())).translate(consent::translate);
    let old_way = (consumer("marketing-old").project(marketing::follow_legacy)).build()?;
    let new_way = consumer("marketing")
        .project(marketing::follow_consent)
        .project(marketing::follow_profile)
        .in_sequence::<Consents>(OnGap::Report)
        .in_sequence::<Profiles>(OnGap::Report)
        .build()?;

    let (kafka, stop) = (stack.kafka(), CancellationToken::new());
    let stopped = || stop.clone().cancelled_owned();
    let publisher = kafka.publisher()?;
    let relay = tokio::spawn(outbox.relay(publisher.clone()).run(stopped()));
    let mut consumers = JoinSet::new();
    for consumer in [
        profile.build()?,
        consent.build()?,
        old_way.clone(),
        new_way.clone(),
    ] {
        consumers.spawn(kafka.consume(consumer, stopped()));
    }
    let send = async |message_id: &str, mut update: Value| {
        update["message_id"] = message_id.into();
        let value = Some(update.to_string().into());
        let record = Record::new(&*legacy_topic, None, Headers::new(), value);
        publisher.publish(&record).await
    };
    let settled = async |legacy: u64, owned: u64| {
        wait_for("marketing", async || {
            let (old, new) = (old_way.counts(), new_way.counts());
            Ok(old.handled == legacy && new.handled + new.stale == owned)
        })
        .await
    };

    let opt_in = |customer| json!({"system": "digital", "customer": customer, "version": 1, "marketing": true});
    let new_address = |version, email| json!({"system": "crm", "customer": "c1", "version": version, "email": email, "marketing": true});
    send("m1", opt_in("c1")).await?;
    send("m2", opt_in("c2")).await?;
    send("m3", opt_in("c3")).await?;
    send("m4", new_address(1, "old@example.com")).await?;
    send("m5", new_address(2, "new@example.com")).await?;
    settled(5, 5).await?;
    let counts = (
        stack.records(&owned[0]).await?.len(),
        stack.records(&owned[1]).await?.len(),
    );
    check(
        counts == (2, 3),
        "five legacy records become two profile events and three consent events",
    )?;
    check(
        consent_of(&pool, "c1").await? == (true, "translated".into()),
        "marketing may write to the customer, and knows that this is a translation",
    )?;

    // During the migration, the withdrawal goes to the legacy topic too.
    consent::withdraw(&outbox, &consents, "c1").await?;
    send(
        "m6",
        json!({"system": "digital", "customer": "c1", "version": 2, "marketing": false}),
    )
    .await?;
    settled(6, 6).await?;
    check(
        !consent_of(&pool, "c1").await?.0
            && drift(&pool, marketing::old_audience(&pool))
                .await?
                .is_empty(),
        "the customer withdraws consent, and both of marketing's lists follow",
    )?;

    // A replay job sends old records again under new ids, so no inbox can know them.
    send("replay-1", new_address(1, "old@example.com")).await?;
    settled(7, 7).await?;
    check(
        drift(&pool, marketing::old_audience(&pool)).await?
            == [("c1".into(), Difference::Different)],
        "on the legacy topic, a replayed profile update undoes the withdrawal",
    )?;
    check(
        !consent_of(&pool, "c1").await?.0,
        "on the owned streams it cannot",
    )?;
    let email = sqlx::query_scalar::<_, String>("SELECT email FROM addresses");
    check(
        email.fetch_one(&pool).await? == "new@example.com" && new_way.counts().stale == 1,
        "nor does the old address overwrite the newer one",
    )?;

    check(
        drift(&pool, marketing::audience(&pool)).await?.is_empty(),
        "reconciliation finds marketing's new list true to its authority",
    )?;
    let by_hand = "UPDATE audience SET marketing = true WHERE customer = 'c1';
        DELETE FROM audience WHERE customer = 'c3';
        INSERT INTO audience VALUES ('c4', true, 'bought')";
    sqlx::raw_sql(by_hand).execute(&pool).await?;
    let planted = [
        ("c1", Difference::Different),
        ("c3", Difference::Missing),
        ("c4", Difference::Extra),
    ];
    check(
        drift(&pool, marketing::audience(&pool)).await?
            == planted.map(|(it, how)| (it.into(), how)),
        "after somebody edits that list, it finds each changed, missing and extra customer",
    )?;

    stop.cancel();
    relay.await?;
    for ended in consumers.join_all().await {
        ended?;
    }
    Ok(())
}

/// What marketing's new list says of a customer, and on whose word.
async fn consent_of(pool: &Pool<Db>, customer: &str) -> Result<(bool, String)> {
    let read = sqlx::query_as("SELECT marketing, standing FROM audience WHERE customer = $1");
    Ok(read.bind(customer).fetch_one(pool).await?)
}

/// Ids such as ours sort alike in every collation. Others need `COLLATE "C"`.
fn states(pool: &Pool<Db>, sorted: &'static str) -> impl Stream<Item = sqlx::Result<State>> {
    let rows = sqlx::query_as::<_, (String, bool)>(sorted).fetch(pool);
    rows.map_ok(|(customer, marketing)| State::new(customer, marketing))
}

/// Where a list differs from what Consent Management holds. Nothing is in flight by now.
async fn drift(
    pool: &Pool<Db>,
    list: impl Stream<Item = sqlx::Result<State>> + Send,
) -> Result<Vec<(String, Difference)>> {
    let mut findings = reconcile(consent::consents(pool), list, Duration::ZERO);
    let mut found = Vec::new();
    while let Some(finding) = findings.next().await? {
        found.push((finding.subject, finding.difference));
    }
    Ok(found)
}
