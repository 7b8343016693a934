//! Typed reading of the changes that Debezium captures from PostgreSQL or MySQL, in JSON with or
//! without a schema, or in Avro.
//!
//! Implement [`Table`] for a row type. A handler then takes `&Foreign<Change<YourRow>>`, behind the
//! same inbox as any other, and a translator forms governed events from it.
//!
//! ```
//! # include!(concat!(env!("CARGO_MANIFEST_DIR"), "/../tests/doctests.rs"));
//! # #[tokio::main] async fn main() -> Done {
//! # let (mut sandbox, outbox, deployment) = sandbox().await?;
//! use esp_cdc::{Change, Operation, Row, Table};
//!
//! struct Account {
//!     cents: i64,
//! }
//!
//! impl Table for Account {
//!     type Key = i64;
//!     const TOPIC: &str = "core.public.accounts";
//!
//!     fn key(key: &Row<'_>) -> Result<i64, Error> {
//!         key.get("id")
//!     }
//!
//!     fn read(row: &Row<'_>) -> Result<Self, Error> {
//!         Ok(Self { cents: row.get("cents")? })
//!     }
//! }
//!
//! async fn copy(change: &Foreign<Change<Account>>, mut cx: Projection<'_, Sqlite>) -> Result<(), HandlerError> {
//!     if let Operation::Insert { row, .. } = change.data().operation() {
//!         sqlx::query("INSERT INTO invoices VALUES ($1)").bind(row.cents).execute(cx.db()).await?;
//!     }
//!     Ok(())
//! }
//!
//! sandbox.add(&Consumer::builder("copy", &outbox, &deployment).project(copy).build()?);
//! let change = r#"{"op": "c", "after": {"id": 7, "cents": 250}, "source": {"connector": "postgresql", "ts_ms": 1, "lsn": 9}}"#;
//! let record = transport::Record::new(Account::TOPIC, Some(r#"{"id": 7}"#.into()), Default::default(), Some(change.into()));
//! sandbox.given_records([record]).await?;
//! assert_eq!(invoices(&outbox).await?, [250]);
//! # Ok(()) }
//! ```

mod change;
mod column;
mod document;
mod encoding;
mod key;
mod row;
mod source;
mod table;
mod toast;
mod unpack;

pub use change::{Change, Operation};
pub use column::{FromColumn, Raw};
pub use encoding::Encoding;
pub use row::Row;
pub use table::Table;
pub use toast::Toasted;
