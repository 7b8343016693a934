//! Scheduling: subjects run side by side, and each one in order.

use std::collections::hash_map::Entry;
use std::collections::{HashMap, VecDeque};

/// How a job runs.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Mode {
    /// In a transaction that other jobs may share.
    Shared,
    /// In a transaction of its own.
    Alone,
    /// Outside any transaction.
    Outside,
}

/// Jobs that were taken together. Their lanes give out no more until they are
/// [opened](Lanes::open) again.
pub(super) struct Batch<J> {
    pub(super) lanes: Vec<u64>,
    /// Within a lane, in order.
    pub(super) jobs: Vec<J>,
}

/// A queue of jobs for each subject that has any. A lane is either ready, and then in exactly one
/// of the ready queues, or closed.
pub(super) struct Lanes<J> {
    queues: HashMap<u64, VecDeque<(Mode, J)>>,
    transactional: VecDeque<u64>,
    outside: VecDeque<u64>,
}

impl<J> Lanes<J> {
    pub(super) fn new() -> Self {
        Self {
            queues: HashMap::new(),
            transactional: VecDeque::new(),
            outside: VecDeque::new(),
        }
    }

    pub(super) fn is_empty(&self) -> bool {
        self.queues.is_empty()
    }

    pub(super) fn push(&mut self, lane: u64, mode: Mode, job: J) {
        match self.queues.entry(lane) {
            Entry::Occupied(mut queue) => queue.get_mut().push_back((mode, job)),
            Entry::Vacant(queue) => {
                queue.insert([(mode, job)].into());
                self.open(lane);
            }
        }
    }

    /// Returns an unfinished job to the front of its closed lane. Return the last one first.
    pub(super) fn put_back(&mut self, lane: u64, mode: Mode, job: J) {
        self.queues.entry(lane).or_default().push_front((mode, job));
    }

    /// The first job of a closed lane, if the lane has at least this many.
    pub(super) fn first_of_many(&mut self, lane: u64, many: usize) -> Option<&mut (Mode, J)> {
        self.queues
            .get_mut(&lane)
            .filter(|queue| queue.len() >= many)?
            .front_mut()
    }

    /// Makes a closed lane ready, or forgets it if it is empty.
    pub(super) fn open(&mut self, lane: u64) {
        match self.next_mode(lane) {
            Some(Mode::Outside) => self.outside.push_back(lane),
            Some(Mode::Shared | Mode::Alone) => self.transactional.push_back(lane),
            None => drop(self.queues.remove(&lane)),
        }
    }

    /// The next job that runs outside a transaction.
    pub(super) fn take_outside(&mut self) -> Option<Batch<J>> {
        let lane = self.outside.pop_front()?;
        Some(self.take_one(lane))
    }

    /// How many lanes are ready for a transaction.
    pub(super) fn ready(&self) -> usize {
        self.transactional.len()
    }

    /// The jobs for one transaction: at most `most`, from one worker's share of the ready lanes,
    /// or from `least` lanes if that is more.
    pub(super) fn take_transaction(
        &mut self,
        least: usize,
        most: usize,
        workers: usize,
    ) -> Option<Batch<J>> {
        let share = self.ready().div_ceil(workers).max(least).min(most);
        let first = self.transactional.pop_front()?;
        if self.next_mode(first) == Some(Mode::Alone) {
            return Some(self.take_one(first));
        }
        let mut lanes = vec![first];
        while lanes.len() < share
            && let Some(&next) = self.transactional.front()
            && self.next_mode(next) == Some(Mode::Shared)
        {
            lanes.extend(self.transactional.pop_front());
        }
        let mut jobs = Vec::new();
        for lane in &lanes {
            if let Some(queue) = self.queues.get_mut(lane) {
                let shared = queue
                    .iter()
                    .take(most / lanes.len())
                    .take_while(|job| job.0 == Mode::Shared);
                let count = shared.count();
                jobs.extend(queue.drain(..count).map(|(_, job)| job));
            }
        }
        Some(Batch { lanes, jobs })
    }

    /// The first job of each lane.
    pub(super) fn into_firsts(self) -> impl Iterator<Item = J> {
        self.queues
            .into_values()
            .filter_map(|mut queue| Some(queue.pop_front()?.1))
    }

    fn take_one(&mut self, lane: u64) -> Batch<J> {
        let job = self.queues.get_mut(&lane).and_then(VecDeque::pop_front);
        Batch {
            lanes: vec![lane],
            jobs: job.into_iter().map(|(_, job)| job).collect(),
        }
    }

    fn next_mode(&self, lane: u64) -> Option<Mode> {
        self.queues.get(&lane)?.front().map(|(mode, _)| *mode)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Jobs arrive, run, fail and finish in a random interleaving.
    #[test]
    fn every_job_finishes_once_and_in_its_lanes_order() {
        for seed in 0..200 {
            let mut random = fastrand::Rng::with_seed(seed);
            let mut lanes = Lanes::new();
            let (mut running, mut finished) = (Vec::<Batch<(u64, Mode, u32)>>::new(), Vec::new());
            let mut arriving = 0..60;
            while !(arriving.is_empty() && lanes.is_empty()) {
                match random.u8(..4) {
                    0 => {
                        let mode = [Mode::Shared, Mode::Shared, Mode::Alone, Mode::Outside]
                            [random.usize(..4)];
                        let lane = random.u64(..5);
                        arriving
                            .next()
                            .into_iter()
                            .for_each(|n| lanes.push(lane, mode, (lane, mode, n)));
                    }
                    1 => running.extend(lanes.take_transaction(random.usize(1..6), 4, 2)),
                    2 => running.extend(lanes.take_outside()),
                    _ if running.is_empty() => {}
                    _ => {
                        let batch = running.swap_remove(random.usize(..running.len()));
                        let shared = batch.jobs.iter().all(|job| job.1 == Mode::Shared);
                        assert!(
                            batch.jobs.len() == 1
                                || (shared && (2..=4).contains(&batch.jobs.len()))
                        );
                        match random.bool() {
                            true => finished.extend(batch.jobs),
                            false => batch
                                .jobs
                                .into_iter()
                                .rev()
                                .for_each(|j| lanes.put_back(j.0, j.1, j)),
                        }
                        batch.lanes.into_iter().for_each(|lane| lanes.open(lane));
                    }
                }
            }
            assert_eq!(finished.len(), 60, "seed {seed}");
            for lane in 0..5 {
                let order = finished.iter().filter(|job| job.0 == lane).map(|job| job.2);
                assert!(order.is_sorted_by(|a, b| a < b), "seed {seed}");
            }
        }
    }
}
