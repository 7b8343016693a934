//! Spans under OpenTelemetry's messaging conventions, and the W3C trace that joins them.
//!
//! The spans are plain `tracing`. Only joining them across processes needs OpenTelemetry itself.

#[cfg_attr(not(feature = "opentelemetry-0-33"), path = "unjoined.rs")]
mod joining;

pub(crate) use joining::context_of;
pub use joining::{link, set_parent};

use crate::transport::Record;
use crate::wire::check_text;

/// A W3C `traceparent`, and its `tracestate`.
pub type Carrier<'a> = (&'a str, Option<&'a str>);

/// The trace that a record is part of, by its CloudEvents headers or its plain ones.
pub fn carried_by(record: &Record) -> Option<Carrier<'_>> {
    let text = |name| {
        let text = str::from_utf8(record.headers().get(name)?).ok();
        text.filter(|text| check_text(name, text).is_ok())
    };
    let names = [
        ("ce_traceparent", "ce_tracestate"),
        ("traceparent", "tracestate"),
    ];
    (names.into_iter()).find_map(|(parent, state)| Some((text(parent)?, text(state))))
}

/// The span of one operation on one topic. A subject may be personal, so it has no message key.
#[doc(hidden)]
#[macro_export]
macro_rules! __messaging_span {
    ($operation:literal, $kind:literal, $topic:expr $(, $($fields:tt)+)?) => {
        ::tracing::info_span!(
            $operation,
            otel.name = format_args!("{} {}", $operation, $topic),
            otel.kind = $kind,
            otel.status_code = ::tracing::field::Empty,
            "error.type" = ::tracing::field::Empty,
            messaging.system = "kafka",
            messaging.operation.name = $operation,
            "messaging.operation.type" = $operation,
            messaging.destination.name = $topic,
            messaging.destination.partition.id = ::tracing::field::Empty,
            messaging.kafka.offset = ::tracing::field::Empty,
            messaging.message.id = ::tracing::field::Empty,
            $($($fields)+)?
        )
    };
}

/// Says where the record of a messaging span stands.
pub fn note_position(span: &tracing::Span, position: crate::transport::Position) {
    span.record(
        "messaging.destination.partition.id",
        tracing::field::display(position.partition()),
    );
    span.record("messaging.kafka.offset", position.offset());
}

/// Says that a messaging span failed. `kind` is one of a few fixed words.
pub fn note_failure(span: &tracing::Span, kind: impl std::fmt::Debug) {
    span.record("otel.status_code", "error");
    span.record("error.type", tracing::field::debug(kind));
}
