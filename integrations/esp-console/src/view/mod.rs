//! The parts of which pages are made.

pub(crate) mod data;
pub(crate) mod layout;
pub(crate) mod parts;
pub(crate) mod proposal;
pub(crate) mod record;
pub(crate) mod text;

use axum::Extension;
use axum::response::{IntoResponse, Response};
use maud::Markup;
use sha2::{Digest, Sha256};

/// A page without its frame.
#[derive(Clone)]
pub(crate) struct View {
    title: String,
    lead: &'static str,
    body: Markup,
    /// After how many seconds the browser fetches it again.
    refresh: Option<u8>,
}

impl View {
    pub(crate) fn new(title: impl Into<String>, body: Markup) -> Self {
        Self {
            title: title.into(),
            lead: "",
            body,
            refresh: None,
        }
    }

    pub(crate) fn lead(self, lead: &'static str) -> Self {
        Self { lead, ..self }
    }

    pub(crate) fn refresh(self, refresh: Option<u8>) -> Self {
        Self { refresh, ..self }
    }
}

impl IntoResponse for View {
    fn into_response(self) -> Response {
        Extension(self).into_response()
    }
}

/// Stands in a form for what its page showed, so that a stale page changes nothing.
pub(crate) fn stamp(parts: impl IntoIterator<Item = impl AsRef<[u8]>>) -> String {
    let digest = parts.into_iter().fold(Sha256::new(), |digest, part| {
        digest
            .chain_update((part.as_ref().len() as u64).to_be_bytes())
            .chain_update(part)
    });
    hex::encode(digest.finalize())
}
