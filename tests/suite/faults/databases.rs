//! Whole databases, for tests that a schema cannot keep apart.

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
