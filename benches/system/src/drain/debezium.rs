//! Debezium's side of a drain.

use anyhow::Result;

use super::Drain;
use crate::debezium::{Connector, insert_all, worker_megabytes};
use crate::orders::in_bulk;
use crate::rounds::Sample;
use crate::store::Store;

pub(super) async fn drain(drain: &Drain<'_>) -> Result<Sample> {
    let store: Store = Store::create().await?;
    let connector = Connector::start(&store, &[]).await?;
    connector.stop().await?;

    for numbers in in_bulk(drain.events) {
        insert_all(store.pool(), &drain.orders.records(numbers).await?).await?;
    }
    store.settle().await?;
    connector.resume().await?;
    drain.topics.await_records(drain.events).await?;

    connector.remove().await?;
    store.remove().await?;
    // From its first record, because resuming takes a second or so.
    let span = drain.verify().await?;
    Ok(Sample {
        megabytes: worker_megabytes()?,
        ..Sample::rate(drain.events, span.last.duration_since(span.first)?)
    })
}
