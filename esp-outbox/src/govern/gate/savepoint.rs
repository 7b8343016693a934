//! The savepoint under which the application's code runs for each action.
//!
//! One action's savepoint ends and the next one's begins in the same round trip. While one is open,
//! PostgreSQL plans statements as the application has configured it, and not [as the
//! ledger's](crate::store::database::lock_for_index_scans).

use esp_core::{Error, ErrorKind};

use crate::store::database::{Database, Sql, fragment, sql};

// Outside a transaction SQLite's `SAVEPOINT` begins one, so only a release shows that there is none.
fragment!(BEGIN_ACTION = ["SAVEPOINT esp" | "SAVEPOINT esp; SAVEPOINT esp_probe"]);
fragment!(BACK_TO_LEDGER = ["; SET LOCAL enable_seqscan = off; SET LOCAL jit = off" | ""]);

/// What becomes of an action's writes.
#[derive(Clone, Copy)]
pub(super) enum Writes {
    Keep,
    Undo,
}

pub(super) async fn begin<Db: Database>(conn: &mut Db::Connection) -> Result<(), Error> {
    const BEGIN: Sql =
        sql!(["SET LOCAL enable_seqscan TO DEFAULT; SET LOCAL jit TO DEFAULT;" | ""] BEGIN_ACTION);
    BEGIN.run_script::<Db>(conn).await
}

/// Whether the transaction still goes on, with no failed statement.
pub(super) async fn is_intact<Db: Database>(conn: &mut Db::Connection) -> Result<bool, Error> {
    const PROBE: Sql =
        sql!(["SAVEPOINT esp_probe; RELEASE esp_probe" | "RELEASE esp_probe; SAVEPOINT esp_probe"]);
    is_accepted(PROBE.run_script::<Db>(conn).await)
}

/// Says whether the savepoint was still there to be ended.
pub(super) async fn end<Db: Database>(
    conn: &mut Db::Connection,
    writes: Writes,
    is_last: bool,
) -> Result<bool, Error> {
    let script = match (writes, is_last) {
        (Writes::Keep, false) => sql!("RELEASE esp;" BEGIN_ACTION),
        (Writes::Undo, false) => sql!("ROLLBACK TO esp; RELEASE esp;" BEGIN_ACTION),
        (Writes::Keep, true) => sql!("RELEASE esp" BACK_TO_LEDGER),
        (Writes::Undo, true) => sql!("ROLLBACK TO esp; RELEASE esp" BACK_TO_LEDGER),
    };
    is_accepted(script.run_script::<Db>(conn).await)
}

/// Puts a new transaction in the place of one that the application's code has ended or ruined.
pub(super) async fn restart_transaction<Db: Database>(
    conn: &mut Db::Connection,
) -> Result<(), Error> {
    const BEGIN: Sql = sql!([
        "BEGIN ISOLATION LEVEL READ COMMITTED; SET LOCAL idle_in_transaction_session_timeout = '20s'"
            | "BEGIN IMMEDIATE"
    ]);
    is_accepted(sql!("ROLLBACK").run_script::<Db>(conn).await)?;
    BEGIN.run_script::<Db>(conn).await
}

fn is_accepted(result: Result<(), Error>) -> Result<bool, Error> {
    match result {
        Err(error) if error.kind() == ErrorKind::Database => Ok(false),
        result => result.map(|()| true),
    }
}
