//! What a derived product declares, and the rules that the compiler holds it to.

use super::{EventContract, ProductContract};
use crate::Metadata;

/// How a product is computed from the events of others.
#[derive(Debug, PartialEq, Eq)]
pub struct Derivation {
    /// The events that go in. A `consume_only` copy of the product may list none.
    pub sources: &'static [EventContract],
    /// What is done to them.
    pub transformation: &'static str,
    /// The version of the code that does it.
    pub processing_version: &'static str,
    /// What that means for completeness, timeliness and accuracy.
    pub quality: &'static str,
    /// Each purpose for which it counts as authoritative, and who granted that.
    pub grants: &'static [(&'static str, &'static str)],
}

impl Derivation {
    /// Whether `event` is of a source's type, or revises one.
    pub(crate) fn takes(&self, event: &Metadata) -> bool {
        let event_type = event.revises().unwrap_or(event.event_type());
        self.sources.iter().any(|source| {
            [event_type, event.event_type()].contains(&source.name())
                && source.product().source() == event.identity().source()
        })
    }
}

const fn sources(product: &ProductContract) -> &'static [EventContract] {
    match &product.terms().derivation {
        Some(derivation) => derivation.sources,
        None => &[],
    }
}

/// Whether the product is held at least as closely as `source`.
pub const fn is_as_classified(product: &ProductContract, source: &EventContract) -> bool {
    product.classification() as u8 >= source.product().classification() as u8
}

/// Whether one of the product's sources has this event type.
pub const fn has_source_named(product: &ProductContract, name: &str) -> bool {
    let mut rest = sources(product);
    while let [source, later @ ..] = rest {
        if source
            .name()
            .as_bytes()
            .eq_ignore_ascii_case(name.as_bytes())
        {
            return true;
        }
        rest = later;
    }
    false
}
