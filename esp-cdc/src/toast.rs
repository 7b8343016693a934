//! Large values that an update left unchanged, and that PostgreSQL therefore left out of its log.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde_json::value::RawValue;
use serde_json::{Value, json};

use crate::document::parse;

/// What the default placeholder becomes in an array of UUIDs.
const AS_UUID: &str = "b68a35a7-17ad-35b3-af2a-ae46edb4545a";

/// A column that may be large enough for PostgreSQL to store it out of line. For one that may also
/// be null, use `Toasted<Option<T>>`.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Toasted<T> {
    /// The change has its value.
    Available(T),
    /// The change left it as it was, and does not say what that is.
    Unavailable,
}

/// Whether this is any of the forms that Debezium gives `placeholder`, one for each type of column.
pub(crate) fn is_placeholder(json: &RawValue, placeholder: &str) -> bool {
    let text = json.get();
    if !text.starts_with(['"', '[', '{']) || text.len() > 64 + 16 * placeholder.len() {
        return false;
    }
    let is_scalar = |text: &str| text == placeholder || text == STANDARD.encode(placeholder);
    let is_map = |value: &Value| *value == json!({placeholder: placeholder});
    match parse(json) {
        // An hstore is a map, or the JSON text of one.
        Some(Value::String(text)) => {
            is_scalar(&text) || serde_json::from_str(&text).is_ok_and(|it| is_map(&it))
        }
        Some(Value::Array(items)) => match &*items {
            [Value::String(only)] => is_scalar(only) || only == AS_UUID,
            _ => {
                let bytes = placeholder.bytes().map(|it| Value::from(it.cast_signed()));
                !items.is_empty() && items.into_iter().eq(bytes)
            }
        },
        value => value.is_some_and(|it| is_map(&it)),
    }
}
