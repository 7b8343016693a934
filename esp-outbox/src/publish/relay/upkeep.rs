//! What a relay does beside moving rows: keeping its leases and its floor, wake-ups, and purging.

use std::convert::Infallible;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use futures_util::FutureExt;
use tokio::time::{Instant, sleep, timeout};
use tokio_util::sync::CancellationToken;

use super::heartbeat::Heartbeat;
use super::leases::{Leases, Shards};
use super::membership::Membership;
use super::pump::pump;
use super::{Relay, wakeups};
use crate::publish::outbox::insert::clear_subject_locks;
use crate::publish::outbox::receipts;
use crate::store::database::Database;
use crate::telemetry::Trouble;

impl<Db: Database> Relay<Db> {
    /// Relays until `shutdown` resolves. It waits out any outage, and logs it.
    ///
    /// It then sends nothing new, waits for the records in flight and deletes their rows. The
    /// rest stay in the outbox for the next run. Dropping the future is safe too: records that
    /// were in flight are then sent again.
    pub async fn run(self, shutdown: impl Future<Output = ()>) {
        let _running = self.health.start();
        let stop = CancellationToken::new();
        let shutdown = shutdown.map(|()| stop.cancel());
        self.timers
            .beside(&stop, Box::pin(run(&self, shutdown)))
            .await;
    }
}

async fn run<Db: Database>(relay: &Relay<Db>, shutdown: impl Future<Output = ()>) {
    let (membership, pool) = (Membership::new(), relay.outbox.pool());
    let mut leases = Leases::new(membership.name.clone(), relay.lease);
    tokio::select! {
        () = pump(relay, &membership, shutdown) => {}
        never = keep_leases(relay, &membership, &mut leases) => match never {},
        never = membership.floor.keep_raising(pool) => match never {},
        never = wakeups::listen(pool, &membership) => match never {},
        never = wakeups::wake_others(pool, &membership) => match never {},
        never = purge(relay) => match never {},
        never = relay.outbox.keep_gauges() => match never {},
    }
    if !matches!(
        timeout(Duration::from_secs(2), leases.leave(relay.outbox.pool())).await,
        Ok(Ok(()))
    ) {
        tracing::warn!(
            "the relay could not give up its shards; others get them when its lease ends"
        );
    }
}

async fn keep_leases<Db: Database>(
    relay: &Relay<Db>,
    membership: &Membership,
    leases: &mut Leases,
) -> Infallible {
    let mut heartbeat = Heartbeat::default();
    loop {
        let started = Instant::now();
        let renewed = leases
            .round(
                relay.outbox.pool(),
                Shards(membership.busy.load(Relaxed)),
                membership.fitness.is_fit(relay.lease, started),
                membership.listens.load(Relaxed),
            )
            .await;
        if let Some(others_listen) = leases.others_listen {
            membership.has_company.notify_one();
            membership.do_others_listen.store(others_listen, Relaxed);
        }
        relay.health.set(Trouble::Database, renewed.is_err());
        relay
            .health
            .set(Trouble::Kafka, membership.fitness.is_failing());
        // Only now: the tenure may have lapsed during a slow round, and the loop gone to sleep on that.
        let before = membership.tenure.shards();
        match renewed {
            Ok(()) => membership.tenure.set(Some(leases.tenure(started))),
            Err(error) => {
                tracing::warn!("the relay cannot renew its leases, and will try again: {error:#}")
            }
        }
        if membership.tenure.shards() != before {
            tracing::info!(
                "the relay now has {} of 64 shards",
                membership.tenure.shards().0.count_ones()
            );
            relay.outbox.wake().notify_waiters();
        }
        if let Err(error) = heartbeat.beat(relay).await {
            tracing::debug!("the relay cannot tell whether the database went back: {error:#}");
        }
        sleep(leases.until_next_round()).await;
    }
}

async fn purge<Db: Database>(relay: &Relay<Db>) -> Infallible {
    loop {
        if let Err(error) = receipts::purge(relay.outbox.pool()).await {
            tracing::warn!("the relay cannot purge old receipts: {error:#}");
        }
        sleep(Duration::from_secs(60)).await;
        if let Err(error) = clear_subject_locks(relay.outbox.pool()).await {
            tracing::warn!("the relay cannot clear `esp_subject_locks`: {error:#}");
        }
    }
}
