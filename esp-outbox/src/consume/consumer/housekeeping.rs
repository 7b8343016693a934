//! Forgetting old inbox marks, without ever handling their events again in silence.
//!
//! Each source has a watermark that only advances. It is raised past a mark before that mark is
//! deleted, and a consumer reads it after it has claimed an event. So an event whose mark has gone
//! is always seen to be under the watermark.

use std::convert::Infallible;
use std::time::Duration;

use chrono::{DateTime, SubsecRound, TimeDelta, Utc};
use esp_core::{Error, Retention};
use sqlx::Pool;

use super::{ConsumerState, erasures, upgrades};
use crate::store::database::{Database, Sql, fragment, sql};

const INTERVAL: Duration = Duration::from_secs(600);

pub(super) async fn run<Db: Database>(consumer: &ConsumerState<Db>) -> Infallible {
    if consumer.replaying.is_some() {
        return std::future::pending().await;
    }
    tokio::select! {
        never = tend(consumer) => never,
        never = upgrades::keep_redriving(consumer) => never,
        never = erasures::keep_following(consumer) => never,
        never = consumer.outbox.keep_gauges() => never,
    }
}

async fn tend<Db: Database>(consumer: &ConsumerState<Db>) -> Infallible {
    loop {
        for product in consumer.opener.products() {
            consumer
                .deprecations
                .heed_contract(&consumer.name, &product);
            let Retention::For(retention) = product.retention() else {
                continue;
            };
            let memory = retention.saturating_add(consumer.tuning.inbox_margin);
            if let Err(error) = purge(
                consumer.outbox.pool(),
                &consumer.name,
                &product.source(),
                memory,
            )
            .await
            {
                tracing::warn!(
                    consumer = consumer.name,
                    "cannot purge the inbox: {error:#}"
                );
            }
        }
        for chore in &consumer.chores {
            if let Err(error) = chore().await {
                tracing::warn!(consumer = consumer.name, "cannot tidy up: {error:#}");
            }
        }
        tokio::time::sleep(INTERVAL).await;
    }
}

// The marks of consumer `$1` and source `$2` that may go at time `$3`.
//
// A mark must also have been *made* long ago, so that a consumer which is working through an old
// backlog does not raise the watermark over the rest of it. A dead letter keeps its mark, and a
// foreign event has no recorded time and so keeps its mark for ever.
fragment!(OLD_MARKS =
    "FROM esp_inbox i WHERE consumer = $1 AND source = $2 AND handled_at < $3 AND recorded_at < $3"
    "AND NOT EXISTS (SELECT 1 FROM esp_dead_letters d"
    "WHERE d.consumer = $1 AND d.source = $2 AND d.event_id = i.event_id)"
);

async fn purge<Db: Database>(
    pool: &Pool<Db>,
    consumer: &str,
    source: &str,
    memory: Duration,
) -> Result<(), Error> {
    const CLOCK: Sql = sql!("SELECT" NOW);
    const NEWEST: Sql = sql!("SELECT max(recorded_at) FROM (SELECT recorded_at" OLD_MARKS "ORDER BY handled_at LIMIT 5000) old");
    const RAISE: Sql = sql!(
        "INSERT INTO esp_watermarks (consumer, source, purged_before) VALUES ($1, $2, $3)"
        "ON CONFLICT (consumer, source) DO UPDATE SET purged_before = excluded.purged_before"
        "WHERE esp_watermarks.purged_before < excluded.purged_before"
    );
    const DELETE: Sql = sql!(
        "DELETE FROM esp_inbox WHERE consumer = $1 AND source = $2 AND event_id IN (SELECT event_id" OLD_MARKS
        "AND recorded_at < $4 ORDER BY handled_at LIMIT 5000)"
    );
    let now = CLOCK
        .list(pool, &[], |mut row| row.get::<DateTime<Utc>>())
        .await?
        .pop();
    let cutoff = now
        .zip(TimeDelta::from_std(memory).ok())
        .and_then(|(now, memory)| now.checked_sub_signed(memory));
    let Some(cutoff) = cutoff.filter(|cutoff| cutoff.timestamp() > 0) else {
        return Ok(());
    };
    let marks = || [consumer.into(), source.into(), cutoff.into()];
    while let Some(newest) = NEWEST
        .list(pool, &marks(), |mut row| row.nullable::<DateTime<Utc>>())
        .await?
        .pop()
        .flatten()
    {
        // A signature leaves the fraction of a second open to change.
        let watermark = newest.trunc_subsecs(0) + TimeDelta::seconds(1);
        RAISE
            .list(
                pool,
                &[consumer.into(), source.into(), watermark.into()],
                |_| Ok(()),
            )
            .await?;
        let args: Vec<_> = marks().into_iter().chain([watermark.into()]).collect();
        DELETE.list(pool, &args, |_| Ok(())).await?;
    }
    Ok(())
}
