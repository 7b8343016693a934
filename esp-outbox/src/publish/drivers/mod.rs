//! Enqueueing and scheduling in a PostgreSQL transaction of another driver than sqlx.
//!
//! An [`Outbox`](crate::Outbox) gives a handle for each driver. Its calls run the outbox's own checks
//! and statements, and wake its relay. The relay and handlers stay on the sqlx pool, which must lead to
//! the same database and schema as your driver's connections.

#[cfg(feature = "diesel-2")]
mod diesel;
#[cfg(feature = "diesel-async-0-10")]
mod diesel_async;
#[cfg(feature = "diesel-2")]
mod diesel_query;
mod handle;
mod parameter;
#[cfg(feature = "sea-orm-2")]
mod sea_orm;
#[cfg(feature = "tokio-postgres-0-7")]
mod tokio_postgres;

#[cfg(feature = "diesel-2")]
pub use self::diesel::DieselOutbox;
#[cfg(feature = "diesel-async-0-10")]
pub use self::diesel_async::DieselAsyncOutbox;
#[cfg(feature = "sea-orm-2")]
pub use self::sea_orm::SeaOrmOutbox;
#[cfg(feature = "tokio-postgres-0-7")]
pub use self::tokio_postgres::TokioPostgresOutbox;
