//! Reading the records of rows that were listed.

use std::sync::Arc;

use esp_core::Error;
use esp_core::transport::Record;
use sqlx::Pool;

use crate::database::{Database, Plan};
use crate::outbox::by_id;

/// A row whose record is wanted.
pub(super) struct Wanted {
    pub(super) id: i64,
    pub(super) lane: i64,
    pub(super) topic: Arc<str>,
    /// Stays empty if the row has gone, or could not be read.
    pub(super) record: Option<Record>,
}

/// Fills in the records of `page`, which it returns in id order.
pub(super) async fn read<Db: Database>(
    pool: Pool<Db>,
    plan: Plan,
    mut page: Vec<Wanted>,
) -> (Vec<Wanted>, Result<(), Error>) {
    page.sort_unstable_by_key(|row| row.id);
    let ids = [by_id::runs(page.iter().map(|row| row.id).collect())];
    let read = by_id::READ.list_with(plan, &pool, &ids, |mut row| {
        let (id, lane): (i64, i64) = (row.get()?, row.get()?);
        let place = page.binary_search_by_key(&id, |wanted| wanted.id);
        // After a failover that lost commits, an id can have gone to another subject's row.
        if let Some(wanted) = place.ok().and_then(|place| page.get_mut(place))
            && wanted.lane == lane
        {
            wanted.record = Some(row.record_on(Arc::clone(&wanted.topic))?);
        }
        Ok(())
    });
    let outcome = read.await.map(drop);
    (page, outcome)
}
