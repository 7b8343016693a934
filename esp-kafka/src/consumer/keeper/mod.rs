//! Keeping partitions in step with the positions that the receiver stores.
//!
//! A partition gives no record until `resume` has asked where it goes on. `store` has an offset
//! committed only once the receiver has stored it, and never below the group's highest, which is
//! the evidence of what a database has forgotten. A partition whose position no longer holds gets
//! a new account, and is resumed again.

mod call;
mod resume;
mod store;

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use esp_core::__private::positions::{Bookmark, GroupOffset, KeepPositions, Origin};
use esp_core::Error;
use esp_core::transport::{History, Positions, Progress};
use rdkafka::consumer::Consumer;
use tokio::runtime::Handle;

use self::call::Call;
use super::assignment::Account;
use super::continuity::Continuity;
use super::rebalance::{self, Client};
use crate::client::lock;

type Key = (Arc<str>, i32);

pub(super) struct Keeper {
    positions: Arc<dyn KeepPositions>,
    log: Arc<dyn History>,
    runtime: Handle,
    topics: Vec<String>,
    partitions: HashMap<Key, Partition>,
    resuming: Option<Call<Arc<Account>, Bookmark>>,
    resume_after: Instant,
    storing: Option<Call<(Arc<Account>, Bookmark), bool>>,
    last_store: Instant,
}

struct Partition {
    account: Arc<Account>,
    group: GroupOffset,
    stage: Stage,
    since: Instant,
}

enum Stage {
    Unresumed,
    /// It is to begin there, and to try that no sooner than then.
    Answered(Bookmark, Instant),
    /// As last stored.
    Reading(Bookmark),
}

impl Keeper {
    /// Call it on the runtime.
    pub(super) fn new(positions: Positions, log: Arc<dyn History>, topics: Vec<String>) -> Self {
        positions.0.begin(Arc::clone(&log));
        Self {
            positions: positions.0,
            log,
            runtime: Handle::current(),
            topics,
            partitions: HashMap::new(),
            resuming: None,
            resume_after: Instant::now(),
            storing: None,
            last_store: Instant::now(),
        }
    }

    /// Fails only if a position is no longer in its log.
    pub(super) fn tick(&mut self, log: &Continuity<'_>, is_delivering: bool) -> Result<(), Error> {
        self.take_stored(log.client, Duration::ZERO);
        self.follow_assignment(log.client);
        if is_delivering {
            self.resume(log)?;
        }
        self.store_if_due();
        Ok(())
    }

    fn follow_assignment(&mut self, client: &Client) {
        let mut assignment = lock(&client.context().state);
        let mut before = std::mem::take(&mut self.partitions);
        for account in Vec::from_iter(assignment.accounts().cloned()) {
            let key = (Arc::clone(&account.topic), account.partition);
            let known = before.remove(&key);
            let known = known.filter(|it| Arc::ptr_eq(&it.account, &account));
            let mut partition = known.unwrap_or_else(|| Partition::assigned(account));
            if partition.account.is_revoked() {
                partition.start_over(assignment.assign(&key.0, key.1));
                rebalance::resume_revoked(client, &mut assignment);
            }
            self.partitions.insert(key, partition);
        }
    }

    /// The partition that has this account, unless that has been revoked since.
    fn partition_of(&mut self, account: &Arc<Account>) -> Option<&mut Partition> {
        let found = (self.partitions).get_mut(&(Arc::clone(&account.topic), account.partition));
        found.filter(|_| !account.is_revoked())
    }
}

impl Partition {
    fn assigned(account: Arc<Account>) -> Self {
        Self {
            group: unread(&account.topic, account.partition),
            account,
            stage: Stage::Unresumed,
            since: Instant::now(),
        }
    }

    /// What this reader has finished shows a loss that Kafka's offset, a second behind, would not.
    fn start_over(&mut self, successor: Arc<Account>) {
        if let Stage::Reading(bookmark) = &self.stage {
            self.group.reached = self.account.resume_at();
            self.group.origin = origin_of(&Bookmark {
                start: bookmark.start.or(self.account.first_delivered()),
                ..bookmark.clone()
            });
        }
        self.group.restart = lock(&self.account.place).restart.take();
        (self.account, self.stage, self.since) = (successor, Stage::Unresumed, Instant::now());
    }
}

fn unread(topic: &str, partition: i32) -> GroupOffset {
    GroupOffset {
        topic: topic.into(),
        partition,
        ..GroupOffset::default()
    }
}

fn origin_of(bookmark: &Bookmark) -> Option<Origin> {
    Some(Origin {
        start: bookmark.start?,
        log_id: Some(bookmark.log_id),
        move_id: bookmark.move_id,
    })
}
