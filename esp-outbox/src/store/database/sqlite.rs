//! SQLite.

use chrono::{DateTime, Utc};
use serde_json::{Value, json};
use sqlx::sqlite::{SqliteArguments, SqliteRow};
use sqlx::{Row, Sqlite};

use super::driver::shared_methods;
use super::{Arg, Column, Database, Dialect, Driver};

type Query<'q> = sqlx::query::Query<'q, Sqlite, SqliteArguments>;

impl Database for Sqlite {}

impl Driver for Sqlite {
    const DIALECT: Dialect = Dialect::Sqlite;

    shared_methods!(bind_table);

    fn unused_options() -> sqlx::sqlite::SqliteConnectOptions {
        Default::default()
    }

    fn ints(row: &SqliteRow, index: usize) -> Result<Option<Vec<i64>>, sqlx::Error> {
        let joined: Option<&str> = row.try_get(index)?;
        let ints = joined.map(|joined| joined.split(',').map(str::parse).collect());
        ints.transpose().map_err(sqlx::Error::decode)
    }

    fn time(row: &SqliteRow, index: usize) -> Result<Option<DateTime<Utc>>, sqlx::Error> {
        Ok(Self::int(row, index)?.and_then(DateTime::from_timestamp_micros))
    }

    fn times(row: &SqliteRow, index: usize) -> Result<Option<Vec<DateTime<Utc>>>, sqlx::Error> {
        let micros = Self::ints(row, index)?;
        Ok(micros.and_then(|all| {
            all.into_iter()
                .map(DateTime::from_timestamp_micros)
                .collect()
        }))
    }
}

fn stored_time(time: DateTime<Utc>) -> i64 {
    time.timestamp_micros()
}

fn bind_table<'q>(query: Query<'q>, columns: &[Column<'_>]) -> Query<'q> {
    let cell = |column: &Column<'_>, row: usize| match column {
        Column::Int(values) => values.get(row).map(|value| json!(value)),
        Column::Text(values) => values.get(row).map(|value| json!(value)),
        Column::Bytes(values) => values.get(row).map(|value| json!(hex::encode(value))),
        Column::Time(values) => values.get(row).map(|value| json!(value.map(stored_time))),
        Column::NullableInt(values) => values.get(row).map(|value| json!(value)),
        Column::NullableText(values) => values.get(row).map(|value| json!(value)),
        Column::NullableBytes(values) => values.get(row).map(|value| json!(value.map(hex::encode))),
    };
    let row = |row| {
        columns
            .iter()
            .map(|column| cell(column, row))
            .collect::<Option<Value>>()
    };
    query.bind((0..).map_while(row).collect::<Value>().to_string())
}
