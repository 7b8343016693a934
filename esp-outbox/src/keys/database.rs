//! A key store in PostgreSQL or SQLite.

use std::fmt;

use async_trait::async_trait;
use esp_core::{Error, ErrorKind};
use sqlx::Pool;

use super::store::{ErasedPerson, KeyStore, StoredKey};
use crate::store::database::{Arg, Column, Database, Row, Session, Sql, Tx, fragment, sql};
use crate::store::intervention::Authorisation;
use crate::store::migrations::{HISTORY_TABLE, KEY_STORE_TABLE, has_table};
use crate::store::wiping::{empty_the_wal, overwrite_deleted};

/// A [`KeyStore`] in a database of its own. It is cheap to clone.
///
/// It must not be a service's database: restoring that would bring erased keys back, and lose new ones.
pub struct KeyDatabase<Db: Database> {
    pub(super) pool: Pool<Db>,
}

fragment!(KEY_COLUMNS = "id, person, master, wrapped");
// A number that rises with each commit under the lock, and that a restore does not give out again.
fragment!(
    FROM_THE_CLOCK = [
        "greatest(CAST(date_part('epoch', clock_timestamp()) * 1e6 AS bigint),"
            | "max(CAST(unixepoch('subsec') * 1e6 AS INTEGER),"
    ]
);

const TABLES: Sql = sql! {
    postgres: include_str!("../../migrations/key-store/postgres.sql"),
    sqlite: include_str!("../../migrations/key-store/sqlite.sql"),
};

#[cfg(feature = "sqlite")]
impl KeyDatabase<sqlx::Sqlite> {
    /// A store in an SQLite file, which is made if it is missing. It is for one machine.
    ///
    /// # Errors
    ///
    /// As [`create`](Self::create).
    pub async fn embedded(file: impl AsRef<std::path::Path>) -> Result<Self, Error> {
        let options = sqlx::sqlite::SqliteConnectOptions::new()
            .filename(file)
            .create_if_missing(true);
        Self::create(Pool::connect_lazy_with(options)).await
    }
}

impl<Db: Database> KeyDatabase<Db> {
    /// Makes the tables if they are missing, and opens the store. Replicas may all call it as they start.
    ///
    /// # Errors
    ///
    /// [`Config`](ErrorKind::Config) if it is a service's database, and if the database refuses a statement.
    pub async fn create(pool: Pool<Db>) -> Result<Self, Error> {
        let mut session = Session::open(&pool).await?;
        let mut tx = begin_in_turn(&mut session).await?;
        if !has_tables::<Db>(&mut tx).await? {
            TABLES.run_script::<Db>(&mut tx).await?;
        }
        tx.commit().await?;
        Ok(Self { pool })
    }

    /// Opens a store that exists. A service that only opens values needs no right but `SELECT`.
    ///
    /// # Errors
    ///
    /// [`Config`](ErrorKind::Config) if the database has no key store.
    pub async fn open(pool: Pool<Db>) -> Result<Self, Error> {
        let mut session = Session::open(&pool).await?;
        if !has_tables::<Db>(session.conn()?).await? {
            let message = "this database has no key store: run `esp key-store create`, or call `KeyDatabase::create`";
            return Err(Error::new(ErrorKind::Config, message));
        }
        session.finish();
        Ok(Self { pool })
    }

    async fn write(&self, statement: &Sql, args: &[Arg<'_>]) -> Result<(), Error> {
        let mut session = Session::open(&self.pool).await?;
        let mut tx = begin_writing(&mut session).await?;
        statement.run::<Db>(&mut tx, args).await?;
        tx.commit().await
    }
}

async fn has_tables<Db: Database>(conn: &mut Db::Connection) -> Result<bool, Error> {
    // First, so that keys stay within reach even if a service's tables were put beside them by hand.
    if has_table::<Db>(conn, KEY_STORE_TABLE).await? {
        return Ok(true);
    }
    if has_table::<Db>(conn, HISTORY_TABLE).await? {
        let message = "this is a service's database, and a key store needs one of its own, with backups of its own";
        return Err(Error::new(ErrorKind::Config, message));
    }
    Ok(false)
}

/// A lost key is lost data, so a commit waits for the disk even where the database's default does not.
async fn begin_writing<Db: Database>(session: &mut Session<Db>) -> Result<Tx<'_, Db>, Error> {
    const DURABLY: Sql = sql!(
        "SELECT set_config('synchronous_commit', 'on', true) WHERE current_setting('synchronous_commit') = 'off'"
    );
    let mut tx = session.begin().await?;
    DURABLY.run_on_postgres::<Db>(&mut tx, &[]).await?;
    overwrite_deleted::<Db>(&mut tx).await?;
    Ok(tx)
}

/// Erasures and holds take turns. So a hold that has been placed stops every erasure that commits later.
pub(super) async fn begin_in_turn<Db: Database>(
    session: &mut Session<Db>,
) -> Result<Tx<'_, Db>, Error> {
    const LOCK: Sql = sql!("SELECT pg_advisory_xact_lock(hashtextextended('esp key store', 0))");
    let mut tx = begin_writing(session).await?;
    LOCK.run_on_postgres::<Db>(&mut tx, &[]).await?;
    Ok(tx)
}

fn read_key<Db: Database>(mut row: Row<Db>) -> Result<StoredKey, Error> {
    Ok(StoredKey {
        id: row.get()?,
        person: row.get()?,
        wrapped: row.nullable()?.zip(row.nullable()?),
    })
}

