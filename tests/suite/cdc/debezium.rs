//! Real Debezium on real PostgreSQL.

use std::collections::BTreeSet;

use bytes::Bytes;
use chrono::{DateTime, NaiveDate, NaiveDateTime, NaiveTime, TimeDelta, Utc};
use esp_cdc::{Change, Encoding, Operation, Row, Table, Toasted};
use esp_core::{Actor, Error, Event, Foreign, Producer, Product};
use esp_outbox::{Consumer, HandlerError, Projection, Translation};
use futures_util::future::join_all;
use rust_decimal::Decimal;
use uuid::Uuid;

use super::connector::{Connector, Converter, run};
use crate::contracts::Accounts;
use crate::postgres::store::world::*;
use crate::records::RecordExt;
use crate::wait::until;

/// A row as one line, so that a test can say what it expects of every column.
struct Everything(String);

impl Table for Everything {
    type Key = i64;
    const TOPIC: &str = "core.accounts";
    const TRUNCATES: bool = true;
    const ENCODINGS: &[(&str, Encoding)] = &[
        ("balance", Encoding::Decimal { scale: 2 }),
        ("fees", Encoding::Decimal { scale: 1 }),
        ("cutoff", Encoding::Micros),
        ("posted", Encoding::Millis),
        ("booked", Encoding::Micros),
        ("notice", Encoding::Micros),
    ];

    fn key(key: &Row<'_>) -> Result<i64, Error> {
        key.get("id")
    }

    fn read(row: &Row<'_>) -> Result<Self, Error> {
        fn size<T>(large: Toasted<Option<T>>, size: impl Fn(T) -> usize) -> String {
            match large {
                Toasted::Available(value) => format!("{:?}", value.map(size)),
                Toasted::Unavailable => "?".into(),
            }
        }
        let mut parts = vec![
            row.get::<Decimal>("balance")?.to_string(),
            size(row.get("notes")?, |it: String| it.len()),
            size(row.get("scan")?, |it: Bytes| it.len()),
            size(row.get("tags")?, |it: Vec<String>| it.len()),
            size(row.get("codes")?, |it: Vec<i32>| it.len()),
            size(row.get("holders")?, |it: Vec<Uuid>| it.len()),
        ];
        if let Some(rate) = row.get::<Option<Decimal>>("rate")? {
            parts.extend([
                rate.to_string(),
                format!("{:?}", row.get::<Vec<Decimal>>("fees")?),
                row.get::<NaiveDate>("opened")?.to_string(),
                row.get::<NaiveTime>("cutoff")?.to_string(),
                row.get::<NaiveDateTime>("posted")?.to_string(),
                row.get::<NaiveDateTime>("booked")?.to_string(),
                row.get::<DateTime<Utc>>("settled")?.to_string(),
                row.get::<TimeDelta>("notice")?.num_hours().to_string(),
            ]);
        }
        Ok(Self(parts.join(" ")))
    }
}

const EVERYTHING: &str = "
    CREATE TABLE accounts (
        id bigint PRIMARY KEY, balance numeric(20, 2) NOT NULL, rate numeric, fees numeric(5, 1)[],
        opened date, cutoff time, posted timestamp(3), booked timestamp, settled timestamptz, notice interval,
        notes text, scan bytea, tags text[], codes int[], holders uuid[]);
    ALTER TABLE accounts ALTER notes SET STORAGE EXTERNAL, ALTER scan SET STORAGE EXTERNAL,
        ALTER tags SET STORAGE EXTERNAL, ALTER codes SET STORAGE EXTERNAL, ALTER holders SET STORAGE EXTERNAL;
    INSERT INTO accounts (id, balance) VALUES (1, -12.5)";

