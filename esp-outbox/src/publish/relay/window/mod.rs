//! What the relay has in hand, and so what it may read, send and settle next. There is no I/O here.

mod admit;
mod lane;
mod load;
#[cfg(test)]
mod tests;
mod topic;

use std::collections::{BTreeMap, HashMap, HashSet, VecDeque};
use std::sync::Arc;

use esp_core::transport::Record;
use esp_core::{Error, ErrorKind};
use tokio::time::Instant;

use self::lane::SubjectRows;
use self::load::Load;
use self::topic::Topic;
use super::leases::{Shards, shard_of};
use super::page::Wanted;
use super::settle::Settlement;
use crate::publish::outbox::by_id::RowKey;
use crate::publish::outbox::receipts::Acknowledged;

/// One read of records.
const PAGE: Load = Load::new(500, 4);
/// This many listed rows last until the next listing has come.
const STOCK: usize = 8000;
const MOST_READ: Load = Load::new(32_000, 48);

/// What a listing may show that is no longer so.
#[derive(Default)]
struct Stale {
    /// Rows that were deleted.
    keys: HashSet<RowKey>,
    /// Subjects of which a row may have been parked.
    lanes: HashSet<i64>,
}

struct Subject {
    lane: SubjectRows,
    /// An index into the topics.
    topic: usize,
}

#[derive(Default)]
pub(super) struct Window {
    subjects: HashMap<i64, Subject>,
    /// How many subjects each shard has in hand.
    per_shard: BTreeMap<i64, usize>,
    /// A service has few topics.
    topics: Vec<Topic>,
    /// The lanes that can send. One may have ceased to.
    ready: VecDeque<i64>,
    /// The rows that are done, in the order in which they were.
    unsettled: Settlement,
    /// Whether a row that was listed is not in hand, so that a listing is needed to get it.
    lacks_rows: bool,
    /// Whether one was passed over only because the listing was out of date.
    missed_rows: bool,
    /// Kept while a listing is under way.
    stale: Option<Stale>,
}

impl Window {
    pub(super) fn is_empty(&self) -> bool {
        self.subjects.is_empty()
    }

    pub(super) fn shards(&self) -> Shards {
        let busy = self.per_shard.iter().filter(|(_, lanes)| **lanes > 0);
        busy.map(|(shard, _)| *shard).collect()
    }

    /// Whether it should list again now, for rows that it knows to be there.
    pub(super) fn runs_low(&self) -> bool {
        self.missed_rows || (self.lacks_rows && self.topics.iter().any(Topic::runs_low))
    }

    /// Whether it has work for a good while.
    pub(super) fn is_stocked(&self) -> bool {
        self.topics.iter().map(Topic::waiting).sum::<usize>() >= STOCK
    }

    pub(super) fn next_end_of_rest(&self) -> Option<Instant> {
        self.topics
            .iter()
            .filter_map(|topic| topic.rests_until)
            .min()
    }

    /// Says whether a topic may be tried again that could not before.
    pub(super) fn end_rests(&mut self, now: Instant) -> bool {
        let topics = self.topics.iter_mut();
        let ended = topics.filter_map(|topic| topic.rests_until.take_if(|until| *until <= now));
        ended.count() > 0
    }

    pub(super) fn topics_not_to_visit(&self, now: Instant) -> Vec<Arc<str>> {
        let skipped = self.topics.iter().filter(|t| !t.is_worth_a_visit(now));
        skipped.map(|topic| Arc::clone(&topic.name)).collect()
    }

    /// The rows whose records should be read next. Pages must be [received](Self::receive) in this order.
    pub(super) fn ask(&mut self, now: Instant) -> Vec<Wanted> {
        let (mut page, topics) = (Vec::new(), || self.topics.iter());
        if topics().map(|t| t.read).sum::<Load>().reaches(MOST_READ) {
            return page;
        }
        let share = PAGE.share(topics().filter(|topic| topic.may_read(now)).count());
        let topics = self.topics.iter_mut().enumerate();
        for (index, topic) in topics.filter(|(_, topic)| topic.may_read(now)) {
            let mut asked = Load::default();
            while !asked.reaches(share)
                && let Some(lane) = topic.wanting.pop_front()
            {
                let subject = self.subjects.get_mut(&lane);
                if let Some(subject) = subject.filter(|s| s.topic == index)
                    && let Some((key, size)) = subject.lane.ask()
                {
                    topic
                        .wanting
                        .extend(subject.lane.wants_records().then_some(lane));
                    asked += Load::of_row(size);
                    let (topic, record) = (Arc::clone(&topic.name), None);
                    page.push(Wanted {
                        key,
                        lane,
                        topic,
                        record,
                    });
                }
            }
            topic.read += asked;
        }
        page
    }

