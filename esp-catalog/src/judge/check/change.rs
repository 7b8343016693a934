//! One difference between two catalogs, and what makes it acceptable.

use std::fmt::Display;

use serde::Serialize;

use crate::model::{AvroSchema, Event, Minor, Product, Version};

/// The same thing in the old catalog and in the new.
pub(super) struct Both<'a, T> {
    pub(super) old: &'a T,
    pub(super) new: &'a T,
}

/// An event and its predecessor.
pub(super) struct Succession<'a> {
    pub(super) old: &'a Event,
    pub(super) new: &'a Event,
    pub(super) products: Both<'a, Product>,
    /// The clarification that came with this change, if one did.
    pub(super) clarification: Option<&'a str>,
}

impl<'a> Succession<'a> {
    /// The old schema, then every other that either catalog remembers, newest first.
    pub(super) fn history(&self) -> Vec<(Version, &'a AvroSchema)> {
        let mut minors: Vec<&Minor> = self.old.earlier.iter().chain(&self.new.earlier).collect();
        minors.sort_by_key(|minor| std::cmp::Reverse(minor.version));
        let mut history = vec![(self.old.version, &self.old.schema)];
        for minor in minors {
            if history.iter().all(|(_, schema)| **schema != minor.schema) {
                history.push((minor.version, &minor.schema));
            }
        }
        history
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub(super) enum Bump {
    None,
    Minor,
    Major,
}

/// What a change must come with.
#[derive(PartialEq, Eq)]
pub(super) enum Needs {
    Nothing,
    Minor,
    Major,
    MajorOrClarification,
    /// The same for a product, which has no version of its own.
    MajorsOrClarification,
    /// Another `processing_version` of a derived product, or a clarification on it.
    ProcessingVersion,
    /// No version cures it. The text is what it changed to, so that no other change is let through.
    Acceptance(String),
}

impl Needs {
    pub(super) fn acceptance(outcome: impl Display) -> Self {
        Self::Acceptance(outcome.to_string())
    }

    pub(super) fn bump(&self) -> Bump {
        match self {
            Self::Nothing | Self::ProcessingVersion | Self::Acceptance(_) => Bump::None,
            Self::Minor => Bump::Minor,
            Self::Major | Self::MajorOrClarification | Self::MajorsOrClarification => Bump::Major,
        }
    }

    /// The end of the message of a change that lacks it.
    pub(super) fn advice(&self) -> &'static str {
        match self {
            Self::Nothing | Self::Acceptance(_) => "",
            Self::Minor => ": a minor version is due",
            Self::Major => ": a major version is due",
            Self::MajorOrClarification => {
                ": a major version is due, or a new `clarification` if only the words changed"
            }
            Self::ProcessingVersion => {
                ": a new `processing_version` is due, or a new `clarification` on the product if \
                 only the words changed"
            }
            Self::MajorsOrClarification => {
                ": a major version of each event is due, or a new `clarification` on the product \
                 if only the words changed"
            }
        }
    }
}

/// The consumers that would go on reading, and be wrong.
#[derive(Clone)]
pub(super) enum Misleads {
    Nobody,
    EveryReader,
    /// Those whose own schema has this type, or this field of it, as the new schema names them.
    ReadersOf(String, Option<String>),
}

impl Misleads {
    pub(super) fn readers_of((type_name, field): (&str, Option<&str>)) -> Self {
        Self::ReadersOf(type_name.into(), field.map(Into::into))
    }
}

pub(super) struct Change {
    pub(super) rule: &'static str,
    pub(super) needs: Needs,
    pub(super) what: String,
    pub(super) evidence: Vec<String>,
    pub(super) misleads: Misleads,
}

impl Change {
    pub(super) fn new(rule: &'static str, needs: Needs, what: impl Into<String>) -> Self {
        Self {
            rule,
            needs,
            what: what.into(),
            evidence: Vec::new(),
            misleads: Misleads::Nobody,
        }
    }

    pub(super) fn note(rule: &'static str, what: impl Into<String>) -> Self {
        Self::new(rule, Needs::Nothing, what)
    }

    /// A value that became another, if it did.
    pub(super) fn of<T: PartialEq + Display>(
        rule: &'static str,
        needs: Needs,
        name: &str,
        (old, new): (T, T),
    ) -> Option<Self> {
        (old != new).then(|| Self::new(rule, needs, format!("{name} changed from {old} to {new}")))
    }

    /// The same, where no version can make up for it.
    pub(super) fn unversioned<T: PartialEq + Display>(
        rule: &'static str,
        name: &str,
        (old, new): (T, T),
    ) -> Option<Self> {
        Self::of(rule, Needs::acceptance(&new), name, (old, new))
    }

    pub(super) fn so(mut self, consequence: &str) -> Self {
        self.what = format!("{}, so {consequence}", self.what);
        self
    }

    pub(super) fn showing(mut self, evidence: impl IntoIterator<Item = String>) -> Self {
        self.evidence.extend(evidence);
        self
    }

    pub(super) fn misleading(self, misleads: Misleads) -> Self {
        Self { misleads, ..self }
    }

    pub(super) fn misleading_all(self) -> Self {
        self.misleading(Misleads::EveryReader)
    }
}

/// Whether two texts differ in white space at most.
pub(super) fn same_words(old: &str, new: &str) -> bool {
    old.split_whitespace().eq(new.split_whitespace())
}

/// The texts of `these` that `those` lack.
pub(super) fn lacking<'a>(these: &'a [String], those: &[String]) -> Vec<&'a str> {
    let is_kept = |text: &str| those.iter().any(|other| same_words(text, other));
    let texts = these.iter().map(String::as_str);
    texts.filter(|text| !is_kept(text)).collect()
}
