//! Schema resolution: how to read one schema's datums as another's, worked out once.

mod compile;
mod counterparts;
mod matching;
mod meetings;
mod strict;
mod unread;

pub use counterparts::{Counterparts, Part};
pub use strict::Mismatch;

use crate::Error;
use crate::schema::{NodeId, TimeUnit};

/// A graph of steps, one for each pair of a writer's and a reader's type that meet.
pub(crate) struct Plan {
    pub(crate) steps: Vec<Step>,
    pub(crate) root: StepId,
}

/// The position of a step in its plan.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct StepId(usize);

/// How to read one value.
#[derive(Debug)]
pub enum Step {
    /// The bytes are as the reader would have written them, so its own decoder runs.
    Same,
    /// An `int` or `long`, for a `float` or `double`.
    FromInteger,
    /// A `float`, for a `double`.
    FromFloat,
    /// A time or a timestamp in this unit.
    FromUnit(TimeUnit),
    /// A UUID as 16 bytes.
    FromFixedUuid,
    /// A decimal of another scale, or on a `fixed`.
    FromDecimal {
        /// The writer's scale.
        scale: u64,
        /// The size of the `fixed`, if it is on one.
        size: Option<usize>,
    },
    /// An array or a map, with the step for what it holds.
    Each(StepId),
    /// The writer's fields in order, each with the name to use in errors.
    Record(Vec<(String, FieldStep)>),
    /// The reader's symbol for each of the writer's.
    Enum(Vec<Option<usize>>),
    /// The writer has a union: a step for each branch that the reader can take.
    Union(Vec<Option<StepId>>),
    /// The reader has a union, and the value goes into this branch.
    Branch {
        /// The branch's position.
        index: usize,
        /// How to read it.
        step: StepId,
    },
    /// The types disagree.
    Refuse(Error),
}

/// What to do with one of the writer's fields.
#[derive(Debug, Clone, Copy)]
pub enum FieldStep {
    /// The reader has it.
    Read {
        /// Its position among the reader's fields.
        index: usize,
        /// How to read it.
        step: StepId,
    },
    /// The reader has no use for this type of the writer's.
    Skip(NodeId),
}

impl Plan {
    pub(crate) fn same() -> Self {
        Self {
            steps: vec![Step::Same],
            root: StepId::SAME,
        }
    }
}

impl StepId {
    /// Every plan starts with [`Step::Same`].
    pub const SAME: Self = Self(0);

    #[inline]
    pub(crate) fn index(self) -> usize {
        self.0
    }
}

impl Step {
    /// A plan is made from the reader's own schema, so only a bug in this crate leads here.
    #[cold]
    #[must_use]
    pub fn misapplied() -> Error {
        Error::datum("the resolution plan does not fit the type that it was made for")
    }
}
