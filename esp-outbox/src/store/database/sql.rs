//! Statements, their arguments and their rows, in a form that serves both databases.

use std::sync::Arc;
use std::time::Duration;

use chrono::{DateTime, Utc};
use esp_core::__private::Sequence;
use esp_core::transport::{Headers, Position, Record};
use esp_core::{Error, ErrorKind, EventRef};
use sqlx::Pool;

use super::{Database, Session, fault, patiently};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Dialect {
    Postgres,
    Sqlite,
}

/// How PostgreSQL plans a statement on a table that is mostly empty and sometimes huge.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Plan {
    /// As it did before. A plan from when the table was empty reads all of it, until the next `ANALYZE`.
    Cached,
    /// For this run, and by index. It costs two more round trips, and needs a statement with a parameter.
    Afresh,
}

/// One statement, in each dialect.
pub(crate) struct Sql {
    pub(crate) postgres: &'static str,
    pub(crate) sqlite: &'static str,
}

/// Writes a [`Sql`], either once for each dialect or as one list of parts. Among the parts, `NOW`
/// is the database's running clock, `SERVER_START` is [that number](super::server_start),
/// `[postgres | sqlite]` differs by dialect, and `(IN "$1")` tests for membership in a
/// [table](Arg::Table) of one column.
macro_rules! sql {
    (postgres: $postgres:expr, sqlite: $sqlite:expr $(,)?) => {
        Sql { postgres: $postgres, sqlite: $sqlite }
    };
    (@postgres NOW) => { "clock_timestamp()" };
    (@sqlite NOW) => { "CAST(unixepoch('subsec') * 1e6 AS INTEGER)" };
    (@postgres SERVER_START) => {
        "hashtextextended(concat_ws(' ', date_part('epoch', pg_postmaster_start_time()),
            pg_relation_filenode('esp_positions'),
            CASE WHEN current_setting('server_version_num')::int >= 150000
                THEN date_part('epoch', pg_stat_get_bgwriter_stat_reset_time()) END), 0)"
    };
    (@sqlite SERVER_START) => { "(SELECT schema_version FROM pragma_schema_version)" };
    (@postgres (IN $table:literal)) => { concat!("IN (SELECT unnest(", $table, "))") };
    (@sqlite (IN $table:literal)) => { concat!("IN (SELECT value ->> 0 FROM json_each(", $table, "))") };
    (@postgres [$postgres:literal | $sqlite:literal]) => { $postgres };
    (@sqlite [$postgres:literal | $sqlite:literal]) => { $sqlite };
    (@$dialect:ident $text:literal) => { $text };
    ($($part:tt)+) => {
        Sql {
            postgres: concat!($(sql!(@postgres $part), " "),+),
            sqlite: concat!($(sql!(@sqlite $part), " "),+),
        }
    };
}
pub(crate) use sql;

