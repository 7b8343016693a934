//! Fetching one topic's part of a plan.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::{Duration, Instant};

use esp_core::{Error, ErrorKind};
use rdkafka::consumer::Consumer;
use rdkafka::error::{KafkaError, RDKafkaErrorCode as Code};
use rdkafka::message::BorrowedMessage;
use rdkafka::{Message, Offset, TopicPartitionList};

use super::cursor::Cursor;
use super::outlet::Outlet;
use super::plan::TopicPlan;
use super::survey::Survey;
use super::{Client, fetcher, unavailable};
use crate::client::{self, Blueprint};
use crate::{fetch, message};

const TICK: Duration = Duration::from_millis(20);
/// A seek throws away what was prefetched, so a gap of up to this many offsets is read through.
const SHORT_GAP: i64 = 1000;

/// Each topic gets a client of its own, because rdkafka reports the end of a partition without
/// naming its topic.
pub(super) fn read(
    blueprint: &Blueprint,
    survey: &Survey,
    timeout: Duration,
    plan: TopicPlan,
    outlet: &mut Outlet,
) -> Result<(), Error> {
    let client = fetcher(blueprint, plan.endless)?;
    let reader = Reader {
        client: &client,
        survey,
        timeout,
        topic: plan.name.as_str().into(),
        plan,
        outlet,
        confirming: BTreeSet::new(),
    };
    let result = reader.run();
    // Closing has no deadline, and neither the next topic nor an error should wait for it.
    let _ = client::spawn_thread("esp-history-end", move || drop(client));
    result
}

struct Reader<'a> {
    client: &'a Client,
    survey: &'a Survey,
    timeout: Duration,
    topic: Arc<str>,
    /// A partition's cursor is removed once it is read.
    plan: TopicPlan,
    outlet: &'a mut Outlet,
    /// Partitions whose log has seemed to end once, with no record since.
    confirming: BTreeSet<i32>,
}

impl Reader<'_> {
    fn run(mut self) -> Result<(), Error> {
        self.assign()
            .map_err(|cause| self.cannot("assign", cause))?;
        let (client, interest) = (self.client, self.outlet.interest());
        let mut progress = Instant::now();
        while !self.plan.cursors.is_empty() {
            interest.check()?;
            let moved = match client.poll(TICK) {
                Some(Ok(message)) => self.deliver(&message).map(|()| true)?,
                Some(Err(KafkaError::PartitionEOF(id))) => self.meet_end(id).map(|()| true)?,
                Some(Err(error)) => self.judge(&error).map(|()| false)?,
                None => self.pass_markers()?,
            };
            if moved {
                progress = Instant::now();
            } else if !self.plan.endless && progress.elapsed() >= self.timeout {
                let (topic, timeout) = (&self.topic, self.timeout);
                let message = format!("Kafka sent nothing of `{topic}` for {timeout:?}");
                return Err(unavailable(client, message));
            }
        }
        Ok(())
    }

    fn assign(&self) -> Result<(), KafkaError> {
        let mut starts = TopicPartitionList::new();
        for (&partition, cursor) in &self.plan.cursors {
            if let Some(rest) = cursor.rest() {
                starts.add_partition_offset(&self.topic, partition, Offset::Offset(rest.start))?;
            }
        }
        self.client.assign(&starts)
    }

    fn deliver(&mut self, message: &BorrowedMessage<'_>) -> Result<(), Error> {
        let (partition, offset) = (message.partition(), message.offset());
        let Some(cursor) = self.plan.cursors.get_mut(&partition) else {
            return Ok(());
        };
        let (wanted, rest) = (cursor.take(offset), cursor.rest());
        self.confirming.remove(&partition);
        if wanted {
            if self.plan.untimed.contains(&partition) {
                let message = format!(
                    "`{}` partition {partition} cannot be searched by time; give offsets instead",
                    self.topic
                );
                return Err(Error::new(ErrorKind::Invalid, message));
            }
            let (position, record) = message::read(self.topic.clone(), message);
            self.outlet.send(position, record)?;
        }
        match rest {
            None => self.finish(partition),
            Some(rest) if rest.start - offset > SHORT_GAP => self.seek(partition, rest.start),
            Some(_) => Ok(()),
        }
    }

    /// Transaction markers are never delivered, but they do move the client's position.
    fn pass_markers(&mut self) -> Result<bool, Error> {
        let positions = (self.client.position()).map_err(|cause| self.cannot("locate", cause))?;
        let mut moved = false;
        for entry in positions.elements() {
            if let Offset::Offset(position) = entry.offset()
                && let Some(cursor) = self.plan.cursors.get_mut(&entry.partition())
            {
                moved |= cursor.reach(position);
                if cursor.rest().is_none() {
                    self.finish(entry.partition())?;
                }
            }
        }
        Ok(moved)
    }

    /// The log ended before the range did. Compaction may have removed the rest, but a new leader
    /// also shows a short log until it has caught up. So the end is believed only if it is met
    /// again after the leader has said that it holds the whole range.
    fn meet_end(&mut self, partition: i32) -> Result<(), Error> {
        self.pass_markers()?;
        let Some(rest) = self.plan.cursors.get(&partition).and_then(Cursor::rest) else {
            return Ok(());
        };
        if !self.confirming.insert(partition) {
            return self.finish(partition);
        }
        self.plan.check_still_held(self.survey, &[partition])?;
        self.seek(partition, rest.start)
    }

    fn judge(&self, error: &KafkaError) -> Result<(), Error> {
        let in_topic = |error: Error| error.during(format_args!("`{}`", self.topic));
        // A client that may write a topic may also describe it, and is refused only now.
        if error.rdkafka_error_code() == Some(Code::TopicAuthorizationFailed) {
            return Err(super::not_authorised(&self.topic));
        }
        if error.rdkafka_error_code() != Some(Code::AutoOffsetReset) {
            return fetch::judge(self.client.client(), error).map_err(in_topic);
        }
        // The error names no partition, so ask which one has lost what.
        let unread: Vec<_> = self.plan.cursors.keys().copied().collect();
        self.plan.check_still_held(self.survey, &unread)?;
        let message = "a partition lost offsets while it was being read";
        Err(in_topic(Error::new(ErrorKind::NotFound, message)))
    }

    fn seek(&self, partition: i32, offset: i64) -> Result<(), Error> {
        let offset = Offset::Offset(offset);
        let sought = (self.client).seek(&self.topic, partition, offset, self.timeout);
        sought.map_err(|cause| self.cannot("seek in", cause))
    }

    fn finish(&mut self, partition: i32) -> Result<(), Error> {
        self.plan.cursors.remove(&partition);
        let mut finished = TopicPartitionList::new();
        finished.add_partition(&self.topic, partition);
        (self.client.pause(&finished)).map_err(|cause| self.cannot("pause", cause))
    }

    fn cannot(&self, verb: &str, cause: KafkaError) -> Error {
        let message = format!("cannot {verb} a partition of `{}`", self.topic);
        Error::new(ErrorKind::Unavailable, message).caused_by(cause)
    }
}
