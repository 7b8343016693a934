//! What the relay has in hand, and so what it may read next.

use std::collections::{HashMap, HashSet};
use std::ops::{AddAssign, SubAssign};

use tokio::time::Instant;

use super::chain::{Chain, End, Sent};
use super::leases::Shards;
use crate::backoff::Backoff;

/// One read of the outbox.
const PAGE: Load = Load {
    rows: 2000,
    bytes: 4 << 20,
};
/// A topic is not read while this much of it is in hand, so one that is stuck leaves room.
const PER_TOPIC: Load = Load {
    rows: 6000,
    bytes: 12 << 20,
};
/// Nothing is read while this much is in hand.
const OVERALL: Load = Load {
    rows: 32_000,
    bytes: 48 << 20,
};

#[derive(Debug, Clone, Copy, Default)]
struct Load {
    rows: usize,
    bytes: usize,
}

impl Load {
    fn reaches(self, limit: Self) -> bool {
        self.rows >= limit.rows || self.bytes >= limit.bytes
    }
}

impl AddAssign for Load {
    fn add_assign(&mut self, other: Self) {
        self.rows += other.rows;
        self.bytes += other.bytes;
    }
}

impl SubAssign for Load {
    fn sub_assign(&mut self, other: Self) {
        self.rows -= other.rows;
        self.bytes -= other.bytes;
    }
}

/// The bounds of one read.
pub(super) struct Scan {
    pub(super) skip_lanes: HashSet<i64>,
    pub(super) skip_topics: Vec<String>,
    pub(super) rows: usize,
    pub(super) bytes: usize,
}

#[derive(Default)]
pub(super) struct Window {
    /// Each subject in hand, with the index of its topic.
    lanes: HashMap<i64, (usize, Load)>,
    /// A service has few topics.
    topics: Vec<Topic>,
    load: Load,
}

struct Topic {
    name: String,
    load: Load,
    failures: u32,
    rests_until: Option<Instant>,
}

impl Topic {
    fn is_resting(&self, now: Instant) -> bool {
        self.rests_until.is_some_and(|until| now < until)
    }
}

impl Window {
    pub(super) fn is_empty(&self) -> bool {
        self.lanes.is_empty()
    }

    pub(super) fn shards(&self) -> Shards {
        self.lanes.keys().copied().collect()
    }

    /// What may be read now, if anything.
    pub(super) fn scan(&self, now: Instant) -> Option<Scan> {
        let closed = |topic: &&Topic| topic.is_resting(now) || topic.load.reaches(PER_TOPIC);
        (!self.load.reaches(OVERALL)).then(|| Scan {
            skip_lanes: self.lanes.keys().copied().collect(),
            skip_topics: self
                .topics
                .iter()
                .filter(closed)
                .map(|t| t.name.clone())
                .collect(),
            rows: PAGE.rows,
            bytes: PAGE.bytes,
        })
    }

    pub(super) fn take(&mut self, chain: &Chain) {
        let name = chain.rows.first().map_or("", |(_, record)| record.topic());
        let index = self.topics.iter().position(|topic| topic.name == name);
        let index = index.unwrap_or_else(|| {
            self.topics.push(Topic {
                name: name.into(),
                load: Load::default(),
                failures: 0,
                rests_until: None,
            });
            self.topics.len() - 1
        });
        let load = Load {
            rows: chain.rows.len(),
            bytes: chain.rows.iter().map(|(_, record)| record.size()).sum(),
        };
        self.topics[index].load += load;
        self.load += load;
        self.lanes.insert(chain.lane, (index, load));
    }

    /// Lets a subject be read again. A failure rests its topic for a while.
    pub(super) fn release(&mut self, sent: &Sent, now: Instant) {
        let Some((index, load)) = self.lanes.remove(&sent.lane) else {
            return;
        };
        let topic = &mut self.topics[index];
        topic.load -= load;
        self.load -= load;
        match &sent.end {
            // Thousands of subjects fail together, and that is one failure.
            End::Failed(_) if topic.is_resting(now) => {}
            End::Failed(error) => {
                topic.failures = topic.failures.saturating_add(1);
                topic.rests_until = Some(now + Backoff::OUTAGE.after(topic.failures));
                tracing::warn!(
                    topic = topic.name,
                    "cannot publish, and will try again: {error:#}"
                );
            }
            _ if !sent.acknowledged.is_empty() => topic.failures = 0,
            _ => {}
        }
    }
}