    /// Takes a page in id order. A row that has gone may be parked, so its subject stops there.
    pub(super) fn receive(&mut self, page: Vec<Wanted>) {
        for row in page {
            let subject = self.subjects.get_mut(&row.lane);
            let Some(Subject { lane, .. }) = subject.filter(|s| s.lane.awaits(row.key)) else {
                continue;
            };
            let Some(record) = row.record else {
                self.cut(row.lane, true);
                continue;
            };
            let could_send = lane.can_send();
            lane.receive(record);
            if !could_send && lane.can_send() {
                self.ready.push_back(row.lane);
            }
        }
    }

    /// A lane, and the key and record of its next row. Give the [answer](Self::answer) in the end.
    pub(super) fn send(&mut self) -> Option<(i64, RowKey, Record)> {
        loop {
            let lane = self.ready.pop_front()?;
            if let Some((key, record)) = self.subjects.get_mut(&lane).and_then(|s| s.lane.send()) {
                return Some((lane, key, record));
            }
        }
    }

    pub(super) fn has_more_to_send(&self) -> bool {
        !self.ready.is_empty()
    }

    /// Notes what the broker said of a row.
    pub(super) fn answer(
        &mut self,
        lane: i64,
        key: RowKey,
        answer: Result<Acknowledged, Error>,
        now: Instant,
    ) {
        let Some(subject) = self.subjects.get_mut(&lane) else {
            return;
        };
        let topic = &mut self.topics[subject.topic];
        match answer {
            Ok(acknowledged) => {
                topic.succeed();
                topic.finish(subject.lane.finish());
                self.ready.extend(subject.lane.can_send().then_some(lane));
                self.unsettled.delete(lane, acknowledged);
            }
            Err(error) if error.kind() == ErrorKind::Invalid => {
                topic.finish(subject.lane.finish());
                self.unsettled.park(lane, key, error);
                self.cut(lane, false);
            }
            // It may or may not have arrived, so it must be sent again before any later one.
            Err(error) => {
                topic.fail(&error, now);
                subject.lane.unsend();
                self.cut(lane, false);
            }
        }
    }

    /// Lets go of every unsent row of the other shards.
    pub(super) fn keep_only(&mut self, shards: Shards) {
        let lost = self.subjects.keys().filter(|lane| !shards.covers(**lane));
        for lane in lost.copied().collect::<Vec<_>>() {
            self.cut(lane, false);
        }
    }

    pub(super) fn unsettled(&mut self) -> &mut Settlement {
        &mut self.unsettled
    }

    /// Forgets the first row of each of these lanes, which has left the outbox.
    pub(super) fn settled(&mut self, lanes: Vec<i64>) {
        for lane in lanes {
            if let Some(subject) = self.subjects.get_mut(&lane) {
                let (topic, wanted) = (
                    &mut self.topics[subject.topic],
                    subject.lane.wants_records(),
                );
                if let Some(key) = subject.lane.settle() {
                    match &mut self.stale {
                        Some(stale) if subject.lane.is_closed() => drop(stale.lanes.insert(lane)),
                        Some(stale) => drop(stale.keys.insert(key)),
                        None => {}
                    }
                    topic.listed -= 1;
                    topic.done -= 1;
                }
                if subject.lane.is_empty() {
                    self.release(lane);
                } else if !wanted && subject.lane.wants_records() {
                    topic.wanting.push_back(lane);
                }
            }
        }
    }

    fn cut(&mut self, lane: i64, keep_records: bool) {
        if let Some(subject) = self.subjects.get_mut(&lane) {
            let (topic, (listed, read)) = (
                &mut self.topics[subject.topic],
                subject.lane.cut(keep_records),
            );
            topic.listed -= listed;
            topic.read -= read;
            self.lacks_rows = true;
            if subject.lane.is_empty() {
                self.release(lane);
            }
        }
    }

    fn release(&mut self, lane: i64) {
        if let Some(subject) = self.subjects.remove(&lane) {
            let topic = &mut self.topics[subject.topic];
            topic.lanes -= 1;
            self.per_shard
                .entry(shard_of(lane))
                .and_modify(|lanes| *lanes -= 1);
            if topic.lanes == 0 {
                topic.wanting.clear();
            }
        }
    }
}
