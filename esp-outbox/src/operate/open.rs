//! Opening a service's database.

use esp_core::Error;
use futures_util::FutureExt;
use sqlx::Pool;
use sqlx::pool::PoolOptions;

use super::backlog;
use crate::publish::outbox::Outbox;
use crate::store::database::Database;
use crate::store::migrations;
use crate::telemetry::names;

impl<Db: Database> Outbox<Db> {
    /// Checks that the tables are there. Open it once and clone it, so that an enqueue wakes the
    /// relay.
    ///
    /// # Errors
    ///
    /// [`Config`](esp_core::ErrorKind::Config) if a [migration](crate::migrate) is missing.
    pub async fn open(pool: Pool<Db>) -> Result<Self, Error> {
        migrations::check(&pool).await?;
        names::describe();
        Ok(Self::on(pool, backlog::gauges()))
    }

    /// A handle on no database, with which a test can describe a consumer for its catalog.
    /// Everything that would use the database fails.
    pub fn detached() -> Self {
        // With no connection to age, the pool starts no task, and so needs no runtime.
        let options = PoolOptions::new().max_lifetime(None).idle_timeout(None);
        let pool = options.connect_lazy_with(Db::unused_options());
        pool.close().now_or_never();
        Self::on(pool, backlog::gauges())
    }
}
