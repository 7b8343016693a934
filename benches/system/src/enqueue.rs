//! A business transaction with an enqueue, beside the same with a bare INSERT of the same bytes.
//!
//! The bare side has its bytes ready, a table with one index, and no lock. An import is another
//! transaction that holds as many other subjects as the writers use.

use std::ops::Range;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::Result;
use esp_bench_codec::order::OrderPlaced;
use esp_core::transport::Record;
use esp_outbox::Outbox;
use futures_util::future::try_join_all;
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
pub(crate) enum Side {
    Enqueue,
    Bare,
    Signed,
    Personal,
    DuringImport,
}

/// One writer's transactions in one turn.
pub(crate) struct Share {
    numbers: Vec<u32>,
    orders: Orders,
    records: Arc<Vec<Record>>,
}

impl Share {
    /// Each order, and on the bare side its record.
    pub(crate) fn transactions(
        &self,
    ) -> impl Iterator<Item = (OrderPlaced, Option<&Record>)> + Send {
        (self.numbers.iter()).map(|&number| {
            (
                self.orders.sample(number),
                self.records.get(number as usize),
            )
        })
    }

    #[cfg(feature = "drivers")]
    pub(crate) fn draft(&self, placed: OrderPlaced) -> esp_core::Draft {
        self.orders.draft(placed)
    }
}

/// A writer, on some driver.
pub(crate) trait Client<Db: Engine>: Sized + Send + 'static {
    async fn connect(store: &Store<Db>) -> Result<Self>;
    fn write(
        self,
        outbox: Outbox<Db>,
        share: Share,
    ) -> impl Future<Output = Result<Self>> + Send + 'static;
}

/// Takes a connection of the store's pool for each transaction.
pub(crate) struct Sqlx;

impl<Db: Engine> Client<Db> for Sqlx {
    async fn connect(_: &Store<Db>) -> Result<Self> {
        Ok(Self)
    }

    async fn write(self, outbox: Outbox<Db>, share: Share) -> Result<Self> {
        for (placed, bare) in share.transactions() {
            let mut tx = outbox.pool().begin().await?;
            Db::insert_order(&mut tx, &placed).await?;
            match bare {
                Some(record) => Db::insert_record(&mut tx, record).await?,
                None => drop(
                    outbox
                        .enqueue(&mut tx, share.orders.draft_in_its_form(placed).await?)
                        .await?,
                ),
            }
            tx.commit().await?;
        }
        Ok(self)
    }
}

pub(crate) async fn measure(bench: &Bench) -> Result<Vec<Figure>> {
    use Side::*;
    let topics = Topics::create(&bench.stack, 1).await?;
    let plain = Orders::new(&topics, SUBJECTS).await?;
    let signing = Orders::signed(&topics).await?;

    let sides = [(Enqueue, &plain), (Bare, &plain), (Signed, &signing)];
    let [ours, bare, signed] = compare::<Postgres, Sqlx, _>(9, sides, bench.events(20_000)).await?;
    let sides = [(Enqueue, &plain), (Bare, &plain)];
    let [sqlite, sqlite_bare] = compare::<Sqlite, Sqlx, _>(3, sides, bench.events(4000)).await?;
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
        let mut run = Run::<Postgres, Sqlx>::prepare(side, &orders, events).await?;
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
pub(crate) async fn compare<Db: Engine, C: Client<Db>, const N: usize>(
    rounds: usize,
    sides: [(Side, &Orders); N],
    events: u32,
) -> Result<[Vec<f64>; N]> {
    let mut rates = sides.map(|_| Vec::new());
    for round in 1..=rounds {
        let mut runs = Vec::new();
        for (side, orders) in sides {
            runs.push(Run::<Db, C>::prepare(side, orders, events).await?);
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
struct Run<'a, Db: Engine, C> {
    side: Side,
    orders: &'a Orders,
    store: Store<Db>,
    clients: Vec<C>,
    /// The bare side has its bytes for nothing.
    records: Arc<Vec<Record>>,
    import: Option<Transaction<'static, Db>>,
    took: Duration,
}

impl<'a, Db: Engine, C: Client<Db>> Run<'a, Db, C> {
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
        let clients = try_join_all((0..Db::WRITERS).map(|_| C::connect(&store))).await?;
        store.settle().await?;
        Ok(Self {
            side,
            orders,
            store,
            clients,
            records,
            import,
            took: Duration::ZERO,
        })
    }

    /// A transaction for each number.
    async fn write(&mut self, numbers: Range<u32>) -> Result<()> {
        let (started, mut writers) = (Instant::now(), JoinSet::new());
        for (writer, client) in self.clients.drain(..).enumerate() {
            let share = Share {
                numbers: numbers
                    .clone()
                    .skip(writer)
                    .step_by(Db::WRITERS as usize)
                    .collect(),
                orders: self.orders.clone(),
                records: self.records.clone(),
            };
            writers.spawn(client.write(self.store.outbox.clone(), share));
        }
        let written = writers.join_all().await;
        self.took += started.elapsed();
        self.clients = written.into_iter().collect::<Result<_>>()?;
        Ok(())
    }

    async fn finish(self, events: u32) -> Result<Sample> {
        drop((self.import, self.clients));
        let count = match self.side {
            Side::Bare => "SELECT count(*) FROM bare_outbox",
            _ => "SELECT count(*) FROM esp_outbox",
        };
        self.store.check_count(count, events).await?;
        self.store.remove().await?;
        Ok(Sample::rate(events, self.took))
    }
}
