//! Noticing that the database went back in time between two statements.
//!
//! A restored or promoted database gives used ids to other entries. Entries are never deleted, and
//! a digest covers the time of archiving and a salt. So while an entry still has its id and its
//! digest, the database has all that committed before it, and no lower id has changed hands.

use esp_core::{Error, ErrorKind};
use sqlx::Pool;

use crate::store::database::{Database, Row, Sql, sql};

const FIND: Sql = sql!("SELECT id, digest FROM esp_archive WHERE id = $1");

/// An entry as it was once seen. Check it after a read by id, and before using what was read.
#[derive(PartialEq, Eq)]
pub(super) struct Anchor {
    pub(super) id: i64,
    pub(super) digest: Vec<u8>,
}

impl Anchor {
    /// Reads `id, digest`.
    pub(super) fn read<Db: Database>(row: &mut Row<Db>) -> Result<Self, Error> {
        Ok(Self {
            id: row.get()?,
            digest: row.get()?,
        })
    }

    /// The entry with the highest id, unless the archive is empty.
    pub(super) async fn last<Db: Database>(pool: &Pool<Db>) -> Result<Option<Self>, Error> {
        const LAST: Sql = sql!("SELECT id, digest FROM esp_archive ORDER BY id DESC LIMIT 1");
        let last = LAST.list(pool, &[], |mut row| Self::read(&mut row));
        Ok(last.await?.pop())
    }

    pub(super) async fn find<Db: Database>(
        conn: &mut Db::Connection,
        id: i64,
    ) -> Result<Option<Self>, Error> {
        let row = FIND.row::<Db>(conn, &[id.into()]).await?;
        row.map(|mut row| Self::read(&mut row)).transpose()
    }

    pub(super) async fn check<Db: Database>(&self, pool: &Pool<Db>) -> Result<(), Error> {
        let args = [self.id.into()];
        let found = FIND.list(pool, &args, |mut row| Self::read(&mut row));
        self.compare(found.await?.pop())
    }

    /// Fails unless `found`, which has this id now, is the same entry.
    pub(super) fn compare(&self, found: Option<Self>) -> Result<(), Error> {
        match found.as_ref() == Some(self) {
            true => Ok(()),
            false => Err(self.lost()),
        }
    }

    pub(super) fn lost(&self) -> Error {
        let message = format!(
            "the archive's entry {} was removed or replaced meanwhile, as by a restore or a failover: \
             start again",
            self.id
        );
        Error::new(ErrorKind::Unavailable, message)
    }
}
