//! Showing the personal fields of a record's JSON.

use esp_core::__private::avro::__private::Ciphertext;
use esp_core::Error;
use esp_outbox::personal::{Erasable, Keys};

/// Puts in place of each encrypted value what `keys` make of it, or a mask if there are none.
pub(crate) async fn replace_ciphertexts(json: &str, keys: Option<&Keys>) -> Result<String, Error> {
    let (mut shown, mut rest) = (String::new(), json);
    while let Some((before, ciphertext, after)) = next_personal(rest) {
        let opened = match keys {
            Some(keys) => Some(keys.open_as_json(ciphertext).await?),
            None => None,
        };
        shown += before;
        shown += match &opened {
            Some(Erasable::Value(json)) => json,
            Some(Erasable::Erased) => r#""<erased>""#,
            None => r#""<personal>""#,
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
