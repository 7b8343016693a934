//! The way back: reading a bounded part of the log again.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::ops;

use async_trait::async_trait;
use chrono::{DateTime, Utc};
use futures_util::stream::BoxStream;

use super::{Position, Record};
use crate::Error;

/// A log that can be read again. `esp_kafka::Kafka` is the real one.
#[async_trait]
pub trait History: Send + Sync {
    /// Starts to read what `topics` hold within `bounds`. It joins no consumer group and moves no
    /// group's offsets.
    ///
    /// The end is fixed by this call: records that are written later are not read. Dropping the
    /// excerpt stops the reading.
    ///
    /// # Errors
    ///
    /// [`NotFound`](crate::ErrorKind::NotFound) for a topic or a partition that does not exist, or
    /// for offsets that retention has removed.
    async fn read(&self, topics: &[String], bounds: &Bounds) -> Result<Excerpt, Error>;

    /// A quicker way than [`read`](Self::read) to keep reading to the end, if it has one. A partition
    /// that `from` lacks, or has beyond its end, is read from its beginning.
    #[doc(hidden)]
    fn tail(
        &self,
        _topics: &[String],
        _from: &NextOffsets,
    ) -> Result<Option<Box<dyn Tail>>, Error> {
        Ok(None)
    }
}

/// The first offset that is yet to be read, by topic and partition.
pub type NextOffsets = BTreeMap<(String, i32), i64>;

/// A reader that stays at its place in some topics.
pub trait Tail: Send {
    /// Reads on, at least to where each partition ends at this call. A topic that does not exist is
    /// empty. Unless the stream ends without an error, the tail is of no more use.
    fn read_on(&mut self) -> BoxStream<'static, Result<(Position, Record), Error>>;
}

/// Where in the log a [`Range`] starts and ends.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub enum Bounds {
    /// All that the log still holds.
    All,
    /// In each partition, from the first record published at or after the start, up to the first
    /// published at or after the end. These are Kafka's timestamps, not times of occurrence.
    Times(ops::Range<DateTime<Utc>>),
    /// These offsets of these partitions of these topics, and no other partition.
    Offsets(Vec<(String, i32, ops::Range<i64>)>),
    /// What retention has left of such offsets. The excerpt says where it was cut short.
    #[doc(hidden)]
    Surviving(Vec<(String, i32, ops::Range<i64>)>),
}

/// The part of the log that a replay reads.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Range {
    bounds: Bounds,
    subjects: Option<BTreeSet<String>>,
}

impl Range {
    /// All that the log holds when the replay starts.
    pub fn all() -> Self {
        Self::new(Bounds::All)
    }

    /// What was published in this time.
    pub fn times(times: ops::Range<DateTime<Utc>>) -> Self {
        Self::new(Bounds::Times(times))
    }

    /// These offsets, each with its topic, as the cluster names it, and its partition.
    pub fn offsets<T: Into<String>>(
        spans: impl IntoIterator<Item = (T, i32, ops::Range<i64>)>,
    ) -> Self {
        let spans = spans
            .into_iter()
            .map(|(topic, partition, offsets)| (topic.into(), partition, offsets));
        Self::new(Bounds::Offsets(spans.collect()))
    }

    fn new(bounds: Bounds) -> Self {
        Self {
            bounds,
            subjects: None,
        }
    }

    /// Keeps only the events about these subjects.
    #[must_use]
    pub fn subjects(mut self, subjects: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.subjects = Some(subjects.into_iter().map(Into::into).collect());
        self
    }

    /// Where it starts and ends.
    pub fn bounds(&self) -> &Bounds {
        &self.bounds
    }

    /// Whether it takes events about `subject`.
    pub fn includes(&self, subject: &str) -> bool {
        self.subjects
            .as_ref()
            .is_none_or(|subjects| subjects.contains(subject))
    }
}

impl fmt::Display for Range {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.bounds {
            Bounds::All => f.write_str("the whole log")?,
            Bounds::Times(times) => write!(f, "the times {times:?}")?,
            Bounds::Offsets(spans) | Bounds::Surviving(spans) => {
                write!(f, "the offsets {spans:?}")?
            }
        }
        match &self.subjects {
            Some(subjects) => write!(f, ", for the subjects {subjects:?}"),
            None => Ok(()),
        }
    }
}

/// A part of the log that is being read.
#[non_exhaustive]
pub struct Excerpt {
    /// The records, in offset order within each partition. Only a bounded number are read ahead.
    /// An error is the last item.
    pub records: BoxStream<'static, Result<(Position, Record), Error>>,
    /// How many offsets it spans. Transaction markers and compaction leave fewer records than that.
    pub offsets: u64,
    /// The topics and partitions from which retention may have removed records of the range.
    pub cut_short: Vec<(String, i32)>,
}

impl Excerpt {
    /// Makes one, for implementors of [`History`].
    pub fn new(
        records: BoxStream<'static, Result<(Position, Record), Error>>,
        offsets: u64,
        cut_short: Vec<(String, i32)>,
    ) -> Self {
        Self {
            records,
            offsets,
            cut_short,
        }
    }
}

impl fmt::Debug for Excerpt {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Excerpt")
            .field("offsets", &self.offsets)
            .field("cut_short", &self.cut_short)
            .finish_non_exhaustive()
    }
}
