//! What a reconciliation reports.

/// How a copy differs from its authority on one subject.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Difference {
    /// The authority has the subject, and the copy does not.
    Missing,
    /// The copy has the subject, and the authority does not.
    Extra,
    /// Both have it, with different values.
    Different,
    /// One of the others, but young enough to be a change that one side has yet to show.
    InFlight,
}

/// A subject on which the two sides disagree. It holds no value, so it is safe to log.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Finding {
    /// The subject.
    pub subject: String,
    /// How they disagree.
    pub difference: Difference,
    /// The subject's version in the authority, if it gave one.
    pub authority_sequence: Option<u64>,
    /// The subject's version in the copy, if it gave one.
    pub copy_sequence: Option<u64>,
}

/// The counts of a whole reconciliation. Each subject that either side listed is in one of them.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Summary {
    /// Subjects that have the same value on both sides, or are gone from both.
    pub agreed: u64,
    /// Subjects that are [`Difference::Missing`].
    pub missing: u64,
    /// Subjects that are [`Difference::Extra`].
    pub extra: u64,
    /// Subjects that are [`Difference::Different`].
    pub different: u64,
    /// Subjects that are [`Difference::InFlight`].
    pub in_flight: u64,
}

impl Summary {
    /// How many subjects are missing, extra or different.
    pub fn drift(&self) -> u64 {
        self.missing + self.extra + self.different
    }

    pub(super) fn count(&mut self, difference: Option<Difference>) {
        *match difference {
            None => &mut self.agreed,
            Some(Difference::Missing) => &mut self.missing,
            Some(Difference::Extra) => &mut self.extra,
            Some(Difference::Different) => &mut self.different,
            Some(Difference::InFlight) => &mut self.in_flight,
        } += 1;
    }
}
