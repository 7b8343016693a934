//! Gauges of what waits in the database.

use std::collections::BTreeMap;
use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use esp_core::__private::with_max_lags;
use metrics::{Gauge, gauge};
use tokio::sync::Mutex;
use tokio::time::{Instant, sleep};

use crate::operate::status::{Status, Tally};
use crate::publish::outbox::{KeepGauges, Outbox};
use crate::store::database::Database;
use crate::telemetry::names::*;

const INTERVAL: Duration = Duration::from_secs(10);

/// Counting reads the whole backlog, so it rests a hundred times as long as it took. Past this,
/// alerts would come too late, so it rests only ten times as long.
const LONG_REST: Duration = Duration::from_secs(30);

/// The series that were last above zero.
type Raised = BTreeMap<(&'static str, String), Gauge>;

pub(super) fn gauges<Db: Database>() -> KeepGauges<Db> {
    let raised = Arc::<Mutex<Raised>>::default();
    Arc::new(move |outbox| Box::pin(keep(outbox, Arc::clone(&raised))))
}

/// Of an outbox's relays and consumers, the one that gets the lock does the measuring.
async fn keep<Db: Database>(outbox: Outbox<Db>, raised: Arc<Mutex<Raised>>) -> Infallible {
    let mut raised = raised.lock().await;
    // A service's first second has better things to do.
    let mut rest = Duration::from_secs(1);
    loop {
        sleep(rest).await;
        rest = INTERVAL;
        let started = Instant::now();
        match outbox.status().await {
            Ok(status) => {
                report(&status, &mut raised);
                let took = started.elapsed();
                rest = (took * 100).clamp(INTERVAL, LONG_REST).max(took * 10);
            }
            Err(error) => tracing::debug!("cannot measure the backlog: {error:#}"),
        }
    }
}

fn report(status: &Status, raised: &mut Raised) {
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
        (UNANSWERED, "action", &status.unanswered, count),
        (UNSENT, "action", &status.unsent, count),
        (OVERDUE_TIMERS, "kind", &status.overdue_timers, count),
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
