//! The seam between logic, which is written once, and the two databases.
//!
//! A statement is a [`Sql`] constant beside the logic that uses it. Users' text only ever reaches
//! the database as a bound [`Arg`].

mod abandoned;
mod arg;
mod callers;
mod driver;
mod fault;
mod pooled;
#[cfg(feature = "postgres")]
mod postgres;
mod row;
mod server;
mod session;
mod sql;
#[cfg(feature = "sqlite")]
mod sqlite;
mod timeout;

pub(crate) use arg::{Arg, Column};
pub(crate) use callers::{CallersTransaction, OnSqlx};
pub use driver::Database;
pub(crate) use driver::Dialect;
#[cfg(any(feature = "postgres", feature = "sqlite"))]
pub(crate) use driver::Driver;
#[cfg(any(feature = "diesel-2", feature = "tokio-postgres-0-7"))]
pub(crate) use fault::by_sqlstate;
#[cfg(any(
    feature = "diesel-2",
    feature = "sea-orm-2",
    feature = "tokio-postgres-0-7"
))]
pub(crate) use fault::fault_of_kind;
pub(crate) use fault::{classify, fault};
pub(crate) use pooled::{Planning, SqlBySize, sql_by_size};
pub(crate) use row::Row;
pub(crate) use server::{advisory_lock, lock_for_index_scans, now, server_start};
pub(crate) use session::{Session, Tx};
pub(crate) use sql::{Sql, fragment, sql};
pub(crate) use timeout::with_timeout;
