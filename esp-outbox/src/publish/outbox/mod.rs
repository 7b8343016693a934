//! The outbox: events that leave if, and only if, their transaction commits.

pub(crate) mod by_id;
pub(crate) mod insert;
pub(crate) mod parked;
pub(crate) mod receipts;

use std::convert::Infallible;
use std::fmt;
use std::sync::Arc;

use esp_core::__private::Sealed;
use esp_core::{Draft, Error, EventRef};
use futures_util::future::BoxFuture;
use sqlx::{Pool, Transaction};
use tokio::sync::Notify;

use crate::store::database::{
    CallersTransaction, Database, OnSqlx, Session, server_start, with_timeout,
};
use crate::telemetry::names;

/// Keeps the gauges of what waits in the database, for as long as a relay or a consumer runs it.
/// They cover every floor, so the top floor supplies it.
pub(crate) type KeepGauges<Db> =
    Arc<dyn Fn(Outbox<Db>) -> BoxFuture<'static, Infallible> + Send + Sync>;

/// A service's handle on esp's tables in its own database. It is cheap to clone.
///
/// ```
/// # include!(concat!(env!("CARGO_MANIFEST_DIR"), "/../tests/doctests.rs"));
/// # #[tokio::main] async fn main() -> Done {
/// # let (mut sandbox, outbox, deployment) = sandbox().await?;
/// # let shop = producer(&sandbox, "shop").await?;
/// let mut tx = outbox.pool().begin().await?;
/// // The business rows are written through `tx` too.
/// outbox.enqueue(&mut tx, shop.event(OrderPlaced { order_id: 7, cents: 4990 })).await?;
/// tx.commit().await?;
/// assert_eq!(outbox.status().await?.pending[0].count, 1);
/// # Ok(()) }
/// ```
pub struct Outbox<Db: Database> {
    pool: Pool<Db>,
    /// Tells a relay in this process that rows are about to be committed.
    wake: Arc<Notify>,
    keep_gauges: KeepGauges<Db>,
    locks_subjects: bool,
    /// Where it was opened. A remote signer needs it on a blocking driver's thread.
    #[cfg(feature = "diesel-2")]
    pub(crate) runtime: Option<tokio::runtime::Handle>,
}

impl<Db: Database> Outbox<Db> {
    pub(crate) fn on(pool: Pool<Db>, keep_gauges: KeepGauges<Db>) -> Self {
        Self {
            pool,
            wake: Arc::default(),
            keep_gauges,
            locks_subjects: true,
            #[cfg(feature = "diesel-2")]
            runtime: tokio::runtime::Handle::try_current().ok(),
        }
    }

    /// Adds an event to the caller's transaction. It is published if that commits.
    ///
    /// Other transactions that enqueue for the same subject wait until this one ends, which is
    /// what keeps a subject in order. So enqueue late, just before the commit.
    /// Two transactions that each write over 512 subjects can deadlock even if they share only one.
    ///
    /// Dropping this future does not cancel its statement, so roll back after a time-out.
    ///
    /// # Errors
    ///
    /// After [`Invalid`](esp_core::ErrorKind::Invalid) or [`Config`](esp_core::ErrorKind::Config)
    /// the transaction is untouched and still usable. After any other error, roll it back; after
    /// [`Conflict`](esp_core::ErrorKind::Conflict), run it again.
    pub async fn enqueue<E>(
        &self,
        tx: &mut Transaction<'_, Db>,
        draft: Draft<E>,
    ) -> Result<EventRef, Error> {
        self.enqueue_in(OnSqlx::<Db>(tx), draft).await
    }

    /// Adds many events, in order: all of them, or none if one is invalid.
    ///
    /// Subjects are locked in one fixed order, so two such calls cannot deadlock. To mix event
    /// types, [erase](Draft::erase) them.
    ///
    /// # Errors
    ///
    /// As [`enqueue`](Self::enqueue).
    pub async fn enqueue_all<E>(
        &self,
        tx: &mut Transaction<'_, Db>,
        drafts: impl IntoIterator<Item = Draft<E>>,
    ) -> Result<Vec<EventRef>, Error> {
        let drafts = drafts.into_iter().collect();
        self.enqueue_all_in(OnSqlx::<Db>(tx), drafts).await
    }

