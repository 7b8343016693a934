//! Keeping a receiver's place in its own database, so that both go back in time together.
//!
//! A transport asks where to [resume](KeepPositions::resume) each partition that it is given, and
//! has each offset [stored](KeepPositions::store) before it commits it to the log's group.

use std::fmt;
use std::sync::Arc;

use async_trait::async_trait;

use super::History;
use crate::Error;

/// A receiver's own record of where it stands in its topics. It is for esp's transports to use: a
/// receiver that wraps another only [passes it on](super::Receive::positions).
#[derive(Clone)]
pub struct Positions(#[doc(hidden)] pub Arc<dyn KeepPositions>);

impl fmt::Debug for Positions {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Positions").finish_non_exhaustive()
    }
}

/// What [`Positions`] can do. After an error, call again.
#[async_trait]
pub trait KeepPositions: Send + Sync + 'static {
    /// Lends the log, before any record is delivered. It must not block.
    fn begin(&self, log: Arc<dyn History>);

    /// Whether `resume` must also be told of the partitions that other members read.
    fn needs_every_partition(&self) -> bool;

    /// Whether `resume` must be called even if no partition is wanted. It must not block.
    fn needs_resuming(&self) -> bool;

    /// Says where each of `wanted` goes on, in the same order. It may read `log` for a long time.
    async fn resume(
        &self,
        log: &dyn History,
        wanted: &[GroupOffset],
        others: &[GroupOffset],
    ) -> Result<Vec<Bookmark>, Error>;

    /// Stores how far every partition that is being read has come, and says of each whether it may
    /// be read on. One that may not must be resumed again. Call it about once a second at least.
    ///
    /// `is_waiting` says that some other partition has waited a while to be resumed.
    async fn store(&self, bookmarks: &[Bookmark], is_waiting: bool) -> Result<Vec<bool>, Error>;
}

/// What the transport knows of a group's place in one partition.
#[derive(Debug, Clone, Default)]
pub struct GroupOffset {
    /// As the cluster names it.
    pub topic: String,
    /// The partition.
    pub partition: i32,
    /// The group's committed offset.
    pub committed: Option<i64>,
    /// What esp wrote beside it, or else what this reader last knew.
    pub origin: Option<Origin>,
    /// The first unfinished offset, if this reader has had the partition until now.
    pub reached: Option<i64>,
    /// An offset to go on from whatever is stored, and what became of the log.
    pub restart: Option<(i64, String)>,
}

/// Where a group began, which the log keeps too, in case the database forgets it.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Origin {
    /// The group never reads before this offset.
    pub start: i64,
    /// The stored position's name for the log. With none, no position was stored before the commit.
    pub log_id: Option<i64>,
    /// The latest move that the group has followed.
    pub move_id: i64,
}

/// A record at or just before a position. If another is found there, the log is not the same.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Anchor {
    /// Its offset.
    pub offset: i64,
    /// Its timestamp.
    pub time: i64,
}

/// One reader's place in one partition.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Bookmark {
    /// As the cluster names it.
    pub topic: String,
    /// The partition.
    pub partition: i32,
    /// The first unfinished offset. With none, the group is to begin at the earliest record.
    pub next: Option<i64>,
    /// What the database has for `next`.
    pub stored: Option<i64>,
    /// Where the group began, once it has.
    pub start: Option<i64>,
    /// Goes with `next`.
    pub anchor: Option<Anchor>,
    /// A random name for the log.
    pub log_id: i64,
    /// A random name for this reader.
    pub reader: i64,
    /// The start of the database under which it was resumed.
    pub server_start: i64,
    /// How far the group had come before the database went back.
    pub catch_up_to: i64,
    /// Whether the group's committed offset must be set to `next`, even backwards, before reading.
    pub is_moved: bool,
    /// A random name for its latest move.
    pub move_id: i64,
}

/// The cause of an error from a [`History`] whose client has no right to read a topic.
#[derive(Debug)]
pub struct NotAuthorised;

impl fmt::Display for NotAuthorised {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("it needs `Read` on that topic")
    }
}

impl std::error::Error for NotAuthorised {}
