//! Events that are scheduled for a time.

use std::sync::Arc;
use std::time::{Duration, Instant};

use async_trait::async_trait;
use chrono::{DateTime, Utc};
use esp_core::__private::{Deferred, Stamper};
use esp_core::{Draft, Error, ErrorKind, EventRef, Producer};

use super::firing::{Sealed, SetsTimers, TimerJobs, TimerWork};
use super::scheduling::{self, check_key, identity};
use super::table::{self, TimerRow, Wanted};
use crate::publish::outbox::Outbox;
use crate::store::database::{Database, OnSqlx, Session, Sql, sql};
use crate::store::intervention::Authorisation;
use crate::store::page::Page;

const LEASE: Duration = Duration::from_secs(5);

/// Something that is to be done at a time.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Timer {
    /// Its place in the listing.
    pub id: i64,
    /// What it is cancelled or moved by. The library's own begin with `esp:`.
    pub key: String,
    /// The type of its event and that one's signer, or the ruler or gate whose it is.
    pub kind: String,
    /// When it is due.
    pub due_at: DateTime<Utc>,
    /// Why the last try to fire it failed.
    pub failure: Option<String>,
}

impl<Db: Database> Outbox<Db> {
    /// Schedules an event, in the caller's transaction, in place of any that has this `key`.
    ///
    /// It is checked now. When it is `due`, a relay that has [its producer](crate::Relay::timers)
    /// stamps, signs and enqueues it, once. Pass `&mut tx`, or a handler's `cx.db()`. Like an
    /// enqueue, it waits for another transaction with this key for as long as `lock_timeout` allows.
    ///
    /// ```
    /// # include!(concat!(env!("CARGO_MANIFEST_DIR"), "/../tests/doctests.rs"));
    /// # #[tokio::main] async fn main() -> Done {
    /// # let (mut sandbox, outbox, deployment) = sandbox().await?;
    /// # let shop = producer(&sandbox, "shop").await?;
    /// # sandbox.timers(&shop);
    /// let (mut tx, day) = (outbox.pool().begin().await?, Duration::from_secs(24 * 3600));
    /// let draft = shop.event(OrderPlaced { order_id: 7, cents: 4990 });
    /// outbox.schedule(&mut tx, "standing-order-7", sandbox.now() + day, draft).await?;
    /// tx.commit().await?;
    ///
    /// assert!(sandbox.settle().await?.events::<OrderPlaced>()?.is_empty());
    /// sandbox.advance(day).await?;
    /// assert_eq!(sandbox.settle().await?.events::<OrderPlaced>()?.len(), 1);
    /// # Ok(()) }
    /// ```
    ///
    /// # Errors
    ///
    /// [`Invalid`](ErrorKind::Invalid), with the transaction untouched, if the event is invalid or
    /// would have expired by then, or if `key` is blank, over 1,024 bytes or begins with `esp:`.
    pub async fn schedule<E>(
        &self,
        tx: &mut Db::Connection,
        key: &str,
        due: DateTime<Utc>,
        draft: Draft<E>,
    ) -> Result<EventRef, Error> {
        scheduling::schedule(OnSqlx::<Db>(tx), key, due, draft).await
    }

    /// Moves a scheduled event to another time, and gives its new identity. `None` means that no
    /// timer has this key, as when it has fired.
    ///
    /// # Errors
    ///
    /// As [`schedule`](Self::schedule).
    pub async fn move_timer(
        &self,
        tx: &mut Db::Connection,
        key: &str,
        due: DateTime<Utc>,
    ) -> Result<Option<EventRef>, Error> {
        scheduling::move_timer(OnSqlx::<Db>(tx), key, due).await
    }

    /// Cancels a scheduled event. `false` means that no timer has this key, as when it has fired.
    ///
    /// # Errors
    ///
    /// As [`schedule`](Self::schedule).
    pub async fn cancel_timer(&self, tx: &mut Db::Connection, key: &str) -> Result<bool, Error> {
        scheduling::cancel(OnSqlx::<Db>(tx), key).await
    }

