//! Reading Debezium's changes.

mod columns;
mod connector;
mod debezium;
mod publication;
mod records;
