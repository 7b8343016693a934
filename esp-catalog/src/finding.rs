//! What a judgement of catalogs, or of a cluster, reports.

use std::fmt;

use serde::Serialize;

/// How much a [`Finding`] matters.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Severity {
    /// Worth knowing. It fails nothing.
    Note,
    /// A rule is broken.
    Error,
}

/// One thing that is wrong, with what shows it.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Finding {
    /// The rule's stable name, such as `two-owners`.
    pub rule: &'static str,
    /// How much it matters.
    pub severity: Severity,
    /// The topic, event type or consumer that it is about.
    pub subject: String,
    /// What is wrong, and what to do.
    pub message: String,
    /// What shows it.
    pub evidence: Vec<String>,
}

impl fmt::Display for Finding {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        use esp_core::__private::one_line;
        let severity = match self.severity {
            Severity::Note => "note",
            Severity::Error => "error",
        };
        let text = format!("{}: {}", self.subject, self.message);
        write!(f, "{severity}[{}] {}", self.rule, one_line(&text))?;
        (self.evidence.iter()).try_for_each(|line| write!(f, "\n    {}", one_line(line)))
    }
}

/// With commas between them.
pub(crate) fn listed(items: impl IntoIterator<Item = impl fmt::Display>) -> String {
    let items: Vec<_> = items.into_iter().map(|it| it.to_string()).collect();
    items.join(", ")
}