const CHANGES: [&str; 7] = [
    "INSERT INTO accounts VALUES (2, 123456789012345678.91, 0.00125, '{1.5, -0.1}', '1969-12-31', '17:30:00.000004',
        '2026-01-02 03:04:05.678', '1960-01-02 03:04:05.000006', '2026-01-02 03:04:05+02', '36 hours')",
    "INSERT INTO accounts (id, balance, notes, scan, tags, codes, holders) VALUES (3, 0, repeat('n', 5000),
        repeat('s', 6000)::bytea, array_fill('tag'::text, '{700}'), array_fill(7, '{800}'), array_fill(gen_random_uuid(), '{200}'))",
    "UPDATE accounts SET balance = 1 WHERE id = 3",
    "UPDATE accounts SET notes = NULL WHERE id = 3",
    "UPDATE accounts SET id = 4 WHERE id = 1",
    "DELETE FROM accounts WHERE id = 2",
    "TRUNCATE accounts",
];

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
#[ignore = "needs real servers: run scripts/test"]
async fn every_converter_gives_the_same_changes_with_the_same_ids() {
    let world = World::new().await;
    run(&world, EVERYTHING).await;
    let converters = [
        Converter::JsonWithSchema,
        Converter::BareJson,
        Converter::Avro,
    ];
    let connectors = join_all(converters.map(|it| Connector::start(&world, it, 1))).await;
    for change in CHANGES {
        run(&world, change).await;
    }

    let journal = async |change: &Foreign<Change<Everything>>, mut cx: Projection<'_, Db>| {
        let what = match change.data().operation() {
            Operation::Snapshot { key, row, .. } => format!("found {key}: {}", row.0),
            Operation::Insert { key, row, .. } => format!("inserted {key}: {}", row.0),
            Operation::Update { key, row, .. } => format!("updated {key}: {}", row.0),
            Operation::Delete { key, before, .. } => format!("deleted {key}: {}", before.is_some()),
            Operation::Truncate => "truncated".into(),
        };
        let id = change.data().lsn().map(|_| change.identity().id());
        Ok::<_, HandlerError>(note(cx.db(), &format!("- {what}|{id:?}")).await?)
    };
    let mut ids = BTreeSet::new();
    for (connector, converter) in connectors.iter().zip(converters) {
        let consumer = Consumer::builder(&connector.name, &world.outbox, &connector.deployment());
        let consumer = consumer.project(journal).build().unwrap();
        let running = world.consume(&consumer);
        until("the changes", async || {
            let counts = consumer.counts();
            counts.handled + counts.dead_letters + counts.held == 9
        })
        .await;
        running.stop().await;
        connector.remove(&connector.name).await;

        let letters = world
            .outbox
            .dead_letters(&connector.name, esp_outbox::Page::first(1));
        assert_eq!(
            format!("{:?}", letters.await.unwrap()),
            "[]",
            "{converter:?}"
        );
        let entries = world.journal().await;
        let split = entries.iter().map(|it| it[2..].split_once('|').unwrap());
        let (changes, its_ids): (Vec<_>, Vec<_>) = split.unzip();
        let expected = [
            "found 1: -12.50 None None None None None",
            "inserted 2: 123456789012345678.91 None None None None None 0.00125 [1.5, -0.1] 1969-12-31 \
             17:30:00.000004 2026-01-02 03:04:05.678 1960-01-02 03:04:05.000006 2026-01-02 01:04:05 UTC 36",
            "inserted 3: 0.00 Some(5000) Some(6000) Some(700) Some(800) Some(200)",
            "updated 3: 1.00 ? ? ? ? ?",
            "updated 3: 1.00 None ? ? ? ?",
            "deleted 1: false",
            "inserted 4: -12.50 None None None None None",
            "deleted 2: false",
            "truncated",
        ];
        assert_eq!(changes, expected, "{converter:?}");
        assert_eq!(consumer.counts().skipped, 2, "each delete has a tombstone");
        ids.insert(its_ids.join(" "));
        run(&world, "DELETE FROM journal").await;
    }
    assert_eq!(ids.len(), 1, "{ids:#?}");
}

/// What became of each account's balance.
#[derive(Product)]
#[product(owner = Accounts, topic = "balances", ordered_by = "account", format = json)]
#[product(retention = "1h", classification = internal, translated_from("core.accounts"))]
struct Balances;

/// The balance changed by this much.
#[derive(Event, serde::Serialize, serde::Deserialize)]
#[event(product = Balances, class = StateChange, name = "test.moved", version = "1.0")]
struct Moved {
    #[event(subject)]
    account: String,
    by: String,
}

struct Balance(Decimal);

impl Table for Balance {
    type Key = (String, i32);
    const TOPIC: &str = "core.accounts";
    const REPLICA_IDENTITY_FULL: bool = true;

