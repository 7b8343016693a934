//! Erasures, holds and releases. Each is an entry, and is chained like an event.

use chrono::{DateTime, Utc};
use esp_core::__private::check_text;
use esp_core::{Error, ErrorKind};

use super::entry::{Body, Entry};
use super::links::owner_and_product;
use super::store::{self, Addition};
use crate::store::database::{self, Column, Database, Sql, fault, sql};
use crate::store::intervention::Authorisation;

/// Every act and every sealer takes it first. So a hold that has been placed stops any erasure that commits later.
pub(super) async fn advisory_lock<Db: Database>(conn: &mut Db::Connection) -> Result<(), Error> {
    database::advisory_lock::<Db>(conn, "archive acts").await
}

pub(super) fn check_scope(source: &str, subject: Option<&str>) -> Result<(), Error> {
    let invalid = |message: String| Error::new(ErrorKind::Invalid, message);
    if check_text("source", source).is_err() || owner_and_product(source).is_none() {
        let form = "urn:esp:<context>:<product>";
        return Err(invalid(format!("{source:?} is not a source, as in {form}")));
    }
    subject.map_or(Ok(()), |it| check_text("subject", it).map_err(invalid))
}

/// A misspelt source must not pass for one that has nothing to erase, hold or export.
pub(super) async fn check_known<Db: Database>(
    conn: &mut Db::Connection,
    source: &str,
) -> Result<(), Error> {
    const ANY: Sql = sql!(
        "SELECT EXISTS (SELECT 1 FROM esp_archive WHERE source = $1 AND erased_by IS NULL AND recorded_at IS NOT NULL)"
        "OR EXISTS (SELECT 1 FROM esp_archive WHERE source = $1 AND erased_by IS NOT NULL AND event_type IS NOT NULL)"
    );
    if ANY.one::<Db>(conn, &[source.into()]).await?.get()? {
        return Ok(());
    }
    let message = format!("the archive has no event from {source}");
    Err(Error::new(ErrorKind::NotFound, message))
}

#[derive(Default)]
pub(super) struct Act<'a> {
    pub(super) kind: &'a str,
    pub(super) source: &'a str,
    pub(super) cutoff: Option<DateTime<Utc>>,
    /// The entries whose bodies it removes.
    pub(super) covers: Vec<i64>,
    pub(super) body: Option<Body>,
}

impl Act<'_> {
    /// Records it, carries it out, and gives its entry's id.
    pub(super) async fn perform<Db: Database>(
        self,
        conn: &mut Db::Connection,
        by: &Authorisation,
    ) -> Result<i64, Error> {
        const MARK: Sql = sql!("UPDATE esp_archive SET erased_by = $1 WHERE id" (IN "$2"));
        const REMOVE: [Sql; 2] = [
            sql!("DELETE FROM esp_archive_bodies WHERE entry" (IN "$1")),
            sql!("DELETE FROM esp_archive_links WHERE entry" (IN "$1")),
        ];
        let operation = format!("archive-{}", self.kind);
        by.record::<Db>(conn, &operation, self.source).await?;
        let covers: Vec<_> = self.covers.iter().map(i64::to_string).collect();
        let addition = Addition {
            entry: Entry {
                kind: Some(self.kind.into()),
                source: Some(self.source.into()),
                actor: Some(by.actor.to_string()),
                reason: Some(by.reason.clone()),
                cutoff: self.cutoff,
                covers: Some(covers.join(",")),
                ..Entry::default()
            },
            body: self.body,
            links: Vec::new(),
        };
        let id = store::add::<Db>(conn, vec![addition]).await?.pop();
        let id = id.ok_or_else(|| fault(sqlx::Error::RowNotFound))?;
        if !self.covers.is_empty() {
            let covered = || Column::Int(self.covers.clone()).into();
            MARK.run::<Db>(conn, &[id.into(), covered()]).await?;
            for statement in &REMOVE {
                statement.run::<Db>(conn, &[covered()]).await?;
            }
        }
        Ok(id)
    }
}
