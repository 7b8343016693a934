//! Reading JSON from an untrusted source.

use serde_json::Value;

use crate::Error;

/// Parses JSON that nests at most 128 levels, which is serde_json's own bound.
pub(super) fn parse(text: &str) -> Result<Value, Error> {
    if strings(text).any(is_reserved) {
        return Err(Error::schema("it has a key that serde_json reserves"));
    }
    serde_json::from_str(text)
        .map_err(|error| Error::schema(format!("cannot parse its JSON: {error}")))
}

/// Under one private key, `Value` parses a string as more JSON and starts counting depth afresh, so
/// nested uses of that key would overflow the stack.
fn is_reserved(literal: &str) -> bool {
    (literal.starts_with("\"$") || literal.starts_with("\"\\"))
        && serde_json::from_str::<String>(literal)
            .is_ok_and(|text| text.starts_with("$serde_json::private::"))
}

/// The string literals of a JSON text, with their quotes.
fn strings(text: &str) -> impl Iterator<Item = &str> {
    let mut bytes = text.bytes().enumerate();
    std::iter::from_fn(move || {
        let (start, _) = bytes.find(|(_, byte)| *byte == b'"')?;
        loop {
            match bytes.next()? {
                (end, b'"') => return text.get(start..=end),
                (_, b'\\') => drop(bytes.next()),
                _ => {}
            }
        }
    })
}
