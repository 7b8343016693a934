//! The listing of what operators have done by hand.

use chrono::{DateTime, Utc};
use esp_core::Error;

use crate::publish::outbox::Outbox;
use crate::store::database::{Database, Planning, Row, Sql, fragment, sql};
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

fragment!(ALL = "SELECT id, operation, target, actor, reason, done_at FROM esp_interventions");

fn read<Db: Database>(mut row: Row<Db>) -> Result<Intervention, Error> {
    Ok(Intervention {
        id: row.get()?,
        operation: row.get()?,
        target: row.get()?,
        actor: row.get()?,
        reason: row.get()?,
        done_at: row.get()?,
    })
}

impl<Db: Database> Outbox<Db> {
    /// Lists what operators have done.
    ///
    /// # Errors
    ///
    /// If the database is unavailable.
    pub async fn interventions(&self, page: Page) -> Result<Vec<Intervention>, Error> {
        const LIST: Sql = sql!(ALL "WHERE id > $1 ORDER BY id LIMIT $2");
        LIST.list(self.pool(), &[page.after.into(), page.size.into()], read)
            .await
    }

    /// Lists the interventions with the newest first, so that [`Page::after`] goes on to lower ids.
    ///
    /// # Errors
    ///
    /// If the database is unavailable.
    pub async fn latest_interventions(&self, page: Page) -> Result<Vec<Intervention>, Error> {
        const LIST: Sql = sql!(ALL "WHERE id < $1 ORDER BY id DESC LIMIT $2");
        LIST.list(self.pool(), &[page.before().into(), page.size.into()], read)
            .await
    }

    /// Lists the decisions on the proposal with this id, and the settlements of its executions.
    ///
    /// # Errors
    ///
    /// If the database is unavailable.
    pub async fn interventions_on(
        &self,
        proposal: &str,
        page: Page,
    ) -> Result<Vec<Intervention>, Error> {
        const LIST: Sql = sql!(ALL "WHERE proposal_id = $3 AND id > $1 ORDER BY id LIMIT $2");
        LIST.list_with(
            Planning::Afresh,
            self.pool(),
            &[page.after.into(), page.size.into(), proposal.into()],
            read,
        )
        .await
    }
}
