//! What a check found, as JSON and as text.

use std::fmt;

use serde::Serialize;

use super::change::Bump;
use crate::Finding;
use crate::judge::Acceptances;
use crate::judge::entry::{Entry, write_unused};
use crate::model::{Event, Name, Version};

/// The verdict of [`check`](crate::judge::check()). It displays as a report, and serialises as one.
#[derive(Debug, Clone, Serialize)]
pub struct CheckReport {
    acceptable: bool,
    syntactic: Section,
    semantic: Section,
    behavioural: Section,
    operational: Section,
    consumers: Section,
    known_consumers: usize,
    events: Vec<Versions>,
    unused_acceptances: Vec<String>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Kind {
    Syntactic,
    Semantic,
    Behavioural,
    Operational,
}

#[derive(Debug, Clone, Serialize)]
struct Section {
    verdict: &'static str,
    findings: Vec<Entry>,
}

/// How one event's version moved, and how it had to.
#[derive(Debug, Clone, Serialize)]
pub(super) struct Versions {
    #[serde(rename = "type")]
    name: Name,
    old: Option<Version>,
    new: Option<Version>,
    due: Bump,
    made: Bump,
}

impl CheckReport {
    pub(super) fn new(
        entries: Vec<(Kind, Entry)>,
        events: Vec<Versions>,
        (known_consumers, broken): (usize, Vec<Entry>),
        acceptances: &Acceptances,
    ) -> Self {
        let all = || entries.iter().map(|(_, entry)| entry).chain(&broken);
        let section = |wanted| {
            let entries = entries.iter().filter(|(kind, _)| *kind == wanted);
            Section::of(entries.map(|(_, entry)| entry.clone()).collect())
        };
        Self {
            acceptable: !all().any(Entry::fails),
            unused_acceptances: acceptances.other_than(all().filter_map(Entry::token)),
            syntactic: section(Kind::Syntactic),
            semantic: section(Kind::Semantic),
            behavioural: section(Kind::Behavioural),
            operational: section(Kind::Operational),
            consumers: Section::of(broken),
            known_consumers,
            events,
        }
    }

    /// Whether the new catalog may follow the old: no finding is an error.
    pub fn is_acceptable(&self) -> bool {
        self.acceptable
    }

    /// Everything found, in the order of the report. What was accepted is a note.
    pub fn findings(&self) -> impl Iterator<Item = &Finding> {
        let entries = self.sections().into_iter().flat_map(|(_, it)| &it.findings);
        entries.map(|entry| &entry.finding)
    }

    fn sections(&self) -> [(&'static str, &Section); 5] {
        [
            ("Syntactic", &self.syntactic),
            ("Semantic", &self.semantic),
            ("Behavioural", &self.behavioural),
            ("Operational", &self.operational),
            ("Consumers", &self.consumers),
        ]
    }
}

impl Section {
    fn of(mut findings: Vec<Entry>) -> Self {
        findings.sort_by_key(|entry| !entry.fails());
        let verdict = if findings.iter().any(Entry::fails) {
            "fail"
        } else if findings.iter().any(|entry| entry.accepted) {
            "accepted"
        } else {
            "pass"
        };
        Self { verdict, findings }
    }
}

impl Versions {
    pub(super) fn changed(old: &Event, new: &Event, due: Bump, made: Bump) -> Self {
        Self {
            old: Some(old.version),
            due,
            made,
            ..Self::added(new)
        }
    }

    pub(super) fn added(event: &Event) -> Self {
        Self {
            name: event.name.clone(),
            old: None,
            new: Some(event.version),
            due: Bump::None,
            made: Bump::None,
        }
    }

    pub(super) fn removed(event: &Event) -> Self {
        Self {
            old: Some(event.version),
            new: None,
            ..Self::added(event)
        }
    }

    pub(super) fn starts_from(&self, event: &Event) -> bool {
        self.name == event.name && self.old == Some(event.version)
    }
}

impl fmt::Display for Versions {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} ", self.name)?;
        match (self.old, self.new) {
            (Some(old), Some(new)) if old == new => write!(f, "{new}: ")?,
            (Some(old), Some(new)) => write!(f, "{old} -> {new}: ")?,
            (Some(old), None) => return write!(f, "{old}: removed"),
            (None, Some(new)) => return write!(f, "{new}: added"),
            (None, None) => {}
        }
        let made = if self.made >= self.due {
            "made"
        } else {
            "not made"
        };
        match self.due {
            Bump::None => f.write_str("no bump due"),
            Bump::Minor => write!(f, "minor due, {made}"),
            Bump::Major => write!(f, "major due, {made}"),
        }
    }
}

impl fmt::Display for CheckReport {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (title, section) in self.sections() {
            writeln!(f, "{title}: {}", section.verdict)?;
            for entry in &section.findings {
                (entry.to_string().lines()).try_for_each(|line| writeln!(f, "  {line}"))?;
            }
        }
        match self.known_consumers {
            0 => writeln!(f, "  none is known: give their catalogs with --consumers")?,
            known => writeln!(
                f,
                "  {} of {known} known would break",
                self.consumers.findings.len()
            )?,
        }
        if !self.events.is_empty() {
            writeln!(f, "Versions:")?;
        }
        (self.events.iter()).try_for_each(|event| writeln!(f, "  {event}"))?;
        writeln!(f)?;
        write_unused(f, &self.unused_acceptances)?;
        f.write_str(match self.acceptable {
            true => "The new catalog may follow the old.",
            false => "The new catalog may not follow the old.",
        })
    }
}
