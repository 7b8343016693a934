//! An SQLite file that is restored in place, under whatever connections are open.

use std::path::PathBuf;

use rusqlite::Connection;
use rusqlite::backup::{self, StepResult};
use sqlx::SqlitePool;

use super::backend::{Place, empty_database};

/// Makes the database refuse to enqueue an event of the subject `bad`.
pub const REFUSE_BAD_ROWS: &str = "CREATE TRIGGER refuse BEFORE INSERT ON esp_outbox
    WHEN CAST(NEW.key AS TEXT) = 'bad' BEGIN SELECT RAISE(ABORT, 'not this one'); END";

pub type Backup = Connection;

pub struct Server(PathBuf);

impl Server {
    pub async fn start() -> (Self, (SqlitePool, Place)) {
        let (pool, place) = empty_database().await;
        let file = pool.connect_options().get_filename().to_owned();
        (Self(file), (pool, place))
    }

    pub fn backup(&self) -> Backup {
        let mut backup = Connection::open_in_memory().unwrap();
        copy(&Connection::open(&self.0).unwrap(), &mut backup);
        backup
    }

    pub fn go_back(&mut self, backup: Backup) {
        copy(&backup, &mut Connection::open(&self.0).unwrap());
    }

    /// There is no server to restart.
    pub fn restart(&mut self) {}
}

fn copy(from: &Connection, to: &mut Connection) {
    const ALL_PAGES: i32 = -1;
    let copying = backup::Backup::new(from, to).unwrap();
    // Each try waits five seconds for a writer to finish.
    let is_done = (0..18).any(|_| copying.step(ALL_PAGES).unwrap() == StepResult::Done);
    assert!(is_done, "the database stayed busy");
}
