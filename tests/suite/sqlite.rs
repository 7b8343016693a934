//! SQLite as the store suite's database, and what only SQLite needs tested.

use esp_core::ErrorKind;
use esp_outbox::{HandlerError, Projection};
use esp_testkit::Stack;
use sqlx::SqlitePool;
use sqlx::sqlite::{SqliteConnectOptions, SqliteJournalMode, SqliteSynchronous};
use tempfile::TempDir;

use super::store::world::*;
use crate::contracts::*;
use crate::log::deliver;

pub type Db = sqlx::Sqlite;
pub type Place = TempDir;

pub const AGE_THE_INBOX: &str = "UPDATE esp_inbox SET handled_at = 0";
pub const AGE_THE_PROPOSALS: &str = "UPDATE esp_proposals SET updated_at = updated_at - 31 * 86400000000, ended_at = ended_at - 31 * 86400000000";
pub const AGE_THE_LEASES: &str = "UPDATE esp_dead_letters SET due_at = due_at - 5000000";
/// Copies the outbox's last row this many times.
pub const MULTIPLY: &str = "WITH RECURSIVE copies (n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM copies WHERE n < $1)
    INSERT INTO esp_outbox (lane, topic, key, headers, value)
    SELECT lane, topic, key, headers, value FROM (SELECT * FROM esp_outbox ORDER BY id DESC LIMIT 1), copies";
pub const KEYLESS_TABLES: &str =
    "SELECT name FROM sqlite_schema t WHERE type = 'table' AND name GLOB 'esp_*'
    AND NOT EXISTS (SELECT 1 FROM pragma_table_info(t.name) WHERE pk > 0)";
pub const TABLES: &str = "SELECT name FROM sqlite_schema WHERE type = 'table'";
pub const JOURNAL: &str = "CREATE TABLE journal (n INTEGER PRIMARY KEY, entry TEXT)";

pub async fn stack() -> Stack {
    Stack::embedded().await.unwrap()
}

pub async fn empty_database() -> (SqlitePool, Place) {
    let folder = TempDir::new().unwrap();
    let options = SqliteConnectOptions::new()
        .filename(folder.path().join("test.db"))
        .journal_mode(SqliteJournalMode::Wal)
        .synchronous(SqliteSynchronous::Off)
        .create_if_missing(true);
    (SqlitePool::connect_with(options).await.unwrap(), folder)
}

tests![
    a_reader_that_writes_after_another_commit_is_told_to_run_again,
    a_handler_that_loses_its_transaction_does_not_let_the_next_one_commit,
];

async fn a_reader_that_writes_after_another_commit_is_told_to_run_again(world: World) {
    let mut reader = world.pool.begin().await.unwrap();
    sqlx::query("SELECT * FROM journal")
        .fetch_all(&mut *reader)
        .await
        .unwrap();
    world.commit([deposited("a", 1)]).await;

    let lost = world
        .outbox
        .enqueue(&mut reader, world.accounts.event(deposited("a", 2)))
        .await;

    assert_eq!(lost.unwrap_err().kind(), ErrorKind::Conflict);
    assert_eq!(world.pending().await, 1);
}

async fn a_handler_that_loses_its_transaction_does_not_let_the_next_one_commit(world: World) {
    let handler = async |event: &Envelope<Deposited>, mut cx: Projection<'_, Db>| {
        if event.data().cents == 0 {
            let clash = "INSERT OR ROLLBACK INTO journal VALUES (7, 'x'), (7, 'y')";
            let _ = sqlx::query(clash).execute(cx.db()).await;
            return Ok::<_, HandlerError>(());
        }
        journal_deposit(event, cx).await
    };
    let consumer = world
        .consumer("c")
        .retries(1, SOON)
        .project(handler)
        .build()
        .unwrap();

    deliver(
        &consumer,
        world.sealed([deposited("a", 0), deposited("b", 1)]).await,
    )
    .await;

    assert_eq!(world.journal().await, ["b 1"]);
    assert_eq!(world.reasons("c").await, [Reason::Exhausted]);
}
