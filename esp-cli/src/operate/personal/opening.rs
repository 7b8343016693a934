//! Showing the personal fields of a record's JSON.

use anyhow::Result;
use esp_core::__private::avro::__private::Ciphertext;
use esp_outbox::personal::{Erasable, Keys};
use serde_json::Value;

/// Puts in place of each encrypted value what `keys` make of it, or a mask if there are none.
pub(crate) async fn replace_ciphertexts(json: &str, keys: Option<&Keys>) -> Result<String> {
    let (mut shown, mut rest) = (String::new(), json);
    while let Some((before, ciphertext, after)) = next_personal(rest) {
        let opened = match keys {
            Some(keys) => keys.open_as_json(ciphertext).await.map(Some),
            None => Ok(None),
        };
        shown += before;
        shown += &match opened {
            Ok(Some(Erasable::Value(json))) => json,
            Ok(Some(Erasable::Erased)) => r#""<erased>""#.into(),
            Ok(None) => r#""<personal>""#.into(),
            Err(error) if error.is_retryable() => return Err(error.into()),
            Err(error) => Value::from(format!("<cannot be opened: {error}>")).to_string(),
        };
        rest = after;
    }
    Ok(shown + rest)
}

/// Finds an object whose only member is a `ciphertext`. The text is not parsed, so that no number is rounded, and
/// need not be: inside a string, those quotes would be escaped.
fn next_personal(json: &str) -> Option<(&str, &str, &str)> {
    json.match_indices(r#""ciphertext""#).find_map(|(at, key)| {
        let before = json[..at].trim_end().strip_suffix('{')?;
        let value = json[at + key.len()..]
            .trim_start()
            .strip_prefix(':')?
            .trim_start()
            .strip_prefix('"')?;
        let (ciphertext, after) = value
            .split_once('"')
            .filter(|it| it.0.starts_with(Ciphertext::PREFIX))?;
        Some((before, ciphertext, after.trim_start().strip_prefix('}')?))
    })
}
