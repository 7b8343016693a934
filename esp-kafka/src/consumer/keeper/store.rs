//! Having the receiver store offsets, and then handing them to librdkafka to commit.

use std::sync::Arc;
use std::time::{Duration, Instant};

use esp_core::__private::positions::Bookmark;
use esp_core::transport::Progress;
use rdkafka::TopicPartitionList;
use rdkafka::consumer::Consumer;
use rdkafka::error::KafkaResult;
use tracing::{debug, warn};

use super::call::Call;
use super::{Keeper, Partition, Stage, origin_of};
use crate::consumer::origin;
use crate::consumer::rebalance::Client;

/// Each store is a commit in the receiver's database.
const WHILE_MOVING: Duration = Duration::from_millis(200);
/// An idle consumer still has to learn that its database went back, or that an operator moved it.
const WHILE_IDLE: Duration = Duration::from_secs(1);
const AT_CLOSE: Duration = Duration::from_secs(2);

impl Keeper {
    pub(super) fn store_if_due(&mut self) {
        let rested = self.last_store.elapsed();
        if self.storing.is_none()
            && rested >= WHILE_MOVING
            && (rested >= WHILE_IDLE || self.has_moved())
        {
            self.store();
        }
    }

    /// Stores what has been finished since, for the last commit.
    pub(in crate::consumer) fn close(mut self, client: &Client) {
        self.take_stored(client, AT_CLOSE);
        if self.storing.is_none() {
            self.store();
            self.take_stored(client, AT_CLOSE);
        }
    }

    fn has_moved(&self) -> bool {
        let mut bookmarks = self.partitions.values().filter_map(Partition::bookmark);
        bookmarks.any(|bookmark| bookmark.next != bookmark.stored)
    }

    fn store(&mut self) {
        let partitions = || self.partitions.values();
        let is_waiting = partitions()
            .any(|it| !matches!(it.stage, Stage::Reading(_)) && it.since.elapsed() > WHILE_IDLE);
        let read: Vec<_> = partitions()
            .filter_map(|it| Some((Arc::clone(&it.account), it.bookmark()?)))
            .collect();
        let bookmarks = Vec::from_iter(read.iter().map(|(_, bookmark)| bookmark.clone()));
        let positions = Arc::clone(&self.positions);
        let storing = async move { positions.store(&bookmarks, is_waiting).await };
        self.storing = Some(Call::start(&self.runtime, read, storing));
        self.last_store = Instant::now();
    }

    pub(super) fn take_stored(&mut self, client: &Client, wait: Duration) {
        let verdicts = match Call::take(&mut self.storing, wait) {
            None => return,
            Some(Ok(verdicts)) => verdicts,
            Some(Err(error)) => {
                self.last_store = Instant::now() + WHILE_IDLE;
                return warn!("cannot store positions, so no offset moves: {error:#}");
            }
        };
        let mut to_commit = TopicPartitionList::new();
        let listed = verdicts
            .into_iter()
            .try_for_each(|((account, bookmark), holds)| {
                match self.partition_of(&account) {
                    Some(partition) if holds => return partition.stored(bookmark, &mut to_commit),
                    Some(_) => account.start_over(),
                    None => {}
                }
                Ok(())
            });
        if to_commit.count() > 0
            && let Err(error) = listed.and_then(|()| client.store_offsets(&to_commit))
        {
            debug!(
                "cannot hand offsets over to be committed, and the next will cover them: {error}"
            );
        }
    }
}

impl Partition {
    /// Where it stands now, if it is being read.
    fn bookmark(&self) -> Option<Bookmark> {
        let Stage::Reading(last) = &self.stage else {
            return None;
        };
        let (next, anchor) = self.account.position();
        (!self.account.is_revoked()).then(|| Bookmark {
            next,
            start: last.start.or(self.account.first_delivered()),
            anchor: anchor.or(last.anchor),
            ..last.clone()
        })
    }

    fn stored(
        &mut self,
        bookmark: Bookmark,
        to_commit: &mut TopicPartitionList,
    ) -> KafkaResult<()> {
        if let Some((next, origin)) = bookmark.next.zip(origin_of(&bookmark))
            && Some(next) > self.group.committed
        {
            origin::add_offset(
                to_commit,
                (&bookmark.topic, bookmark.partition),
                next,
                origin,
            )?;
            self.group.committed = Some(next);
        }
        self.stage = Stage::Reading(Bookmark {
            stored: bookmark.next,
            is_moved: false,
            ..bookmark
        });
        Ok(())
    }
}
