//! Forming governed events from a legacy topic.

use esp_core::transport::Record;
use esp_core::{Access, Actor, Authority, ErrorKind, Event, EventRef, Evidence, Producer, Product};
use esp_core::{Foreign, ForeignEvent, ForeignId, ForeignRecord, Json};
use esp_outbox::{Consumer, HandlerError, Projection, Reaction, Translation};

use super::super::backend;
use super::world::*;
use crate::contracts::*;
use crate::log::{deliver, record_of};
use crate::records::{RecordExt, bare};
use crate::wait::until;

/// Payments into accounts.
#[derive(Product)]
#[product(owner = Accounts, topic = "payments", ordered_by = "account", format = json)]
#[product(retention = "1h", classification = internal, translated_from("batches"))]
struct Payments;

/// Money was paid in.
#[derive(Event, serde::Serialize, serde::Deserialize)]
#[event(product = Payments, class = StateChange, name = "test.paid", version = "1.0")]
struct Paid {
    #[event(subject)]
    account: String,
    cents: i64,
}

#[derive(serde::Deserialize)]
struct Batch {
    number: u32,
    lines: Vec<(String, i64)>,
}

impl ForeignEvent for Batch {
    type Format = Json;
    const TOPIC: &str = "batches";

    fn identify(&self, _: &ForeignRecord<'_>) -> Option<ForeignId> {
        Some(ForeignId::new(self.number, "batches"))
    }
}

async fn split(
    batch: &Foreign<Batch>,
    mut cx: Translation<'_, Db, Producer<Accounts>>,
) -> Result<(), HandlerError> {
    for (account, cents) in batch.data().lines.iter().cloned() {
        cx.emit(cx.state().event(Paid { account, cents }));
    }
    Ok(())
}

async fn journal_payment(
    paid: &Envelope<Paid>,
    mut cx: Projection<'_, Db>,
) -> Result<(), HandlerError> {
    let (data, standing) = (paid.data(), paid.metadata().authority());
    let entry = format!("{} {} {standing}", data.account, data.cents);
    Ok(note(cx.db(), &entry).await?)
}

async fn payments(world: &World) -> Producer<Accounts> {
    world.create_topic("payments").await;
    let producer = Producer::builder(&world.deployment, Actor::service("bridge"));
    producer.publishes::<Paid>().start().await.unwrap()
}

async fn translator(world: &World, name: &str) -> Consumer<Db> {
    let consumer = world.consumer(name).state(payments(world).await);
    consumer.translate(split).build().unwrap()
}

fn batch(world: &World, number: u32, lines: &str) -> Record {
    let json = format!(r#"{{"number": {number}, "lines": [{lines}]}}"#);
    bare(&world.name("batches"), json)
}

tests![
    a_legacy_record_becomes_any_number_of_translated_events_that_name_it,
    an_event_that_is_formed_again_long_after_is_still_a_duplicate,
    a_translator_publishes_only_to_products_that_declare_its_topic,
];

async fn a_legacy_record_becomes_any_number_of_translated_events_that_name_it(world: World) {
    world.create_topic("batches").await;
    let lines = r#"["a", 5], ["b", 6], ["a", 5]"#;
    (world.send([batch(&world, 1, ""), batch(&world, 2, lines)])).await;
    let bridge = translator(&world, "bridge").await;
    let check = async |paid: &Envelope<Paid>, cx: Projection<'_, Db>| {
        let (event, topic) = (paid.metadata(), paid.record().topic());
        let uri = format!(
            "urn:esp-record:{}:0:1",
            topic.replace("payments", "batches")
        );
        assert_eq!(
            event.lineage(),
            [EventRef::new("urn:esp-foreign:batches", "2")]
        );
        assert_eq!(event.evidence(), [Evidence::Document { uri, digest: None }]);
        assert_eq!(event.causation_id(), Some("2"));
        journal_payment(paid, cx).await
    };
    let reader = world.consumer("reader").project(check).build().unwrap();
    let _running = (
        world.relay(),
        world.consume(&bridge),
        world.consume(&reader),
    );

    assert_eq!(
        world.journal_reaches(3).await,
        ["a 5 translated", "a 5 translated", "b 6 translated"]
    );
    // Other systems keep these ids, so no release may work them out in another way.
    let records = world.records("payments").await;
    let of_b = records.iter().find(|it| it.key() == Some(b"b")).unwrap();
    assert_eq!(
        of_b.header("ce_id"),
        Some("01cfa774-0b67-8434-9047-be6de13eb545")
    );
}

