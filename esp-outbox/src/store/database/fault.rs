//! Sorting database errors by what to do next.

use esp_core::{Error, ErrorKind};

pub(crate) fn fault(error: sqlx::Error) -> Error {
    const MIXED_UP: &str = "the server does not have this connection's prepared statements; \
        behind a pooler such as PgBouncer, add `statement-cache-capacity=0` to the URL";
    let code = error.as_database_error().and_then(|it| it.code());
    // A statement's name is taken, or is unknown.
    if matches!(code.as_deref(), Some("42P05" | "26000")) {
        return Error::new(classify(&error), MIXED_UP).caused_by(error);
    }
    fault_of_kind(classify(&error), error)
}

pub(crate) fn fault_of_kind(
    kind: ErrorKind,
    error: impl std::error::Error + Send + Sync + 'static,
) -> Error {
    let message = match kind {
        ErrorKind::Unavailable => "the database is unavailable",
        ErrorKind::Conflict => "the transaction lost to a concurrent one; run it again",
        _ => "the database refused a statement",
    };
    Error::new(kind, message).caused_by(error)
}

pub(crate) fn classify(error: &sqlx::Error) -> ErrorKind {
    use sqlx::Error as E;
    match error {
        // sqlx reports a statement with over 65,535 binds as it does a broken connection.
        E::Protocol(why) if why.contains("too many arguments") => ErrorKind::Database,
        E::Io(_) | E::Tls(_) | E::Protocol(_) => ErrorKind::Unavailable,
        E::PoolTimedOut | E::PoolClosed | E::WorkerCrashed => ErrorKind::Unavailable,
        E::Database(error) => match error.code() {
            // An SQLSTATE has five characters, and SQLite's extended codes have at most four.
            Some(code) if code.len() == 5 => by_sqlstate(&code),
            Some(code) => by_sqlite_code(code.parse().unwrap_or_default()),
            None => ErrorKind::Database,
        },
        _ => ErrorKind::Database,
    }
}

pub(crate) fn by_sqlstate(code: &str) -> ErrorKind {
    // Connection, authorisation, resources, shutdown, system error, a read-only standby, and a
    // transaction that the server gave up on.
    const DOWN: [&str; 7] = ["08", "28", "53", "57P", "58", "25006", "25P03"];
    match code {
        // Serialisation failure, deadlock, lock time-out.
        "40001" | "40P01" | "55P03" => ErrorKind::Conflict,
        _ if DOWN.iter().any(|class| code.starts_with(class)) => ErrorKind::Unavailable,
        _ => ErrorKind::Database,
    }
}

fn by_sqlite_code(extended: u32) -> ErrorKind {
    match extended & 0xFF {
        // BUSY, LOCKED.
        5 | 6 => ErrorKind::Conflict,
        // NOMEM, READONLY, IOERR, FULL, CANTOPEN.
        7 | 8 | 10 | 13 | 14 => ErrorKind::Unavailable,
        _ => ErrorKind::Database,
    }
}
