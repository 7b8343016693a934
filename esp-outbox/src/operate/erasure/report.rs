//! What an erasure did, and what it could not.

use std::collections::BTreeMap;
use std::fmt;

use serde::Serialize;

/// What the key store had for a person before the erasure. Afterwards it has a tombstone.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum KeyWas {
    /// A key.
    Present,
    /// The tombstone of a key.
    Erased,
    /// No key, then or before, so the id may be misspelt.
    Absent,
}

/// What an erasure did. It displays as a report, and serialises as one.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct ErasureReport {
    /// `None` if the eraser has no keys.
    pub key_was: Option<KeyWas>,
    /// How many rows were deleted or emptied, by table. A table with none is left out.
    pub removed: BTreeMap<&'static str, u64>,
    /// The subjects that had nothing to remove, and so may be misspelt.
    pub subjects_without_rows: Vec<String>,
    /// Where the person's data may still be, each in a sentence.
    pub out_of_reach: Vec<String>,
}

impl ErasureReport {
    pub(super) fn rows(&self) -> u64 {
        self.removed.values().sum()
    }

    pub(super) fn count(&mut self, table: &'static str, rows: usize) {
        if rows > 0 {
            *self.removed.entry(table).or_default() += rows as u64;
        }
    }
}

impl fmt::Display for ErasureReport {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self.key_was {
            Some(KeyWas::Present) => "Key: erased.",
            Some(KeyWas::Erased) => "Key: erased already.",
            Some(KeyWas::Absent) => "Key: there was none, so check the id's spelling. A tombstone keeps one from being made.",
            None => "Key: no key store was given.",
        })?;
        let removed = Vec::from_iter(
            self.removed
                .iter()
                .map(|(table, rows)| format!("{rows} in {table}")),
        );
        match removed.is_empty() {
            true => write!(f, "\nRows removed or emptied: none.")?,
            false => write!(f, "\nRows removed or emptied: {}.", removed.join(", "))?,
        }
        if !self.subjects_without_rows.is_empty() {
            write!(
                f,
                "\nSubjects with nothing to remove: {:?}.",
                self.subjects_without_rows
            )?;
        }
        f.write_str("\nOut of reach:")?;
        self.out_of_reach
            .iter()
            .try_for_each(|it| write!(f, "\n  - {it}"))
    }
}

/// What [`Eraser::erase_again`](crate::personal::Eraser::erase_again) did.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Reapplied {
    /// Keys that had come back, and are erased again.
    pub keys: u64,
    /// Rows that were deleted or emptied.
    pub rows: u64,
    /// Erasures of subjects that the key store has from other databases, and that were left to them. A database that was
    /// made anew counts as another.
    pub elsewhere: u64,
    /// The first hundred people whose erasure was refused, each with the reason.
    pub refused: BTreeMap<String, String>,
}
