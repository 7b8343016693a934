//! Reading the records of rows that were listed.

use std::sync::Arc;

use esp_core::Error;
use esp_core::transport::Record;

use super::reader::Reader;
use crate::publish::outbox::by_id::{self, RowKey};
use crate::store::database::{Database, Planning};

/// A row whose record is wanted.
pub(super) struct Wanted {
    pub(super) key: RowKey,
    pub(super) lane: i64,
    pub(super) topic: Arc<str>,
    /// Stays empty if the row has gone, or could not be read.
    pub(super) record: Option<Record>,
}

/// Fills in the records of `page`, which it returns in id order.
pub(super) async fn read<Db: Database>(
    reader: Arc<Reader<Db>>,
    plan: Planning,
    mut page: Vec<Wanted>,
) -> (Vec<Wanted>, Result<(), Error>) {
    page.sort_unstable_by_key(|row| row.key.id);
    let ids = [by_id::runs(&Vec::from_iter(page.iter().map(|row| row.key)))];
    let read = reader.list(by_id::READ.pick(plan), plan, &ids, |mut row| {
        let key = RowKey::read(&mut row)?;
        let first = page.partition_point(|wanted| wanted.key.id < key.id);
        let mut with_its_id = (page.iter_mut().skip(first)).take_while(|it| it.key.id == key.id);
        if let Some(wanted) = with_its_id.find(|wanted| wanted.key == key) {
            wanted.record = Some(row.record_on(Arc::clone(&wanted.topic))?);
        }
        Ok(())
    });
    let outcome = read.await.map(drop);
    (page, outcome)
}
