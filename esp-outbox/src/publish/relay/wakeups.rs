//! Relays waking each other.
//!
//! An enqueue wakes the relay in its own process, which may not have the subject's shard. That
//! relay then sends a `NOTIFY` to the one that has. A business transaction never does, because
//! transactions that notify commit one at a time. A wake-up that is lost costs only a poll's wait.

use std::convert::Infallible;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use esp_core::Error;
use futures_util::StreamExt;
use sqlx::Pool;
use tokio::time::{sleep, timeout};

use super::leases::Shards;
use super::membership::Membership;
use crate::store::database::{Database, Dialect, Sql, sql, with_timeout};

/// A connection can go silent, so a relay that has heard nothing for this long calls itself.
const QUIET: Duration = Duration::from_secs(60);
const TIME_TO_HEAR: Duration = Duration::from_secs(2);
/// How long it does without, if it has never heard itself. It is likely to be behind a pooler.
const REST: Duration = Duration::from_secs(600);

pub(super) async fn wake_others<Db: Database>(
    pool: &Pool<Db>,
    membership: &Membership,
) -> Infallible {
    const WAKE: Sql = sql!(
        "SELECT count(pg_notify('esp ' || relay, '')) FROM esp_relays WHERE listens AND relay <> $2"
        "AND relay IN (SELECT relay FROM esp_shards WHERE ($1 >> shard::int) & 1 = 1)"
    );
    loop {
        membership.has_some_to_wake.notified().await;
        let shards = Shards(membership.to_wake.swap(0, Relaxed));
        if shards != Shards::default()
            && membership.do_others_listen.load(Relaxed)
            && let Err(error) = WAKE
                .apply(pool, &[shards.into(), membership.name.as_str().into()])
                .await
        {
            tracing::debug!("the relay cannot wake the others: {error:#}");
        }
    }
}

/// A relay that is alone has nobody to hear, and opens no connection for it.
pub(super) async fn listen<Db: Database>(pool: &Pool<Db>, membership: &Membership) -> Infallible {
    if Db::DIALECT == Dialect::Sqlite {
        return std::future::pending().await;
    }
    membership.has_company.notified().await;
    let mut has_heard = false;
    loop {
        let ended = listen_until_silent(pool, membership).await;
        has_heard |= membership.listens.swap(false, Relaxed);
        let is_outage = ended.is_err_and(|error| error.is_retryable());
        if !has_heard && !is_outage {
            tracing::info!(
                "the relay cannot LISTEN, so it polls for the rows that other replicas write"
            );
        }
        sleep(if has_heard || is_outage {
            TIME_TO_HEAR
        } else {
            REST
        })
        .await;
    }
}

async fn listen_until_silent<Db: Database>(
    pool: &Pool<Db>,
    membership: &Membership,
) -> Result<(), Error> {
    const CALL_SELF: Sql = sql!("SELECT count(pg_notify($1, ''))");
    let channel = format!("esp {}", membership.name);
    let mut calls = with_timeout(Db::listen(pool, &channel)).await?;
    loop {
        CALL_SELF.apply(pool, &[channel.as_str().into()]).await?;
        let mut heard = timeout(TIME_TO_HEAR, calls.next()).await.ok().flatten();
        if heard.is_none() {
            return Ok(());
        }
        membership.listens.store(true, Relaxed);
        while heard.is_some() {
            membership.is_called.notify_one();
            match timeout(QUIET, calls.next()).await {
                Ok(None) => return Ok(()),
                next => heard = next.ok().flatten(),
            }
        }
    }
}