    /// A handle that enqueues without locking subjects.
    ///
    /// It is safe only if every writer of a subject holds some other lock, such as its
    /// aggregate's row lock, from before the enqueue until the commit. Otherwise that subject's
    /// events can be published out of commit order.
    #[must_use]
    pub fn danger_without_subject_locks(&self) -> Self {
        Self {
            locks_subjects: false,
            ..self.clone()
        }
    }

    /// The pool that it was opened on.
    pub fn pool(&self) -> &Pool<Db> {
        &self.pool
    }

    pub(crate) async fn enqueue_in<E>(
        &self,
        tx: impl CallersTransaction,
        draft: Draft<E>,
    ) -> Result<EventRef, Error> {
        let sealed = draft.seal().await?;
        self.add(tx, std::slice::from_ref(&sealed)).await?;
        Ok(sealed.identity)
    }

    pub(crate) async fn enqueue_all_in<E>(
        &self,
        tx: impl CallersTransaction,
        drafts: Vec<Draft<E>>,
    ) -> Result<Vec<EventRef>, Error> {
        let sealed = seal_all(drafts).await?;
        self.add(tx, &sealed).await?;
        Ok(sealed.into_iter().map(|sealed| sealed.identity).collect())
    }

    /// Enqueues in a transaction of our own.
    pub(crate) async fn insert(
        &self,
        conn: &mut Db::Connection,
        events: &[Sealed],
    ) -> Result<(), Error> {
        with_timeout(async { Ok(self.add(OnSqlx::<Db>(conn), events).await) }).await?
    }

    async fn add(&self, mut tx: impl CallersTransaction, events: &[Sealed]) -> Result<(), Error> {
        if !events.is_empty() {
            let inserted = insert::insert(&mut tx, events, self.locks_subjects).await;
            inserted.map_err(|error| error.during("cannot enqueue"))?;
            self.wake.notify_one();
        }
        Ok(())
    }

    /// Follows the commit of a transaction of our own that [inserted](Self::insert) `events`.
    pub(crate) fn committed(&self, events: &[Sealed]) {
        for (action, verdict) in events.iter().filter_map(|event| event.verdict) {
            metrics::counter!(names::VERDICTS, "action" => action, "verdict" => verdict.as_str())
                .increment(1);
        }
        if !events.is_empty() {
            self.wake.notify_one();
        }
    }

    pub(crate) async fn server_start(&self) -> Result<i64, Error> {
        let mut session = Session::open(&self.pool).await?;
        let server_start = server_start::<Db>(session.conn()?).await?;
        session.finish();
        Ok(server_start)
    }

    pub(crate) async fn keep_gauges(&self) -> Infallible {
        (self.keep_gauges)(self.clone()).await
    }

    pub(crate) fn wake(&self) -> &Notify {
        &self.wake
    }
}

pub(crate) async fn seal_all<E>(drafts: Vec<Draft<E>>) -> Result<Vec<Sealed>, Error> {
    let count = drafts.len();
    let mut sealed = Vec::with_capacity(count);
    for (index, draft) in drafts.into_iter().enumerate() {
        let place = |error: Error| error.during(format!("event {} of {count}", index + 1));
        sealed.push(draft.seal().await.map_err(place)?);
        tokio::task::coop::consume_budget().await;
    }
    Ok(sealed)
}

impl<Db: Database> Clone for Outbox<Db> {
    fn clone(&self) -> Self {
        Self {
            pool: self.pool.clone(),
            wake: Arc::clone(&self.wake),
            keep_gauges: Arc::clone(&self.keep_gauges),
            locks_subjects: self.locks_subjects,
            #[cfg(feature = "diesel-2")]
            runtime: self.runtime.clone(),
        }
    }
}

impl<Db: Database> fmt::Debug for Outbox<Db> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Outbox")
            .field("database", &Db::NAME)
            .finish_non_exhaustive()
    }
}
