//! A proposal, as people are shown it.

use std::sync::Arc;

use esp_avro::JsonForm;
use esp_core::{Action, Error, ErrorKind, Metadata, ProposedAction};
use maud::{Markup, html};
use serde_json::Value;

use super::data::{fields, summary};
use super::text::{prose, time, value};

pub(crate) struct Describer<A> {
    form: JsonForm<A>,
    schema: Arc<Value>,
}

pub(crate) struct Proposal {
    pub(crate) event: Metadata,
    pub(crate) key: String,
    meaning: &'static str,
    rationale: String,
    /// With its sensitive fields masked.
    action: String,
    schema: Arc<Value>,
}

fn unusable<A: Action>(cause: esp_avro::Error) -> Error {
    Error::new(
        ErrorKind::Config,
        format!("the console cannot show {}", A::CONTRACT.name()),
    )
    .caused_by(cause)
}

impl<A: Action> Describer<A> {
    pub(crate) fn new() -> Result<Self, Error> {
        let form = JsonForm::new().map_err(unusable::<A>)?;
        Ok(Self {
            schema: Arc::new(form.schema()),
            form,
        })
    }

    pub(crate) fn describe(
        &self,
        proposal: &ProposedAction<A>,
        event: &Metadata,
    ) -> Result<Proposal, Error> {
        Ok(Proposal {
            event: event.clone(),
            key: proposal.action().key(),
            meaning: A::CONTRACT.meaning(),
            rationale: proposal.rationale().into(),
            action: self
                .form
                .write_masked(proposal.action())
                .map_err(unusable::<A>)?,
            schema: Arc::clone(&self.schema),
        })
    }
}

impl Proposal {
    pub(crate) fn summary(&self) -> Markup {
        summary(&self.action)
    }

    pub(crate) fn action(&self) -> Markup {
        html! { section.card.action { h2 { "The action" } p.quiet { (self.meaning) } (fields(&self.action, &self.schema)) } }
    }

    pub(crate) fn claim(&self) -> Markup {
        html! {
            section.card {
                h2 { "Who asks for it" }
                dl.facts {
                    div { dt { "Proposed by" } dd { (value(&self.event.actor().to_string())) } }
                    @if let Some(person) = self.event.on_behalf_of() { div { dt { "On behalf of" } dd { (value(person.id())) } } }
                    @if let Some(key) = self.event.signed_by() { div { dt { "Signed by" } dd { (value(key.principal())) } } }
                    div { dt { "At" } dd { (time(self.event.recorded_at())) } }
                }
                figure.claim {
                    figcaption { "The proposer's own claim. Nobody has checked it." }
                    blockquote tabindex="0" { (prose(&self.rationale)) }
                }
            }
        }
    }
}
