//! The tables, and their versions.
//!
//! sqlx's migrator is not used: it takes a session lock, which is unsafe behind PgBouncer, and
//! its history table belongs to the application.

use std::time::Duration;

use esp_core::{Error, ErrorKind};
use sqlx::Pool;
use tokio::time::{Instant, sleep};

use crate::backoff::Backoff;
use crate::store::database::{Database, Dialect, Session, Sql, advisory_lock, fault, sql};

/// A migration may have a large table to work through.
const TIME_ALLOWED: Duration = Duration::from_secs(3600);
/// While a migration waits for a table, so does everybody who comes after it. A relay's lease must
/// outlast that.
const LOCK_WAIT: Backoff = Backoff {
    first: Duration::from_millis(500),
    longest: Duration::from_secs(4),
};

/// The tables by which a service's database and a key store are told apart.
pub(crate) const HISTORY_TABLE: &str = "esp_migrations";
pub(crate) const KEY_STORE_TABLE: &str = "esp_key_store";

macro_rules! migration {
    ($version:literal, $name:literal) => {
        (
            $version,
            $name,
            sql! {
                postgres: include_str!(concat!("../../migrations/postgres/", $name, ".sql")),
                sqlite: include_str!(concat!("../../migrations/sqlite/", $name, ".sql")),
            },
        )
    };
}

const ALL: &[(i64, &str, Sql)] = &[
    migration!(1, "0001_events"),
    migration!(2, "0002_gate"),
    migration!(3, "0003_sequences"),
    migration!(4, "0004_reconciliation"),
    migration!(5, "0005_archive"),
    migration!(6, "0006_sequence_epochs"),
    migration!(7, "0007_recovery"),
    migration!(8, "0008_subject_locks"),
    migration!(9, "0009_payments"),
    migration!(10, "0010_proposals"),
    migration!(11, "0011_search"),
    migration!(12, "0012_erasures"),
];

/// One step of the schema, for those who apply migrations with a tool of their own.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Migration {
    version: i64,
    name: &'static str,
    sql: &'static str,
}

impl Migration {
    /// Its place in the order, from 1.
    pub fn version(&self) -> i64 {
        self.version
    }

    /// A name for its file, such as `0001_events`.
    pub fn name(&self) -> &'static str {
        self.name
    }

    /// Its statements, to run in one transaction. The last one records that it was applied.
    pub fn sql(&self) -> &'static str {
        self.sql
    }
}

/// Every migration for `Db`, in order.
pub fn migrations<Db: Database>() -> impl Iterator<Item = Migration> {
    ALL.iter().map(|(version, name, sql)| Migration {
        version: *version,
        name,
        sql: sql.text::<Db>(),
    })
}

/// Creates or upgrades the `esp_*` tables. Replicas may all call it as they start.
///
/// On PostgreSQL the tables go in the connection's current schema. If they are up to date, it
/// needs no right to create anything.
///
/// While another transaction, such as a dump, uses a table that must change, it logs that and keeps
/// trying, for up to an hour. It never holds up the running services for long meanwhile.
///
/// ```
/// # include!(concat!(env!("CARGO_MANIFEST_DIR"), "/../tests/doctests.rs"));
/// # #[tokio::main] async fn main() -> Done {
/// # let folder = tempfile::tempdir()?;
/// # let pool = sqlx::SqlitePool::connect(&format!("sqlite:{}?mode=rwc", folder.path().join("shop.db").display())).await?;
/// assert!(Outbox::open(pool.clone()).await.is_err());
/// esp_outbox::migrate(&pool).await?;
/// assert!(Outbox::open(pool).await.is_ok());
/// # Ok(()) }
/// ```
///
/// # Errors
///
/// If the database is unavailable or refuses a statement. Nothing is then changed.
pub async fn migrate<Db: Database>(pool: &Pool<Db>) -> Result<(), Error> {
    let (started, mut tries) = (Instant::now(), 1);
    loop {
        let lock_wait = LOCK_WAIT.after(tries);
        match apply_missing(pool, lock_wait).await {
            Err(error)
                if (error.kind(), Db::DIALECT) == (ErrorKind::Conflict, Dialect::Postgres)
                    && started.elapsed() < TIME_ALLOWED =>
            {
                tracing::warn!(
                    "a table is in use, so the migration will be tried again: {error:#}"
                );
            }
            outcome => return outcome,
        }
        sleep(lock_wait * 2).await;
        tries += 1;
    }
}

