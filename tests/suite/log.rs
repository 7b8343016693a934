//! Stand-ins for a transport, where a test needs exact control of what is sent or delivered.

use std::sync::{Arc, Mutex};

use async_trait::async_trait;
use esp_core::transport::{Delivery, Position, Progress, Publish, Receive, Record};
use esp_core::{Draft, Error};
use futures_util::{FutureExt, StreamExt, future, stream};

use crate::wait::within;

/// The records of a draft, newest major first.
pub async fn records_of<E>(draft: Draft<E>) -> Vec<Record> {
    draft.seal().await.unwrap().records
}

pub async fn record_of<E>(draft: Draft<E>) -> Record {
    let [record] = records_of(draft).await.try_into().unwrap();
    record
}

/// Delivers `records` all at once from one partition, and returns when each is finished.
pub async fn deliver(consumer: &impl Receive, records: impl IntoIterator<Item = Record>) {
    let finished = Arc::new(Finished::default());
    let deliveries: Vec<_> = (records.into_iter().zip(0..))
        .map(|(record, offset)| Delivery::new(record, Position::new(0, offset), finished.clone()))
        .collect();
    let offsets: Vec<_> = (0..deliveries.len() as i64).collect();
    let receiving = consumer.receive(stream::iter(deliveries).boxed(), future::pending().boxed());
    within("the deliveries", receiving).await.unwrap();

    let mut finished = finished.0.lock().unwrap().clone();
    finished.sort();
    assert_eq!(finished, offsets, "each delivery is finished once");
}

#[derive(Default)]
struct Finished(Mutex<Vec<i64>>);

impl Progress for Finished {
    fn finish(&self, offset: i64) {
        self.0.lock().unwrap().push(offset);
    }

    fn is_revoked(&self) -> bool {
        false
    }
}

/// What a [`Tampering`] publisher does with one record.
pub enum Fate {
    Pass,
    Fail(Error),
    /// It reaches the broker, but the answer is lost.
    PassThenFail(Error),
}

/// Injects errors in front of a real publisher.
pub struct Tampering<P, F>(pub P, pub F);

#[async_trait]
impl<P: Publish, F: Fn(&Record) -> Fate + Send + Sync + 'static> Publish for Tampering<P, F> {
    async fn publish(&self, record: &Record) -> Result<Position, Error> {
        match self.1(record) {
            Fate::Pass => self.0.publish(record).await,
            Fate::Fail(error) => Err(error),
            Fate::PassThenFail(error) => self.0.publish(record).await.and(Err(error)),
        }
    }
}
