//! How many events share a transaction.
//!
//! Sharing saves a commit for each event. But a long transaction makes its events wait for each
//! other, and handlers that lock the same rows deadlock when they share.

use std::time::Duration;

use tokio::time::Instant;

use super::lanes::Company;

/// How long a shared transaction should take at most.
const TARGET: Duration = Duration::from_millis(250);
/// Events that fit into this time are not worth spreading over several transactions.
const BRIEF: Duration = Duration::from_millis(5);
/// How long a few events wait for company from the latest start, for each transaction that is running.
const GATHER: Duration = Duration::from_millis(2);
/// How long nothing is shared after a deadlock, each of which costs PostgreSQL a second to find.
const REST: Duration = Duration::from_secs(300);

/// Each action has a savepoint. While a transaction has over 64 that have written, PostgreSQL slows
/// down every session.
const MOST_ACTIONS: usize = 60;

/// How a transaction went.
#[derive(Debug, Clone, Copy)]
pub(super) enum Report {
    Committed {
        events: usize,
        took: Duration,
        /// The part of that which the events' own code took. The rest grows with the database's
        /// load, and sharing less would only add to that.
        handling: Duration,
    },
    /// Several events shared it, and it lost to another transaction.
    Clashed,
}

pub(super) struct Sharing {
    most: usize,
    fitting: usize,
    brief: usize,
    alone_until: Option<Instant>,
}

impl Sharing {
    pub(super) fn new(most: usize) -> Self {
        Self {
            most,
            fitting: most.min(4),
            brief: 1,
            alone_until: None,
        }
    }

    fn limit(&self, now: Instant) -> usize {
        if self.alone_until.is_some_and(|until| now < until) {
            1
        } else {
            self.fitting
        }
    }

    /// How many events a transaction should get, if there are as many, before another gets any.
    fn least(&self, now: Instant) -> usize {
        self.brief.min(self.limit(now))
    }

    /// How many of `ready` lanes one of `workers` takes, and how many jobs from each.
    pub(super) fn portion(
        &self,
        company: Company,
        ready: usize,
        workers: usize,
        now: Instant,
    ) -> (usize, usize) {
        let most = match company {
            Company::Nobody => 1,
            Company::Handlers => self.limit(now),
            Company::Gate(_) => self.limit(now).min(MOST_ACTIONS),
        };
        let lanes = ready
            .div_ceil(workers)
            .max(self.least(now))
            .min(most)
            .min(ready);
        (lanes, most / lanes.max(1))
    }

    /// Until when `ready` events should wait, given how many transactions run and the latest start.
    pub(super) fn gather_until(
        &self,
        ready: usize,
        (running, started): (usize, Instant),
        now: Instant,
    ) -> Option<Instant> {
        Some(started + GATHER * running.min(8) as u32)
            .filter(|until| now < *until && (1..self.least(now)).contains(&ready))
    }

    /// Says whether this report is what ended the sharing.
    pub(super) fn learn(&mut self, report: Report, now: Instant) -> bool {
        match report {
            Report::Committed {
                events,
                took,
                handling,
            } => {
                let fit = |time: Duration, took: Duration| {
                    let fit = time.as_micros() * events as u128 / took.as_micros().max(1);
                    usize::try_from(fit)
                        .unwrap_or(usize::MAX)
                        .clamp(1, self.most)
                };
                (self.brief, self.fitting) = (
                    fit(BRIEF, handling),
                    fit(TARGET, took).min(self.fitting.saturating_mul(2)),
                );
                false
            }
            Report::Clashed => self
                .alone_until
                .replace(now + REST)
                .is_none_or(|until| until <= now),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn settle(sharing: &mut Sharing, each: Duration, now: Instant) -> usize {
        for _ in 0..10 {
            let events = sharing.limit(now);
            sharing.learn(
                Report::Committed {
                    events,
                    took: each * events as u32,
                    handling: each * events as u32,
                },
                now,
            );
        }
        sharing.limit(now)
    }

    #[test]
    fn quick_handlers_share_fully_slow_ones_less_and_clashing_ones_not_for_a_while() {
        let (mut sharing, now) = (Sharing::new(100), Instant::now());
        assert_eq!(settle(&mut sharing, Duration::from_micros(100), now), 100);
        assert_eq!(settle(&mut sharing, Duration::from_millis(50), now), 5);
        assert_eq!(settle(&mut sharing, Duration::from_secs(1), now), 1);

        assert!(sharing.learn(Report::Clashed, now) && !sharing.learn(Report::Clashed, now));
        assert_eq!(settle(&mut sharing, Duration::from_micros(100), now), 1);
        assert_eq!(sharing.limit(now + REST), 100);
    }

    #[test]
    fn a_portion_is_a_workers_share_within_its_companys_limit() {
        let (mut sharing, now) = (Sharing::new(100), Instant::now());
        settle(&mut sharing, Duration::from_millis(1), now);
        let portion = |company, ready| sharing.portion(company, ready, 8, now);

        assert_eq!(portion(Company::Handlers, 1), (1, 100));
        assert_eq!(portion(Company::Handlers, 16), (5, 20));
        assert_eq!(portion(Company::Handlers, 10_000), (100, 1));
        assert_eq!(portion(Company::Gate(0), 10_000), (60, 1));
        assert_eq!(portion(Company::Nobody, 10_000), (1, 1));
    }

    #[test]
    fn a_slow_database_makes_quick_events_wait_longer_for_company_and_not_share_less() {
        let (mut sharing, now) = (Sharing::new(100), Instant::now());
        let (took, handling) = (Duration::from_millis(20), Duration::from_micros(100));
        sharing.learn(
            Report::Committed {
                events: 1,
                took,
                handling,
            },
            now,
        );
        assert_eq!(sharing.least(now), 8);
        assert_eq!(
            sharing.gather_until(1, (3, now), now),
            Some(now + GATHER * 3)
        );
        assert_eq!(sharing.gather_until(1, (0, now), now), None);
    }

    #[test]
    fn only_a_few_quick_events_wait_for_company_and_not_for_long() {
        let (mut sharing, now) = (Sharing::new(100), Instant::now());
        assert_eq!(sharing.gather_until(1, (1, now), now), None);

        settle(&mut sharing, Duration::from_millis(1), now);
        assert_eq!(sharing.least(now), 5);
        assert_eq!(sharing.gather_until(4, (1, now), now), Some(now + GATHER));
        assert_eq!(sharing.gather_until(5, (1, now), now), None);
        assert_eq!(sharing.gather_until(4, (1, now), now + GATHER), None);

        settle(&mut sharing, Duration::from_millis(10), now);
        assert_eq!(
            (sharing.least(now), sharing.gather_until(1, (1, now), now)),
            (1, None)
        );
    }
}