async fn apply_missing<Db: Database>(pool: &Pool<Db>, lock_wait: Duration) -> Result<(), Error> {
    const GIVE_WAY: Sql = sql!("SELECT set_config('lock_timeout', $1, true)");
    let mut session = Session::open(pool).await?;
    let mut tx = session.begin_for(TIME_ALLOWED).await?;
    advisory_lock::<Db>(&mut tx, "migrations").await?;
    let millis = lock_wait.as_millis().to_string();
    GIVE_WAY
        .run_on_postgres::<Db>(&mut tx, &[millis.as_str().into()])
        .await?;
    refuse_second_home::<Db>(&mut tx).await?;
    for migration in missing::<Db>(&mut tx).await? {
        let applied = Db::script(&mut tx, migration.sql).await.map_err(fault);
        applied.map_err(|error| error.during(format!("cannot apply {}", migration.name)))?;
    }
    tx.commit().await
}

/// Fails unless every migration has been applied. Later ones than we know are fine: during a
/// rolling deployment the newer replicas have applied them.
pub(crate) async fn check<Db: Database>(pool: &Pool<Db>) -> Result<(), Error> {
    let mut session = Session::open(pool).await?;
    let Some(migration) = missing::<Db>(session.conn()?).await?.into_iter().next() else {
        session.finish();
        return Ok(());
    };
    let fix = "run `esp migrate`, call `esp_outbox::migrate`, or apply `esp_outbox::migrations`";
    let message = format!(
        "the database lacks esp's migration {}: {fix}",
        migration.name
    );
    Err(Error::new(ErrorKind::Config, message))
}

/// Tables further along the search path are either another service's, which must not be shared, or
/// this one's, which new tables would hide along with their pending rows.
async fn refuse_second_home<Db: Database>(conn: &mut Db::Connection) -> Result<(), Error> {
    const FIRST_ELSEWHERE: Sql = sql! {
        postgres: "SELECT nspname::text FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace
                   WHERE c.oid = to_regclass('esp_migrations') AND nspname <> current_schema",
        sqlite: "SELECT '' WHERE false",
    };
    let Some(mut row) = FIRST_ELSEWHERE.row::<Db>(conn, &[]).await? else {
        return Ok(());
    };
    let message = format!(
        "esp's tables are in the schema {:?}, which is on the search path but not first: put it \
         first if they are this service's, or take it off the path if they are not",
        row.get::<String>()?
    );
    Err(Error::new(ErrorKind::Config, message))
}

pub(crate) async fn has_table<Db: Database>(
    conn: &mut Db::Connection,
    name: &str,
) -> Result<bool, Error> {
    // A query on the catalog, unlike `to_regclass`, sees a table made while we awaited our turn.
    const FIND: Sql = sql! {
        postgres: "SELECT FROM pg_tables WHERE tablename = CAST($1 AS name) AND schemaname = ANY (current_schemas(false))",
        sqlite: "SELECT 1 FROM sqlite_schema WHERE name = $1",
    };
    Ok(FIND.row::<Db>(conn, &[name.into()]).await?.is_some())
}

async fn missing<Db: Database>(conn: &mut Db::Connection) -> Result<Vec<Migration>, Error> {
    const VERSIONS: Sql = sql!("SELECT version FROM esp_migrations");
    let mut applied = Vec::<i64>::new();
    if has_table::<Db>(conn, HISTORY_TABLE).await? {
        for mut row in VERSIONS.rows::<Db>(conn, &[]).await? {
            applied.push(row.get()?);
        }
    } else if has_table::<Db>(conn, KEY_STORE_TABLE).await? {
        let message = "this is a key store, and a service needs a database of its own";
        return Err(Error::new(ErrorKind::Config, message));
    }
    Ok(migrations::<Db>()
        .filter(|m| !applied.contains(&m.version))
        .collect())
}
