//! Two windows work on one model outbox, with every step delayed at random.

use std::collections::BTreeMap;
use std::time::Duration;

use chrono::DateTime;
use esp_core::transport::{Headers, Position};

use super::*;
use crate::publish::relay::listing::Listed;

const ALL: Shards = Shards(u64::MAX);
const LANES: i64 = 5;

fn topic_of(lane: i64) -> Arc<str> {
    ["even", "odd"][lane as usize % 2].into()
}

fn record(lane: i64) -> Record {
    Record::new(topic_of(lane), None, Headers::new(), None)
}

fn acknowledged(key: RowKey) -> Result<Acknowledged, Error> {
    Ok(Acknowledged {
        key,
        position: Position::new(0, 0),
        event_id: None,
    })
}

/// Each table maps ids to a row's key and lane.
#[derive(Default, Clone)]
struct Tables {
    outbox: BTreeMap<i64, (RowKey, i64)>,
    parked: BTreeMap<i64, (RowKey, i64)>,
    next_id: i64,
}

#[derive(Default)]
struct World {
    tables: Tables,
    backup: Tables,
    /// The lane of every surviving row that has yet to reach the broker, by its time.
    unpublished: BTreeMap<DateTime<chrono::Utc>, i64>,
    enqueued: i64,
    /// When the backup was taken.
    backed_up: i64,
}

fn time(tick: i64) -> DateTime<chrono::Utc> {
    DateTime::from_timestamp_micros(tick).unwrap()
}

impl World {
    fn enqueue(&mut self, lane: i64) {
        self.tables.next_id += 1;
        self.enqueued += 1;
        let (id, enqueued_at) = (self.tables.next_id, time(self.enqueued));
        (self.tables.outbox).insert(id, (RowKey { id, enqueued_at }, lane));
        self.unpublished.insert(enqueued_at, lane);
    }

    fn back_up(&mut self) {
        (self.backup, self.backed_up) = (self.tables.clone(), self.enqueued);
    }

    fn restore(&mut self) {
        self.tables = self.backup.clone();
        self.unpublished.split_off(&time(self.backed_up + 1));
    }

    fn lane_of(&self, key: RowKey) -> Option<i64> {
        let row = self.tables.outbox.get(&key.id).filter(|row| row.0 == key);
        row.map(|row| row.1)
    }

    fn is_held(&self, id: i64, lane: i64) -> bool {
        (self.tables.parked.range(..id)).any(|(_, parked)| parked.1 == lane)
    }

    fn list(&self, most: usize) -> Vec<Listed> {
        let listed = |&(key, lane): &(RowKey, i64)| Listed {
            key,
            lane,
            topic: topic_of(lane),
            size: 10,
            held: self.is_held(key.id, lane),
        };
        self.tables.outbox.values().take(most).map(listed).collect()
    }

    fn publish(&mut self, key: RowKey, lane: i64) {
        let earlier = self
            .unpublished
            .range(..key.enqueued_at)
            .find(|(_, other)| **other == lane);
        assert_eq!(earlier, None, "row {key:?} overtook it");
        self.unpublished.remove(&key.enqueued_at);
    }

    fn remove(&mut self, key: RowKey) -> Option<(i64, (RowKey, i64))> {
        self.lane_of(key)?;
        self.tables.outbox.remove_entry(&key.id)
    }

    fn carry_out(&mut self, settlement: &Settlement) {
        for row in &settlement.acknowledged {
            self.remove(row.key);
        }
        for (key, _) in &settlement.refused {
            let row = self.remove(*key);
            self.tables.parked.extend(row);
        }
        for key in &settlement.held {
            if (self.lane_of(*key)).is_some_and(|lane| self.is_held(key.id, lane)) {
                let row = self.remove(*key);
                self.tables.parked.extend(row);
            }
        }
    }
}

#[derive(Default)]
struct Relay {
    window: Window,
    listing: Option<Vec<Listed>>,
    pages: VecDeque<Vec<Wanted>>,
    in_flight: Vec<(i64, RowKey)>,
    /// With whether the database has carried it out.
    settling: Option<(Settlement, bool)>,
}

