//! With no OpenTelemetry, an event carries only the trace that it is given or that caused it.

use tracing::Span;

use super::Carrier;

pub(crate) fn context_of(_: impl FnOnce() -> Span) -> Option<(String, Option<String>)> {
    None
}

/// Does nothing.
pub fn set_parent(_: &Span, _: Option<Carrier<'_>>) {}

/// Does nothing.
pub fn link(_: &Span, _: Option<Carrier<'_>>) {}
