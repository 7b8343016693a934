//! Reading Debezium's changes.

mod columns;
mod connector;
mod debezium;
mod records;
