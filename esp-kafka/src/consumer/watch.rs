//! Asking the cluster where its partitions end, which gives a consumer's lag and shows that the
//! cluster answers. It has a thread of its own, so that no record waits for the answer.

use std::collections::BTreeMap;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::thread;
use std::time::Duration;

use metrics::{Gauge, describe_gauge, gauge};
use rdkafka::consumer::Consumer as _;
use rdkafka::error::KafkaResult;
use rdkafka::{Offset, TopicPartitionList};
use tokio::sync::watch::Sender;

use super::rebalance::Client;
use crate::client::lock;

const LAG: &str = "esp_consumer_lag_records";
const INTERVAL: Duration = Duration::from_secs(5);
const WHILE_APART: Duration = Duration::from_millis(500);
const TIMEOUT: Duration = Duration::from_secs(2);

pub(super) struct Watch<'a> {
    pub(super) client: &'a Client,
    pub(super) group: &'a str,
    pub(super) topics: &'a [String],
    pub(super) is_connected: &'a Sender<bool>,
}

type Lags = BTreeMap<(String, i32), Gauge>;

impl Watch<'_> {
    /// Watches for as long as `work` runs.
    pub(super) fn beside(&self, work: impl FnOnce()) {
        thread::scope(|scope| {
            let (_working, stop) = mpsc::channel();
            let watcher = thread::Builder::new().name("esp-consumer-watch".into());
            if let Err(error) = watcher.spawn_scoped(scope, move || self.run(&stop)) {
                tracing::warn!("cannot start the thread that measures lag and readiness: {error}");
            }
            work();
        });
    }

    fn run(&self, stop: &Receiver<()>) {
        describe_gauge!(
            LAG,
            "Offsets between a partition's end and its first unfinished record"
        );
        let (mut lags, mut rest) = (Lags::new(), WHILE_APART);
        while stop.recv_timeout(rest) == Err(RecvTimeoutError::Timeout) {
            let has_joined = lock(&self.client.context().state).has_joined;
            let is_connected =
                has_joined && self.measure(&mut lags).is_ok() && self.finds_its_topics();
            self.is_connected.send_replace(is_connected);
            rest = if is_connected { INTERVAL } else { WHILE_APART };
        }
        lags.values().for_each(|lag| lag.set(0));
    }

    /// A group is given the partitions of the topics that exist, and says nothing of the others.
    fn finds_its_topics(&self) -> bool {
        self.topics.iter().all(|topic| {
            let found = self.client.fetch_metadata(Some(topic), TIMEOUT);
            found.is_ok_and(|it| it.topics().iter().all(|topic| topic.error().is_none()))
        })
    }

    fn measure(&self, lags: &mut Lags) -> KafkaResult<()> {
        let mut asked = TopicPartitionList::new();
        for account in lock(&self.client.context().state).accounts() {
            asked.add_partition_offset(&account.topic, account.partition, Offset::End)?;
        }
        let ends = match asked.count() {
            0 => asked,
            _ => self.client.offsets_for_times(asked, TIMEOUT)?,
        };
        let mut gone = std::mem::take(lags);
        for end in ends.elements() {
            let (topic, partition) = (end.topic().to_owned(), end.partition());
            let account = lock(&self.client.context().state).account(&topic, partition);
            let (Some(account), Offset::Offset(end)) = (account, end.offset()) else {
                continue;
            };
            let group = self.group.to_owned();
            let lag = gauge!(LAG, "consumer" => group, "topic" => topic.clone(), "partition" => partition.to_string());
            // A partition that has given no record has none to give.
            lag.set(
                account
                    .resume_at()
                    .map_or(0, |at| end.saturating_sub(at).max(0)) as f64,
            );
            gone.remove(&(topic.clone(), partition));
            lags.insert((topic, partition), lag);
        }
        gone.values().for_each(|lag| lag.set(0));
        Ok(())
    }
}
