//! Running the relay, and each consumer, for just as long as it has work.

use std::collections::HashSet;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::time::Duration;

use esp_core::Error;
use esp_core::transport::{Delivery, Progress, Receive};
use esp_outbox::{Consumer, Database, DeadLetter, Outbox, Page};
use futures_util::{FutureExt, StreamExt, future, stream};

use super::log::Log;

/// Neither the relay nor a consumer signals that its database has nothing left for it.
async fn until<F: Future<Output = Result<bool, Error>>>(
    is_so: impl Fn() -> F,
) -> Result<(), Error> {
    while !is_so().await? {
        tokio::time::sleep(Duration::from_millis(1)).await;
    }
    Ok(())
}

pub(super) async fn relay<Db: Database>(outbox: &Outbox<Db>, log: &Arc<Log>) -> Result<(), Error> {
    let is_drained = || async { Ok(outbox.status().await?.pending.is_empty()) };
    let mut drained = Ok(());
    if !is_drained().await? {
        let draining = async { drained = until(is_drained).await };
        outbox.relay(Arc::clone(log)).run(draining).await;
    }
    drained
}

/// A consumer, and its place in the log.
pub(super) struct Reader<Db: Database> {
    pub(super) consumer: Consumer<Db>,
    pub(super) is_busy: bool,
    next: usize,
    /// The dead letters from before this settling: each one's id, and whether it was waiting to run.
    known: HashSet<(i64, bool)>,
}

struct Unfinished(AtomicUsize);

impl Progress for Unfinished {
    fn finish(&self, _: i64) {
        self.0.fetch_sub(1, SeqCst);
    }

    fn is_revoked(&self) -> bool {
        false
    }
}

impl<Db: Database> Reader<Db> {
    pub(super) fn new(consumer: &Consumer<Db>) -> Self {
        consumer.hurry();
        Self {
            consumer: consumer.clone(),
            is_busy: false,
            next: 0,
            known: HashSet::new(),
        }
    }

    pub(super) fn rewind(&mut self) {
        self.next = 0;
    }

    /// Says whether there was anything to do.
    pub(super) async fn catch_up(&mut self, log: &Arc<Log>) -> Result<bool, Error> {
        let (end, consumer) = (log.len(), &self.consumer);
        let records = log.of_topics(&consumer.topics(), self.next);
        if records.is_empty() && !consumer.has_due_letters().await? {
            return Ok(false);
        }
        consumer.read_ahead_in(&(Arc::clone(log) as _));
        let unfinished = Arc::new(Unfinished(records.len().into()));
        let deliveries = records
            .into_iter()
            .map(|(position, record)| Delivery::new(record, position, unfinished.clone()));
        // The stream stays open, for a delivery may make a dead letter due.
        let deliveries = stream::iter(Vec::from_iter(deliveries)).chain(stream::pending());
        let (stop, stopped) = tokio::sync::oneshot::channel::<()>();
        let watching = async {
            let _stop = stop;
            until(|| async {
                Ok(unfinished.0.load(SeqCst) == 0 && !consumer.has_due_letters().await?)
            })
            .await
        };
        self.is_busy = true;
        future::try_join(
            consumer.receive(deliveries.boxed(), stopped.map(drop).boxed()),
            watching,
        )
        .await?;
        (self.is_busy, self.next) = (false, end);
        Ok(true)
    }

    pub(super) async fn note_letters(&mut self, outbox: &Outbox<Db>) -> Result<(), Error> {
        self.known = self
            .letters(outbox)
            .await?
            .iter()
            .map(|it| (it.id, it.waiting))
            .collect();
        Ok(())
    }

    /// Those that were stored since, or that were tried again and failed.
    pub(super) async fn new_letters(&self, outbox: &Outbox<Db>) -> Result<Vec<DeadLetter>, Error> {
        let mut letters = self.letters(outbox).await?;
        letters.retain(|it| !self.known.contains(&(it.id, it.waiting)));
        Ok(letters)
    }

    async fn letters(&self, outbox: &Outbox<Db>) -> Result<Vec<DeadLetter>, Error> {
        outbox
            .dead_letters(self.consumer.group(), Page::first(usize::MAX))
            .await
    }
}
