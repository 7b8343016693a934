//! Following each subject's sequence: no older state over a newer one, and no gap in silence.

use std::collections::{BTreeMap, BTreeSet};

use esp_core::__private::{Identity, Opener, Sequence};
use esp_core::{Error, ErrorKind, Reason, Refusal};

use super::counts::Counters;
use crate::consume::handler::Erased;
use crate::store::database::{Arg, Column, Database, Sql, sql};

/// What a consumer does when a subject's sequence jumps by more than one.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum OnGap {
    /// Nothing, because the numbers only rise, as positions in a database's log do.
    Ignore,
    /// It logs and counts the gap, and goes on. This suits events that each carry the whole state.
    Report,
    /// The event becomes a dead letter, and holds back its subject until the missing ones arrive or
    /// it is redriven. So does an older event, where otherwise it is dropped. This suits changes,
    /// of which none may be missed.
    Hold,
}

/// The products that are read in sequence, by source.
pub(super) type Sequenced = BTreeMap<String, OnGap>;

/// How an event stands to the highest number that its subject has had.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum SequenceStep {
    /// The events of one change share a number, and a subject or an epoch may be met in mid-life.
    Follows,
    Older,
    Jumps,
}

fn step(highest: Option<Sequence>, sequence: Sequence) -> SequenceStep {
    match highest {
        Some(highest) if sequence < highest => SequenceStep::Older,
        Some(highest)
            if sequence.epoch == highest.epoch && sequence.number - highest.number > 1 =>
        {
            SequenceStep::Jumps
        }
        _ => SequenceStep::Follows,
    }
}

/// Why an event does not go to its handler.
pub(super) enum Stop {
    Stale,
    Hold(Refusal),
}