    /// Cancels a scheduled event for an operator, and records that.
    ///
    /// # Errors
    ///
    /// [`NotFound`](ErrorKind::NotFound) if it has fired, or was moved or cancelled, since `seen` was listed.
    /// [`Invalid`](ErrorKind::Invalid) if it is one of the library's own.
    pub async fn cancel_timer_by_hand(
        &self,
        seen: &Timer,
        by: &Authorisation,
    ) -> Result<(), Error> {
        check_key(&seen.key)?;
        let mut session = Session::open(self.pool()).await?;
        let mut tx = session.begin().await?;
        let current = table::lock::<Db>(&mut tx, &seen.key).await?;
        if current.is_none_or(|it| (it.due, &it.kind) != (seen.due_at, &seen.kind)) {
            return Err(Error::new(
                ErrorKind::NotFound,
                "the timer has fired, or was moved or cancelled",
            ));
        }
        table::cancel::<Db>(&mut tx, &seen.key).await?;
        let target = format!(
            "timer {} of {}, due at {}",
            seen.key, seen.kind, seen.due_at
        );
        by.record::<Db>(&mut tx, "cancel-timer", &target).await?;
        tx.commit().await
    }

    /// Lists the timers that have yet to fire, with those of rulers and gates.
    ///
    /// # Errors
    ///
    /// If the database is unavailable.
    pub async fn timers(&self, page: Page) -> Result<Vec<Timer>, Error> {
        const LIST: Sql = sql!(
            // A resolver's timer is never removed: each run moves it on.
            "SELECT id, key, kind, CASE purpose WHEN 'resolve' THEN next_at ELSE due_at END, failure"
            "FROM esp_timers WHERE id > $1 ORDER BY id LIMIT $2"
        );
        let args = [page.after.into(), page.size.into()];
        let timers = LIST.list(self.pool(), &args, |mut row| {
            Ok(Timer {
                id: row.get()?,
                key: row.get()?,
                kind: row.get()?,
                due_at: row.get()?,
                failure: row.nullable()?,
            })
        });
        timers.await
    }
}

impl<C> Sealed for Producer<C> {}

impl<C, Db: Database> SetsTimers<Db> for Producer<C> {
    fn timer_jobs(&self, outbox: &Outbox<Db>) -> TimerJobs {
        let (outbox, stamper) = (outbox.clone(), self.stamper());
        let kinds = stamper.kinds();
        TimerJobs(vec![Arc::new(Publishing {
            outbox,
            stamper,
            kinds,
        })])
    }
}

struct Publishing<Db: Database> {
    outbox: Outbox<Db>,
    stamper: Stamper,
    kinds: Vec<String>,
}

#[async_trait]
impl<Db: Database> TimerWork for Publishing<Db> {
    async fn claim(&self) -> Result<Vec<TimerRow>, Error> {
        let (kinds, ahead) = (&self.kinds, self.stamper.ahead());
        table::claim(
            self.outbox.pool(),
            Wanted {
                kinds,
                ahead,
                most: 100,
                lease: LEASE,
            },
        )
        .await
    }

    /// Signing comes before the transaction, which then need not wait for a remote signer.
    async fn fire(&self, due: Vec<TimerRow>) -> Result<(), Error> {
        let (began, mut timers, mut events) = (Instant::now(), Vec::new(), Vec::new());
        for timer in due.iter().take_while(|_| began.elapsed() < LEASE / 2) {
            let event = Deferred {
                identity: identity(&timer.records, &timer.token),
                kind: timer.kind.clone(),
                records: timer.records.clone(),
            };
            match self.stamper.seal(event, timer.due).await {
                Ok(sealed) => {
                    timers.push(timer);
                    events.push(sealed);
                }
                Err(error) => {
                    timer
                        .note_failure(self.outbox.pool(), format!("{error:#}"))
                        .await
                }
            }
            tokio::task::coop::consume_budget().await;
        }
        let mut session = Session::open(self.outbox.pool()).await?;
        let mut tx = session.begin_planning_afresh().await?;
        let taken = table::take::<Db>(&mut tx, &timers).await?;
        events.retain(|event| taken.iter().any(|token| token == event.identity.id()));
        self.outbox.insert(&mut tx, &events).await?;
        tx.commit().await?;
        self.outbox.committed(&events);
        Ok(())
    }
}