    fn key(key: &Row<'_>) -> Result<Self::Key, Error> {
        Ok((key.get("branch")?, key.get("number")?))
    }

    fn read(row: &Row<'_>) -> Result<Self, Error> {
        row.get("balance").map(Self)
    }
}

async fn movements(
    change: &Foreign<Change<Balance>>,
    mut cx: Translation<'_, Db, Producer<Accounts>>,
) -> Result<(), HandlerError> {
    let ((branch, number), by) = match change.data().operation() {
        Operation::Insert { key, row, .. } => (key, row.0),
        Operation::Update {
            key,
            before: Some(before),
            row,
            ..
        } => (key, row.0 - before.0),
        Operation::Delete {
            key,
            before: Some(before),
            ..
        } => (key, -before.0),
        other => return Err(HandlerError::reject(format!("{other:?}"))),
    };
    let (account, by) = (format!("{branch}{number}"), by.to_string());
    cx.emit(cx.state().event(Moved { account, by }));
    Ok(())
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
#[ignore = "needs real servers: run scripts/test"]
async fn a_bulk_insert_has_distinct_ids_and_the_same_ones_after_a_restart() {
    let world = World::new().await;
    let table = "CREATE TABLE accounts (branch text, number int, balance numeric(9, 2), PRIMARY KEY (branch, number));
        ALTER TABLE accounts REPLICA IDENTITY FULL";
    run(&world, table).await;
    let connector = Connector::start(&world, Converter::JsonWithSchema, 3).await;
    // Where a connector that crashes before it stores its offset starts again.
    let (first, again) = (&connector.name, format!("{}_again", connector.name));
    run(
        &world,
        format!("SELECT pg_create_logical_replication_slot('{again}', 'pgoutput')"),
    )
    .await;

    let mut conn = world.pool.acquire().await.unwrap();
    let mut copy = conn.copy_in_raw("COPY accounts FROM STDIN").await.unwrap();
    let rows: String = (0..50).map(|n| format!("b\t{n}\t5\n")).collect();
    copy.send(rows.as_bytes()).await.unwrap();
    copy.finish().await.unwrap();
    run(
        &world,
        "UPDATE accounts SET balance = 7.25 WHERE number = 0",
    )
    .await;
    run(&world, "DELETE FROM accounts WHERE number = 0").await;
    connector.await_records(53).await;
    connector.remove(first).await;
    connector
        .launch(&again, Converter::JsonWithSchema, "no_data")
        .await;
    connector.await_records(106).await;
    connector.remove(&again).await;

    let records = world.stack.records(&connector.topic).await.unwrap();
    let values = records.iter().filter_map(|(_, record)| record.value());
    let values = values.map(|it| serde_json::from_slice::<serde_json::Value>(it).unwrap());
    let places: BTreeSet<_> = values
        .map(|it| it["payload"]["source"]["lsn"].as_u64())
        .collect();
    assert_eq!(places.len(), 3, "the bulk insert is one entry of the log");

    world.create_topic("balances").await;
    let producer = Producer::builder(&world.deployment, Actor::service("bridge"));
    let producer = producer.publishes::<Moved>().start().await.unwrap();
    let bridge = Consumer::builder(first, &world.outbox, &connector.deployment());
    let bridge = bridge.state(producer).translate(movements).build().unwrap();
    let _running = (world.consume(&bridge), world.relay());
    until("the changes", async || {
        let counts = bridge.counts();
        (counts.handled, counts.duplicates, counts.skipped) == (52, 52, 2)
    })
    .await;
    world.drained().await;

    let formed = world.records("balances").await;
    let ids: BTreeSet<_> = formed.iter().map(|it| it.header("ce_id")).collect();
    assert_eq!((formed.len(), ids.len()), (52, 52));
    assert!((formed.iter()).all(|it| it.header("ce_espauthority") == Some("translated")));
    let of_first = formed.iter().filter(|it| it.key() == Some(b"b0"));
    let by = of_first.map(|it| {
        serde_json::from_slice::<Moved>(it.value().unwrap())
            .unwrap()
            .by
    });
    assert_eq!(Vec::from_iter(by), ["5.00", "2.25", "-7.25"]);
}
