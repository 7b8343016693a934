//! The record of what operators do by hand.

use chrono::{DateTime, Utc};
use esp_core::__private::refuse_in_replay;
use esp_core::{Actor, Error, ErrorKind};

use crate::publish::outbox::Outbox;
use crate::store::database::{Database, Sql, sql};

/// Who is stepping in, and why. It is recorded in the transaction that makes their change.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Authorisation {
    pub(crate) actor: Actor,
    pub(crate) reason: String,
}

impl Authorisation {
    /// `actor` takes responsibility, for `reason`, which cannot be blank.
    pub fn new(actor: Actor, reason: impl Into<String>) -> Self {
        Self {
            actor,
            reason: reason.into(),
        }
    }

    pub(crate) async fn record<Db: Database>(
        &self,
        conn: &mut Db::Connection,
        operation: &str,
        target: &str,
    ) -> Result<(), Error> {
        const INSERT: Sql = sql!(
            "INSERT INTO esp_interventions (operation, target, actor, reason) VALUES ($1, $2, $3, $4)"
        );
        refuse_in_replay()?;
        let unusable = |text: &str| text.trim().is_empty() || text.contains('\0');
        if unusable(self.actor.id()) || unusable(&self.reason) {
            let message = "an authorisation needs an actor and a reason, with no NUL in either";
            return Err(Error::new(ErrorKind::Invalid, message));
        }
        let actor = self.actor.to_string();
        INSERT
            .run::<Db>(
                conn,
                &[operation, target, &actor, &self.reason].map(Into::into),
            )
            .await
    }
}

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

/// Which part of a listing to read. Listings are in order of id.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Page {
    pub(crate) after: i64,
    pub(crate) size: usize,
}

impl Page {
    /// The first `size` entries.
    pub fn first(size: usize) -> Self {
        Self { after: 0, size }
    }

    /// The same number of entries, starting after the one with this id.
    #[must_use]
    pub fn after(self, id: i64) -> Self {
        Self { after: id, ..self }
    }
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
