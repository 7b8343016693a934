//! From a commit to the consumer's handler.
//!
//! The time runs from the return of the commit to the start of a handler that writes nothing. The
//! relay is in the writer's process. The peers produce with `linger.ms=0`, and Debezium polls every
//! millisecond.

mod agent;
mod outbox;
mod peers;
mod traffic;

use anyhow::Result;

use self::traffic::{Load, Traffic};
use crate::Bench;
use crate::figure::{Figure, Goal, quantile};
use crate::orders::{Orders, SUBJECTS};
use crate::rounds::{Sample, alternate};
use crate::topics::Topics;

#[derive(Debug, Clone, Copy, PartialEq)]
enum Side {
    Replicas(usize),
    AfterDeadRows(u32),
    Agent,
    Bare,
    Debezium,
}

const ONE_REPLICA: Side = Side::Replicas(1);

/// Two sides' medians and 99th percentiles, by round.
struct Delays {
    beside: &'static str,
    p50: [Vec<f64>; 2],
    p99: [Vec<f64>; 2],
}

impl Delays {
    fn figure(&self, name: &'static str, [ours, theirs]: &[Vec<f64>; 2]) -> Figure {
        Figure::new(name, ours, self.beside, theirs).unit("ms")
    }
}

async fn run(bench: &Bench, side: Side, load: Load) -> Result<Vec<f64>> {
    let mut topics = Topics::create(&bench.stack, 6).await?;
    let (orders, traffic) = (Orders::new(&topics, SUBJECTS).await?, Traffic::new(load));
    let delays = match side {
        Side::Replicas(count) => outbox::delays(&topics, orders, traffic, (count, 0)).await?,
        Side::AfterDeadRows(rows) => outbox::delays(&topics, orders, traffic, (1, rows)).await?,
        Side::Agent => agent::delays(&mut topics, traffic).await?,
        Side::Bare => peers::bare(&topics, orders, traffic).await?,
        Side::Debezium => peers::debezium(&topics, orders, traffic).await?,
    };
    topics.remove().await.map(|()| delays)
}

async fn compare(
    bench: &Bench,
    rounds: usize,
    sides: [Side; 2],
    beside: &'static str,
    load: Load,
) -> Result<Delays> {
    let mut p50 = [Vec::new(), Vec::new()];
    let run = async |side| {
        let delays = run(bench, side, load).await?;
        p50[usize::from(side != sides[0])].push(quantile(&delays, 0.5));
        Ok(Sample::of(quantile(&delays, 0.99)))
    };
    let p99 = alternate(rounds, sides, run).await?.map(|it| it.values);
    Ok(Delays { beside, p50, p99 })
}

fn load(bench: &Bench, per_second: u32, seconds: u32) -> Load {
    let counted = bench.events(per_second * seconds);
    Load {
        per_second,
        counted,
    }
}

pub(crate) async fn beside_no_database(bench: &Bench) -> Result<Vec<Figure>> {
    let (sides, beside) = ([ONE_REPLICA, Side::Bare], "a bare produce and consume");
    let delays = compare(bench, 5, sides, beside, load(bench, 1000, 8)).await?;
    Ok(vec![
        delays
            .figure("latency-p99", &delays.p99)
            .goal(Goal::AtMost(5.0)),
        delays.figure("latency-p50", &delays.p50),
    ])
}

pub(crate) async fn beside_debezium(bench: &Bench) -> Result<Vec<Figure>> {
    eprintln!("  Debezium warms up");
    run(bench, Side::Debezium, load(bench, 1000, 30)).await?;
    let mut figures = Vec::new();
    for (rate, p50, p99) in [
        (100, "debezium-100-p50", "debezium-100-p99"),
        (1000, "debezium-1000-p50", "debezium-1000-p99"),
    ] {
        let (sides, beside) = (
            [ONE_REPLICA, Side::Debezium],
            "Debezium and a bare consumer",
        );
        let delays = compare(bench, 3, sides, beside, load(bench, rate, 8)).await?;
        let both = [
            delays.figure(p50, &delays.p50),
            delays.figure(p99, &delays.p99),
        ];
        figures.extend(both.map(|it| it.goal(Goal::AtMost(1.0))));
    }
    Ok(figures)
}

pub(crate) async fn with_three_replicas(bench: &Bench) -> Result<Vec<Figure>> {
    let (mut figures, beside) = (Vec::new(), "one replica");
    for (name, rate, seconds) in [("replicas-2-p50", 2, 15), ("replicas-100-p50", 100, 5)] {
        let sides = [Side::Replicas(3), ONE_REPLICA];
        let delays = compare(bench, 3, sides, beside, load(bench, rate, seconds)).await?;
        figures.push(delays.figure(name, &delays.p50).goal(Goal::AtMost(1.5)));
    }
    let idle = async |replicas| {
        outbox::idle_statements(&bench.stack, replicas)
            .await
            .map(Sample::of)
    };
    let [three, one] = alternate(1, [3, 1], idle).await?;
    let idle = Figure::new("replicas-idle", &three.values, beside, &one.values);
    figures.push(idle.unit("statements/s a relay").goal(Goal::AtMost(1.0)));
    Ok(figures)
}

pub(crate) async fn under_a_snapshot(bench: &Bench) -> Result<Vec<Figure>> {
    let sides = [Side::AfterDeadRows(bench.events(1_000_000)), ONE_REPLICA];
    let delays = compare(bench, 3, sides, "no snapshot", load(bench, 100, 8)).await?;
    Ok(vec![
        delays
            .figure("snapshot-p50", &delays.p50)
            .goal(Goal::AtMost(3.0)),
        delays.figure("snapshot-p99", &delays.p99),
    ])
}

pub(crate) async fn of_a_tool_call(bench: &Bench) -> Result<Vec<Figure>> {
    let (sides, beside) = ([Side::Agent, ONE_REPLICA], "commit to handler");
    let delays = compare(bench, 5, sides, beside, load(bench, 5, 12)).await?;
    Ok(vec![
        delays
            .figure("tool-call-p50", &delays.p50)
            .goal(Goal::AtMost(5.0)),
    ])
}
