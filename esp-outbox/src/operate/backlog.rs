//! Gauges of what waits in the database.

use std::collections::BTreeMap;
use std::convert::Infallible;
use std::time::Duration;

use esp_core::__private::with_max_lags;
use metrics::{Gauge, gauge};
use tokio::sync::Mutex;
use tokio::time::{Instant, sleep};

use crate::operate::status::{Status, Tally};
use crate::publish::outbox::Outbox;
use crate::store::database::Database;
use crate::telemetry::names::*;

const INTERVAL: Duration = Duration::from_secs(10);

/// Counting reads the whole backlog, so it may take this small a share of the time.
const REST_FACTOR: u32 = 100;

/// The series that were last above zero. Of an outbox's relays and consumers, the one that has this
/// lock does the measuring.
#[derive(Default)]
pub(crate) struct Backlog(Mutex<BTreeMap<(&'static str, String), Gauge>>);

impl<Db: Database> Outbox<Db> {
    pub(crate) async fn watch_backlog(&self) -> Infallible {
        let mut raised = self.backlog().0.lock().await;
        // A service's first second has better things to do.
        let mut rest = Duration::from_secs(1);
        loop {
            sleep(rest).await;
            rest = INTERVAL;
            let started = Instant::now();
            match self.status().await {
                Ok(status) => {
                    report(&status, &mut raised);
                    rest = rest.max(started.elapsed().saturating_mul(REST_FACTOR));
                }
                Err(error) => tracing::debug!("cannot measure the backlog: {error:#}"),
            }
        }
    }
}

fn report(status: &Status, raised: &mut BTreeMap<(&'static str, String), Gauge>) {
    let count: &dyn Fn(&Tally) -> f64 = &|tally| tally.count as f64;
    let age: &dyn Fn(&Tally) -> f64 = &|tally| (status.at - tally.oldest).as_seconds_f64().max(0.0);
    let paused = (status.paused.iter()).map(|it| Tally {
        name: it.consumer.clone(),
        count: 1,
        oldest: it.since,
    });
    let series = [
        (PAUSED, "consumer", &paused.collect(), age),
        (RECOVERING, "consumer", &status.recovering, count),
        (BACKLOG, "topic", &status.pending, count),
        (BACKLOG_AGE, "topic", &status.pending, age),
        (PARKED, "topic", &status.parked, count),
        (STORED_LETTERS, "consumer", &status.dead_letters, count),
        (IN_DOUBT, "action", &status.in_doubt, count),
        (PENDING, "action", &status.pending_executions, count),
        (ESCALATIONS, "type", &status.escalations, count),
    ];
    let mut gone = std::mem::take(raised);
    for (name, label, tallies, value) in series {
        for tally in tallies {
            let (key, gauge) = (
                (name, tally.name.clone()),
                gauge!(name, label => tally.name.clone()),
            );
            gauge.set(value(tally));
            gone.remove(&key);
            raised.insert(key, gauge);
        }
    }
    gone.values().for_each(|gauge| gauge.set(0));
    gauge!(RELAYS).set(status.relays as f64);
    for (topic, max_lag) in with_max_lags(Clone::clone) {
        gauge!(SLO_MAX_LAG, "topic" => topic).set(max_lag);
    }
}
