//! The parts of a contract that are mostly for the catalog. The derives fill them in.

use std::time::Duration;

use chrono::{DateTime, Utc};

use super::Derivation;

/// What a product promises, beyond what goes on the wire.
#[derive(Debug, PartialEq, Eq)]
pub struct ProductTerms {
    /// How many partitions its topic has.
    pub partitions: u32,
    /// The only contexts that may read it, besides its owner. An empty list sets no limit.
    pub readers: &'static [&'static str],
    /// How it is computed from other products, if it is.
    pub derivation: Option<Derivation>,
    /// The declared foreign topics from which its events may be formed.
    pub translated_from: &'static [&'static str],
    /// The longest time from a commit to the topic.
    pub max_lag: Option<Duration>,
    /// A percentage, such as `99.9%`.
    pub availability: Option<&'static str>,
    /// Advice for consumers.
    pub guidance: Option<&'static str>,
    /// What to use in its place.
    pub deprecated: Option<&'static str>,
    /// When it stops taking events, in seconds since 1970.
    pub sunset: Option<i64>,
    /// Notes on its meaning.
    pub gloss: Gloss,
}

/// What stands beside a declared meaning.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Gloss {
    /// Where its terms are defined.
    pub references: &'static [&'static str],
    /// Why its wording last changed though it did not.
    pub clarification: Option<&'static str>,
}

/// The same for an event.
#[derive(Debug, PartialEq, Eq)]
pub struct EventTerms {
    /// The wire name of the subject's field. Library-defined content has none of its own.
    pub subject_field: Option<&'static str>,
    /// The statement of each quality rule.
    pub rules: &'static [&'static str],
    /// Notes on its meaning.
    pub gloss: Gloss,
}

impl ProductTerms {
    /// The terms of a product that declares none.
    pub const USUAL: Self = Self {
        partitions: 6,
        readers: &[],
        derivation: None,
        translated_from: &[],
        max_lag: None,
        availability: None,
        guidance: None,
        deprecated: None,
        sunset: None,
        gloss: Gloss {
            references: &[],
            clarification: None,
        },
    };

    /// The sunset, as a time.
    pub fn sunset_time(&self) -> Option<DateTime<Utc>> {
        DateTime::from_timestamp(self.sunset?, 0)
    }
}
