//! Bounding the backlog during a run, and waiting for it to drain afterwards.

use std::fs;
use std::time::{Duration, Instant};

use anyhow::Result;
use esp_torture::chronicle::{SECOND, Time, now};
use tokio::time::sleep;

use super::world::{World, eventually};
use super::{offsets, say};
use crate::worker::{GROUPS, THROTTLE};

const MOST_UNHANDLED: i64 = 50_000;
const STALLED_AFTER: Duration = Duration::from_secs(60);
/// A group that has yet to recover from a setback shows no lag.
const RECOVERY: Time = 15 * SECOND;

pub(super) async fn count(world: &World, query: &'static str) -> Result<i64> {
    Ok(sqlx::query_scalar(query).fetch_one(&world.pool).await?)
}

/// Throttles the writers while too much is unhandled. In an outage it leaves them as they are.
pub(super) async fn bound(world: &World) -> Result<()> {
    const UNHANDLED: &str = "SELECT (SELECT count(*) FROM writes) - (SELECT count(*) FROM effects)";
    let throttle = world.setting.directory.join(THROTTLE);
    match count(world, UNHANDLED).await {
        Ok(unhandled) if unhandled > MOST_UNHANDLED => fs::write(throttle, "")?,
        Ok(_) if throttle.exists() => fs::remove_file(throttle)?,
        _ => {}
    }
    Ok(())
}

/// Gives what is left once nothing is, or once nothing has moved for a long time.
pub(super) async fn drain(world: &World) -> Result<Vec<(&'static str, i64)>> {
    // One look is not atomic: a proposal can become a ruling, and that an outcome, behind its back.
    const EMPTY_LOOKS: u32 = 3;
    let (mut empty_looks, mut least, mut moved) = (0, i64::MAX, Instant::now());
    let back = world.chronicle().setbacks.last().map(|it| it.back);
    while back.is_some_and(|back| now() < back + RECOVERY) {
        sleep(Duration::from_millis(300)).await;
    }
    let mut told = Instant::now();
    loop {
        let left = eventually("measure the backlog", async || measure(world).await).await?;
        if told.elapsed() > Duration::from_secs(10) {
            say(&format!("Left: {left:?}"));
            told = Instant::now();
        }
        empty_looks = if left.is_empty() { empty_looks + 1 } else { 0 };
        let total = left.iter().map(|(_, amount)| amount.abs()).sum();
        if total < least {
            (least, moved) = (total, Instant::now());
        }
        if empty_looks == EMPTY_LOOKS || (total > 0 && moved.elapsed() > STALLED_AFTER) {
            return Ok(left);
        }
        sleep(Duration::from_millis(300)).await;
    }
}

async fn measure(world: &World) -> Result<Vec<(&'static str, i64)>> {
    const TABLES: [(&str, &str); 4] = [
        (
            "timers",
            "SELECT count(*) FROM esp_timers WHERE purpose <> 'resolve'",
        ),
        ("relay", "SELECT count(*) FROM esp_outbox"),
        ("redrive", "SELECT count(*) FROM esp_dead_letters"),
        (
            "resolver",
            "SELECT count(*) FROM esp_executions WHERE state IN ('running', 'in-doubt', 'pending')",
        ),
    ];
    let mut left = Vec::new();
    for (place, query) in TABLES {
        left.push((place, count(world, query).await?));
    }
    for (role, topics) in GROUPS {
        for &topic in topics {
            left.push((
                topic,
                offsets::lag(world.stack.brokers(), role, topic).await?,
            ));
        }
    }
    left.retain(|(_, amount)| *amount != 0);
    Ok(left)
}
