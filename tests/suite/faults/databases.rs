//! Whole databases, for tests that a schema cannot keep apart.

use std::path::Path;
use std::process::Command;

use sqlx::postgres::PgConnectOptions;
use sqlx::{AssertSqlSafe, PgPool};
use uuid::Uuid;

pub fn variable(name: &str) -> String {
    std::env::var(name).unwrap_or_else(|_| panic!("{name} is not set: run scripts/test"))
}

/// Creates an empty one, and returns its name.
pub async fn create(server: &PgPool) -> String {
    let name = format!("test_{}", Uuid::new_v4().simple());
    let create = sqlx::raw_sql(AssertSqlSafe(format!("CREATE DATABASE {name}")));
    create.execute(server).await.unwrap();
    name
}

/// The database `name` on the server whose URL is in the variable `server`.
pub fn address(server: &str, name: &str) -> PgConnectOptions {
    let options: PgConnectOptions = variable(server).parse().unwrap();
    options.database(name)
}

/// Runs one of PostgreSQL's programs, and gives what it printed.
pub fn run(program: &str, arguments: &[&str]) -> String {
    let program = Path::new(&variable("ESP_TEST_POSTGRES_PROGRAMS")).join(program);
    let output = Command::new(program).args(arguments).output().unwrap();
    let complaint = String::from_utf8_lossy(&output.stderr);
    assert!(output.status.success(), "{complaint}");
    String::from_utf8(output.stdout).unwrap()
}
