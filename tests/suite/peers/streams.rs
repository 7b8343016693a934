//! A product that Kafka Streams derives from one of esp's, read back by an esp consumer.

use chrono::{DateTime, Utc};
use esp_core::signing::{Keyring, PrivateKey};
use esp_core::transport::Record;
use esp_core::{Access, Actor, Classification, Event, EventRef, Producer, Product};
use esp_outbox::{ConsumerBuilder, HandlerError, KeyFiles, Projection};
use rust_decimal::Decimal;
use serde::{Deserialize, Serialize};
use uuid::Uuid;

use super::payments::{Method, Payments, Received};
use super::program::{JAVA, VECTORS};
use super::verdict::Verdict;
use crate::contexts::Treasury;
use crate::log::record_of;
use crate::postgres::store::gate::bank::identity;
use crate::postgres::store::world::*;
use crate::records::RecordExt;
use crate::wait::{REGISTRY, until};

/// What each account received in each hour.
#[derive(Product)]
#[product(owner = Treasury, topic = "treasury.hourly-totals", ordered_by = "account")]
#[product(retention = "30d", classification = internal, format = json)]
#[product(derived_from(Received), processing_version = "1")]
#[product(transformation = "Sums each account's payments by the hour in which they occurred.")]
#[product(quality = "A payment that is over ten minutes late for its hour is left out.")]
struct HourlyTotals;

/// An hour is over, and this is what an account received in it.
#[derive(Event, Serialize, Deserialize)]
#[event(product = HourlyTotals, class = Observation, name = "com.acme.treasury.hour-totalled", version = "1.0")]
struct HourTotalled {
    #[event(subject)]
    account: String,
    hour: DateTime<Utc>,
    #[event(scale = 2)]
    amount: Decimal,
}

