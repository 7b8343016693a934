//! Turning a request into the offsets to read.

use std::collections::BTreeMap;
use std::iter;
use std::ops::Range;

use esp_core::{Error, ErrorKind};

use super::cursor::Cursor;
use super::request::{Request, Spans, Wanted};
use super::survey::{Marks, Survey};

#[derive(Default)]
pub(super) struct Plan {
    /// Only those with something to read.
    pub(super) topics: Vec<TopicPlan>,
    pub(super) cut_short: Vec<(String, i32)>,
}

#[derive(Default)]
pub(super) struct TopicPlan {
    pub(super) name: String,
    pub(super) cursors: BTreeMap<i32, Cursor>,
    /// Partitions that span offsets, yet where the broker finds no timestamp at all. Either
    /// compaction has emptied them or they cannot be searched, and only reading tells which.
    pub(super) untimed: Vec<i32>,
    /// Whether it waits for records that are still to be written.
    pub(super) endless: bool,
    cut_short: Vec<i32>,
}

impl Plan {
    pub(super) fn make(survey: &Survey, request: &Request) -> Result<Self, Error> {
        let mut plan = Self::default();
        for (name, wanted) in &request.0 {
            let mut topic = TopicPlan {
                name: name.clone(),
                ..TopicPlan::default()
            };
            let partitions = survey.partitions(name)?;
            match wanted {
                Wanted::All => topic.add_all(survey, &partitions)?,
                Wanted::Times(times) if times.is_empty() => {}
                Wanted::Times(times) => topic.add_times(survey, &partitions, times)?,
                Wanted::Onward { from_beginning } => {
                    topic.add_onward(survey, &partitions, *from_beginning)?;
                }
                Wanted::Offsets(spans) => topic.add_offsets(survey, &partitions, spans)?,
                Wanted::Surviving(spans) => topic.add_surviving(survey, &partitions, spans)?,
            }
            let cut_short = topic.cut_short.iter().map(|&id| (name.clone(), id));
            plan.cut_short.extend(cut_short);
            topic.cursors.retain(|_, cursor| cursor.rest().is_some());
            if !topic.cursors.is_empty() {
                plan.topics.push(topic);
            }
        }
        Ok(plan)
    }

    pub(super) fn offsets(&self) -> u64 {
        let cursors = self.topics.iter().flat_map(|topic| topic.cursors.values());
        cursors.map(Cursor::offsets).fold(0, u64::saturating_add)
    }
}

impl TopicPlan {
    fn add_all(&mut self, survey: &Survey, partitions: &[i32]) -> Result<(), Error> {
        let ends = survey.ends(&self.name, partitions)?;
        for (partition, held) in self.held(survey, partitions, ends)? {
            if held.start > 0 {
                self.cut_short.push(partition);
            }
            (self.cursors).insert(partition, Cursor::new(iter::once(held)));
        }
        Ok(())
    }

    fn add_onward(&mut self, survey: &Survey, partitions: &[i32], all: bool) -> Result<(), Error> {
        let starts = match all {
            true => survey.starts(&self.name, partitions)?,
            false => survey.ends(&self.name, partitions)?,
        };
        let onward = |(partition, start)| (partition, Cursor::new(iter::once(start..i64::MAX)));
        (self.cursors, self.endless) = (starts.into_iter().map(onward).collect(), true);
        Ok(())
    }

    fn add_times(
        &mut self,
        survey: &Survey,
        partitions: &[i32],
        times: &Range<i64>,
    ) -> Result<(), Error> {
        let ends = survey.ends(&self.name, partitions)?;
        let from = survey.at(&self.name, partitions, times.start)?;
        let until = survey.at(&self.name, partitions, times.end)?;
        let oldest = survey.at(&self.name, partitions, 0)?;
        for (partition, held) in self.held(survey, partitions, ends)? {
            let mark = |marks: &Marks| {
                marks
                    .get(&partition)
                    .map_or(held.end, |&at| at.min(held.end))
            };
            // Only a surviving record from before the range shows that the range's start survives.
            if held.start > 0 && mark(&from) <= mark(&oldest).max(held.start) {
                self.cut_short.push(partition);
            }
            let mut span = mark(&from).max(held.start)..mark(&until);
            if !oldest.contains_key(&partition) {
                self.untimed.push(partition);
                span = held;
            }
            (self.cursors).insert(partition, Cursor::new(iter::once(span)));
        }
        Ok(())
    }

    fn add_offsets(
        &mut self,
        survey: &Survey,
        existing: &[i32],
        spans: &Spans,
    ) -> Result<(), Error> {
        let partitions: Vec<_> = spans.keys().copied().collect();
        if let Some(missing) = partitions.iter().find(|id| !existing.contains(id)) {
            let message = format!("`{}` has no partition {missing}", self.name);
            return Err(Error::new(ErrorKind::NotFound, message));
        }
        let ends = survey.ends(&self.name, &partitions)?;
        for (partition, held) in self.held(survey, &partitions, ends)? {
            let spans = spans.get(&partition).into_iter().flatten();
            let cursor = Cursor::new(spans.map(|span| span.start..span.end.min(held.end)));
            if let Some(rest) = cursor.rest() {
                check_held(&self.name, partition, &rest, &held)?;
            }
            self.cursors.insert(partition, cursor);
        }
        Ok(())
    }

    fn add_surviving(
        &mut self,
        survey: &Survey,
        existing: &[i32],
        spans: &Spans,
    ) -> Result<(), Error> {
        let partitions = Vec::from_iter(spans.keys().copied().filter(|id| existing.contains(id)));
        let ends = survey.ends(&self.name, &partitions)?;
        for (partition, held) in self.held(survey, &partitions, ends)? {
            let spans = spans.get(&partition).into_iter().flatten();
            if spans.clone().any(|span| span.start < held.start) {
                self.cut_short.push(partition);
            }
            let left = spans.map(|span| span.start.max(held.start)..span.end.min(held.end));
            self.cursors.insert(partition, Cursor::new(left));
        }
        Ok(())
    }

    /// The starts are asked for last, so that what retention takes during the survey is noticed.
    fn held(
        &self,
        survey: &Survey,
        partitions: &[i32],
        ends: Marks,
    ) -> Result<Vec<(i32, Range<i64>)>, Error> {
        let starts = survey.starts(&self.name, partitions)?;
        let both = starts.into_iter().zip(ends.into_values());
        Ok(both.map(|((id, start), end)| (id, start..end)).collect())
    }

    /// Fails if one of `partitions` has lost something that is still to be read.
    pub(super) fn check_still_held(
        &self,
        survey: &Survey,
        partitions: &[i32],
    ) -> Result<(), Error> {
        let ends = survey.ends(&self.name, partitions)?;
        for (partition, held) in self.held(survey, partitions, ends)? {
            if let Some(rest) = self.cursors.get(&partition).and_then(Cursor::rest) {
                check_held(&self.name, partition, &rest, &held)?;
            }
        }
        Ok(())
    }
}

fn check_held(
    topic: &str,
    partition: i32,
    wanted: &Range<i64>,
    held: &Range<i64>,
) -> Result<(), Error> {
    let loss = if wanted.start < held.start {
        let lost = wanted.start..held.start.min(wanted.end);
        format!("retention has removed the offsets {lost:?}")
    } else if wanted.end > held.end {
        format!("the log was cut back before offset {}", wanted.end)
    } else {
        return Ok(());
    };
    let message = format!("`{topic}` partition {partition}: {loss}, and it now holds {held:?}");
    Err(Error::new(ErrorKind::NotFound, message))
}
