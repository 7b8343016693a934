//! The relay's loop, in which listing, reading, sending and deleting overlap.
//!
//! The loop's task is what bounds a relay's speed, so the database's work has tasks of its own.

use std::pin::pin;

use chrono::{DateTime, Utc};
use esp_core::transport::{Publish, Record};
use futures_util::future::{Fuse, FusedFuture};
use futures_util::stream::{FuturesOrdered, FuturesUnordered};
use futures_util::{FutureExt, StreamExt};
use tokio::task::coop::unconstrained;
use tokio::task::yield_now;
use tokio::time::{Instant, sleep, sleep_until};

use super::listing::list;
use super::membership::Membership;
use super::publishing::{Publishing, recorded_time};
use super::reader::Reader;
use super::state::{Answer, PumpState};
use super::{Relay, page};
use crate::publish::outbox::by_id::RowKey;
use crate::publish::outbox::receipts::Acknowledged;
use crate::store::database::Database;
use crate::task::spawn_scoped;

/// How many sends are started, and how many answers taken, before other tasks get a turn.
const BURST: usize = 256;
/// How many pages are read at once, so that the database has the next while one is being sent.
const READS: usize = 2;

pub(super) async fn pump<Db: Database>(
    relay: &Relay<Db>,
    membership: &Membership,
    shutdown: impl Future<Output = ()>,
) {
    let (pool, receipts) = (|| relay.outbox.pool().clone(), relay.keep_receipts);
    let (reader, mut publishing) = (Reader::new(relay.outbox.pool()), Publishing::default());
    let mut shutdown = pin!(shutdown.fuse());
    let mut deadline = pin!(Fuse::terminated());
    let mut listing = pin!(Fuse::terminated());
    let mut reading = FuturesOrdered::new();
    let mut sending = FuturesUnordered::new();
    let mut settling = pin!(Fuse::terminated());
    let mut state = PumpState::new(relay.poll_interval, membership);

    loop {
        let (now, running) = (Instant::now(), !shutdown.is_terminated());
        state.catch_up(running, now);
        if !running && state.window.is_empty() {
            return;
        }
        if !running || state.pace.is_idle(now) || state.list_at().is_none() {
            reader.give_back();
        }
        if listing.is_terminated()
            && let Some(look) = state.start_listing(now)
        {
            listing.set(spawn_scoped(list(reader.clone(), state.shards, look)).fuse());
        }
        while reading.len() < READS
            && let page = state.window.ask(now)
            && !page.is_empty()
        {
            reading.push_back(spawn_scoped(page::read(reader.clone(), state.plan, page)));
        }
        let rows = std::iter::from_fn(|| state.window.send()).take(BURST);
        sending.extend(rows.map(|row| send(&*relay.publisher, row, receipts.is_some())));
        if settling.is_terminated()
            && let Some(rows) = state.start_settling(now)
        {
            settling.set(spawn_scoped(rows.carry_out(pool(), state.plan, receipts)).fuse());
        }

        let alarms = [
            state.list_at().filter(|_| listing.is_terminated()),
            state.settle_at().filter(|_| settling.is_terminated()),
            state.window.next_end_of_rest(),
        ];
        let alarm = alarms.into_iter().flatten().min();
        tokio::select! {
            () = &mut shutdown => {
                listing.set(Fuse::terminated());
                state.window.abandon_listing();
                deadline.set(sleep(relay.shutdown_deadline).fuse());
            }
            () = &mut deadline => {
                tracing::warn!("the relay stops with records in flight; they will be sent again");
                return;
            }
            listed = &mut listing => state.take_listing(listed, Instant::now()),
            Some((page, outcome)) = reading.next() => state.take_page(page, outcome, Instant::now()),
            // Once tokio's budget is spent, it would have each of thousands of answers polled in vain.
            Some(first) = unconstrained(sending.next()) => {
                let more = std::iter::from_fn(|| unconstrained(sending.next()).now_or_never().flatten());
                let mut published = Vec::new();
                let answers = [first].into_iter().chain(more).take(BURST).map(|(answer, timed)| {
                    published.extend(timed);
                    answer
                });
                state.take_answers(answers, Instant::now());
                publishing.acknowledged(&published);
                yield_now().await;
            }
            lanes = &mut settling => state.window.settled(lanes),
            () = relay.outbox.wake().notified() => state.pace.wake(Instant::now()),
            () = membership.is_called.notified() => state.pace.hurry(Instant::now()),
            () = async { sleep_until(alarm.unwrap_or(now)).await }, if alarm.is_some() => {}
            () = yield_now(), if state.window.has_more_to_send() => {}
        }
    }
}

/// Also gives the record with its recorded time, if it was acknowledged.
async fn send(
    publisher: &dyn Publish,
    (lane, key, record): (i64, RowKey, Record),
    for_receipt: bool,
) -> (Answer, Option<(Record, DateTime<Utc>)>) {
    let recorded = recorded_time(&record);
    let acknowledged = publisher.publish(&record).await.map(|position| {
        let event_id = for_receipt.then(|| record.headers().get("ce_id")).flatten();
        Acknowledged {
            key,
            position,
            event_id: event_id.map(|id| String::from_utf8_lossy(id).into()),
        }
    });
    let timed = recorded
        .filter(|_| acknowledged.is_ok())
        .map(|time| (record, time));
    ((lane, key, acknowledged), timed)
}
