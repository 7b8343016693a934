//! Asking the receiver where partitions go on, and taking them there.

use std::sync::Arc;
use std::time::{Duration, Instant};

use esp_core::__private::positions::{Bookmark, GroupOffset};
use esp_core::Error;
use rdkafka::consumer::Consumer;
use rdkafka::error::{KafkaError, KafkaResult};
use rdkafka::{Offset, TopicPartitionList};
use tracing::warn;

use super::call::Call;
use super::{Keeper, Partition, Stage, origin_of, unread};
use crate::client::lock;
use crate::consumer::continuity::{Continuity, Setback, TIMEOUT, answered};
use crate::consumer::loss::Expected;
use crate::consumer::rebalance::{self, Client};
use crate::consumer::{origin, start};

const RETRY: Duration = Duration::from_secs(1);

impl Keeper {
    pub(super) fn resume(&mut self, log: &Continuity<'_>) -> Result<(), Error> {
        self.take_bookmarks();
        if self.resuming.is_none()
            && self.resume_after <= Instant::now()
            && let Err(error) = self.ask(log.client)
        {
            warn!("cannot yet read the group's offsets: {error}");
            self.resume_after = Instant::now() + RETRY;
        }
        for partition in self.partitions.values_mut() {
            let started = Instant::now();
            if matches!(partition.stage, Stage::Answered(_, due) if due <= started)
                && answered(partition.begin(log))?.is_none()
                && let Stage::Answered(_, due) = &mut partition.stage
            {
                // A partition with no leader must not keep this thread from the others' records.
                *due = Instant::now() + RETRY.max(started.elapsed() * 2);
                break;
            }
        }
        Ok(())
    }

    fn ask(&mut self, client: &Client) -> KafkaResult<()> {
        let is_unresumed = |it: &&mut Partition| matches!(it.stage, Stage::Unresumed);
        let mut asked = TopicPartitionList::new();
        for partition in self.partitions.values_mut().filter(is_unresumed) {
            asked.add_partition(&partition.group.topic, partition.group.partition);
        }
        if asked.count() == 0 && !self.positions.needs_resuming() {
            return Ok(());
        }
        if self.positions.needs_every_partition() {
            for other in start::existing_partitions(client, &self.topics)?.elements() {
                if asked
                    .find_partition(other.topic(), other.partition())
                    .is_none()
                {
                    asked.add_partition(other.topic(), other.partition());
                }
            }
        }
        // No topic exists yet.
        if asked.count() == 0 {
            self.resume_after = Instant::now() + RETRY;
            return Ok(());
        }
        let (mut accounts, mut wanted, mut others) = (Vec::new(), Vec::new(), Vec::new());
        for entry in client.committed_offsets(asked, TIMEOUT)?.elements() {
            entry.error()?;
            let own = (self.partitions).get_mut(&(entry.topic().into(), entry.partition()));
            if let Some(own) = own.filter(is_unresumed) {
                note_commit(&mut own.group, entry.offset(), entry.metadata());
                accounts.push(Arc::clone(&own.account));
                wanted.push(own.group.clone());
            } else {
                let mut other = unread(entry.topic(), entry.partition());
                note_commit(&mut other, entry.offset(), entry.metadata());
                others.push(other);
            }
        }
        let (positions, log) = (Arc::clone(&self.positions), Arc::clone(&self.log));
        let asking = async move { positions.resume(&*log, &wanted, &others).await };
        self.resuming = Some(Call::start(&self.runtime, accounts, asking));
        Ok(())
    }

    fn take_bookmarks(&mut self) {
        match Call::take(&mut self.resuming, Duration::ZERO) {
            None => {}
            Some(Ok(answers)) => {
                for (account, bookmark) in answers {
                    if let Some(partition) = self.partition_of(&account) {
                        partition.stage = Stage::Answered(bookmark, Instant::now());
                    }
                }
            }
            Some(Err(error)) => {
                warn!("cannot yet tell where partitions go on: {error:#}");
                self.resume_after = Instant::now() + RETRY;
            }
        }
    }
}

fn note_commit(group: &mut GroupOffset, offset: Offset, metadata: &str) {
    group.committed = offset.to_raw().filter(|offset| *offset >= 0);
    let written = group.committed.and_then(|at| origin::read(at, metadata));
    if group.reached.is_none() || group.origin.is_none() {
        group.origin = written;
    }
}

impl Partition {
    /// Starts to read at the bookmark. If the client has yet to start fetching, it does nothing.
    fn begin(&mut self, log: &Continuity<'_>) -> Result<(), Setback> {
        let (Stage::Answered(bookmark, _), account) = (&self.stage, &self.account) else {
            return Ok(());
        };
        let (client, topic) = (log.client, &*account.topic);
        let Some(from) = self.first_to_fetch(log, bookmark)? else {
            return Ok(());
        };
        if let (true, Some(next), Some(origin)) =
            (bookmark.is_moved, bookmark.next, origin_of(bookmark))
        {
            let mut moved = TopicPartitionList::new();
            origin::add_offset(&mut moved, (topic, account.partition), next, origin)?;
            rebalance::commit_now(client, &moved)?;
            self.group.committed = Some(next);
        }
        let paused =
            lock(&client.context().state).take_paused(|_, it| std::ptr::eq(it, &**account));
        rebalance::resume(client, &paused)?;
        match client.seek(topic, account.partition, from, TIMEOUT) {
            Err(KafkaError::Seek(why)) if why.contains("Erroneous state") => return Ok(()),
            sought => sought?,
        }

        let mut place = lock(&account.place);
        place.expected = bookmark.next.map_or(Expected::Anything, Expected::Start);
        (place.anchor, place.was_reset) = (bookmark.anchor, false);
        drop(place);
        bookmark
            .next
            .into_iter()
            .for_each(|next| account.pass_to(next));
        account.server_start.get_or_init(|| bookmark.server_start);
        self.stage = Stage::Reading(bookmark.clone());
        Ok(())
    }

    /// The anchor, or a record that can become one. With none, the partition is to start over.
    fn first_to_fetch(
        &self,
        log: &Continuity<'_>,
        bookmark: &Bookmark,
    ) -> Result<Option<Offset>, Setback> {
        let Some(next) = bookmark.next else {
            return Ok(Some(Offset::Beginning));
        };
        // A group that starts at the end commits that again when it finds its offsets gone.
        let is_only_its_start = self.group.origin.is_some_and(|it| it.log_id.is_none());
        lock(&self.account.place).is_unknown_to_kafka =
            !bookmark.is_moved && (self.group.committed.is_none() || is_only_its_start);
        let before = bookmark.anchor.map_or(next - 1, |anchor| anchor.offset);
        let held = log.log_with(&self.account, next)?;
        Ok(held.map(|held| Offset::Offset(before.max(held.start).min(next))))
    }
}
