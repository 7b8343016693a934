//! Statements, in a form that serves both databases.

use esp_core::Error;

use super::{Arg, Database, Dialect, Row, fault, with_timeout};

/// One statement, in each dialect.
pub(crate) struct Sql {
    pub(crate) postgres: &'static str,
    pub(crate) sqlite: &'static str,
    /// Does what `postgres` does, under the comment by which [`abandoned`](super::abandoned) finds it.
    /// Only a statement that runs under our time-out may be sent in this form.
    pub(crate) marked: &'static str,
}

/// Writes a [`Sql`], either once for each dialect or as one list of parts. Among the parts, `NOW`
/// is the database's running clock, `SERVER_START` is [that number](super::server_start),
/// `[postgres | sqlite]` differs by dialect, `(IN "$1")` tests for membership in a
/// [table](Arg::Table) of one column, `(DURATION "$1")` is an argument that can be added to a time,
/// and any other name is a [`fragment`].
macro_rules! sql {
    (postgres: $postgres:expr, sqlite: $sqlite:expr $(,)?) => {
        Sql { postgres: $postgres, sqlite: $sqlite, marked: concat!(sql!(@mark), $postgres) }
    };
    (@mark) => { "/* esp */ " };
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
    (@postgres (DURATION $micros:literal)) => { concat!($micros, " * interval '1 microsecond'") };
    (@sqlite (DURATION $micros:literal)) => { $micros };
    (@postgres [$postgres:literal | $sqlite:literal]) => { $postgres };
    (@sqlite [$postgres:literal | $sqlite:literal]) => { $sqlite };
    (@$dialect:ident $text:literal) => { $text };
    (@$dialect:ident $fragment:ident) => { $fragment!($dialect) };
    ($($part:tt)+) => {
        sql! {
            postgres: concat!($(sql!(@postgres $part), " "),+),
            sqlite: concat!($(sql!(@sqlite $part), " "),+),
        }
    };
}
pub(crate) use sql;

/// Names a run of [`sql`]'s parts that several statements share.
macro_rules! fragment {
    ($name:ident = $($part:tt)+) => {
        macro_rules! $name {
            (postgres) => { concat!($(sql!(@postgres $part), " "),+) };
            (sqlite) => { concat!($(sql!(@sqlite $part), " "),+) };
        }
    };
}
pub(crate) use fragment;

impl Sql {
    pub(crate) fn text<Db: Database>(&self) -> &'static str {
        match Db::DIALECT {
            Dialect::Postgres => self.postgres,
            Dialect::Sqlite => self.sqlite,
        }
    }

    fn timed_text<Db: Database>(&self) -> &'static str {
        match Db::DIALECT {
            Dialect::Postgres => self.marked,
            Dialect::Sqlite => self.sqlite,
        }
    }

    pub(crate) async fn rows<Db: Database>(
        &self,
        conn: &mut Db::Connection,
        args: &[Arg<'_>],
    ) -> Result<Vec<Row<Db>>, Error> {
        let rows = with_timeout(Db::fetch(conn, self.timed_text::<Db>(), args)).await?;
        Ok(rows.into_iter().map(Row::new).collect())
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

    /// For a statement that SQLite has no need of.
    pub(crate) async fn run_on_postgres<Db: Database>(
        &self,
        conn: &mut Db::Connection,
        args: &[Arg<'_>],
    ) -> Result<(), Error> {
        match Db::DIALECT {
            Dialect::Postgres => self.run::<Db>(conn, args).await,
            Dialect::Sqlite => Ok(()),
        }
    }

    /// Runs several statements that have no arguments, in one round trip.
    pub(crate) async fn run_script<Db: Database>(
        &self,
        conn: &mut Db::Connection,
    ) -> Result<(), Error> {
        with_timeout(Db::script(conn, self.timed_text::<Db>())).await
    }
}
