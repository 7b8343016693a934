//! Scheduling: subjects run side by side, and each one in order.

use std::collections::hash_map::Entry;
use std::collections::{BTreeMap, HashMap, VecDeque};

/// How a job runs. Only jobs of one mode are taken together.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Mode {
    Transaction(Company),
    /// A gate's outside call follows the commit, and the lane's next job waits for that too.
    TransactionThenCall(Company),
    /// Outside any transaction.
    Effect,
}

/// With whom a job may share its transaction.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Company {
    Nobody,
    /// Any job that goes to no gate.
    Handlers,
    /// The jobs of the gate with this number.
    Gate(usize),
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
    /// By their first job's mode. Each has a number that says how early it became ready.
    ready: BTreeMap<Mode, VecDeque<(u64, u64)>>,
    readied: u64,
}

impl<J> Lanes<J> {
    pub(super) fn new() -> Self {
        Self {
            queues: HashMap::new(),
            ready: BTreeMap::new(),
            readied: 0,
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
        let Some((mode, _)) = self.queues.get(&lane).and_then(VecDeque::front) else {
            self.queues.remove(&lane);
            return;
        };
        self.readied += 1;
        self.ready
            .entry(*mode)
            .or_default()
            .push_back((self.readied, lane));
    }

    /// Of the modes that are `wanted`, that of the lane which has been ready longest.
    pub(super) fn longest_ready(&self, wanted: impl Fn(Mode) -> bool) -> Option<Mode> {
        let modes = self.ready.iter().filter(|(mode, _)| wanted(**mode));
        let firsts = modes.filter_map(|(mode, lanes)| Some((lanes.front()?.0, *mode)));
        firsts.min().map(|(_, mode)| mode)
    }

    /// How many lanes are ready in this mode.
    pub(super) fn ready(&self, mode: Mode) -> usize {
        self.ready.get(&mode).map_or(0, VecDeque::len)
    }

    /// Takes up to `jobs_each` jobs from each of up to `lanes` lanes that are ready in `mode`.
    pub(super) fn take(&mut self, mode: Mode, lanes: usize, jobs_each: usize) -> Batch<J> {
        let ready = self.ready.entry(mode).or_default();
        let lanes = Vec::from_iter(ready.drain(..lanes.min(ready.len())).map(|(_, lane)| lane));
        let mut jobs = Vec::new();
        for lane in &lanes {
            if let Some(queue) = self.queues.get_mut(lane) {
                let count = queue
                    .iter()
                    .take(jobs_each)
                    .take_while(|job| job.0 == mode)
                    .count();
                jobs.extend(queue.drain(..count).map(|(_, job)| job));
            }
        }
        Batch { lanes, jobs }
    }

    /// The first job of each lane.
    pub(super) fn into_firsts(self) -> impl Iterator<Item = J> {
        self.queues
            .into_values()
            .filter_map(|mut queue| Some(queue.pop_front()?.1))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const MODES: [Mode; 5] = [
        Mode::Transaction(Company::Handlers),
        Mode::Transaction(Company::Handlers),
        Mode::Transaction(Company::Gate(0)),
        Mode::TransactionThenCall(Company::Nobody),
        Mode::Effect,
    ];

    #[test]
    fn the_lane_that_has_been_ready_longest_goes_first() {
        let mut lanes = Lanes::new();
        (0..5)
            .rev()
            .for_each(|lane| lanes.push(lane, MODES[lane as usize], ()));
        for mode in MODES.into_iter().rev() {
            assert_eq!(lanes.longest_ready(|_| true), Some(mode));
            lanes.take(mode, 1, 1);
        }
    }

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
                        let mode = MODES[random.usize(..5)];
                        let lane = random.u64(..5);
                        arriving
                            .next()
                            .into_iter()
                            .for_each(|n| lanes.push(lane, mode, (lane, mode, n)));
                    }
                    1 | 2 => {
                        let unwanted = MODES[random.usize(..5)];
                        let mode = lanes.longest_ready(|mode| mode != unwanted);
                        running.extend(mode.map(|it| lanes.take(it, random.usize(1..3), 2)));
                    }
                    _ if running.is_empty() => {}
                    _ => {
                        let batch = running.swap_remove(random.usize(..running.len()));
                        assert!((1..=4).contains(&batch.jobs.len()));
                        assert!(batch.jobs.iter().all(|job| job.1 == batch.jobs[0].1));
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