impl Sql {
    pub(crate) fn text<Db: Database>(&self) -> &'static str {
        match Db::DIALECT {
            Dialect::Postgres => self.postgres,
            Dialect::Sqlite => self.sqlite,
        }
    }

    pub(crate) async fn rows<Db: Database>(
        &self,
        conn: &mut Db::Connection,
        args: &[Arg<'_>],
    ) -> Result<Vec<Row<Db>>, Error> {
        let rows = patiently(Db::fetch(conn, self.text::<Db>(), args)).await?;
        Ok(rows.into_iter().map(|row| Row { row, next: 0 }).collect())
    }

    pub(crate) async fn row<Db: Database>(
        &self,
        conn: &mut Db::Connection,
        args: &[Arg<'_>],
    ) -> Result<Option<Row<Db>>, Error> {
        Ok(self.rows(conn, args).await?.pop())
    }

    /// For a statement that always gives a row.
    pub(crate) async fn one<Db: Database>(
        &self,
        conn: &mut Db::Connection,
        args: &[Arg<'_>],
    ) -> Result<Row<Db>, Error> {
        self.row(conn, args)
            .await?
            .ok_or_else(|| fault(sqlx::Error::RowNotFound))
    }

    pub(crate) async fn run<Db: Database>(
        &self,
        conn: &mut Db::Connection,
        args: &[Arg<'_>],
    ) -> Result<(), Error> {
        self.rows::<Db>(conn, args).await.map(drop)
    }

    /// Waits as long as the transaction's owner has told the server to, since that may be the caller.
    pub(crate) async fn run_unhurried<Db: Database>(
        &self,
        conn: &mut Db::Connection,
        args: &[Arg<'_>],
    ) -> Result<(), Error> {
        Db::fetch(conn, self.text::<Db>(), args)
            .await
            .map(drop)
            .map_err(fault)
    }

    /// Runs outside any transaction, for its effect alone.
    pub(crate) async fn apply<Db: Database>(
        &self,
        pool: &Pool<Db>,
        args: &[Arg<'_>],
    ) -> Result<(), Error> {
        self.list(pool, args, |_| Ok(())).await.map(drop)
    }

    /// Runs outside any transaction, and reads each row with `read`.
    pub(crate) async fn list<Db: Database, T>(
        &self,
        pool: &Pool<Db>,
        args: &[Arg<'_>],
        read: impl FnMut(Row<Db>) -> Result<T, Error>,
    ) -> Result<Vec<T>, Error> {
        self.list_with(Plan::Cached, pool, args, read).await
    }

    pub(crate) async fn list_with<Db: Database, T>(
        &self,
        plan: Plan,
        pool: &Pool<Db>,
        args: &[Arg<'_>],
        read: impl FnMut(Row<Db>) -> Result<T, Error>,
    ) -> Result<Vec<T>, Error> {
        let mut session = Session::open(pool).await?;
        let rows = if (plan, Db::DIALECT) == (Plan::Afresh, Dialect::Postgres) {
            let mut tx = session.begin_planning_afresh().await?;
            let rows = self.rows(&mut *tx, args).await?;
            tx.commit().await.map(|()| rows)?
        } else {
            self.rows(session.conn()?, args).await?
        };
        session.finish();
        rows.into_iter().map(read).collect()
    }
}

pub enum Arg<'a> {
    Int(Option<i64>),
    Bool(bool),
    Text(Option<&'a str>),
    Bytes(Option<&'a [u8]>),
    Time(Option<DateTime<Utc>>),
    /// Many rows at once. PostgreSQL gets a parameter for each column, as an array. SQLite gets
    /// one parameter: a JSON array of rows, with bytes in hexadecimal.
    ///
    /// In a frequent statement, write an array as `(SELECT $1::text[])`. If PostgreSQL sees that an
    /// array is short, it expects to gain by planning every run anew, which costs more than the run.
    Table(Vec<Column<'a>>),
}

pub enum Column<'a> {
    Int(Vec<i64>),
    Text(Vec<&'a str>),
    Bytes(Vec<&'a [u8]>),
    Time(Vec<Option<DateTime<Utc>>>),
    NullableInt(Vec<Option<i64>>),
    NullableText(Vec<Option<&'a str>>),
    NullableBytes(Vec<Option<&'a [u8]>>),
}

impl<'a> Arg<'a> {
    /// The arguments for `topic, key, headers, value`.
    pub(crate) fn record(record: &'a Record) -> [Self; 4] {
        [
            record.topic().into(),
            record.key().into(),
            record.headers().as_packed().into(),
            record.value().into(),
        ]
    }
}

macro_rules! args_from {
    ($($variant:ident($type:ty),)+) => {$(
        impl<'a> From<$type> for Arg<'a> {
            fn from(value: $type) -> Self {
                Self::$variant(value.into())
            }
        }
    )+};
}

args_from! {
    Int(i64),
    Int(Option<i64>),
    Bool(bool),
    Text(&'a str),
    Text(Option<&'a str>),
    Bytes(&'a [u8]),
    Bytes(Option<&'a [u8]>),
    Time(DateTime<Utc>),
    Time(Option<DateTime<Utc>>),
}

impl<'a> From<Column<'a>> for Arg<'a> {
    fn from(column: Column<'a>) -> Self {
        Self::Table(vec![column])
    }
}

/// In microseconds.
impl From<Duration> for Arg<'_> {
    fn from(time: Duration) -> Self {
        i64::try_from(time.as_micros()).unwrap_or(i64::MAX).into()
    }
}

impl From<usize> for Arg<'_> {
    fn from(count: usize) -> Self {
        i64::try_from(count).unwrap_or(i64::MAX).into()
    }
}

/// A row whose columns are read from left to right.
pub(crate) struct Row<Db: Database> {
    row: Db::Row,
    next: usize,
}

/// A type that a column can be read as.
pub(crate) trait Cell: Sized {
    fn read<Db: Database>(row: &Db::Row, index: usize) -> Result<Option<Self>, sqlx::Error>;
}

macro_rules! cells {
    ($($type:ty => $read:ident,)+) => {$(
        impl Cell for $type {
            fn read<Db: Database>(row: &Db::Row, index: usize) -> Result<Option<Self>, sqlx::Error> {
                Db::$read(row, index)
            }
        }
    )+};
}

cells! {
    i64 => int,
    bool => bool,
    String => text,
    Vec<u8> => bytes,
    Vec<i64> => ints,
    DateTime<Utc> => time,
    Vec<DateTime<Utc>> => times,
}

impl<Db: Database> Row<Db> {
    pub(crate) fn nullable<T: Cell>(&mut self) -> Result<Option<T>, Error> {
        self.next += 1;
        T::read::<Db>(&self.row, self.next - 1).map_err(fault)
    }

    pub(crate) fn get<T: Cell>(&mut self) -> Result<T, Error> {
        self.parse(Some)
    }

    /// Reads a column that holds only values which `parse` accepts.
    pub(crate) fn parse<T: Cell, U>(
        &mut self,
        parse: impl FnOnce(T) -> Option<U>,
    ) -> Result<U, Error> {
        self.nullable()?.and_then(parse).ok_or_else(|| {
            let column = sqlx::Row::columns(&self.row).get(self.next - 1);
            let column = column.map_or("?", sqlx::Column::name);
            let message = format!("a stored `{column}` holds what esp never writes there");
            Error::new(ErrorKind::Database, message)
        })
    }

    /// Reads a partition and an offset.
    pub(crate) fn position(&mut self) -> Result<Position, Error> {
        Ok(Position::new(
            self.parse(|n: i64| n.try_into().ok())?,
            self.get()?,
        ))
    }

    /// Reads a source and an id, which may be null.
    pub(crate) fn event(&mut self) -> Result<Option<EventRef>, Error> {
        let (source, id) = (self.nullable::<String>()?, self.nullable::<String>()?);
        Ok(source.zip(id).map(|(source, id)| EventRef::new(source, id)))
    }

    /// Reads `sequence_epoch, sequence`, which may be null.
    pub(crate) fn sequence(&mut self) -> Result<Option<Sequence>, Error> {
        let both = self.nullable()?.zip(self.nullable()?);
        Ok(both.map(|(epoch, number)| Sequence { epoch, number }))
    }

    /// Reads `topic, key, headers, value`.
    pub(crate) fn record(&mut self) -> Result<Record, Error> {
        let topic: String = self.get()?;
        self.record_on(topic.into())
    }

    /// Reads `key, headers, value`.
    pub(crate) fn record_on(&mut self, topic: Arc<str>) -> Result<Record, Error> {
        let key = self.nullable::<Vec<u8>>()?.map(Into::into);
        let headers = self.parse(Headers::from_packed)?;
        let value = self.nullable::<Vec<u8>>()?.map(Into::into);
        Ok(Record::new(topic, key, headers, value))
    }
}
