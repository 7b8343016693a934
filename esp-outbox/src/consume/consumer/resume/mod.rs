//! The consumer's side of its stored positions.
//!
//! `decide` compares each with the group's offset, and `scan` finds out whether a difference is a
//! loss. Gates recover before any partition is given its place, so they execute nothing meanwhile.

mod decide;
mod scan;

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use async_trait::async_trait;
use esp_core::__private::positions::{Bookmark, GroupOffset, KeepPositions};
use esp_core::transport::History;
use esp_core::{Error, ErrorKind};

use self::decide::{Cause, Findings, Proposed, Unaccounted, propose};
use self::scan::Scan;
use super::ConsumerState;
use crate::consume::positions::{self, random_name};
use crate::store::database::Database;
use crate::store::recoveries::{self, Part};
use crate::telemetry::{Trouble, names};

pub(super) struct Resumer<Db: Database> {
    consumer: Arc<ConsumerState<Db>>,
    /// The start of the database under which it last recovered the gates.
    gates_checked: Mutex<Option<i64>>,
}

#[async_trait]
impl<Db: Database> KeepPositions for Resumer<Db> {
    fn begin(&self, log: Arc<dyn History>) {
        self.consumer.read_ahead_in(&log);
    }

    /// A business key that was forgotten in one partition may be asked for again in another.
    fn needs_every_partition(&self) -> bool {
        !self.consumer.gates.is_empty()
    }

    /// A replica may submit to its gates, though it is given no partition.
    fn needs_resuming(&self) -> bool {
        let seen = self.consumer.elsewhere.server_start();
        self.needs_every_partition() && seen.is_some() && seen != *self.gates_checked()
    }

    async fn resume(
        &self,
        log: &dyn History,
        wanted: &[GroupOffset],
        others: &[GroupOffset],
    ) -> Result<Vec<Bookmark>, Error> {
        let (outbox, name) = (&self.consumer.outbox, &self.consumer.name);
        // Otherwise a standby that awaits promotion would have its loss reported at every try.
        self.noted(positions::check_writable(outbox.pool()).await)?;
        let server_start = outbox.server_start().await?;
        let rows = positions::read(outbox.pool(), name).await?;
        let row_of = |group: &GroupOffset| rows.get(&(group.topic.clone(), group.partition));
        let groups = wanted.iter().chain(others);
        let proposed = Vec::from_iter(groups.map(|group| propose(group, row_of(group))));
        let scan = self.investigate(log, &proposed, server_start).await?;

        let mut bookmarks = Vec::new();
        for (
            group,
            Proposed {
                mut bookmark,
                unaccounted,
            },
        ) in wanted.iter().zip(proposed)
        {
            if let Some(unaccounted) = unaccounted {
                let found = scan.findings.get(&(group.topic.clone(), group.partition));
                self.account_for(
                    &mut bookmark,
                    &unaccounted,
                    found.copied().unwrap_or_default(),
                )
                .await?;
            }
            if let Some((_, news)) = &group.restart {
                self.report(Part::Consumer(name), news).await?;
            } else if group.committed.is_some_and(|at| Some(at) < bookmark.start)
                && !bookmark.is_moved
            {
                tracing::warn!(
                    consumer = name,
                    topic = group.topic,
                    partition = group.partition,
                    "the group's offset is before where the group began, and it reads nothing before that"
                );
            }
            bookmarks.push(Bookmark {
                stored: bookmark.next,
                reader: random_name(),
                server_start,
                ..bookmark
            });
        }
        let readers = wanted
            .iter()
            .map(|group| row_of(group).map_or(0, |row| row.reader));
        let written = Vec::from_iter(bookmarks.iter().zip(readers));
        if positions::write(outbox.pool(), name, &written).await?.len() < written.len() {
            let message = "a position was moved meanwhile, or the database has started anew";
            return Err(Error::new(ErrorKind::Conflict, message));
        }
        if bookmarks.iter().any(is_catching_up) {
            self.consumer.health.set(Trouble::Recovering, true);
        }
        Ok(bookmarks)
    }

    async fn store(&self, bookmarks: &[Bookmark], is_waiting: bool) -> Result<Vec<bool>, Error> {
        let (pool, name) = (self.consumer.outbox.pool(), &self.consumer.name);
        let rows = self.noted(positions::read(pool, name).await)?;
        // A position that is lower than the one stored last shows a restore that nothing else did.
        let holds = |it: &Bookmark| {
            rows.get(&(it.topic.clone(), it.partition))
                .is_some_and(|row| {
                    (row.reader, row.server_start) == (it.reader, it.server_start)
                        && row.next >= it.stored
                })
        };
        let has_changed = |it: &Bookmark| {
            let row = rows.get(&(it.topic.clone(), it.partition));
            row.is_some_and(|row| row.is_moved || (row.next, row.anchor) != (it.next, it.anchor))
        };
        let changed = bookmarks.iter().filter(|it| holds(it) && has_changed(it));
        let changed = Vec::from_iter(changed.map(|it| Bookmark {
            is_moved: false,
            ..it.clone()
        }));
        let changed = Vec::from_iter(changed.iter().map(|it| (it, it.reader)));
        let written = self.noted(positions::write(pool, name, &changed).await)?;

        if !is_waiting {
            self.consumer.health.set(Trouble::Positions, false);
        }
        let is_recovering = is_waiting || bookmarks.iter().any(is_catching_up);
        self.consumer.health.set(Trouble::Recovering, is_recovering);
        let is_stored =
            |it: &Bookmark| holds(it) && (!has_changed(it) || written.contains(&it.reader));
        Ok(bookmarks.iter().map(is_stored).collect())
    }
}

