//! A savepoint around the application's code, whose writes may have to be undone alone.
//!
//! They nest: `undo` and `keep` end the latest one.

use esp_core::{Error, ErrorKind};

use crate::consume::handler::HandlerError;
use crate::store::database::{Database, with_timeout};

pub(crate) async fn set<Db: Database>(conn: &mut Db::Connection) -> Result<(), Error> {
    with_timeout(Db::script(conn, "SAVEPOINT esp")).await
}

pub(crate) async fn undo<Db: Database>(conn: &mut Db::Connection) -> Result<(), Error> {
    with_timeout(Db::script(conn, "ROLLBACK TO esp; RELEASE esp")).await
}

/// Keeps the writes. It fails if the application's code ruined the transaction and said nothing.
pub(crate) async fn keep<Db: Database>(conn: &mut Db::Connection) -> Result<(), HandlerError> {
    let released = with_timeout(Db::script(conn, "RELEASE esp")).await;
    released.map_err(|error| match error.kind() {
        ErrorKind::Database => HandlerError::aborted(),
        _ => HandlerError::ours(error),
    })
}
