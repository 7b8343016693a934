//! Taking a listing's rows in hand.

use std::sync::Arc;

use tokio::time::Instant;

use super::lane::{Offer, SubjectRows};
use super::load::Load;
use super::topic::Topic;
use super::{Stale, Subject, Window};
use crate::publish::relay::leases::{Shards, shard_of};
use crate::publish::relay::listing::Listed;

/// How much one listing may move behind parked rows.
const HELD: Load = Load::new(10_000, 16);
const MOST_LISTED: usize = 150_000;

impl Window {
    /// Says that a listing of the oldest rows follows, and whether there are more beyond them.
    pub(in crate::publish::relay) fn start_over(&mut self, more: bool) {
        (self.lacks_rows, self.missed_rows) = (more, false);
        self.topics.iter_mut().for_each(Topic::start_over);
    }

    pub(in crate::publish::relay) fn begin_listing(&mut self) {
        self.stale = Some(Stale::default());
    }

    pub(in crate::publish::relay) fn abandon_listing(&mut self) {
        self.stale = None;
    }

    /// Takes what it has room for of the listing that was begun, and says how many rows were new.
    pub(in crate::publish::relay) fn admit(
        &mut self,
        rows: Vec<Listed>,
        shards: Shards,
        now: Instant,
    ) -> usize {
        let before: usize = self.topics.iter().map(|topic| topic.listed).sum();
        let Stale {
            keys,
            lanes: mut left_out,
        } = self.stale.take().unwrap_or_default();
        self.missed_rows |= !left_out.is_empty();
        let (mut taken, mut held) = (0, Load::default());
        for row in rows {
            if !shards.covers(row.lane) || left_out.contains(&row.lane) || keys.contains(&row.key) {
                continue;
            }
            let has_room = before + taken < MOST_LISTED && !(row.held && held.reaches(HELD));
            match self.offer(&row, has_room, now) {
                Offer::Taken if row.held => held += Load::of_row(row.size),
                Offer::Taken => taken += 1,
                Offer::AlreadyInHand => {}
                Offer::LeftOut => drop(left_out.insert(row.lane)),
            }
        }
        self.lacks_rows |= !left_out.is_empty();
        self.topics.iter_mut().for_each(Topic::note_listing);
        taken + held.rows
    }

    fn offer(&mut self, row: &Listed, has_room: bool, now: Instant) -> Offer {
        let index = self.topics.iter().position(|topic| topic.name == row.topic);
        let index = index.unwrap_or_else(|| {
            self.topics.push(Topic::named(Arc::clone(&row.topic)));
            self.topics.len() - 1
        });
        let topic = &mut self.topics[index];
        let may_grow = has_room && topic.may_list(now);
        if !may_grow && (row.held || !self.subjects.contains_key(&row.lane)) {
            return Offer::LeftOut;
        }
        let subject = self.subjects.entry(row.lane).or_insert_with(|| {
            topic.lanes += 1;
            *self.per_shard.entry(shard_of(row.lane)).or_default() += 1;
            Subject {
                lane: SubjectRows::default(),
                topic: index,
            }
        });
        let wanted_records = subject.lane.wants_records();
        let offer = match row.held {
            // Subjects of two topics have collided, and take turns.
            _ if subject.topic != index => Offer::LeftOut,
            true => subject.lane.hold(row.key, row.size),
            false => subject.lane.offer(row.key, row.size, may_grow),
        };
        if offer == Offer::Taken {
            topic.listed += 1;
            if row.held {
                topic.done += 1;
                self.unsettled.hold(row.lane, row.key);
            } else if !wanted_records && subject.lane.wants_records() {
                topic.wanting.push_back(row.lane);
            }
        }
        offer
    }
}
