//! What is wrong between services, which no one of them can see.

mod authority;
mod compaction;
mod consumers;
mod erasure;
mod gates;
mod keys;
mod leakage;
mod lineage;
mod ownership;
mod topics;

use std::fmt;

use chrono::NaiveDate;
use serde::Serialize;

use super::Acceptances;
use super::entry::{Entry, write_unused};
use crate::estate::Estate;
use crate::{Catalog, Finding};

/// The verdict of [`lint()`]. It displays as a report, and serialises as one.
#[derive(Debug, Clone, Serialize)]
pub struct LintReport {
    clean: bool,
    catalogs: usize,
    findings: Vec<Entry>,
    unused_acceptances: Vec<String>,
}

/// Judges the catalogs of an estate together, on the day `today` in UTC. Their order does not matter.
///
/// Give it all of them: a product whose catalog is missing looks like an orphan.
///
/// A consumer of a whole product is held to every rule but those about types and schemas. Topics of proposals,
/// rulings and outcomes never count as `consumer-coupling`.
pub fn lint(catalogs: &[Catalog], acceptances: &Acceptances, today: NaiveDate) -> LintReport {
    let mut catalogs: Vec<_> = catalogs.iter().collect();
    catalogs.sort_by_key(|catalog| (&catalog.service, &catalog.context.name));
    let estate = Estate::of(catalogs);
    let found = [
        ownership::findings(&estate),
        consumers::findings(&estate, today),
        lineage::findings(&estate),
        authority::findings(&estate),
        topics::findings(&estate),
        compaction::findings(&estate),
        leakage::findings(&estate),
        erasure::findings(&estate),
        gates::findings(&estate),
        keys::findings(&estate),
    ];
    let found = found.into_iter().flatten();
    let mut findings: Vec<_> = found.map(|entry| entry.unless_in(acceptances)).collect();
    findings.sort_by_key(|entry| !entry.fails());
    LintReport {
        clean: !findings.iter().any(Entry::fails),
        catalogs: estate.catalogs.len(),
        unused_acceptances: acceptances.other_than(findings.iter().filter_map(Entry::token)),
        findings,
    }
}

impl LintReport {
    /// Whether no finding is an error.
    pub fn is_clean(&self) -> bool {
        self.clean
    }

    /// Everything found, errors first. What was accepted is a note.
    pub fn findings(&self) -> impl Iterator<Item = &Finding> {
        self.findings.iter().map(|entry| &entry.finding)
    }
}

impl fmt::Display for LintReport {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        (self.findings.iter()).try_for_each(|entry| writeln!(f, "{entry}"))?;
        write_unused(f, &self.unused_acceptances)?;
        let counted = |count, noun| format!("{count} {noun}{}", if count == 1 { "" } else { "s" });
        let errors = self.findings.iter().filter(|entry| entry.fails()).count();
        let notes = counted(self.findings.len() - errors, "note");
        let (errors, catalogs) = (counted(errors, "error"), counted(self.catalogs, "catalog"));
        write!(f, "{errors} and {notes} in {catalogs}.")
    }
}

/// The words of a name, in lower case.
fn words(name: &str) -> Vec<String> {
    let words = name.split(|c: char| !c.is_alphanumeric());
    words
        .filter(|it| !it.is_empty())
        .map(str::to_lowercase)
        .collect()
}

/// The first word of a name that is on a list.
fn word_among(name: &str, list: &[&str]) -> Option<String> {
    words(name)
        .into_iter()
        .find(|it| list.contains(&it.as_str()))
}
