//! Legal holds on people.

use chrono::{DateTime, Utc};
use esp_core::{Error, ErrorKind};
use serde::Serialize;

use super::database::{KeyDatabase, begin_in_turn};
use super::store::check_person;
use crate::store::database::{Database, Row, Session, Sql, sql};
use crate::store::intervention::Authorisation;
use crate::store::page::Page;

/// A bar on erasing a person, until it is released.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Hold {
    /// Its id in the key store.
    pub id: i64,
    /// The person's id.
    pub person: String,
    /// Who placed it, as `<kind>:<id>`.
    pub actor: String,
    /// Why.
    pub reason: String,
    /// When.
    pub placed_at: DateTime<Utc>,
    /// Whether the person has a key. If not, the id may be misspelt, or the person erased already.
    pub has_key: bool,
}

impl<Db: Database> KeyDatabase<Db> {
    /// Bars a person's erasure, and gives the hold's id.
    ///
    /// # Errors
    ///
    /// [`Invalid`](ErrorKind::Invalid) for a malformed id or a blank authorisation.
    pub async fn hold(&self, person: &str, by: &Authorisation) -> Result<i64, Error> {
        const PLACE: Sql = sql!(
            "INSERT INTO esp_key_holds (id, person, actor, reason) VALUES (" FROM_THE_CLOCK
            "(SELECT coalesce(max(id), 0) + 1 FROM esp_key_holds)), $1, $2, $3) RETURNING id"
        );
        check_person(person).and(by.check())?;
        let mut session = Session::open(&self.pool).await?;
        let mut tx = begin_in_turn(&mut session).await?;
        let id = PLACE
            .one::<Db>(
                &mut tx,
                &[person, &by.actor.to_string(), &by.reason].map(Into::into),
            )
            .await?
            .get()?;
        tx.commit().await.map(|()| id)
    }

    /// Ends a hold. Other holds on that person stay.
    ///
    /// # Errors
    ///
    /// [`NotFound`](ErrorKind::NotFound) if no such hold is in force.
    pub async fn release(&self, hold: i64, by: &Authorisation) -> Result<(), Error> {
        const RELEASE: Sql = sql!(
            "UPDATE esp_key_holds SET released_by = $2, release_reason = $3, released_at =" NOW
            "WHERE id = $1 AND released_at IS NULL RETURNING id"
        );
        by.check()?;
        let actor = by.actor.to_string();
        let args = [
            hold.into(),
            actor.as_str().into(),
            by.reason.as_str().into(),
        ];
        let released = RELEASE.list(&self.pool, &args, |_| Ok(())).await?.pop();
        released.ok_or_else(|| {
            Error::new(
                ErrorKind::NotFound,
                format!("no hold is in force under the id {hold}"),
            )
        })
    }

    /// Lists the holds that are in force.
    ///
    /// # Errors
    ///
    /// If the database is unavailable.
    pub async fn holds(&self, page: Page) -> Result<Vec<Hold>, Error> {
        const LIST: Sql = sql!(
            "SELECT id, person, actor, reason, placed_at,"
            "EXISTS (SELECT 1 FROM esp_keys k WHERE k.person = h.person AND wrapped IS NOT NULL)"
            "FROM esp_key_holds h WHERE released_at IS NULL AND id > $1 ORDER BY id LIMIT $2"
        );
        let read = |mut row: Row<Db>| {
            Ok(Hold {
                id: row.get()?,
                person: row.get()?,
                actor: row.get()?,
                reason: row.get()?,
                placed_at: row.get()?,
                has_key: row.get()?,
            })
        };
        LIST.list(&self.pool, &[page.after.into(), page.size.into()], read)
            .await
    }
}