const TOTALS: &str = HourlyTotals::CONTRACT.topic();

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
#[ignore = "needs real servers: run scripts/test"]
async fn totals_with_an_envelope_of_their_own_are_handled_once_with_their_lineage() {
    let (world, [a1, a2, a3, b1, a4]) = receive_payments().await;
    // The second application starts afresh, as after a reset, and makes every total again.
    let prefix = world.name("");
    std::thread::scope(|scope| {
        for application in ["first", "second"] {
            scope.spawn(|| {
                let refusals = JAVA.stream("totals", &prefix, application);
                assert_eq!(refusals, [Verdict::Refused("bad-signature".into())]);
            });
        }
    });

    let consumer = reader(&world, "c").build().unwrap();
    let _running = world.consume(&consumer);
    until("both copies of each total", async || {
        let counts = consumer.counts();
        counts.handled + counts.duplicates + counts.dead_letters >= 6
    })
    .await;

    assert_eq!(world.reasons("c").await, []);
    assert_eq!(
        world.journal().await,
        [
            format!("a 09:00 10.35 derived confidential 1 {:?}", [a1, a2, a3]),
            format!("a 10:00 7.00 derived internal 1 {:?}", [a4]),
            format!("b 09:00 0.10 derived internal 1 {:?}", [b1]),
        ]
    );
    assert_eq!(consumer.counts().duplicates, 3);
    for record in world.records(TOTALS).await {
        for of_a_source in ["ce_dssematerial", "ce_dataschema", "ce_branch"] {
            assert_eq!(record.header(of_a_source), None);
        }
        let id: Uuid = record.header("ce_id").unwrap().parse().unwrap();
        assert_eq!(id.get_version_num(), 3, "so its inbox mark is kept");
    }
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
#[ignore = "needs real servers: run scripts/test"]
async fn totals_whose_headers_only_passed_through_are_refused() {
    let (world, payments) = receive_payments().await;
    JAVA.stream("naive-totals", &world.name(""), "naive");
    for record in world.records(TOTALS).await {
        assert!(payments.contains(&identity(&record)), "it poses as one");
    }

    let ignore = async |_: &Envelope<Received>, _: Projection<'_, Db>| Ok::<_, HandlerError>(());
    let alone = reader(&world, "alone").build().unwrap();
    let both = reader(&world, "both").project(ignore).build().unwrap();
    let _running = [world.consume(&alone), world.consume(&both)];
    until("each total's refusal", async || {
        alone.counts().dead_letters >= 3 && world.letters("both").await.len() >= 4
    })
    .await;

    assert_eq!(world.reasons("alone").await, [Reason::WrongSource; 3]);
    let mut reasons = world.reasons("both").await;
    // That one is the forgery among the payments.
    reasons.retain(|reason| *reason != Reason::BadSignature);
    assert_eq!(reasons, [Reason::WrongTopic; 3]);
    assert_eq!(world.journal().await, [""; 0]);
}

/// Fills the topic of receipts. Gives the payments that count, in the order in which they came.
async fn receive_payments() -> (World, [EventRef; 5]) {
    let mut world = World::new().await;
    let keyring = Keyring::new(KeyFiles::new(format!("{VECTORS}/keys/keys.toml")));
    world.deployment = world.deployment.clone().keyring(keyring);
    // A partition has its own stream time, so only with one do all the windows close together.
    world.create_topic("payments.receipts").await;
    world.create_topic(TOTALS).await;

    let pem = std::fs::read(format!("{VECTORS}/keys/test-only-ed25519.pem")).unwrap();
    let bank = Producer::<Payments>::builder(&world.deployment, Actor::service("bank"))
        .signer(PrivateKey::from_pem(pem).unwrap())
        .publishes::<Received>();
    let turn = REGISTRY.lock().await;
    let bank = bank.start().await.unwrap();
    drop(turn);
    let payment = |account: &str, time: &str, amount: &str| {
        let booked_at = format!("2026-05-13T{time}:00Z").parse().unwrap();
        let received = Received {
            payment_id: Uuid::new_v4(),
            account: account.into(),
            amount: amount.parse().unwrap(),
            booked_at,
            method: Method::Transfer {
                iban: "CH93".into(),
            },
            reference: None,
        };
        (bank.event(received).occurred_at(booked_at)).extension("branch", "Zürich")
    };

    let a1 = record_of(payment("a", "09:05", "10.00")).await;
    let a2 = payment("a", "09:59", "0.15").classification(Classification::Confidential);
    let a2 = record_of(a2).await;
    let b1 = record_of(payment("b", "09:30", "0.10")).await;
    let a4 = record_of(payment("a", "10:05", "7.00")).await;
    let within_grace = record_of(payment("a", "09:40", "0.20")).await;
    let closes_both_hours = record_of(payment("c", "11:10", "1.00")).await;
    let too_late = record_of(payment("b", "09:31", "500.00")).await;
    // If it counted, it would use up the payment's id and close every window.
    let forged = a2.with("ce_time", "2026-05-14T00:00:00Z");

    let log: [&Record; 10] = [
        &a1,
        &forged,
        &a2,
        &a1,
        &b1,
        &a4,
        &within_grace,
        &a2,
        &closes_both_hours,
        &too_late,
    ];
    world.send(log.map(Record::clone)).await;
    (world, [&a1, &a2, &within_grace, &b1, &a4].map(identity))
}

fn reader(world: &World, name: &str) -> ConsumerBuilder<Db> {
    let access = Access::new("liquidity", Classification::Confidential);
    world.consumer(name).access(access).project(journal_total)
}

async fn journal_total(
    event: &Envelope<HourTotalled>,
    mut cx: Projection<'_, Db>,
) -> Result<(), HandlerError> {
    let (total, about) = (event.data(), event.metadata());
    let entry = format!(
        "{} {} {:.2} {} {} {} {:?}",
        total.account,
        total.hour.format("%H:%M"),
        total.amount,
        about.authority(),
        about.classification(),
        about.processing_version().unwrap_or("none"),
        about.lineage(),
    );
    Ok(note(cx.db(), &entry).await?)
}
