//! One running replica's row.

use std::convert::Infallible;
use std::time::{Duration, Instant};

use chrono::{DateTime, Utc};
use esp_core::Error;
use tokio::time::{sleep, timeout};

use super::LEASE;
use crate::backoff::Backoff;
use crate::consume::consumer::ConsumerState;
use crate::store::database::{Arg, Database, Sql, sql};

const LOOK_INTERVAL: Duration = Duration::from_secs(1);
/// The row is written this often, and whenever it has changed.
const RENEW_INTERVAL: Duration = Duration::from_secs(5);

pub(in crate::consume::consumer) struct Presence<'a, Db: Database> {
    consumer: &'a ConsumerState<Db>,
    replica: String,
    written: Option<(Instant, Entry)>,
    /// Since when it has reached the database with no break, and under which start.
    contact: Option<(Instant, i64)>,
    has_lost_contact: bool,
}

#[derive(PartialEq)]
struct Entry {
    server_start: i64,
    is_writing: bool,
    longest_pause: Option<(DateTime<Utc>, String)>,
}

impl<'a, Db: Database> Presence<'a, Db> {
    pub(in crate::consume::consumer) fn new(consumer: &'a ConsumerState<Db>) -> Self {
        Self {
            consumer,
            replica: uuid::Uuid::now_v7().to_string(),
            written: None,
            contact: None,
            has_lost_contact: false,
        }
    }

    /// Returns once the other replicas can see this one, however long the database takes.
    pub(in crate::consume::consumer) async fn join(&mut self) {
        let mut failures = 0_u32;
        while let Err(error) = self.look().await {
            let consumer = &self.consumer.name;
            tracing::warn!(consumer, "the consumer cannot start yet: {error:#}");
            failures = failures.saturating_add(1);
            sleep(Backoff::OUTAGE.after(failures)).await;
        }
    }

    pub(in crate::consume::consumer) async fn keep(&mut self) -> Infallible {
        loop {
            sleep(LOOK_INTERVAL).await;
            if let Err(error) = self.look().await {
                tracing::debug!("cannot tell the other replicas that this one runs: {error:#}");
            }
        }
    }

    pub(in crate::consume::consumer) async fn leave(self) {
        const LEAVE: Sql = sql!("DELETE FROM esp_replicas WHERE consumer = $1 AND replica = $2");
        let args = [&*self.consumer.name, &self.replica].map(Into::into);
        let left = timeout(
            Duration::from_secs(2),
            LEAVE.apply(self.consumer.outbox.pool(), &args),
        );
        if !matches!(left.await, Ok(Ok(()))) {
            tracing::debug!(
                "the other replicas learn that this one has stopped when its lease ends"
            );
        }
    }

    async fn look(&mut self) -> Result<(), Error> {
        let looked = self.update().await;
        if looked.is_err() {
            (self.contact, self.has_lost_contact) = (None, true);
        }
        looked
    }

    async fn update(&mut self) -> Result<(), Error> {
        let consumer = self.consumer;
        let now = consumer.read_replicas().await?;
        self.contact
            .take_if(|(_, server_start)| *server_start != now);
        self.contact.get_or_insert((Instant::now(), now));

        let entry = |server_start, is_writing| Entry {
            server_start,
            is_writing,
            longest_pause: consumer.pauses.longest(),
        };
        let last = self.written.as_ref().map(|(_, last)| last.server_start);
        let behind = last.filter(|last| *last != now && !consumer.gates.is_empty());
        if let Some(last) = behind {
            self.write_if_due(entry(last, true)).await?;
        }
        let mut is_done = true;
        for gate in &consumer.gates {
            if let Err(error) = gate.write_back(now).await {
                tracing::warn!(
                    action = gate.action(),
                    "cannot yet write back its calls: {error:#}"
                );
                is_done = false;
            }
        }
        if (is_done || behind.is_none()) && self.write_if_due(entry(now, false)).await? {
            self.remove_silent(now).await?;
        }
        Ok(())
    }

    /// Says whether it was due.
    async fn write_if_due(&mut self, entry: Entry) -> Result<bool, Error> {
        let is_current =
            |(at, last): &(Instant, Entry)| *last == entry && at.elapsed() < RENEW_INTERVAL;
        if self.written.as_ref().is_some_and(is_current) {
            return Ok(false);
        }
        self.write(&entry).await?;
        self.written = Some((Instant::now(), entry));
        Ok(true)
    }

    async fn write(&self, entry: &Entry) -> Result<(), Error> {
        const WRITE: Sql = sql!(
            "INSERT INTO esp_replicas (consumer, replica, event_types, server_start, paused_since, paused_on, is_writing, expires_at)"
            "VALUES ($1, $2, $3, $4, $5, $6, $8," NOW "+" (DURATION "$7") ")"
            "ON CONFLICT (consumer, replica) DO UPDATE SET server_start = excluded.server_start, is_writing = excluded.is_writing,"
            "paused_since = excluded.paused_since, paused_on = excluded.paused_on, expires_at = excluded.expires_at"
        );
        let types =
            Vec::from_iter(self.consumer.handled_types.iter().map(String::as_str)).join("\n");
        let (since, paused_on) = (entry.longest_pause.as_ref())
            .map(|(since, on)| (*since, &**on))
            .unzip();
        let args: [Arg<'_>; 8] = [
            self.consumer.name.as_str().into(),
            self.replica.as_str().into(),
            types.as_str().into(),
            entry.server_start.into(),
            since.into(),
            paused_on.into(),
            LEASE.into(),
            entry.is_writing.into(),
        ];
        WRITE.apply(self.consumer.outbox.pool(), &args).await
    }

    /// A lease also runs out when the database is away. So after an outage or a new start, the
    /// other replicas get a whole lease in which to come back.
    async fn remove_silent(&self, server_start: i64) -> Result<(), Error> {
        const REMOVE: Sql = sql!(
            "DELETE FROM esp_replicas WHERE consumer = $1 AND expires_at <=" NOW "AND ($2 OR server_start = $3)"
        );
        let has_waited = self
            .contact
            .is_some_and(|(since, _)| since.elapsed() >= LEASE);
        if self.has_lost_contact && !has_waited {
            return Ok(());
        }
        let args = [
            self.consumer.name.as_str().into(),
            has_waited.into(),
            server_start.into(),
        ];
        REMOVE.apply(self.consumer.outbox.pool(), &args).await
    }
}