/// Where the subjects of one transaction stand. Their rows are locked until it ends, because an
/// event and its replica can reach two consumers at once.
pub(super) struct Sequences<'a> {
    rules: &'a Sequenced,
    /// By source and subject.
    highest: BTreeMap<(String, String), Option<Sequence>>,
    /// Each event that was let past a gap, and the number before it.
    gaps: Vec<(&'a Identity, Sequence)>,
    /// Each event that was dropped, its number, and its subject's at that time.
    stale: Vec<(&'a Identity, Sequence, Sequence)>,
}

impl<'a> Sequences<'a> {
    pub(super) async fn lock<Db: Database>(
        conn: &mut Db::Connection,
        consumer: &str,
        rules: &'a Sequenced,
        events: impl Iterator<Item = &Identity>,
    ) -> Result<Self, Error> {
        const LOCK: Sql = sql!(
            "INSERT INTO esp_sequences (consumer, source, subject) SELECT $1,"
            ["* FROM unnest((SELECT $2::text[]), (SELECT $3::text[]))"
                | "value ->> 0, value ->> 1 FROM json_each($2)"]
            "WHERE true ON CONFLICT (consumer, source, subject)"
            "DO UPDATE SET sequence = esp_sequences.sequence"
            "RETURNING source, subject, sequence_epoch, sequence"
        );
        let numbered = events.filter(|event| event.sequence.is_some());
        let subjects: BTreeSet<_> = numbered.map(|e| (e.event.source(), &*e.subject)).collect();
        let mut highest = BTreeMap::new();
        if !subjects.is_empty() {
            let (sources, subjects) = subjects.into_iter().unzip();
            let table = Arg::Table(vec![Column::Text(sources), Column::Text(subjects)]);
            let args = [consumer.into(), table];
            for mut row in LOCK.rows::<Db>(conn, &args).await? {
                highest.insert((row.get()?, row.get()?), row.sequence()?);
            }
        }
        Ok(Self {
            rules,
            highest,
            gaps: Vec::new(),
            stale: Vec::new(),
        })
    }

    /// The event's number, its subject's highest so far, and the rule for its product.
    fn position_of(&self, event: &Identity) -> Option<(Sequence, Option<Sequence>, OnGap)> {
        let sequence = event.sequence?;
        let rule = self.rules.get(event.event.source())?;
        Some((sequence, *self.highest.get(&subject(event))?, *rule))
    }

    /// What keeps the event from its handler, if anything.
    pub(super) fn stop(&self, event: &Identity) -> Option<Stop> {
        let (sequence, highest, rule) = self.position_of(event)?;
        let advice = match (step(highest, sequence), rule) {
            (SequenceStep::Jumps, OnGap::Hold) => {
                "have the missing events sent again, or redrive it"
            }
            (SequenceStep::Older, OnGap::Hold) => {
                "discard it, or redrive it to handle it all the same"
            }
            (SequenceStep::Older, _) => return Some(Stop::Stale),
            _ => return None,
        };
        let highest = highest?;
        let detail = format!("it is number {sequence}, and its subject is at {highest}: {advice}");
        Some(Stop::Hold(Refusal::new(Reason::OutOfSequence, detail)))
    }

    /// Whether the event may be one that a dead letter of its subject is waiting for.
    pub(super) fn may_fill_gap(&self, event: &Identity) -> bool {
        matches!(self.position_of(event), Some((_, Some(_), OnGap::Hold)))
            && self.stop(event).is_none()
    }

    /// Notes that the event is dealt with.
    pub(super) fn advance(&mut self, event: &'a Identity) {
        let Some((sequence, highest, rule)) = self.position_of(event) else {
            return;
        };
        if (step(highest, sequence), rule) == (SequenceStep::Jumps, OnGap::Report) {
            self.gaps.extend(highest.map(|highest| (event, highest)));
        }
        (self.highest).insert(subject(event), highest.max(Some(sequence)));
    }

    /// Notes that the event is dropped, to be logged if the transaction commits.
    pub(super) fn note_stale(&mut self, event: &'a Identity) {
        if let Some((sequence, Some(highest), _)) = self.position_of(event) {
            self.stale.push((event, sequence, highest));
        }
    }

    /// Raises the stored numbers of the consumer with this name.
    pub(super) async fn save<Db: Database>(
        &self,
        conn: &mut Db::Connection,
        consumer: &str,
    ) -> Result<(), Error> {
        const RAISE: Sql = sql!(
            "INSERT INTO esp_sequences (consumer, source, subject, sequence_epoch, sequence) SELECT $1,"
            ["* FROM unnest((SELECT $2::text[]), (SELECT $3::text[]), (SELECT $4::bigint[]), (SELECT $5::bigint[]))"
                | "value ->> 0, value ->> 1, value ->> 2, value ->> 3 FROM json_each($2)"]
            "WHERE true ON CONFLICT (consumer, source, subject) DO UPDATE"
            "SET sequence_epoch = excluded.sequence_epoch, sequence = excluded.sequence"
            "WHERE esp_sequences.sequence IS NULL OR (esp_sequences.sequence_epoch, esp_sequences.sequence)"
            "< (excluded.sequence_epoch, excluded.sequence)"
        );
        let known = (self.highest.iter())
            .filter_map(|((source, subject), highest)| Some((&**source, &**subject, (*highest)?)));
        let (sources, subjects, highest): (Vec<_>, _, Vec<Sequence>) = known.collect();
        if sources.is_empty() {
            return Ok(());
        }
        let columns = [
            Column::Text(sources),
            Column::Text(subjects),
            Column::Int(highest.iter().map(|it| it.epoch).collect()),
            Column::Int(highest.iter().map(|it| it.number).collect()),
        ];
        let args = [consumer.into(), Arg::Table(columns.into())];
        RAISE.run::<Db>(conn, &args).await
    }

    /// Tells of the gaps and the drops, once they are for good.
    pub(super) fn report(&self, consumer: &str, counters: &Counters) {
        for (event, before) in &self.gaps {
            counters.count_gap();
            tracing::warn!(
                consumer,
                subject = event.subject,
                sequence = event.sequence.map(|it| it.number),
                "events are missing between number {before} and {}",
                event.event,
            );
        }
        for (event, sequence, highest) in &self.stale {
            tracing::warn!(
                consumer,
                subject = event.subject,
                "dropped {} as stale: it is number {sequence}, and its subject is at {highest}",
                event.event,
            );
        }
    }
}

/// The name of the inbox that lists the numbered events which rebuilds kept from a consumer's handlers.
pub(super) fn withheld_from(consumer: &str) -> String {
    format!("{consumer}/withheld")
}

pub(super) fn subject(event: &Identity) -> (String, String) {
    (event.event.source().to_owned(), event.subject.clone())
}

/// An effect has run before the transaction that could say that its event is stale. A ruling or a
/// retraction must never be dropped as stale.
pub(super) fn check_handlers<Db: Database>(
    opener: Opener,
    handlers: &[Erased<Db>],
) -> Result<Opener, Error> {
    let outside = (opener.sequenced()).find(|(_, route)| {
        matches!(
            handlers[*route],
            Erased::Effect(_) | Erased::Execution { .. }
        )
    });
    let Some((name, _)) = outside else {
        return Ok(opener);
    };
    let message = format!(
        "{name} is read in sequence, which needs a handler that runs in a transaction: \
         give the effect or the gate a consumer of its own"
    );
    Err(Error::new(ErrorKind::Config, message))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn at(epoch: i64, number: i64) -> Sequence {
        Sequence { epoch, number }
    }

    #[test]
    fn only_a_lower_number_is_older_and_only_a_leap_is_a_gap() {
        let steps = [3, 4, 5, 6, i64::MAX].map(|number| step(Some(at(0, 4)), at(0, number)));
        assert_eq!(
            steps,
            [
                SequenceStep::Older,
                SequenceStep::Follows,
                SequenceStep::Follows,
                SequenceStep::Jumps,
                SequenceStep::Jumps
            ]
        );
        assert_eq!(step(None, at(0, 90)), SequenceStep::Follows);
    }

    #[test]
    fn across_epochs_the_number_does_not_count() {
        for number in [0, 4, 5, i64::MAX] {
            assert_eq!(step(Some(at(2, 4)), at(1, number)), SequenceStep::Older);
            assert_eq!(step(Some(at(2, 4)), at(7, number)), SequenceStep::Follows);
        }
    }
}
