//! A producer that is replaced when it breaks.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use esp_core::transport::{Position, Record};
use esp_core::{Error, ErrorKind};
use tokio::time::{Instant, sleep_until};

use super::failure::Failure;
use super::producer::Producer;
use crate::client::{Blueprint, lock};

/// A cause that persists, such as a missing ACL, must not turn into a storm of new connections.
const RESTART_INTERVAL: Duration = Duration::from_secs(1);

pub(super) struct ProducerSlot {
    blueprint: Blueprint,
    current: Mutex<Option<Arc<Producer>>>,
    /// The earliest time for the next start. Whoever starts a producer holds the lock.
    next_start: tokio::sync::Mutex<Instant>,
}

impl ProducerSlot {
    pub(super) fn idle(blueprint: Blueprint) -> Self {
        Self {
            blueprint,
            current: Mutex::default(),
            next_start: Instant::now().into(),
        }
    }

    pub(super) fn started(blueprint: Blueprint) -> Result<Self, Error> {
        let producer = Producer::start(&blueprint)?;
        let slot = Self::idle(blueprint);
        *lock(&slot.current) = Some(producer);
        Ok(slot)
    }

    pub(super) async fn send(&self, record: &Record) -> Result<Position, Failure> {
        let producer = match self.working() {
            Some(producer) => producer,
            None => Box::pin(self.restart()).await?,
        };
        producer.send(record).await
    }

    fn working(&self) -> Option<Arc<Producer>> {
        let current = lock(&self.current).clone();
        current.filter(|producer| !producer.is_broken())
    }

    async fn restart(&self) -> Result<Arc<Producer>, Error> {
        let asked = Instant::now();
        let mut next_start = self.next_start.lock().await;
        if let Some(producer) = self.working() {
            return Ok(producer);
        }
        let failed = || Error::new(ErrorKind::Unavailable, "cannot restart the Kafka producer");
        // Callers that queued behind a failed attempt share its fate, or the last of a thousand
        // would wait a thousand intervals.
        if *next_start > asked + RESTART_INTERVAL {
            return Err(failed());
        }
        sleep_until(*next_start).await;

        let blueprint = self.blueprint.clone();
        let started = tokio::task::spawn_blocking(move || Producer::start(&blueprint)).await;
        *next_start = Instant::now() + RESTART_INTERVAL;
        // These settings worked before, so the cause is a passing one, such as a certificate that
        // is being replaced.
        let producer = started
            .map_err(|cause| failed().caused_by(cause))?
            .map_err(|cause| failed().caused_by(cause))?;
        *lock(&self.current) = Some(producer.clone());
        Ok(producer)
    }
}
