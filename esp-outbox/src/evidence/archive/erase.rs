//! Erasing bodies, on the record.

use chrono::{DateTime, Utc};
use esp_core::{Error, ErrorKind};

use super::acts::{self, Act};
use super::anchor::Anchor;
use super::entry::ERASURE;
use super::{Archive, holds};
use crate::store::database::{Database, Session, Sql, sql};
use crate::store::intervention::Authorisation;

/// How many entries one transaction looks at.
const BATCH: usize = 500;

/// What an erasure did. Each major version's copy of an event counts.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Erasure {
    /// Events whose bodies are gone.
    pub erased: u64,
    /// Events that were old enough, but are under a hold.
    pub held: u64,
}

impl Erasure {
    fn explain(self, error: Error) -> Error {
        match self.erased {
            0 => error,
            count => error.during(format!("stopped after erasing {count} events")),
        }
    }
}

/// Where a walk by age has come to.
#[derive(Default)]
struct Cursor {
    after_time: Option<DateTime<Utc>>,
    after_id: i64,
    /// The walk's latest erasure. If the database has lost that, events behind the cursor are back.
    erasure: Option<Anchor>,
}

impl<Db: Database> Archive<Db> {
    /// Erases the bodies of the events about `subject` in the product `source`. The record of it
    /// names the entries and `by`, but not the subject, so keep that out of the reason too.
    ///
    /// It works in batches. If it is cut off, call it again.
    ///
    /// # Errors
    ///
    /// [`Forbidden`](ErrorKind::Forbidden) if a hold covers the subject, and
    /// [`NotFound`](ErrorKind::NotFound) if the archive has nothing from `source`.
    pub async fn erase_subject(
        &self,
        source: &str,
        subject: &str,
        by: &Authorisation,
    ) -> Result<Erasure, Error> {
        acts::check_scope(source, Some(subject))?;
        let mut done = Erasure::default();
        loop {
            let batch = self.erase_some_of(source, subject, by).await;
            let count = batch.map_err(|error| done.explain(error))?;
            done.erased += count as u64;
            if count < BATCH {
                return Ok(done);
            }
        }
    }

    /// Erases the bodies of the events in the product `source` that their owner recorded before
    /// `cutoff`, except those under a hold.
    ///
    /// It works in batches. If it is cut off, call it again.
    ///
    /// # Errors
    ///
    /// [`Invalid`](ErrorKind::Invalid) if `cutoff` is in the future, and
    /// [`NotFound`](ErrorKind::NotFound) if the archive has nothing from `source`.
    pub async fn erase_before(
        &self,
        source: &str,
        cutoff: DateTime<Utc>,
        by: &Authorisation,
    ) -> Result<Erasure, Error> {
        self.walk_before(source, cutoff, Some(by)).await
    }

    /// Says what [`erase_before`](Self::erase_before) would do, and does nothing.
    ///
    /// # Errors
    ///
    /// As that.
    pub async fn preview_erasure(
        &self,
        source: &str,
        cutoff: DateTime<Utc>,
    ) -> Result<Erasure, Error> {
        self.walk_before(source, cutoff, None).await
    }

    /// With nobody to answer for it, it only counts.
    async fn walk_before(
        &self,
        source: &str,
        cutoff: DateTime<Utc>,
        by: Option<&Authorisation>,
    ) -> Result<Erasure, Error> {
        acts::check_scope(source, None)?;
        if cutoff > Utc::now() {
            let message = "the cutoff is in the future, and would erase every event";
            return Err(Error::new(ErrorKind::Invalid, message));
        }
        let (mut done, mut cursor) = (Erasure::default(), Some(Cursor::default()));
        while let Some(after) = cursor {
            let batch = self.erase_some_before(source, cutoff, after, by, &mut done);
            cursor = batch.await.map_err(|error| {
                if by.is_some() {
                    done.explain(error)
                } else {
                    error
                }
            })?;
        }
        Ok(done)
    }

