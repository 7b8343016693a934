//! Taking turns, so that the machine's noise falls on every side alike.

use std::fmt::Debug;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep};

/// What one side did in one round.
#[derive(Debug, Clone, Copy, Default, serde::Serialize, serde::Deserialize)]
pub(crate) struct Sample {
    /// Events a second, unless the benchmark says otherwise.
    pub(crate) value: f64,
    /// Peak resident memory, if it had a process of its own.
    pub(crate) megabytes: f64,
}

impl Sample {
    pub(crate) fn of(value: f64) -> Self {
        Self {
            value,
            ..Self::default()
        }
    }

    pub(crate) fn rate(events: u32, took: Duration) -> Self {
        Self::of(f64::from(events) / took.as_secs_f64())
    }
}

/// One side's samples, by round.
#[derive(Default)]
pub(crate) struct Series {
    pub(crate) values: Vec<f64>,
    pub(crate) megabytes: Vec<f64>,
}

/// Runs every side once in each round. Each round is opened by the next side.
pub(crate) async fn alternate<S: Copy + Debug, const N: usize>(
    rounds: usize,
    sides: [S; N],
    mut run: impl AsyncFnMut(S) -> Result<Sample>,
) -> Result<[Series; N]> {
    let mut all = sides.map(|_| Series::default());
    for round in 0..rounds {
        for index in (round..round + N).map(|turn| turn % N) {
            let side = sides[index];
            let sample = run(side).await.with_context(|| format!("{side:?}"))?;
            eprintln!(
                "  round {} of {rounds}: {side:?} {:.1}",
                round + 1,
                sample.value
            );
            all[index].values.push(sample.value);
            all[index].megabytes.push(sample.megabytes);
        }
    }
    Ok(all)
}

/// Waits until `progress` reaches `total`, and fails if it stands still for a minute.
pub(crate) async fn reach(
    total: u32,
    interval: Duration,
    mut progress: impl AsyncFnMut() -> Result<u64>,
) -> Result<()> {
    let mut last = (0, Instant::now());
    loop {
        match progress().await? {
            done if done >= total.into() => return Ok(()),
            done if done != last.0 => last = (done, Instant::now()),
            done if last.1.elapsed().as_secs() >= 60 => bail!("stuck at {done} of {total}"),
            _ => {}
        }
        sleep(interval).await;
    }
}

/// Waits for every task, and gives the first error.
pub(crate) async fn finish<E: 'static>(tasks: JoinSet<Result<(), E>>) -> Result<(), E> {
    tasks.join_all().await.into_iter().collect()
}
