//! Following a key store's log of erasures, so that a service can clear what it has opened and stored.
//!
//! The position in that log commits with the handler's writes. So a database that goes back in time, and
//! has the person's data again, is given the erasure again.

use std::convert::Infallible;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use chrono::Utc;
use esp_core::__private::one_line;
use esp_core::Error;
use tokio::time::sleep;

use super::state::{ConsumerState, OnErasure};
use crate::backoff::bounded;
use crate::consume::handler::{HandlerError, Scope, guard};
use crate::consume::savepoint;
use crate::keys::lookup::{STORE, in_time};
use crate::keys::store::ErasedPerson;
use crate::store::database::{Database, Session, Sql, sql};
use crate::store::recoveries::{self, Part};
use crate::telemetry::Trouble;

const POLL: Duration = Duration::from_secs(2);
const PAGE: usize = 100;

#[derive(Clone, Copy)]
enum Pass {
    AtOnce = 1,
    /// When no replica can have the key any more, nor a transaction that began with it.
    Final = 2,
}

pub(super) async fn keep_following<Db: Database>(consumer: &ConsumerState<Db>) -> Infallible {
    if consumer.on_erasure.is_none() {
        return std::future::pending().await;
    }
    loop {
        let followed = follow(consumer).await;
        consumer.health.set(Trouble::Erasures, followed.is_err());
        if let Err(error) = followed {
            tracing::warn!(consumer = consumer.name, "cannot apply erasures: {error:#}");
        }
        sleep(POLL).await;
    }
}

/// Applies all that are due, and leaves in the database why it could not.
pub(super) async fn follow<Db: Database>(consumer: &ConsumerState<Db>) -> Result<(), Error> {
    const NOTE: Sql = sql!(
        "UPDATE esp_erasure_positions SET failure = $3, failed_at =" NOW ","
        "failing_since = CASE WHEN $3 IS NOT NULL THEN coalesce(failing_since," NOW ") END WHERE consumer = $1 AND pass = $2"
    );
    let Some(on_erasure) = &consumer.on_erasure else {
        return Ok(());
    };
    for pass in [Pass::AtOnce, Pass::Final] {
        let follower = Follower {
            consumer,
            on_erasure,
            pass,
        };
        let (position, earlier_failure) = follower.position().await?;
        let result = follower.catch_up(position).await;
        let failure = result
            .as_ref()
            .err()
            .map(|error| one_line(format_args!("applying erasures: {error:#}")));
        if failure.is_some() || earlier_failure.is_some() {
            let args = [
                consumer.name.as_str().into(),
                (pass as i64).into(),
                failure.as_deref().into(),
            ];
            NOTE.apply(consumer.outbox.pool(), &args).await?;
        }
        result?;
    }
    Ok(())
}

struct Follower<'a, Db: Database> {
    consumer: &'a ConsumerState<Db>,
    on_erasure: &'a OnErasure<Db>,
    pass: Pass,
}

impl<Db: Database> Follower<'_, Db> {
    async fn position(&self) -> Result<(i64, Option<String>), Error> {
        const READ: Sql = sql!(
            "SELECT number, failure FROM esp_erasure_positions WHERE consumer = $1 AND pass = $2"
        );
        const START: Sql = sql!(
            "INSERT INTO esp_erasure_positions (consumer, pass) VALUES ($1, $2) ON CONFLICT DO NOTHING"
        );
        let (pool, args) = (
            self.consumer.outbox.pool(),
            [
                self.consumer.name.as_str().into(),
                (self.pass as i64).into(),
            ],
        );
        match READ
            .list(pool, &args, |mut row| Ok((row.get()?, row.nullable()?)))
            .await?
            .pop()
        {
            Some(position) => Ok(position),
            None => START.apply(pool, &args).await.map(|()| (0, None)),
        }
    }

    async fn catch_up(&self, mut position: i64) -> Result<(), Error> {
        let keys = &self.on_erasure.keys;
        let delay = match self.pass {
            Pass::AtOnce => Duration::ZERO,
            Pass::Final => {
                // Each event of a shared transaction has a deadline of its own.
                let tuning = &self.consumer.tuning;
                let calls = u32::try_from(tuning.events_per_transaction)
                    .unwrap_or(u32::MAX)
                    .saturating_add(1);
                self.consumer.unless_hurried(bounded(
                    tuning
                        .deadline
                        .saturating_mul(calls)
                        .saturating_add(keys.cache_age()),
                ))
            }
        };
        loop {
            let page = in_time(STORE, keys.store().erasures(position - 1, PAGE)).await?;
            if position > 0 && page.first().is_none_or(|it| it.number != position) {
                self.report_loss().await?;
            }
            let is_due = |it: &&ErasedPerson| delay.is_zero() || it.erased_at + delay <= Utc::now();
            let due = Vec::from_iter(
                page.iter()
                    .filter(|it| it.number > position)
                    .take_while(is_due),
            );
            let Some(last) = due.last() else {
                return Ok(());
            };
            if self
                .on_erasure
                .cleared_up_to
                .fetch_max(last.number, Relaxed)
                < last.number
            {
                keys.clear_cache();
            }
            for erased in due {
                if !self.apply(position, erased).await? {
                    return Ok(());
                }
                position = erased.number;
            }
        }
    }

    /// Says whether it did. It does not if another replica has moved on from `position`, or the database has gone back.
    async fn apply(&self, position: i64, erased: &ErasedPerson) -> Result<bool, Error> {
        const MOVE: Sql = sql!(
            "UPDATE esp_erasure_positions SET number = $4, is_in_log = true WHERE consumer = $1 AND pass = $2 AND number = $3 RETURNING 1"
        );
        let (consumer, deadline) = (self.consumer, self.consumer.tuning.deadline);
        let mut session = Session::open(consumer.outbox.pool()).await?;
        let mut tx = session.begin_for(deadline).await?;
        let args = [
            consumer.name.as_str().into(),
            (self.pass as i64).into(),
            position.into(),
            erased.number.into(),
        ];
        if MOVE.row::<Db>(&mut tx, &args).await?.is_none() {
            return tx.commit().await.map(|()| false);
        }
        savepoint::set::<Db>(&mut tx).await?;
        let scope = Scope {
            conn: &mut *tx,
            emitted: &mut Vec::new(),
        };
        let failed = |error: HandlerError| {
            error
                .into_error()
                .during(format_args!("erasure {}", erased.number))
        };
        guard(deadline, (self.on_erasure.handle)(erased, scope))
            .await
            .map_err(failed)?;
        savepoint::keep::<Db>(&mut tx).await.map_err(failed)?;
        tx.commit().await.map(|()| true)
    }

    async fn report_loss(&self) -> Result<(), Error> {
        const CLAIM: Sql = sql!(
            "UPDATE esp_erasure_positions SET is_in_log = false WHERE consumer = $1 AND pass = 1 AND is_in_log RETURNING 1"
        );
        let (pool, name) = (self.consumer.outbox.pool(), self.consumer.name.as_str());
        if matches!(self.pass, Pass::Final)
            || CLAIM
                .list(pool, &[name.into()], |_| Ok(()))
                .await?
                .is_empty()
        {
            return Ok(());
        }
        self.consumer.health.note_recovery();
        let detail = "the key store has lost an erasure, so erased people can be opened: run `esp erase --again`";
        recoveries::report(pool, Part::Consumer(name), detail).await
    }
}
