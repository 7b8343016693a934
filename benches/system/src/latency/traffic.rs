//! Events at a steady rate, and how long each was on its way.

use std::mem::take;
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use tokio::task::JoinSet;
use tokio::time::sleep_until;

use crate::rounds::{finish, reach};

/// Events that are not counted go first, for this long: connections are opened and a group is joined.
const WARM_UP: Duration = Duration::from_secs(2);

#[derive(Debug, Clone, Copy)]
pub(super) struct Load {
    pub(super) per_second: u32,
    pub(super) counted: u32,
}

/// When each event left and when it was first seen.
pub(super) struct Traffic {
    load: Load,
    stamps: Vec<[OnceLock<Instant>; 2]>,
}

impl Load {
    fn warm_up_rate(self) -> u32 {
        self.per_second.max(100)
    }

    fn uncounted(self) -> u32 {
        self.warm_up_rate() * WARM_UP.as_secs() as u32
    }

    pub(super) fn events(self) -> u32 {
        self.uncounted() + self.counted
    }

    /// At a low rate, a fixed interval would meet a relay's polls at the same point each time.
    fn time_of(self, number: u32) -> Duration {
        let second = Duration::from_secs(1);
        match number.checked_sub(self.uncounted()) {
            None => second * number / self.warm_up_rate(),
            Some(nth) if self.per_second >= 100 => WARM_UP + second * nth / self.per_second,
            Some(nth) => {
                let scatter = second * (nth * 37 % 100) / 200;
                WARM_UP + (second * (nth + 1) + scatter) / self.per_second
            }
        }
    }
}

impl Traffic {
    pub(super) fn new(load: Load) -> Arc<Self> {
        let stamps = (0..load.events()).map(|_| Default::default()).collect();
        Arc::new(Self { load, stamps })
    }

    pub(super) fn events(&self) -> u32 {
        self.load.events()
    }

    pub(super) fn left(&self, number: u32) {
        self.stamp(number.into(), 0);
    }

    pub(super) fn seen(&self, number: i64) {
        self.stamp(number, 1);
    }

    fn stamp(&self, number: i64, which: usize) {
        let stamps = usize::try_from(number)
            .ok()
            .and_then(|number| self.stamps.get(number));
        stamps.map(|stamps| stamps[which].get_or_init(Instant::now));
    }

    /// Starts each event's task on time, however far behind the earlier ones are. Gives each counted
    /// event's time on its way, in milliseconds, once all have been seen.
    pub(super) async fn offer<F>(&self, mut task: impl FnMut(u32) -> F) -> Result<Vec<f64>>
    where
        F: Future<Output = Result<()>> + Send + 'static,
    {
        let seen = async || Ok(self.stamps.iter().filter_map(|it| it[1].get()).count() as u64);
        let (mut started, mut tasks) = (Instant::now(), JoinSet::new());
        for number in 0..self.events() {
            // A warm-up at a higher rate can leave a backlog, which is no part of this load.
            if number == self.load.uncounted() && self.load.warm_up_rate() > self.load.per_second {
                finish(take(&mut tasks)).await?;
                reach(number, Duration::from_millis(50), seen).await?;
                started = Instant::now() - WARM_UP;
            }
            sleep_until((started + self.load.time_of(number)).into()).await;
            tasks.spawn(task(number));
        }
        finish(tasks).await?;

        reach(self.events(), Duration::from_millis(50), seen).await?;
        let delay = |[left, seen]: &[OnceLock<Instant>; 2]| {
            Some(
                seen.get()?
                    .saturating_duration_since(*left.get()?)
                    .as_secs_f64()
                    * 1e3,
            )
        };
        let delays = self
            .stamps
            .iter()
            .skip(self.load.uncounted() as usize)
            .map(delay);
        delays.collect::<Option<_>>().context("an event never left")
    }
}