fn key_args(key: &StoredKey) -> [Arg<'_>; 4] {
    [
        key.id().into(),
        key.person().into(),
        key.master().into(),
        key.wrapped().into(),
    ]
}

const HOLD: Sql =
    sql!("SELECT id FROM esp_key_holds WHERE person = $1 AND released_at IS NULL LIMIT 1");

#[async_trait]
impl<Db: Database> KeyStore for KeyDatabase<Db> {
    async fn find(&self, ids: &[&str]) -> Result<Vec<StoredKey>, Error> {
        const ONE: Sql = sql!("SELECT" KEY_COLUMNS "FROM esp_keys WHERE id = $1");
        const MANY: Sql = sql!("SELECT" KEY_COLUMNS "FROM esp_keys WHERE id" ["= ANY ($1)" | "IN (SELECT value ->> 0 FROM json_each($1))"]);
        match ids {
            [id] => ONE.list(&self.pool, &[(*id).into()], read_key).await,
            _ => {
                MANY.list(&self.pool, &[Column::Text(ids.into()).into()], read_key)
                    .await
            }
        }
    }

    async fn of_person(&self, person: &str) -> Result<Option<StoredKey>, Error> {
        const FIND: Sql = sql!("SELECT" KEY_COLUMNS "FROM esp_keys WHERE person = $1");
        Ok(FIND
            .list(&self.pool, &[person.into()], read_key)
            .await?
            .pop())
    }

    async fn add(&self, key: &StoredKey) -> Result<StoredKey, Error> {
        const ADD: Sql = sql!("INSERT INTO esp_keys (" KEY_COLUMNS ") VALUES ($1, $2, $3, $4) ON CONFLICT (person) DO NOTHING");
        self.write(&ADD, &key_args(key)).await?;
        let lost = || Error::new(ErrorKind::Unavailable, "a key that was just stored is gone");
        self.of_person(key.person()).await?.ok_or_else(lost)
    }

    async fn is_held(&self, person: &str) -> Result<bool, Error> {
        Ok(!HOLD
            .list(&self.pool, &[person.into()], |_| Ok(()))
            .await?
            .is_empty())
    }

    async fn erase(
        &self,
        tombstone: &StoredKey,
        scope: &str,
        by: &Authorisation,
    ) -> Result<(), Error> {
        const ERASE: Sql = sql!(
            "INSERT INTO esp_keys (id, person) VALUES ($1, $2) ON CONFLICT (person) DO UPDATE SET master = NULL, wrapped = NULL"
        );
        const LOG: Sql = sql!(
            "INSERT INTO esp_key_erasures (number, person, scope, actor, reason) SELECT" FROM_THE_CLOCK
            "(SELECT coalesce(max(number), 0) + 1 FROM esp_key_erasures)), $1, $2, $3, $4"
            "WHERE NOT EXISTS (SELECT 1 FROM esp_key_erasures WHERE person = $1 AND scope = $2)"
        );
        by.check()?;
        let (person, actor) = (tombstone.person(), by.actor.to_string());
        let mut session = Session::open(&self.pool).await?;
        let mut tx = begin_in_turn(&mut session).await?;
        if let Some(mut hold) = HOLD.row::<Db>(&mut tx, &[person.into()]).await? {
            let message = format!(
                "the person is under the key store's legal hold {}",
                hold.get::<i64>()?
            );
            return Err(Error::new(ErrorKind::Forbidden, message));
        }
        ERASE
            .run::<Db>(&mut tx, &[tombstone.id().into(), person.into()])
            .await?;
        LOG.run::<Db>(
            &mut tx,
            &[person, scope, &actor, &by.reason].map(Into::into),
        )
        .await?;
        tx.commit().await?;
        empty_the_wal::<Db>(session.conn()?).await
    }

    async fn erasures(&self, after: i64, most: usize) -> Result<Vec<ErasedPerson>, Error> {
        const LIST: Sql = sql!(
            "SELECT number, person, scope, erased_at FROM esp_key_erasures WHERE number > $1 ORDER BY number LIMIT $2"
        );
        let read = |mut row: Row<Db>| {
            Ok(ErasedPerson::new(
                row.get()?,
                row.get()?,
                row.get()?,
                row.get()?,
            ))
        };
        LIST.list(&self.pool, &[after.into(), most.into()], read)
            .await
    }

    async fn not_wrapped_by(
        &self,
        master: &str,
        after: &str,
        most: usize,
    ) -> Result<Vec<StoredKey>, Error> {
        const LIST: Sql = sql!("SELECT" KEY_COLUMNS "FROM esp_keys WHERE master <> $1 AND id > $2 ORDER BY id LIMIT $3");
        LIST.list(
            &self.pool,
            &[master.into(), after.into(), most.into()],
            read_key,
        )
        .await
    }

    async fn rewrap(&self, key: &StoredKey) -> Result<(), Error> {
        const REWRAP: Sql = sql!(
            "UPDATE esp_keys SET master = $3, wrapped = $4 WHERE id = $1 AND person = $2 AND wrapped IS NOT NULL"
        );
        self.write(&REWRAP, &key_args(key)).await
    }
}

impl<Db: Database> Clone for KeyDatabase<Db> {
    fn clone(&self) -> Self {
        Self {
            pool: self.pool.clone(),
        }
    }
}

impl<Db: Database> fmt::Debug for KeyDatabase<Db> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("KeyDatabase")
            .field("database", &Db::NAME)
            .finish_non_exhaustive()
    }
}
