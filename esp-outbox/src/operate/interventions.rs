//! The listing of what operators have done by hand.

use chrono::{DateTime, Utc};
use esp_core::Error;

use crate::publish::outbox::Outbox;
use crate::store::database::{Database, Sql, sql};
use crate::store::page::Page;

/// Something that an operator did.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Intervention {
    /// Its place in the record.
    pub id: i64,
    /// What was done, such as `redrive-dead-letter`.
    pub operation: String,
    /// What it was done to.
    pub target: String,
    /// Who did it, as `<kind>:<id>`.
    pub actor: String,
    /// Why.
    pub reason: String,
    /// When.
    pub done_at: DateTime<Utc>,
}

impl<Db: Database> Outbox<Db> {
    /// Lists what operators have done.
    ///
    /// # Errors
    ///
    /// If the database is unavailable.
    pub async fn interventions(&self, page: Page) -> Result<Vec<Intervention>, Error> {
        const LIST: Sql = sql!(
            "SELECT id, operation, target, actor, reason, done_at FROM esp_interventions"
            "WHERE id > $1 ORDER BY id LIMIT $2"
        );
        LIST.list(
            self.pool(),
            &[page.after.into(), page.size.into()],
            |mut row| {
                Ok(Intervention {
                    id: row.get()?,
                    operation: row.get()?,
                    target: row.get()?,
                    actor: row.get()?,
                    reason: row.get()?,
                    done_at: row.get()?,
                })
            },
        )
        .await
    }
}
