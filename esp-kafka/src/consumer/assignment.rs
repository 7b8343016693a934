//! The partitions that this consumer holds, and what is unfinished on each. No I/O happens here.

use std::collections::HashMap;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, OnceLock};

use esp_core::__private::positions::Anchor;
use esp_core::transport::Progress;

use super::bound::{self, Level, Load};
use super::loss::Place;
use super::offsets::Offsets;
use crate::client::lock;

/// One partition, from its assignment to its revocation. A partition that comes back gets a new
/// account, so work left over from the old one cannot move its offset.
pub(super) struct Account {
    pub(super) topic: Arc<str>,
    pub(super) partition: i32,
    /// Only the polling thread takes this lock.
    pub(super) place: Mutex<Place>,
    offsets: Mutex<Offsets>,
    /// Of every account that is not revoked. Locked only while `offsets` is.
    total: Arc<Mutex<Load>>,
    /// Set only while `offsets` is locked. An account that is revoked while its partition is still
    /// assigned is replaced by the keeper.
    revoked: AtomicBool,
    /// Set when its stored position has been read.
    pub(super) server_start: OnceLock<i64>,
}

impl Account {
    pub(super) fn deliver(&self, record: Anchor, bytes: usize) {
        let mut offsets = lock(&self.offsets);
        if !self.is_revoked() {
            *lock(&self.total) += offsets.deliver(record, bytes);
        }
    }

    pub(super) fn pass_over(&self, record: Anchor) {
        lock(&self.offsets).pass_over(record);
    }

    pub(super) fn first_delivered(&self) -> Option<i64> {
        lock(&self.offsets).first_delivered
    }

    /// Where a successor should start, and a record by which it can know the log.
    pub(super) fn position(&self) -> (Option<i64>, Option<Anchor>) {
        let offsets = lock(&self.offsets);
        (offsets.resume_at(), offsets.anchor())
    }

    pub(super) fn pass_to(&self, offset: i64) {
        lock(&self.offsets).pass_to(offset);
    }

    pub(super) fn resume_at(&self) -> Option<i64> {
        lock(&self.offsets).resume_at()
    }

    /// The offset to commit, if it has moved.
    pub(super) fn advance(&self) -> Option<i64> {
        lock(&self.offsets).advance()
    }

    fn revoke(&self) {
        let offsets = lock(&self.offsets);
        if !self.revoked.swap(true, Ordering::Relaxed) {
            *lock(&self.total) -= offsets.load();
        }
    }
}

impl Progress for Account {
    fn finish(&self, offset: i64) {
        let mut offsets = lock(&self.offsets);
        if !self.is_revoked() {
            *lock(&self.total) -= offsets.finish(offset);
        }
    }

    fn is_revoked(&self) -> bool {
        self.revoked.load(Ordering::Relaxed)
    }

    fn server_start(&self) -> Option<i64> {
        self.server_start.get().copied()
    }

    fn start_over(&self) {
        self.revoke();
    }
}

pub(super) struct Assignment {
    /// Whether the group has given it an assignment, even an empty one, and has not thrown it out.
    pub(super) has_joined: bool,
    /// Whether the receiver stores positions, so that only the keeper may have offsets committed.
    pub(super) is_kept: bool,
    bound: Load,
    accounts: HashMap<Arc<str>, HashMap<i32, Arc<Account>>>,
    partitions: usize,
    paused: Vec<Arc<Account>>,
    total: Arc<Mutex<Load>>,
}

impl Assignment {
    pub(super) fn new(bound: Load) -> Self {
        Self {
            has_joined: false,
            is_kept: false,
            bound,
            accounts: HashMap::new(),
            partitions: 0,
            paused: Vec::new(),
            total: Arc::default(),
        }
    }

