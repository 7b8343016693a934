//! The rows that a statement gives.

use std::sync::Arc;

use chrono::{DateTime, Utc};
use esp_core::__private::Sequence;
use esp_core::transport::{Headers, Position, Record};
use esp_core::{Error, ErrorKind, EventRef};

use super::{Database, fault};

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
    pub(super) fn new(row: Db::Row) -> Self {
        Self { row, next: 0 }
    }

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
