//! Every topic's records, in one order. Each topic has one partition.

use std::collections::HashMap;
use std::sync::{Mutex, MutexGuard, PoisonError};

use async_trait::async_trait;
use esp_core::transport::{Bounds, Excerpt, History, Position, Publish, Record};
use esp_core::{Error, ErrorKind};
use futures_util::{StreamExt, stream};

#[derive(Default)]
pub(super) struct Log(Mutex<Entries>);

#[derive(Default)]
struct Entries {
    records: Vec<(Position, Record)>,
    ends: HashMap<String, i64>,
    /// What was published, as opposed to given, and has yet to be reported.
    news: Vec<(Position, Record)>,
}

impl Log {
    pub(super) fn append(&self, record: Record) -> Position {
        let mut entries = self.entries();
        let end = entries.ends.entry(record.topic().into()).or_default();
        let position = Position::new(0, *end);
        *end += 1;
        entries.records.push((position, record));
        position
    }

    pub(super) fn len(&self) -> usize {
        self.entries().records.len()
    }

    pub(super) fn take_news(&self) -> Vec<(Position, Record)> {
        std::mem::take(&mut self.entries().news)
    }

    pub(super) fn of_topics(&self, topics: &[String], start: usize) -> Vec<(Position, Record)> {
        let mut records = Vec::from_iter(self.entries().records.iter().skip(start).cloned());
        records.retain(|(_, record)| topics.iter().any(|topic| topic == record.topic()));
        records
    }

    pub(super) fn excerpt(&self, topics: &[String], bounds: &Bounds) -> Result<Excerpt, Error> {
        if *bounds != Bounds::All {
            let message = "a sandbox replays only `Range::all()`";
            return Err(Error::new(ErrorKind::Invalid, message));
        }
        let records = self.of_topics(topics, 0);
        let count = records.len() as u64;
        Ok(Excerpt::new(
            stream::iter(records).map(Ok).boxed(),
            count,
            Vec::new(),
        ))
    }

    fn entries(&self) -> MutexGuard<'_, Entries> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

#[async_trait]
impl History for Log {
    async fn read(&self, topics: &[String], bounds: &Bounds) -> Result<Excerpt, Error> {
        self.excerpt(topics, bounds)
    }
}

#[async_trait]
impl Publish for Log {
    async fn publish(&self, record: &Record) -> Result<Position, Error> {
        esp_core::__private::refuse_in_replay()?;
        let position = self.append(record.clone());
        self.entries().news.push((position, record.clone()));
        Ok(position)
    }
}