    pub(super) fn assign(&mut self, topic: &str, partition: i32) -> Arc<Account> {
        self.revoke(topic, partition);
        let account = Arc::new(Account {
            topic: topic.into(),
            partition,
            place: Mutex::default(),
            offsets: Mutex::default(),
            total: self.total.clone(),
            revoked: AtomicBool::new(false),
            server_start: OnceLock::new(),
        });
        let accounts = self.accounts.entry(account.topic.clone()).or_default();
        accounts.insert(partition, account.clone());
        self.partitions += 1;
        account
    }

    /// Closes a partition's account. What it says of its offset afterwards is final.
    pub(super) fn revoke(&mut self, topic: &str, partition: i32) -> Option<Arc<Account>> {
        let account = self.accounts.get_mut(topic)?.remove(&partition)?;
        account.revoke();
        self.partitions -= 1;
        Some(account)
    }

    pub(super) fn account(&self, topic: &str, partition: i32) -> Option<Arc<Account>> {
        self.accounts.get(topic)?.get(&partition).cloned()
    }

    pub(super) fn accounts(&self) -> impl Iterator<Item = &Arc<Account>> {
        self.accounts.values().flat_map(HashMap::values)
    }

    pub(super) fn is_under(&self, level: Level, account: &Account) -> bool {
        let offsets = lock(&account.offsets);
        let total = *lock(&self.total);
        bound::is_under(level, self.bound, self.partitions, offsets.load(), total)
    }

    pub(super) fn note_paused(&mut self, account: Arc<Account>) {
        self.paused.push(account);
    }

    pub(super) fn has_paused(&self) -> bool {
        !self.paused.is_empty()
    }

    /// Forgets and returns the paused partitions that `ready` picks.
    pub(super) fn take_paused(
        &mut self,
        ready: impl Fn(&Self, &Account) -> bool,
    ) -> Vec<Arc<Account>> {
        let paused = std::mem::take(&mut self.paused).into_iter();
        let (taken, kept) = paused.partition(|account| ready(self, account));
        self.paused = kept;
        taken
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::sample::Index;

    use super::*;

    fn at(offset: i64) -> Anchor {
        Anchor { offset, time: 0 }
    }

    fn assignment(records: usize, partitions: i32) -> Assignment {
        let bytes = usize::MAX;
        let mut assignment = Assignment::new(Load { records, bytes });
        (0..partitions).for_each(|partition| drop(assignment.assign("t", partition)));
        assignment
    }

    #[test]
    fn work_from_before_a_partition_was_lost_cannot_move_its_offset() {
        let mut assignment = assignment(10, 1);
        let old = assignment.account("t", 0).unwrap();
        old.deliver(at(5), 1);
        assignment.revoke("t", 0);
        assignment.assign("t", 0);
        let new = assignment.account("t", 0).unwrap();
        new.deliver(at(5), 1);

        old.finish(5);

        assert!(old.is_revoked() && !new.is_revoked());
        assert_eq!((old.advance(), new.advance()), (Some(5), Some(5)));
        assert_eq!(lock(&assignment.total).records, 1);
    }

    proptest! {
        #[test]
        fn the_total_keeps_to_the_bound_and_no_partition_loses_its_share(
            bound in 0..60_usize,
            partitions in 1..6_i32,
            steps in prop::collection::vec((any::<Index>(), prop::bool::weighted(0.2)), 1..400),
        ) {
            let assignment = assignment(bound, partitions);
            let count = partitions as usize;
            let mut held = vec![Vec::new(); count];
            for (offset, (index, finishing)) in (0..).zip(steps) {
                let partition = index.index(count);
                let account = assignment.account("t", partition as i32).unwrap();
                if finishing {
                    held[partition].pop().into_iter().for_each(|offset| account.finish(offset));
                } else if assignment.is_under(Level::Full, &account) {
                    account.deliver(at(offset), 1);
                    held[partition].push(offset);
                } else {
                    prop_assert!(held[partition].len() >= (bound / 2 / count).max(1));
                }
                let total = lock(&assignment.total).records;
                prop_assert_eq!(total, held.iter().map(Vec::len).sum::<usize>());
                prop_assert!(total <= bound + count);
            }
        }
    }
}
