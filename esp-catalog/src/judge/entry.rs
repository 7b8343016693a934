//! A finding as a report holds it.

use std::fmt;

use esp_core::__private::one_line;
use serde::Serialize;

use super::acceptances::{Acceptances, token};
use crate::{Finding, Severity};

#[derive(Debug, Clone, Serialize)]
pub(super) struct Entry {
    #[serde(flatten)]
    pub(super) finding: Finding,
    /// The token that lets it through, if any does.
    #[serde(skip_serializing_if = "Option::is_none")]
    accept: Option<String>,
    pub(super) accepted: bool,
    /// What tells it from other findings of its rule and subject.
    #[serde(skip)]
    detail: String,
}

impl Entry {
    pub(super) fn new(
        severity: Severity,
        rule: &'static str,
        subject: impl fmt::Display,
        message: impl Into<String>,
    ) -> Self {
        let finding = Finding {
            rule,
            severity,
            subject: subject.to_string(),
            message: message.into(),
            evidence: Vec::new(),
        };
        Self {
            finding,
            accept: None,
            accepted: false,
            detail: String::new(),
        }
    }

    pub(super) fn error(
        rule: &'static str,
        subject: impl fmt::Display,
        message: impl Into<String>,
    ) -> Self {
        Self::new(Severity::Error, rule, subject, message)
    }

    pub(super) fn note(
        rule: &'static str,
        subject: impl fmt::Display,
        message: impl Into<String>,
    ) -> Self {
        Self::new(Severity::Note, rule, subject, message)
    }

    pub(super) fn showing(mut self, evidence: impl IntoIterator<Item = String>) -> Self {
        self.finding.evidence.extend(evidence);
        self
    }

    pub(super) fn about(mut self, detail: impl fmt::Display) -> Self {
        self.detail = detail.to_string().replace(", ", ",");
        self
    }

    /// Gives an error its token, and makes it a note if that token is among `acceptances`.
    pub(super) fn unless_in(mut self, acceptances: &Acceptances) -> Self {
        if self.fails() {
            let token = token([self.finding.rule, &self.finding.subject, &self.detail]);
            self.accepted = acceptances.has(&token);
            self.accept = Some(token);
        }
        if self.accepted {
            self.finding.severity = Severity::Note;
        }
        self
    }

    pub(super) fn fails(&self) -> bool {
        self.finding.severity == Severity::Error
    }

    pub(super) fn token(&self) -> Option<&str> {
        self.accept.as_deref()
    }
}

impl fmt::Display for Entry {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.finding.fmt(f)?;
        match &self.accept {
            Some(token) if self.accepted => write!(f, "\n    accepted: {token}"),
            Some(token) => write!(f, "\n    if it is intended: --accept {token}"),
            None => Ok(()),
        }
    }
}

pub(super) fn write_unused(f: &mut fmt::Formatter<'_>, tokens: &[String]) -> fmt::Result {
    (tokens.iter()).try_for_each(|token| {
        writeln!(
            f,
            "No finding needs the acceptance {}: remove it.",
            one_line(token)
        )
    })
}
