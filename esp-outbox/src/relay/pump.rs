//! The relay's loop, in which reading, sending and deleting overlap.

use std::convert::Infallible;
use std::pin::pin;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use futures_util::future::{Fuse, FusedFuture};
use futures_util::stream::FuturesUnordered;
use futures_util::{FutureExt, StreamExt};
use tokio::time::{Instant, sleep, sleep_until, timeout};

use super::Relay;
use super::fetch::{Visits, fetch};
use super::health::Health;
use super::leases::{Leases, Shards, Tenure};
use super::pace::Pace;
use super::settle::settle;
use super::window::Window;
use crate::database::Database;
use crate::outbox::receipts;

/// What the loop and the keeping of its leases tell each other.
#[derive(Default)]
struct Standing {
    tenure: Tenure,
    /// The shards of which it has rows in hand.
    busy: AtomicU64,
    health: Health,
}

pub(super) async fn run<Db: Database>(relay: &Relay<Db>, shutdown: impl Future<Output = ()>) {
    let (standing, mut leases) = (Standing::default(), Leases::new(relay.lease));
    tokio::select! {
        () = pump(relay, &standing, shutdown) => {}
        never = keep_leases(relay, &standing, &mut leases) => match never {},
        never = purge_receipts(relay) => match never {},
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
    standing: &Standing,
    leases: &mut Leases,
) -> Infallible {
    loop {
        let (started, before) = (Instant::now(), standing.tenure.shards());
        match leases
            .round(
                relay.outbox.pool(),
                Shards(standing.busy.load(Relaxed)),
                standing.health.is_fit(relay.lease, started),
            )
            .await
        {
            Ok(()) => standing.tenure.set(Some(leases.tenure(started))),
            Err(error) => {
                tracing::warn!("the relay cannot renew its leases, and will try again: {error:#}")
            }
        }
        if standing.tenure.shards() != before {
            tracing::info!(
                "the relay now has {} of 64 shards",
                standing.tenure.shards().0.count_ones()
            );
            relay.outbox.wake().notify_waiters();
        }
        sleep(leases.until_next_round()).await;
    }
}

async fn purge_receipts<Db: Database>(relay: &Relay<Db>) -> Infallible {
    loop {
        if let Err(error) = receipts::purge(relay.outbox.pool()).await {
            tracing::warn!("the relay cannot purge old receipts: {error:#}");
        }
        sleep(Duration::from_secs(60)).await;
    }
}

async fn pump<Db: Database>(
    relay: &Relay<Db>,
    standing: &Standing,
    shutdown: impl Future<Output = ()>,
) {
    let pool = relay.outbox.pool();
    let stopping = AtomicBool::new(false);
    let may_send = |lane| !stopping.load(Relaxed) && standing.tenure.shards().covers(lane);
    let mut shutdown = pin!(shutdown.fuse());
    let mut deadline = pin!(Fuse::terminated());
    let mut fetching = pin!(Fuse::terminated());
    let mut settling = pin!(Fuse::terminated());
    let mut sending = FuturesUnordered::new();
    let mut sent = Vec::new();
    let (mut window, mut visits) = (Window::default(), Visits::default());
    let mut pace = Pace::new(relay.poll_interval);

    loop {
        let running = !shutdown.is_terminated();
        if !running && window.is_empty() {
            return;
        }
        if settling.is_terminated() && !sent.is_empty() {
            settling.set(settle(pool, std::mem::take(&mut sent), relay.keep_receipts).fuse());
        }
        let (now, shards) = (Instant::now(), standing.tenure.shards());
        if running
            && fetching.is_terminated()
            && pace.start_if_due(now)
            && shards != Shards::default()
            && let Some(scan) = window.scan(now)
        {
            fetching.set(fetch(pool, scan, shards, visits.clone()).fuse());
        }

        tokio::select! {
            () = &mut shutdown => {
                stopping.store(true, Relaxed);
                fetching.set(Fuse::terminated());
                deadline.set(sleep(relay.shutdown_deadline).fuse());
            }
            () = &mut deadline => {
                tracing::warn!("the relay stops with records in flight; they will be sent again");
                return;
            }
            fetched = &mut fetching => match fetched {
                Ok(fetched) => {
                    pace.fetched(!fetched.chains.is_empty());
                    visits = fetched.visits;
                    if visits.are_under_way() {
                        pace.hurry();
                    }
                    for chain in fetched.chains {
                        window.take(&chain);
                        sending.push(chain.send(&*relay.publisher, &may_send, relay.keep_receipts.is_some()));
                    }
                    standing.busy.store(window.shards().0, Relaxed);
                }
                Err(error) => {
                    tracing::warn!("the relay cannot read the outbox, and will try again: {error:#}");
                    pace.failed();
                }
            },
            Some(first) = sending.next() => {
                sent.push(first);
                sent.extend(std::iter::from_fn(|| sending.next().now_or_never().flatten()));
            }
            settled = &mut settling => {
                let now = Instant::now();
                settled.iter().for_each(|sent| window.release(sent, now));
                standing.busy.store(window.shards().0, Relaxed);
                standing.health.learn(&settled, now);
                pace.hurry();
            }
            () = relay.outbox.wake().notified() => pace.woken(),
            () = sleep_until(pace.next), if running && fetching.is_terminated() => {}
        }
    }
}
