//! Where a product's events come from, and how far they count as authoritative.

use std::collections::BTreeSet;
use std::fmt;

use esp_core::Authority;
use serde::{Deserialize, Serialize};

use super::{Name, Product};

/// How a product is computed from the events of others.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Derivation {
    pub(crate) from: Vec<SourceEvent>,
    pub(crate) transformation: String,
    pub(crate) processing_version: String,
    pub(crate) quality: String,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(crate) authoritative_for: Vec<Grant>,
}

/// A type of event that goes into a derivation, in any of its versions.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct SourceEvent {
    pub(crate) source: String,
    #[serde(rename = "type")]
    pub(crate) name: Name,
}

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Grant {
    pub(crate) purpose: String,
    pub(crate) granted_by: String,
}

impl Product {
    pub(crate) fn source_events(&self) -> &[SourceEvent] {
        self.derivation.as_ref().map_or(&[], |it| &it.from)
    }

    /// The sources of the products that it is derived from.
    pub(crate) fn upstream(&self) -> BTreeSet<&str> {
        let events = self.source_events().iter();
        events.map(|event| event.source.as_str()).collect()
    }

    pub(crate) fn grants(&self) -> &[Grant] {
        (self.derivation.as_ref()).map_or(&[], |it| &it.authoritative_for)
    }

    /// What its lineage makes it. Only a catalog that was written by hand can claim otherwise.
    pub(crate) fn implied_authority(&self) -> Authority {
        match (&self.derivation, self.translated_from.as_slice()) {
            (Some(_), _) => Authority::Derived,
            (None, [_, ..]) => Authority::Translated,
            (None, []) => Authority::Authoritative,
        }
    }

    /// What its events may say in `espauthority`. An owner that translates can also publish directly.
    pub(crate) fn standings(&self) -> Vec<&'static str> {
        let direct = (self.authority == Authority::Translated).then_some(Authority::Authoritative);
        let standings = [self.authority].into_iter().chain(direct);
        standings.map(Authority::as_str).collect()
    }

    /// Whether a consumer that takes only authoritative events can read it for `purpose`.
    pub(crate) fn is_authority_for(&self, purpose: Option<&str>) -> bool {
        let is_granted = |grant: &Grant| Some(grant.purpose.as_str()) == purpose;
        match self.authority {
            Authority::Authoritative => true,
            Authority::Derived => self.grants().iter().any(is_granted),
            _ => false,
        }
    }
}

impl fmt::Display for SourceEvent {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.source, self.name)
    }
}

impl fmt::Display for Grant {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}, granted by {}", self.purpose, self.granted_by)
    }
}
