//! Asking the cluster which partitions a topic has, and where they start and end.

use std::collections::BTreeMap;
use std::thread;
use std::time::{Duration, Instant};

use esp_core::{Error, ErrorKind};
use rdkafka::consumer::Consumer;
use rdkafka::error::{KafkaError, KafkaResult, RDKafkaErrorCode as Code};
use rdkafka::{Offset, TopicPartitionList};

use super::outlet::Interest;
use super::{Client, Unaffiliated, not_authorised, unavailable};
use crate::client::Blueprint;
use crate::fetch;

/// Short, because a token is fetched and a caller's leaving is noticed only between attempts. It
/// doubles, so that a slow cluster still gets to answer.
const FIRST_ATTEMPT: Duration = Duration::from_millis(500);
const PAUSE: Duration = Duration::from_millis(50);

/// An offset for each partition that was asked about.
pub(super) type Marks = BTreeMap<i32, i64>;

/// A client that fetches nothing, so that polling it between attempts loses no record.
pub(super) struct Survey {
    client: Client,
    timeout: Duration,
    interest: Interest,
}

impl Survey {
    pub(super) fn start(
        blueprint: &Blueprint,
        timeout: Duration,
        interest: Interest,
    ) -> Result<Self, Error> {
        Ok(Self {
            client: blueprint.create(Unaffiliated)?,
            timeout,
            interest,
        })
    }

    pub(super) fn partitions(&self, topic: &str) -> Result<Vec<i32>, Error> {
        self.ask(topic, |wait| {
            let metadata = self.client.fetch_metadata(Some(topic), wait)?;
            let found = metadata.topics().first();
            let found = found.ok_or(KafkaError::MetadataFetch(Code::Partial))?;
            match found.error() {
                Some(error) => Err(KafkaError::MetadataFetch(error.into())),
                None => Ok(found.partitions().iter().map(|p| p.id()).collect()),
            }
        })
    }

    /// The first offsets that retention has left.
    pub(super) fn starts(&self, topic: &str, partitions: &[i32]) -> Result<Marks, Error> {
        self.look_up(topic, partitions, Offset::Beginning)
    }

    /// Under `read_committed`, these are where the first open transactions begin, if there are any.
    pub(super) fn ends(&self, topic: &str, partitions: &[i32]) -> Result<Marks, Error> {
        self.look_up(topic, partitions, Offset::End)
    }

    /// The first offsets stamped at or after `millis`. A partition that has none is left out.
    pub(super) fn at(&self, topic: &str, partitions: &[i32], millis: i64) -> Result<Marks, Error> {
        self.look_up(topic, partitions, Offset::Offset(millis))
    }

    /// One request to each leader, however many partitions it has.
    fn look_up(&self, topic: &str, partitions: &[i32], when: Offset) -> Result<Marks, Error> {
        if partitions.is_empty() {
            return Ok(Marks::new());
        }
        self.ask(topic, |wait| {
            let mut question = TopicPartitionList::new();
            for &partition in partitions {
                question.add_partition_offset(topic, partition, when)?;
            }
            let mut marks = Marks::new();
            for entry in self.client.offsets_for_times(question, wait)?.elements() {
                entry.error()?;
                match (entry.offset(), when) {
                    (Offset::Offset(offset), _) => drop(marks.insert(entry.partition(), offset)),
                    (Offset::End, Offset::Offset(_)) => {}
                    _ => return Err(KafkaError::MetadataFetch(Code::OffsetNotAvailable)),
                }
            }
            Ok(marks)
        })
    }

    fn ask<T>(
        &self,
        topic: &str,
        attempt: impl Fn(Duration) -> KafkaResult<T>,
    ) -> Result<T, Error> {
        let (started, mut wait) = (Instant::now(), FIRST_ATTEMPT);
        loop {
            self.interest.check()?;
            // Polling is what fetches a token and writes the client's log.
            while let Some(Err(error)) = self.client.poll(Duration::from_millis(1)) {
                fetch::judge(self.client.client(), &error)?;
            }
            let left = self.timeout.saturating_sub(started.elapsed());
            let error = match attempt(wait.min(left)) {
                Ok(answer) => return Ok(answer),
                Err(error) => error,
            };
            match error.rdkafka_error_code() {
                Some(Code::UnknownTopicOrPartition | Code::UnknownTopic) => {
                    let message = format!("there is no topic `{topic}`");
                    return Err(Error::new(ErrorKind::NotFound, message));
                }
                Some(Code::TopicAuthorizationFailed) => return Err(not_authorised(topic)),
                _ if started.elapsed() >= self.timeout => {
                    let timeout = self.timeout;
                    let message =
                        format!("Kafka did not describe `{topic}` in {timeout:?} ({error})");
                    return Err(unavailable(&self.client, message));
                }
                _ => thread::sleep(PAUSE),
            }
            wait = (wait * 2).min(FIRST_ATTEMPT * 32);
        }
    }
}
