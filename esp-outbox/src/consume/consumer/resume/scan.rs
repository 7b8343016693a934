//! Reading what the group has passed and the database has not, to see whether anything is missing.

use std::collections::{BTreeMap, HashMap};
use std::ops::Range;
use std::time::Instant;

use esp_core::__private::{Identity, Unopened};
use esp_core::Error;
use esp_core::transport::{Bounds, History, Position, Record};
use futures_util::StreamExt;

use super::decide::Findings;
use crate::consume::consumer::replicas::HandledBy;
use crate::consume::consumer::{ConsumerState, inbox};
use crate::consume::handler::Erased;
use crate::consume::patience;
use crate::store::database::Database;
use crate::store::page::Page;

/// Passes each ruling with no inbox mark to its gate, which puts it in doubt.
pub(super) struct Scan<'a, Db: Database> {
    consumer: &'a ConsumerState<Db>,
    began: Instant,
    /// By topic and partition.
    pub(super) findings: HashMap<(String, i32), Findings>,
    /// How many executions each action now has in doubt.
    pub(super) doubted: BTreeMap<&'static str, usize>,
}

impl<'a, Db: Database> Scan<'a, Db> {
    pub(super) fn new(consumer: &'a ConsumerState<Db>) -> Self {
        Self {
            consumer,
            began: Instant::now(),
            findings: HashMap::new(),
            doubted: BTreeMap::new(),
        }
    }

    pub(super) async fn read(
        &mut self,
        log: &dyn History,
        spans: Vec<(String, i32, Range<i64>)>,
    ) -> Result<(), Error> {
        if spans.is_empty() {
            return Ok(());
        }
        tracing::info!(
            consumer = self.consumer.name,
            "comparing the inbox with the offsets {spans:?}"
        );
        let (topics, count) = (
            Vec::from_iter(spans.iter().map(|span| span.0.clone())),
            spans.len(),
        );
        let excerpt = log.read(&topics, &Bounds::Surviving(spans)).await?;
        for partition in excerpt.cut_short {
            self.findings.entry(partition).or_default().is_cut_short = true;
        }
        let mut batches = excerpt.records.ready_chunks(500);
        while let Some(batch) = batches.next().await {
            self.compare(batch.into_iter().collect::<Result<_, _>>()?)
                .await?;
            let with_a_loss = self
                .findings
                .values()
                .filter(|it| it.first_unmarked.is_some());
            if self.consumer.gates.is_empty() && with_a_loss.count() == count {
                break;
            }
        }
        Ok(())
    }

    /// A dead letter that the database has may have been redriven in the time that it forgot.
    pub(super) async fn doubt_dead_letters(&mut self) -> Result<(), Error> {
        let (consumer, mut page) = (self.consumer, Page::first(50));
        loop {
            let letters = consumer.outbox.dead_letters(&consumer.name, page).await?;
            let Some(last) = letters.last() else {
                return Ok(());
            };
            page = page.after(last.id);
            for letter in letters {
                if let Some((_, Some(route))) = self.open(&letter.record, letter.position).await?
                    && consumer.handlers[route].calls_outside()
                {
                    self.doubt(route, &letter.record).await?;
                }
            }
        }
    }

    async fn compare(&mut self, records: Vec<(Position, Record)>) -> Result<(), Error> {
        let mut genuine = Vec::new();
        for (position, record) in &records {
            let opened = self.open(record, *position).await?;
            genuine.extend(opened.map(|(identity, route)| (position, record, identity, route)));
            tokio::task::coop::consume_budget().await;
        }
        let (pool, name) = (self.consumer.outbox.pool(), &self.consumer.name);
        let events = Vec::from_iter(genuine.iter().map(|it| &it.2));
        let unmarked = inbox::unmarked(pool, name, &events).await?;
        for (position, record, identity, route) in &genuine {
            let found = (self
                .findings
                .entry((record.topic().into(), position.partition())))
            .or_default();
            if !unmarked.contains(&identity.event) {
                found.follows_marked |= found.first_unmarked.is_none();
                continue;
            }
            found.first_unmarked.get_or_insert(position.offset());
            if let Some(route) = route {
                self.doubt(*route, record).await?;
            }
        }
        Ok(())
    }

    /// The identity of a record that leaves an inbox mark, and its handler's route if it has one here.
    async fn open(
        &self,
        record: &Record,
        position: Position,
    ) -> Result<Option<(Identity, Option<usize>)>, Error> {
        let consumer = self.consumer;
        let open = || consumer.opener.open(record, position);
        let unopened = match patience::open(open, self.began, consumer.tuning.schema_wait).await {
            Ok(opened) => return Ok(Some((opened.identity, Some(opened.route)))),
            Err(Unopened::Skipped) => match consumer.handler_of(record, self.began).await {
                Ok(HandledBy::Elsewhere(identity)) => return Ok(identity.map(|it| (it, None))),
                Ok(HandledBy::Nobody) => return Ok(None),
                Err(unopened) => unopened,
            },
            Err(unopened) => unopened,
        };
        match unopened {
            Unopened::Unreadable(identity, _) => Ok(Some((*identity, None))),
            other => other.into_refusal().map(|_| None),
        }
    }

    async fn doubt(&mut self, route: usize, record: &Record) -> Result<(), Error> {
        if let Erased::Execution { gate, .. } = &self.consumer.handlers[route]
            && gate.doubt(record).await?
        {
            *self.doubted.entry(gate.action()).or_default() += 1;
        }
        Ok(())
    }
}