async fn an_event_that_is_formed_again_long_after_is_still_a_duplicate(world: World) {
    let _relay = world.relay();
    for (name, lines) in [("first", r#"["a", 5]"#), ("again", r#"["b", 6], ["a", 5]"#)] {
        deliver(&translator(&world, name).await, [batch(&world, 1, lines)]).await;
        world.drained().await;
    }
    let (account, cents) = ("c".into(), 7);
    let direct = record_of(payments(&world).await.event(Paid { account, cents })).await;
    let formed = world.records("payments").await;
    let reader = world.consumer("reader").project(journal_payment);
    let reader = reader.build().unwrap();
    let long_ago = |record: &Record| record.with("ce_recordedtime", "2020-01-01T00:00:00Z");
    deliver(&reader, [long_ago(&formed[0]), long_ago(&direct)]).await;

    (sqlx::query(backend::AGE_THE_INBOX)
        .execute(&world.pool)
        .await)
        .unwrap();
    let purging = world.idle(&reader);
    let marks = "SELECT count(*) FROM esp_inbox WHERE consumer LIKE '%reader'";
    until("the purge", async || world.count(marks).await == 1).await;
    purging.stop().await;
    deliver(&reader, formed[1..].to_vec()).await;

    assert_eq!(
        world.journal().await,
        ["a 5 translated", "b 6 translated", "c 7 authoritative"]
    );
    assert_eq!(reader.counts().duplicates, 1);
}

async fn a_translator_publishes_only_to_products_that_declare_its_topic(world: World) {
    let launder = async |_: &Foreign<Batch>, mut cx: Translation<'_, Db, Producer<Accounts>>| {
        cx.emit(cx.state().event(deposited("a", 1)));
        Ok::<_, HandlerError>(())
    };
    let bridge = world.consumer("bridge").state(world.accounts.clone());
    let bridge = bridge.translate(launder).build().unwrap();
    deliver(&bridge, [batch(&world, 1, "")]).await;

    let [letter] = world.letters("bridge").await.try_into().unwrap();
    let detail = letter.refusal.detail();
    assert!(
        detail.contains(r#"add `translated_from("batches")`"#),
        "{detail}"
    );
    let react = async |_: &Foreign<Batch>, mut cx: Reaction<'_, Db, Producer<Accounts>>| {
        let (account, cents) = ("a".into(), 1);
        cx.emit(cx.state().event(Paid { account, cents }));
        Ok::<_, HandlerError>(())
    };
    let bypass = world.consumer("bypass").state(payments(&world).await);
    deliver(
        &bypass.react(react).build().unwrap(),
        [batch(&world, 1, "")],
    )
    .await;
    let [letter] = world.letters("bypass").await.try_into().unwrap();
    assert!(letter.refusal.detail().contains("`.translate(..)`"));
    assert_eq!(world.pending().await, 0);

    assert_eq!(Payments::CONTRACT.authority(), Authority::Translated);
    let strict = || (world.consumer("strict")).access(Access::default().authoritative_only());
    for refused in [
        strict().project(journal_payment).build(),
        (strict().state(world.accounts.clone()).translate(split)).build(),
    ] {
        assert_eq!(refused.unwrap_err().kind(), ErrorKind::Forbidden);
    }
}
