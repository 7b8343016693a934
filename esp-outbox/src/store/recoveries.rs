//! The record of each time that the database, or a topic, was found to have gone back in time.

use std::fmt;
use std::time::Duration;

use chrono::{DateTime, Utc};
use esp_core::__private::one_line;
use esp_core::Error;
use serde::Serialize;
use sqlx::Pool;

use crate::store::database::{Database, Sql, sql};
use crate::telemetry::names;

const DAY: Duration = Duration::from_secs(24 * 3600);

/// A loss that esp noticed and made up for, as after a failover or a restore.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Recovery {
    /// What noticed it: `relay`, `consumer` or `gate`.
    pub part: String,
    /// The consumer's name or the gate's action. A relay has none.
    pub name: String,
    /// What was lost, and what was done about it.
    pub detail: String,
    /// When.
    pub noticed_at: DateTime<Utc>,
}

/// What noticed a loss.
#[derive(Clone, Copy)]
pub(crate) enum Part<'a> {
    Relay,
    Consumer(&'a str),
    Gate(&'a str),
}

/// Logs, counts and stores a recovery, and forgets those that are a year old.
pub(crate) async fn report<Db: Database>(
    pool: &Pool<Db>,
    part: Part<'_>,
    detail: impl fmt::Display,
) -> Result<(), Error> {
    const INSERT: Sql = sql!("INSERT INTO esp_recoveries (part, name, detail) VALUES ($1, $2, $3)");
    const PURGE: Sql = sql!(
        "DELETE FROM esp_recoveries WHERE noticed_at <" NOW "-" (DURATION "$1")
    );
    let (part, name) = match part {
        Part::Relay => ("relay", ""),
        Part::Consumer(name) => ("consumer", name),
        Part::Gate(action) => ("gate", action),
    };
    let detail = one_line(detail);
    tracing::error!(part, name, "recovering: {detail}");
    metrics::counter!(names::RECOVERIES, "part" => part, "name" => name.to_owned()).increment(1);
    PURGE.apply(pool, &[(DAY * 365).into()]).await?;
    INSERT
        .apply(pool, &[part, name, &detail].map(Into::into))
        .await
}

/// Those of the last day, newest first, and at most a hundred.
pub(crate) async fn recent<Db: Database>(pool: &Pool<Db>) -> Result<Vec<Recovery>, Error> {
    const LIST: Sql = sql!(
        "SELECT part, name, detail, noticed_at FROM esp_recoveries"
        "WHERE noticed_at >" NOW "-" (DURATION "$1") "ORDER BY id DESC LIMIT 100"
    );
    LIST.list(pool, &[DAY.into()], |mut row| {
        Ok(Recovery {
            part: row.get()?,
            name: row.get()?,
            detail: row.get()?,
            noticed_at: row.get()?,
        })
    })
    .await
}
