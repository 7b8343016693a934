//! The relay's loop, in which reading, sending and deleting overlap.

use std::pin::pin;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use futures_util::future::{Fuse, FusedFuture};
use futures_util::stream::FuturesUnordered;
use futures_util::{FutureExt, StreamExt};
use tokio::time::{Instant, sleep_until};

use super::window::Window;
use super::{Relay, queue};
use crate::backoff::Backoff;
use crate::database::Database;

pub(super) async fn run<Db: Database>(relay: &Relay<Db>, shutdown: impl Future<Output = ()>) {
    let pool = relay.outbox.pool();
    let stopping = AtomicBool::new(false);
    let mut shutdown = pin!(shutdown.fuse());
    let mut deadline = pin!(Fuse::terminated());
    let mut fetching = pin!(Fuse::terminated());
    let mut settling = pin!(Fuse::terminated());
    let mut sending = FuturesUnordered::new();
    let mut sent = Vec::new();
    let mut window = Window::default();
    let mut pace = Pace::new(relay.poll_interval);

    loop {
        let running = !shutdown.is_terminated();
        if !running && window.is_empty() {
            return;
        }
        if settling.is_terminated() && !sent.is_empty() {
            settling.set(queue::settle(pool, std::mem::take(&mut sent)).fuse());
        }
        let now = Instant::now();
        let may_fetch = running && fetching.is_terminated();
        if may_fetch
            && pace.start_if_due(now)
            && let Some(scan) = window.scan(now)
        {
            fetching.set(queue::fetch(pool, scan).fuse());
        }

        tokio::select! {
            () = &mut shutdown => {
                stopping.store(true, Ordering::Relaxed);
                fetching.set(Fuse::terminated());
                deadline.set(tokio::time::sleep(relay.shutdown_deadline).fuse());
            }
            () = &mut deadline => {
                tracing::warn!("the relay stops with records in flight; they will be sent again");
                return;
            }
            chains = &mut fetching => match chains {
                Ok(chains) => {
                    pace.fetched(!chains.is_empty());
                    for chain in chains {
                        window.take(&chain);
                        sending.push(chain.send(&*relay.publisher, &stopping));
                    }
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
                pace.hurry();
            }
            () = relay.outbox.wake().notified() => pace.woken(),
            () = sleep_until(pace.next), if running && fetching.is_terminated() => {}
        }
    }
}

/// When to read the outbox next.
///
/// An enqueue wakes the relay before its transaction has committed, and nobody tells us when that
/// happens. So after a wake-up the relay looks again and again, at doubling intervals, until it
/// is back at its idle pace.
struct Pace {
    idle: Backoff,
    next: Instant,
    empty_reads: u32,
    failures: u32,
}

impl Pace {
    fn new(poll_interval: Duration) -> Self {
        let first = Duration::from_millis(1);
        Self {
            idle: Backoff {
                first,
                longest: poll_interval.max(first),
            },
            next: Instant::now(),
            empty_reads: 0,
            failures: 0,
        }
    }

    fn start_if_due(&mut self, now: Instant) -> bool {
        let due = self.next <= now;
        if due {
            self.empty_reads = self.empty_reads.saturating_add(1);
            self.next = now + self.idle.after(self.empty_reads);
        }
        due
    }

    fn hurry(&mut self) {
        if self.failures == 0 {
            self.next = Instant::now();
        }
    }

    fn woken(&mut self) {
        self.empty_reads = 0;
        self.hurry();
    }

    fn fetched(&mut self, any: bool) {
        self.failures = 0;
        if any {
            self.woken();
        }
    }

    fn failed(&mut self) {
        self.failures = self.failures.saturating_add(1);
        self.next = Instant::now() + Backoff::OUTAGE.after(self.failures);
    }
}