fn is_catching_up(bookmark: &Bookmark) -> bool {
    bookmark
        .next
        .is_some_and(|next| next < bookmark.catch_up_to)
}

impl<Db: Database> Resumer<Db> {
    pub(super) fn new(consumer: Arc<ConsumerState<Db>>) -> Self {
        let gates_checked = Mutex::default();
        Self {
            consumer,
            gates_checked,
        }
    }

    fn gates_checked(&self) -> MutexGuard<'_, Option<i64>> {
        (self.gates_checked.lock()).unwrap_or_else(PoisonError::into_inner)
    }

    /// Shows a failure of the table of positions, which no handler would notice.
    fn noted<T>(&self, result: Result<T, Error>) -> Result<T, Error> {
        result.inspect_err(|_| {
            let name = self.consumer.name.clone();
            metrics::counter!(names::POSITION_FAILURES, "consumer" => name).increment(1);
            self.consumer.health.set(Trouble::Positions, true);
        })
    }

    /// Reads all that is unaccounted for, and brings the gates' ledgers up to date.
    async fn investigate(
        &self,
        log: &dyn History,
        proposed: &[Proposed],
        server_start: i64,
    ) -> Result<Scan<'_, Db>, Error> {
        let (consumer, gates) = (&*self.consumer, &self.consumer.gates);
        let mut scan = Scan::new(consumer);
        let is_checked = *self.gates_checked() == Some(server_start);
        if is_checked && proposed.iter().all(|it| it.unaccounted.is_none()) {
            return Ok(scan);
        }

        let (mut is_fenced, mut awaits_replicas) = (false, false);
        for gate in gates {
            gate.write_back(server_start).await?;
            let is_shut = gate.is_shut(server_start).await?;
            is_fenced |= is_shut;
            awaits_replicas |= is_shut && gate.calls_outside();
        }
        if awaits_replicas {
            consumer.await_replicas(server_start).await?;
        }
        for gate in gates {
            gate.read_outcomes(log).await?;
        }
        let span = |Proposed {
                        bookmark,
                        unaccounted,
                    }: &Proposed| {
            // The replica that found this loss may have lacked a gate, as in a deploy.
            let known = bookmark
                .next
                .filter(|_| is_fenced && is_catching_up(bookmark));
            let known = known.map(|next| next..bookmark.catch_up_to);
            let offsets = unaccounted
                .as_ref()
                .map(|it| it.offsets.clone())
                .or(known)?;
            Some((bookmark.topic.clone(), bookmark.partition, offsets))
        };
        scan.read(log, proposed.iter().filter_map(span).collect())
            .await?;

        // With no new start of the database, what an earlier release skipped is no sign of a loss.
        let is_certain = |it: &Proposed| {
            it.unaccounted
                .as_ref()
                .is_some_and(|it| it.cause != Cause::Unknown)
        };
        let mut has_lost = scan.findings.values().any(|it| it.first_unmarked.is_some())
            && (is_fenced || proposed.iter().any(is_certain));
        for gate in gates {
            has_lost |= gate.has_lost().await?;
        }
        if has_lost && gates.iter().any(|gate| gate.calls_outside()) {
            scan.doubt_dead_letters().await?;
        }
        for gate in gates.iter().filter(|_| has_lost) {
            // Each partition that is resumed shows the loss anew. Once the gate has made up for it,
            // a ruling that it knows nothing of is merely new.
            if !gate.is_shut(server_start).await? && !gate.has_lost().await? {
                continue;
            }
            let doubted = gate.doubt_unaccounted().await?;
            if doubted > 0 {
                *scan.doubted.entry(gate.action()).or_default() += doubted;
            }
        }
        for (action, count) in &scan.doubted {
            let detail = format!(
                "{count} rulings may have been acted on in the time that the database forgot: an \
                 outside call is in doubt, and an action in the database runs again"
            );
            self.report(Part::Gate(action), &detail).await?;
        }
        for gate in gates {
            gate.open_fence(server_start, &consumer.name, has_lost)
                .await?;
        }
        if has_lost {
            consumer.health.note_recovery();
        }
        *self.gates_checked() = Some(server_start);
        Ok(scan)
    }

    async fn account_for(
        &self,
        bookmark: &mut Bookmark,
        unaccounted: &Unaccounted,
        found: Findings,
    ) -> Result<(), Error> {
        let (from, until) = (unaccounted.resume_at(found), unaccounted.offsets.end);
        if bookmark.next.replace(from) != Some(from) {
            bookmark.anchor = None;
        }
        if !unaccounted.is_loss(found) {
            return Ok(());
        }
        bookmark.catch_up_to = until;
        let cause = match unaccounted.cause {
            Cause::Unknown => {
                "the database went back in time, or the group was moved past events that it had not handled"
            }
            Cause::RowLost if !found.follows_marked => {
                "the database went back to before this consumer's first stored position (if an \
                 earlier release had run it, events before these offsets need a live replay)"
            }
            Cause::PositionLost | Cause::RowLost => "the database went back in time",
        };
        let (topic, partition, last) = (&bookmark.topic, bookmark.partition, until - 1);
        let detail = format!(
            "{cause}: offsets {from} to {last} of `{topic}` partition {partition} must be read again"
        );
        self.report(Part::Consumer(&self.consumer.name), &detail)
            .await
    }

    async fn report(&self, part: Part<'_>, detail: &str) -> Result<(), Error> {
        self.consumer.health.note_recovery();
        recoveries::report(self.consumer.outbox.pool(), part, detail).await
    }
}
