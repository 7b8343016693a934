//! How fast a backlog leaves the outbox.
//!
//! A drain starts after a checkpoint, and is timed until the outbox is empty. Each event is then
//! read back from Kafka, in its subject's order. Debezium and the serial producer are timed from
//! their first record to their last, so that starting up does not count against them.

mod bare;
mod debezium;
mod relays;

use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result};

use crate::Bench;
use crate::figure::{Figure, Goal};
use crate::orders::{Orders, SUBJECTS};
use crate::rounds::{Sample, Series, alternate};
use crate::topics::{Span, Topics};

const BACKLOG: u32 = 500_000;
/// A new idempotent producer can take this long to get its id, which is no part of a drain.
const PRODUCER_START: Duration = Duration::from_millis(1200);

#[derive(Debug, Clone, Copy)]
enum Side {
    Relays(u32),
    OtherBuild,
    TenfoldBacklog,
    BehindLongTransaction,
    OnSqlite,
    BareLimit,
    BareOneAtATime,
    Debezium,
}

/// One backlog's way to a topic of its own.
struct Drain<'a> {
    topics: &'a Topics<'a>,
    orders: Orders,
    events: u32,
    /// Whose relays drain it.
    program: PathBuf,
}

impl Drain<'_> {
    async fn verify(&self) -> Result<Span> {
        let model = self
            .orders
            .records(0..1)
            .await?
            .pop()
            .context("an event has no record")?;
        self.topics
            .verify(self.events, self.orders.subjects, &model)
    }
}

async fn run(bench: &Bench, side: Side, events: u32, subjects: u32) -> Result<Sample> {
    let topics = Topics::create(&bench.stack, 6).await?;
    let times = if matches!(side, Side::TenfoldBacklog) {
        10
    } else {
        1
    };
    let drain = Drain {
        topics: &topics,
        orders: Orders::new(&topics, subjects).await?,
        events: bench.events(events) * times,
        program: match (side, &bench.other_build) {
            (Side::OtherBuild, Some(program)) => program.clone(),
            _ => std::env::current_exe()?,
        },
    };
    let sample = match side {
        Side::Relays(count) => relays::on_postgres(&drain, count, false).await?,
        Side::TenfoldBacklog | Side::OtherBuild => relays::on_postgres(&drain, 1, false).await?,
        Side::BehindLongTransaction => relays::on_postgres(&drain, 1, true).await?,
        Side::OnSqlite => relays::on_sqlite(&drain).await?,
        Side::BareLimit => bare::limit(&drain).await?,
        Side::BareOneAtATime => bare::one_at_a_time(&drain).await?,
        Side::Debezium => debezium::drain(&drain).await?,
    };
    topics.remove().await?;
    Ok(sample)
}

async fn compare<const N: usize>(
    bench: &Bench,
    rounds: usize,
    sides: [Side; N],
) -> Result<[Series; N]> {
    alternate(rounds, sides, async |side| {
        run(bench, side, BACKLOG, SUBJECTS).await
    })
    .await
}

pub(crate) async fn beside_the_bare_limit(bench: &Bench) -> Result<Vec<Figure>> {
    // The broker's JVM is slow until it has taken a backlog.
    compare(bench, 1, [Side::BareLimit]).await?;
    let beside_bare = |name, relay: &Series, bare: &Series| {
        Figure::new(name, &relay.values, "the bare limit", &bare.values)
    };
    let goal = Goal::AtLeast(0.8);
    if bench.other_build.is_none() {
        let [ours, bare] = compare(bench, 5, [Side::Relays(1), Side::BareLimit]).await?;
        return Ok(vec![beside_bare("drain-bare", &ours, &bare).goal(goal)]);
    }
    // Two builds differ by little, so they get more rounds.
    let sides = [Side::Relays(1), Side::OtherBuild, Side::BareLimit];
    let [ours, other, bare] = compare(bench, 9, sides).await?;
    Ok(vec![
        beside_bare("drain-bare", &ours, &bare).goal(goal),
        beside_bare("drain-bare-other-build", &other, &bare),
        Figure::new(
            "drain-other-build",
            &ours.values,
            "the other build",
            &other.values,
        ),
    ])
}

pub(crate) async fn beside_debezium(bench: &Bench) -> Result<Vec<Figure>> {
    eprintln!("  Debezium warms up");
    compare(bench, 2, [Side::Debezium]).await?;
    let [ours, theirs] = compare(bench, 3, [Side::Relays(1), Side::Debezium]).await?;
    let speed = Figure::new("drain-debezium", &ours.values, "Debezium", &theirs.values);
    let memory = Figure::new(
        "drain-debezium-memory",
        &ours.megabytes,
        "Debezium",
        &theirs.megabytes,
    );
    Ok(vec![
        speed.goal(Goal::AtLeast(1.6)),
        memory.unit("MB").goal(Goal::AtMost(0.1)),
    ])
}

pub(crate) async fn in_other_settings(bench: &Bench) -> Result<Vec<Figure>> {
    use Side::*;
    let sides = [
        Relays(1),
        Relays(2),
        Relays(4),
        BehindLongTransaction,
        OnSqlite,
    ];
    let [one, others @ ..] = compare(bench, 3, sides).await?;
    let names = [
        "drain-2-relays",
        "drain-4-relays",
        "drain-long-transaction",
        "drain-sqlite",
    ];
    let beside_one = |(name, other): (_, Series)| {
        Figure::new(name, &other.values, "one relay on PostgreSQL", &one.values)
    };
    Ok(names.into_iter().zip(others).map(beside_one).collect())
}

pub(crate) async fn of_one_subject(bench: &Bench) -> Result<Vec<Figure>> {
    let sides = [Side::Relays(1), Side::BareOneAtATime];
    let [ours, bare] = alternate(3, sides, async |side| run(bench, side, 10_000, 1).await).await?;
    let beside = "a bare producer that awaits each record";
    Ok(vec![Figure::new(
        "drain-hot-subject",
        &ours.values,
        beside,
        &bare.values,
    )])
}

pub(crate) async fn of_a_larger_backlog(bench: &Bench) -> Result<Vec<Figure>> {
    let [large, small] = compare(bench, 3, [Side::TenfoldBacklog, Side::Relays(1)]).await?;
    let speed = Figure::new(
        "backlog-tenfold",
        &large.values,
        "a tenth of it",
        &small.values,
    );
    Ok(vec![
        speed.goal(Goal::AtLeast(0.8)),
        Figure::memory("relay-memory", &large.megabytes, 150.0),
    ])
}
