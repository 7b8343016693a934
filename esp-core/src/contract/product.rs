//! Event products: the owned streams.

use std::time::Duration;

use super::terms::ProductTerms;
use super::{Context, ContextContract, labels};
use crate::Authority;
use crate::registry::Compatibility;

/// A stream of events that one context owns and others may consume.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not a product",
    note = "put `#[derive(Product)]` on it"
)]
pub trait Product: 'static {
    /// The only context that may publish to this product.
    type Owner: Context;

    /// How event data is written: [`Avro`](crate::Avro) or [`Json`](crate::Json).
    type Format;

    /// What was declared.
    const CONTRACT: ProductContract;
}

/// A product to which context `C` may publish. Unlike [`Product::Owner`], the derive can make this
/// true of every context while it reports a missing owner.
pub trait Admits<C> {}

/// The CloudEvents `source` of a context's product.
pub fn source(context: &str, product: &str) -> String {
    format!("urn:esp:{context}:{product}")
}

/// How closely data must be held, from least to most.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub enum Classification {
    /// Anyone may see it.
    Public,
    /// For the enterprise only.
    Internal,
    /// For those in the enterprise who need it.
    Confidential,
    /// For named readers only.
    Restricted,
}

labels!(Classification {
    Public = "public",
    Internal = "internal",
    Confidential = "confidential",
    Restricted = "restricted",
});

/// How long a product's topic keeps an event.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Retention {
    /// For this long.
    For(Duration),
    /// Without end.
    Forever,
    /// Until a later event has the same subject.
    Compacted,
}

/// A reason to read a product's events again.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum ReplayMode {
    /// To show how things stood at some time.
    Reconstruction,
    /// To learn from what happened.
    Analytical,
    /// To make a consumer's state anew.
    Rebuild,
    /// To see what handlers would do.
    Simulation,
    /// To let a live consumer do what it missed, under a recorded authorisation.
    Live,
}

labels!(ReplayMode {
    Reconstruction = "reconstruction",
    Analytical = "analytical",
    Rebuild = "rebuild",
    Simulation = "simulation",
    Live = "live",
});

/// What a [`Product`] declares.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct ProductContract {
    owner: ContextContract,
    name: &'static str,
    topic: &'static str,
    meaning: &'static str,
    ordered_by: &'static str,
    retention: Retention,
    classification: Classification,
    purposes: &'static [&'static str],
    compatibility: Compatibility,
    proposals: bool,
    signed: bool,
    replay: &'static [ReplayMode],
    terms: &'static ProductTerms,
}

#[doc(hidden)]
impl ProductContract {
    pub const fn declare<P: Product>(
        name: &'static str,
        topic: &'static str,
        meaning: &'static str,
        ordered_by: &'static str,
        retention: Retention,
        classification: Classification,
    ) -> Self {
        Self {
            owner: P::Owner::CONTRACT,
            name,
            topic,
            meaning,
            ordered_by,
            retention,
            classification,
            purposes: &[],
            compatibility: Compatibility::FullTransitive,
            proposals: false,
            signed: false,
            replay: &[
                ReplayMode::Reconstruction,
                ReplayMode::Analytical,
                ReplayMode::Rebuild,
                ReplayMode::Simulation,
                ReplayMode::Live,
            ],
            terms: &ProductTerms::USUAL,
        }
    }

    pub const fn with_terms(self, terms: &'static ProductTerms) -> Self {
        Self { terms, ..self }
    }

    pub const fn terms(&self) -> &'static ProductTerms {
        self.terms
    }

    pub const fn with_purposes(self, purposes: &'static [&'static str]) -> Self {
        Self { purposes, ..self }
    }

    pub const fn with_compatibility(self, compatibility: Compatibility) -> Self {
        Self {
            compatibility,
            ..self
        }
    }

    pub const fn with_signatures(self) -> Self {
        Self {
            signed: true,
            ..self
        }
    }

    pub const fn with_replay(self, replay: &'static [ReplayMode]) -> Self {
        Self { replay, ..self }
    }

    pub const fn with_proposals(self) -> Self {
        Self {
            proposals: true,
            ..self
        }
    }
}

impl ProductContract {
    /// The owning context.
    pub const fn owner(&self) -> ContextContract {
        self.owner
    }

    /// The product's name, which is its declared topic unless it gives another.
    pub const fn name(&self) -> &'static str {
        self.name
    }

    /// The declared topic. A [`Deployment`](crate::Deployment) may map it to another name.
    pub const fn topic(&self) -> &'static str {
        self.topic
    }

    /// The CloudEvents `source` of its events: `urn:esp:<context>:<product>`.
    pub fn source(&self) -> String {
        source(self.owner.name(), self.name)
    }

    /// The doc comment.
    pub const fn meaning(&self) -> &'static str {
        self.meaning
    }

    /// What kind of thing a subject is. Events are in order for each one.
    pub const fn ordered_by(&self) -> &'static str {
        self.ordered_by
    }

    /// How long the topic keeps an event.
    pub const fn retention(&self) -> Retention {
        self.retention
    }

    /// The least classification of its events.
    pub const fn classification(&self) -> Classification {
        self.classification
    }

    /// What consumers may use it for. An empty list sets no limit.
    pub const fn purposes(&self) -> &'static [&'static str] {
        self.purposes
    }

    /// Which schema changes the registry must allow within a major version.
    pub const fn compatibility(&self) -> Compatibility {
        self.compatibility
    }

    /// The modes in which it may be replayed.
    pub const fn replay(&self) -> &'static [ReplayMode] {
        self.replay
    }

    /// The weakest standing that its events have. The owner of a
    /// [translated](Authority::Translated) product can also publish to it directly.
    pub const fn authority(&self) -> Authority {
        match (&self.terms.derivation, self.terms.translated_from) {
            (Some(_), _) => Authority::Derived,
            (None, [_, ..]) => Authority::Translated,
            (None, []) => Authority::Authoritative,
        }
    }

    /// Whether those of its events that have this `standing` count as authoritative for `purpose`.
    #[doc(hidden)]
    pub fn is_authority(&self, standing: Authority, purpose: Option<&str>) -> bool {
        let mut grants = self.terms.derivation.iter().flat_map(|it| it.grants);
        match standing {
            Authority::Authoritative => true,
            Authority::Derived => grants.any(|(granted, _)| Some(*granted) == purpose),
            Authority::Translated => false,
        }
    }

    /// Whether all of its events must be signed.
    pub const fn is_signed(&self) -> bool {
        self.signed
    }

    /// Whether it carries proposals. If so it carries nothing else, because a stock sink
    /// connector would not tell them from facts.
    pub const fn carries_proposals(&self) -> bool {
        self.proposals
    }
}