    /// It is recorded even if it finds nothing, which shows that a request was carried out.
    async fn erase_some_of(
        &self,
        source: &str,
        subject: &str,
        by: &Authorisation,
    ) -> Result<usize, Error> {
        const ABOUT: Sql = sql!(
            "SELECT a.id FROM esp_archive_bodies b JOIN esp_archive a ON a.id = b.entry"
            "WHERE a.kind = 'event' AND a.source = $1 AND b.subject = $2 AND a.erased_by IS NULL"
            "ORDER BY b.entry LIMIT $3"
        );
        let mut session = Session::open(&self.pool).await?;
        let mut tx = session.begin().await?;
        acts::advisory_lock::<Db>(&mut tx).await?;
        acts::check_known::<Db>(&mut tx, source).await?;
        let holds = holds::on::<Db>(&mut tx, source, vec![subject]).await?;
        if let Some(hold) = holds.first() {
            let message = format!("the subject is under the legal hold {}", hold.id);
            return Err(Error::new(ErrorKind::Forbidden, message));
        }
        let args = [source.into(), subject.into(), BATCH.into()];
        let rows = ABOUT.rows::<Db>(&mut tx, &args).await?.into_iter();
        let covers: Vec<_> = rows.map(|mut row| row.get()).collect::<Result<_, _>>()?;
        let count = covers.len();
        let act = Act {
            kind: ERASURE,
            source,
            covers,
            ..Act::default()
        };
        act.perform::<Db>(&mut tx, by).await?;
        tx.commit().await.map(|()| count)
    }

    /// Gives where to go on, unless that was the last batch.
    async fn erase_some_before(
        &self,
        source: &str,
        cutoff: DateTime<Utc>,
        mut cursor: Cursor,
        by: Option<&Authorisation>,
        done: &mut Erasure,
    ) -> Result<Option<Cursor>, Error> {
        // The inner join keeps an erasure from covering up a body that was already gone.
        const OLD: Sql = sql!(
            "SELECT a.id, a.recorded_at, b.subject FROM esp_archive a JOIN esp_archive_bodies b ON b.entry = a.id"
            "WHERE a.source = $1 AND a.erased_by IS NULL AND a.recorded_at < $2 AND (a.recorded_at, a.id) >"
            ["(coalesce($3, '-infinity'::timestamptz), $4)" | "(coalesce($3, -9223372036854775807), $4)"]
            "ORDER BY a.recorded_at, a.id LIMIT $5"
        );
        let mut session = Session::open(&self.pool).await?;
        let mut tx = session.begin().await?;
        acts::advisory_lock::<Db>(&mut tx).await?;
        acts::check_known::<Db>(&mut tx, source).await?;
        if let Some(erasure) = &cursor.erasure {
            erasure.compare(Anchor::find::<Db>(&mut tx, erasure.id).await?)?;
        }
        let args = [
            source.into(),
            cutoff.into(),
            cursor.after_time.into(),
            cursor.after_id.into(),
            BATCH.into(),
        ];
        let mut old = Vec::<(i64, DateTime<Utc>, String)>::new();
        for mut row in OLD.rows::<Db>(&mut tx, &args).await? {
            old.push((row.get()?, row.get()?, row.get()?));
        }
        let subjects = old.iter().map(|(.., subject)| &**subject).collect();
        let holds = holds::on::<Db>(&mut tx, source, subjects).await?;
        let covers: Vec<_> = (old.iter())
            .filter(|(.., subject)| !holds.iter().any(|hold| hold.covers(subject)))
            .map(|(id, ..)| *id)
            .collect();
        let count = covers.len();
        if let Some(by) = by.filter(|_| count > 0) {
            let act = Act {
                kind: ERASURE,
                source,
                cutoff: Some(cutoff),
                covers,
                body: None,
            };
            let id = act.perform::<Db>(&mut tx, by).await?;
            cursor.erasure = Anchor::find::<Db>(&mut tx, id).await?;
        }
        tx.commit().await?;
        done.erased += count as u64;
        done.held += (old.len() - count) as u64;
        let last = old.last().filter(|_| old.len() == BATCH);
        Ok(last.map(|(id, time, _)| Cursor {
            after_time: Some(*time),
            after_id: *id,
            ..cursor
        }))
    }
}
