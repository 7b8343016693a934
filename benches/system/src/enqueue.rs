//! A business transaction with an enqueue, beside the same with a bare INSERT of the same bytes.

use std::ops::Range;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::Result;
use esp_bench_codec::order::OrderPlaced;
use esp_core::transport::Record;
use sqlx::{Postgres, Sqlite, Transaction};
use tokio::task::JoinSet;

use crate::Bench;
use crate::figure::{Figure, Goal};
use crate::orders::{Orders, SUBJECTS};
use crate::rounds::{Sample, alternate};
use crate::store::{Engine, Store};
use crate::topics::Topics;

/// The sides differ by less than the machine's speed does in a second, so each round is cut into turns.
const TURNS: u32 = 40;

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

    let sides = [(Enqueue, &plain), (Bare, &plain), (Signed, &signing)];
    let [ours, bare, signed] = compare::<Postgres, _>(9, sides, bench.events(20_000)).await?;
    let sides = [(Enqueue, &plain), (Bare, &plain)];
    let [sqlite, sqlite_bare] = compare::<Sqlite, _>(3, sides, bench.events(4000)).await?;
    topics.remove().await?;

    let insert = "a bare INSERT";
    Ok(vec![
        Figure::new("enqueue", &ours, insert, &bare).goal(Goal::AtLeast(0.9)),
        Figure::new("enqueue-signed", &signed, "unsigned", &ours),
        Figure::new("enqueue-sqlite", &sqlite, insert, &sqlite_bare),
    ])
}

pub(crate) async fn during_an_import(bench: &Bench) -> Result<Vec<Figure>> {
    let topics = Topics::create(&bench.stack, 1).await?;
    let orders = Orders::new(&topics, SUBJECTS).await?;
    // Whole runs, because the other side must not have the import open beside it.
    let events = bench.events(20_000);
    let run = async |side| {
        let mut run = Run::<Postgres>::prepare(side, &orders, events).await?;
        run.write(0..events).await?;
        run.finish(events).await
    };
    let [during, without] = alternate(9, [Side::DuringImport, Side::Enqueue], run).await?;
    topics.remove().await?;
    let figure = Figure::new(
        "enqueue-import",
        &during.values,
        "no import",
        &without.values,
    );
    Ok(vec![figure.goal(Goal::AtLeast(0.8))])
}

/// Gives each side's rate in each round.
async fn compare<Db: Engine, const N: usize>(
    rounds: usize,
    sides: [(Side, &Orders); N],
    events: u32,
) -> Result<[Vec<f64>; N]> {
    let mut rates = sides.map(|_| Vec::new());
    for round in 1..=rounds {
        let mut runs = Vec::new();
        for (side, orders) in sides {
            runs.push(Run::<Db>::prepare(side, orders, events).await?);
        }
        for turn in 0..TURNS {
            for place in (turn as usize..).take(N) {
                runs[place % N]
                    .write(events * turn / TURNS..events * (turn + 1) / TURNS)
                    .await?;
            }
        }
        for (run, rates) in runs.into_iter().zip(&mut rates) {
            let (side, rate) = (run.side, run.finish(events).await?.value);
            eprintln!("  round {round} of {rounds}: {side:?} {rate:.1}");
            rates.push(rate);
        }
    }
    Ok(rates)
}

/// One side's part in one round.
struct Run<'a, Db: Engine> {
    side: Side,
    orders: &'a Orders,
    store: Store<Db>,
    /// The bare side has its bytes for nothing.
    records: Arc<Vec<Record>>,
    import: Option<Transaction<'static, Db>>,
    took: Duration,
}

impl<'a, Db: Engine> Run<'a, Db> {
    async fn prepare(side: Side, orders: &'a Orders, events: u32) -> Result<Self> {
        let store = Store::<Db>::create().await?;
        let ready = if side == Side::Bare { events } else { 0 };
        let records = Arc::new(orders.records(0..ready).await?);
        let mut import = None;
        if side == Side::DuringImport {
            let importer = Store::<Db>::open(store.name.clone()).await?;
            let others =
                (SUBJECTS..2 * SUBJECTS).map(|number| OrderPlaced::sample(number, 2 * SUBJECTS));
            let mut tx = importer.pool().begin().await?;
            let drafts = others.map(|it| orders.draft(it));
            importer.outbox.enqueue_all(&mut tx, drafts).await?;
            import = Some(tx);
        }
        store.settle().await?;
        Ok(Self {
            side,
            orders,
            store,
            records,
            import,
            took: Duration::ZERO,
        })
    }

    /// A transaction for each number.
    async fn write(&mut self, numbers: Range<u32>) -> Result<()> {
        let (started, mut writers) = (Instant::now(), JoinSet::new());
        for writer in 0..Db::WRITERS as usize {
            let (outbox, orders) = (self.store.outbox.clone(), self.orders.clone());
            let records = self.records.clone();
            let numbers = numbers.clone().skip(writer).step_by(Db::WRITERS as usize);
            writers.spawn(async move {
                for number in numbers {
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
        let written = writers.join_all().await.into_iter().collect();
        self.took += started.elapsed();
        written
    }

    async fn finish(self, events: u32) -> Result<Sample> {
        drop(self.import);
        let count = match self.side {
            Side::Bare => "SELECT count(*) FROM bare_outbox",
            _ => "SELECT count(*) FROM esp_outbox",
        };
        self.store.check_count(count, events).await?;
        self.store.remove().await?;
        Ok(Sample::rate(events, self.took))
    }
}