impl Relay {
    fn step(&mut self, world: &mut World, random: &mut fastrand::Rng, faulty: bool, now: Instant) {
        let fault = faulty && random.u8(..8) == 0;
        match random.u8(..7) {
            0 => match self.listing.take() {
                Some(rows) => drop(self.window.admit(rows, ALL, now)),
                None => {
                    self.window.begin_listing();
                    self.listing = Some(world.list(random.usize(1..40)));
                }
            },
            1 if self.pages.len() < 2 => {
                let mut page = self.window.ask(now);
                page.sort_by_key(|row| row.key.id);
                for row in page.iter_mut().filter(|_| !fault) {
                    row.record = world.lane_of(row.key).map(record);
                }
                self.pages.push_back(page);
            }
            2 => self
                .window
                .receive(self.pages.pop_front().unwrap_or_default()),
            3 => self
                .in_flight
                .extend(self.window.send().map(|(lane, key, _)| (lane, key))),
            4 if !self.in_flight.is_empty() => {
                let (lane, key) = self
                    .in_flight
                    .swap_remove(random.usize(..self.in_flight.len()));
                // A send that fails may have arrived all the same.
                let (arrives, answer) = match random.bool() {
                    true if fault => (false, Err(Error::new(ErrorKind::Invalid, "too large"))),
                    false if fault => (
                        random.bool(),
                        Err(Error::new(ErrorKind::Unavailable, "down")),
                    ),
                    _ => (true, acknowledged(key)),
                };
                if arrives {
                    world.publish(key, lane);
                }
                self.window.answer(lane, key, answer, now);
            }
            5 => match self.settling.take() {
                None => self.settling = Some((std::mem::take(self.window.unsettled()), false)),
                Some((settlement, false)) => {
                    world.carry_out(&settlement);
                    self.settling = Some((settlement, true));
                }
                Some((settlement, true)) => self.window.settled(settlement.lanes),
            },
            6 if fault => self.window.keep_only(Shards(random.u64(..))),
            _ => {}
        }
    }
}

#[test]
fn first_copies_are_in_order_and_none_is_lost_whatever_overlaps_fails_goes_back_or_is_redriven() {
    for seed in 0..300 {
        let mut random = fastrand::Rng::with_seed(seed);
        let (mut world, mut relays) = (World::default(), [Relay::default(), Relay::default()]);
        let mut now = Instant::now();
        for step in 0..8000 {
            let faulty = step < 3000;
            now += Duration::from_millis(20);
            match random.u8(..100) {
                0..4 if faulty => world.enqueue(random.i64(..LANES).rem_euclid(LANES)),
                4 => world.tables.outbox.append(&mut world.tables.parked),
                5 if faulty && random.u8(..3) == 0 => world.back_up(),
                6 if faulty && seed % 2 == 0 && random.u8(..6) == 0 => world.restore(),
                _ => relays[random.usize(..2)].step(&mut world, &mut random, faulty, now),
            }
        }
        assert!(
            world.enqueued > 50 && world.unpublished.is_empty(),
            "seed {seed}"
        );
        assert!(
            world.tables.outbox.is_empty() && world.tables.parked.is_empty(),
            "seed {seed}"
        );
        for Relay { window, .. } in relays {
            assert!(
                window.is_empty() && window.shards() == Shards(0),
                "seed {seed}"
            );
            for topic in window.topics {
                let counts = (topic.lanes, topic.listed, topic.done, topic.read);
                assert_eq!(counts, (0, 0, 0, Load::default()), "seed {seed}");
            }
        }
    }
}

#[test]
fn a_subject_runs_at_most_a_hundred_rows_ahead_of_its_deletes() {
    let (mut world, mut window, now) = (World::default(), Window::default(), Instant::now());
    (0..5000).for_each(|_| world.enqueue(1));
    world.enqueue(3);
    assert_eq!(window.admit(world.list(usize::MAX), ALL, now), 1001);

    let mut sent = 0;
    for _ in 0..3 {
        let mut page = window.ask(now);
        page.sort_by_key(|row| row.key.id);
        page.iter_mut()
            .for_each(|row| row.record = Some(record(row.lane)));
        window.receive(page);
        while let Some((lane, key, _)) = window.send() {
            window.answer(lane, key, acknowledged(key), now);
            sent += 1;
        }
    }
    assert_eq!(sent, 100 + 1);
}
