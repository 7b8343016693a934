//! Legal holds.

use chrono::{DateTime, Utc};
use esp_core::{Error, ErrorKind};

use super::Archive;
use super::acts::{self, Act};
use super::entry::{Body, HOLD, RELEASE};
use crate::store::database::{Column, Database, Row, Session, Sql, sql};
use crate::store::intervention::Authorisation;
use crate::store::page::Page;

/// A bar on erasing a subject's events, or a whole product's, until it is released.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Hold {
    /// Its entry in the archive.
    pub id: i64,
    /// The product's source.
    pub source: String,
    /// The subject, or `None` for every subject.
    pub subject: Option<String>,
    /// Who placed it, as `<kind>:<id>`.
    pub actor: String,
    /// Why.
    pub reason: String,
    /// When.
    pub placed_at: DateTime<Utc>,
    /// Whether the archive has any event that it covers. If not, its subject may be misspelt.
    pub covers_any: bool,
}

/// With the outer join, a hold whose subject was removed off the record holds every subject.
macro_rules! in_force {
    ($($rest:tt)+) => {
        sql!(
            "SELECT a.id, a.source, b.subject, a.actor, a.reason, a.archived_at, b.subject IS NULL OR EXISTS"
            "(SELECT 1 FROM esp_archive_bodies eb JOIN esp_archive e ON e.id = eb.entry"
            "WHERE eb.subject = b.subject AND e.source = a.source AND e.kind = 'event') FROM esp_archive a"
            "LEFT JOIN esp_archive_bodies b ON b.entry = a.id WHERE a.kind = 'hold' AND a.erased_by IS NULL"
            $($rest)+
        )
    };
}

impl Hold {
    fn read<Db: Database>(mut row: Row<Db>) -> Result<Self, Error> {
        Ok(Self {
            id: row.get()?,
            source: row.get()?,
            subject: row.nullable()?,
            actor: row.get()?,
            reason: row.get()?,
            placed_at: row.get()?,
            covers_any: row.get()?,
        })
    }

    pub(super) fn covers(&self, subject: &str) -> bool {
        self.subject.as_deref().is_none_or(|held| held == subject)
    }
}

/// The holds that cover any of these subjects.
pub(super) async fn on<Db: Database>(
    conn: &mut Db::Connection,
    source: &str,
    subjects: Vec<&str>,
) -> Result<Vec<Hold>, Error> {
    const ON: Sql = in_force!(
        "AND a.source = $1 AND (b.subject IS NULL OR b.subject" (IN "$2") ") ORDER BY a.id"
    );
    let args = [source.into(), Column::Text(subjects).into()];
    let rows = ON.rows::<Db>(conn, &args).await?;
    rows.into_iter().map(Hold::read).collect()
}

impl<Db: Database> Archive<Db> {
    /// Bars the erasure of a subject's events in the product `source`, or with no `subject` of all
    /// of its events, and gives the hold's id. It covers those that arrive later too.
    ///
    /// Once this has returned, no erasure removes them, not even one that is already under way.
    ///
    /// # Errors
    ///
    /// [`Invalid`](ErrorKind::Invalid) for a malformed source or subject, or a blank authorisation,
    /// and [`NotFound`](ErrorKind::NotFound) if the archive has nothing from `source`.
    pub async fn hold(
        &self,
        source: &str,
        subject: Option<&str>,
        by: &Authorisation,
    ) -> Result<i64, Error> {
        acts::check_scope(source, subject)?;
        let act = Act {
            kind: HOLD,
            source,
            body: Some(Body {
                subject: subject.map(Into::into),
                ..Body::default()
            }),
            ..Act::default()
        };
        let mut session = Session::open(&self.pool).await?;
        let mut tx = session.begin().await?;
        acts::advisory_lock::<Db>(&mut tx).await?;
        acts::check_known::<Db>(&mut tx, source).await?;
        let id = act.perform::<Db>(&mut tx, by).await?;
        tx.commit().await.map(|()| id)
    }

    /// Ends a hold, and forgets its subject. Other holds on that subject stay.
    ///
    /// # Errors
    ///
    /// [`NotFound`](ErrorKind::NotFound) if no such hold is in force.
    pub async fn release(&self, hold: i64, by: &Authorisation) -> Result<(), Error> {
        const FIND: Sql = in_force!("AND a.id = $1");
        let mut session = Session::open(&self.pool).await?;
        let mut tx = session.begin().await?;
        acts::advisory_lock::<Db>(&mut tx).await?;
        let Some(found) = FIND.row::<Db>(&mut tx, &[hold.into()]).await? else {
            let message = format!("no hold is in force under the id {hold}");
            return Err(Error::new(ErrorKind::NotFound, message));
        };
        let source = Hold::read(found)?.source;
        let act = Act {
            kind: RELEASE,
            source: &source,
            covers: vec![hold],
            ..Act::default()
        };
        act.perform::<Db>(&mut tx, by).await?;
        tx.commit().await
    }

    /// Lists the holds that are in force.
    ///
    /// # Errors
    ///
    /// If the database is unavailable.
    pub async fn holds(&self, page: Page) -> Result<Vec<Hold>, Error> {
        const LIST: Sql = in_force!("AND a.id > $1 ORDER BY a.id LIMIT $2");
        let args = [page.after.into(), page.size.into()];
        LIST.list(&self.pool, &args, Hold::read).await
    }
}
