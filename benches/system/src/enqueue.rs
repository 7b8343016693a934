//! A business transaction with an enqueue, beside the same with a bare INSERT of the same bytes.

use std::sync::Arc;
use std::time::Instant;

use anyhow::Result;
use esp_bench_codec::order::OrderPlaced;
use sqlx::{Postgres, Sqlite};
use tokio::task::JoinSet;

use crate::Bench;
use crate::figure::{Figure, Goal};
use crate::orders::{Orders, SUBJECTS};
use crate::rounds::{Sample, alternate};
use crate::store::{Engine, Store};
use crate::topics::Topics;

#[derive(Debug, Clone, Copy, PartialEq)]
enum Side {
    Enqueue,
    Bare,
    Signed,
    DuringImport,
}

pub(crate) async fn measure(bench: &Bench) -> Result<Vec<Figure>> {
    use Side::*;
    let topics = Topics::create(&bench.stack, 1).await?;
    let plain = Orders::new(&topics, SUBJECTS).await?;
    let signing = Orders::signed(&topics).await?;
    let orders = |side| if side == Signed { &signing } else { &plain };

    // The sides differ by less than the machine's speed does in a few seconds, so the turns are short.
    let on_postgres = async |side| run::<Postgres>(orders(side), side, bench.events(5000)).await;
    let [ours, bare, signed] = alternate(36, [Enqueue, Bare, Signed], on_postgres).await?;
    let on_sqlite = async |side| run::<Sqlite>(&plain, side, bench.events(4000)).await;
    let [sqlite, sqlite_bare] = alternate(3, [Enqueue, Bare], on_sqlite).await?;
    topics.remove().await?;

    let insert = "a bare INSERT";
    Ok(vec![
        Figure::new("enqueue", &ours.values, insert, &bare.values).goal(Goal::AtLeast(0.9)),
        Figure::new("enqueue-signed", &signed.values, "unsigned", &ours.values),
        Figure::new(
            "enqueue-sqlite",
            &sqlite.values,
            insert,
            &sqlite_bare.values,
        ),
    ])
}

pub(crate) async fn during_an_import(bench: &Bench) -> Result<Vec<Figure>> {
    let topics = Topics::create(&bench.stack, 1).await?;
    let orders = Orders::new(&topics, SUBJECTS).await?;
    let run = async |side| run::<Postgres>(&orders, side, bench.events(20_000)).await;
    let [during, without] = alternate(5, [Side::DuringImport, Side::Enqueue], run).await?;
    topics.remove().await?;
    let figure = Figure::new(
        "enqueue-import",
        &during.values,
        "no import",
        &without.values,
    );
    Ok(vec![figure.goal(Goal::AtLeast(0.8))])
}

async fn run<Db: Engine>(orders: &Orders, side: Side, events: u32) -> Result<Sample> {
    let store = Store::<Db>::create().await?;
    // The bare side has its bytes for nothing.
    let ready = if side == Side::Bare { events } else { 0 };
    let records = Arc::new(orders.records(0..ready).await?);
    let mut import = None;
    if side == Side::DuringImport {
        let importer = Store::<Db>::open(store.name.clone()).await?;
        let others =
            (SUBJECTS..2 * SUBJECTS).map(|number| OrderPlaced::sample(number, 2 * SUBJECTS));
        let mut tx = importer.pool().begin().await?;
        (importer
            .outbox
            .enqueue_all(&mut tx, others.map(|it| orders.draft(it)))
            .await)?;
        import = Some(tx);
    }
    store.settle().await?;

    let (started, mut writers) = (Instant::now(), JoinSet::new());
    for writer in 0..Db::WRITERS {
        let (outbox, orders, records) = (store.outbox.clone(), orders.clone(), records.clone());
        writers.spawn(async move {
            for number in (writer..events).step_by(Db::WRITERS as usize) {
                let placed = orders.sample(number);
                let mut tx = outbox.pool().begin().await?;
                Db::insert_order(&mut tx, &placed).await?;
                match records.get(number as usize) {
                    Some(record) => Db::insert_record(&mut tx, record).await?,
                    None => drop(outbox.enqueue(&mut tx, orders.draft(placed)).await?),
                }
                tx.commit().await?;
            }
            anyhow::Ok(())
        });
    }
    writers
        .join_all()
        .await
        .into_iter()
        .collect::<Result<()>>()?;
    let sample = Sample::rate(events, started.elapsed());

    drop(import);
    let count = match side {
        Side::Bare => "SELECT count(*) FROM bare_outbox",
        _ => "SELECT count(*) FROM esp_outbox",
    };
    store.check_count(count, events).await?;
    store.remove().await?;
    Ok(sample)
}
