//! Keeping librdkafka and the assignment in step.
//!
//! We store offsets and librdkafka commits them: on a timer, when a partition is revoked, and on
//! closing. It drops a stored offset with its partition, and commits none once the assignment is
//! lost, so a consumer that was thrown out cannot overwrite its successor's progress.

use std::sync::{Arc, Mutex};

use esp_core::transport::Progress;
use rdkafka::consumer::{BaseConsumer, CommitMode, Consumer, ConsumerContext, Rebalance};
use rdkafka::error::KafkaResult;
use rdkafka::{Offset, TopicPartitionList};
use tracing::{debug, info, warn};

use super::assignment::{Account, Assignment};
use crate::client::{Context, lock};

/// The polling thread takes this lock, and now and then the watching one.
pub(super) type Client = BaseConsumer<Context<Mutex<Assignment>>>;

impl ConsumerContext for Context<Mutex<Assignment>> {
    fn pre_rebalance(&self, client: &Client, rebalance: &Rebalance<'_>) {
        let mut assignment = lock(&self.state);
        match rebalance {
            Rebalance::Assign(partitions) => {
                assignment.has_joined = true;
                for entry in partitions.elements() {
                    info!(
                        topic = entry.topic(),
                        partition = entry.partition(),
                        "assigned"
                    );
                    assignment.assign(entry.topic(), entry.partition());
                }
            }
            Rebalance::Revoke(partitions) => {
                let lost = client.assignment_lost();
                assignment.has_joined &= !lost;
                let mut revoked = Vec::new();
                for entry in partitions.elements() {
                    info!(
                        topic = entry.topic(),
                        partition = entry.partition(),
                        lost,
                        "revoked"
                    );
                    revoked.extend(assignment.revoke(entry.topic(), entry.partition()));
                }
                if !lost && !assignment.is_kept {
                    store_offsets(client, &revoked);
                }
                resume_revoked(client, &mut assignment);
            }
            Rebalance::Error(error) => warn!("a rebalance failed: {error}"),
        }
    }

    fn commit_callback(&self, result: KafkaResult<()>, _: &TopicPartitionList) {
        if let Err(error) = result {
            debug!("a commit failed, and the next one will cover it: {error}");
        }
    }
}

pub(super) fn store_offsets<'a>(
    client: &Client,
    accounts: impl IntoIterator<Item = &'a Arc<Account>>,
) {
    let mut moved = TopicPartitionList::new();
    let listed = accounts
        .into_iter()
        .try_for_each(|account| match account.advance() {
            Some(at) => {
                moved.add_partition_offset(&account.topic, account.partition, Offset::Offset(at))
            }
            None => Ok(()),
        });
    if moved.count() > 0
        && let Err(error) = listed.and_then(|()| client.store_offsets(&moved))
    {
        warn!("cannot store offsets, so finished records may come again: {error}");
    }
}

/// Sets the group's offsets at once. librdkafka's own commits never go backwards.
pub(super) fn commit_now(client: &Client, offsets: &TopicPartitionList) -> KafkaResult<()> {
    client.store_offsets(offsets)?;
    client.commit(offsets, CommitMode::Sync)
}

/// A pause outlives an account, and would silence the partition under the next.
pub(super) fn resume_revoked(client: &Client, assignment: &mut Assignment) {
    let gone = assignment.take_paused(|_, account| account.is_revoked());
    if let Err(error) = resume(client, &gone) {
        warn!("cannot resume revoked partitions: {error}");
    }
}

pub(super) fn pause(client: &Client, account: &Account) -> KafkaResult<()> {
    let mut partition = TopicPartitionList::new();
    partition.add_partition(&account.topic, account.partition);
    client.pause(&partition)
}

pub(super) fn resume(client: &Client, accounts: &[Arc<Account>]) -> KafkaResult<()> {
    if accounts.is_empty() {
        return Ok(());
    }
    let mut partitions = TopicPartitionList::new();
    for account in accounts {
        partitions.add_partition(&account.topic, account.partition);
    }
    client.resume(&partitions)
}
