//! What a column's text or number stands for.

use crate::document::Schema;

/// How a column is written, for records that have no schema to say so. For an array, it is that of
/// the items.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Encoding {
    /// A `numeric(p, s)` or `money` in base64, as `decimal.handling.mode=precise` writes it.
    Decimal {
        /// The column's `s`.
        scale: i32,
    },
    /// A decimal in digits, as `decimal.handling.mode=string` writes it.
    Digits,
    /// Milliseconds: by default, a `time` or `timestamp` of precision 3 or less.
    Millis,
    /// Microseconds: by default, any other `time` or `timestamp`, and an `interval`.
    Micros,
    /// Nanoseconds.
    Nanos,
}

/// What is known of a column's encoding.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Form {
    /// There is no schema, and the table does not list the column.
    Unstated,
    /// The table lists it.
    Declared(Encoding),
    /// Its schema gives it one.
    Stated(Encoding),
    Days,
    Text,
    Bytes,
    Other,
}

impl Form {
    pub(crate) fn of(mut schema: &Schema) -> Self {
        while let Some(items) = &schema.items {
            schema = items;
        }
        let name = schema.name.as_deref().unwrap_or_default();
        let known = ["io.debezium.time.", "org.apache.kafka.connect.data."];
        let name = known.iter().find_map(|prefix| name.strip_prefix(prefix));
        let scale = schema
            .parameters
            .get("scale")
            .and_then(|it| it.parse().ok());
        match (name.unwrap_or_default(), schema.keyword.as_str()) {
            ("Decimal", _) => scale.map_or(Self::Other, |scale| {
                Self::Stated(Encoding::Decimal { scale })
            }),
            ("Date", _) => Self::Days,
            ("Time" | "Timestamp", _) => Self::Stated(Encoding::Millis),
            ("MicroTime" | "MicroTimestamp" | "MicroDuration", _) => Self::Stated(Encoding::Micros),
            ("NanoTime" | "NanoTimestamp" | "NanoDuration", _) => Self::Stated(Encoding::Nanos),
            (_, "string") => Self::Text,
            (_, "bytes") => Self::Bytes,
            _ => Self::Other,
        }
    }

    pub(crate) fn encoding(self) -> Option<Encoding> {
        match self {
            Self::Declared(encoding) | Self::Stated(encoding) => Some(encoding),
            _ => None,
        }
    }
}
