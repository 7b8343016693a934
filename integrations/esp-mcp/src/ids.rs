//! Ids that look the same as another one. A model copies them from documents, and the gate compares bytes.

use esp_core::Action;
use icu_properties::CodePointSetData;
use icu_properties::props::DefaultIgnorableCodePoint;
use unicode_normalization::is_nfc;

/// Such a business key would be paid a second time, and such a subject would pass a policy that names it.
pub(crate) fn check_ids<A: Action>(action: &A) -> Result<(), String> {
    let (key, subject) = (action.key(), action.subject());
    let keys = A::CONTRACT.key_fields().split(',').zip(key.split('/'));
    let mut ids = keys.chain([(A::CONTRACT.subject_field(), &*subject)]);
    ids.find_map(|(field, id)| Some(format!("`action.{field}`: {}", fault(id)?)))
        .map_or(Ok(()), Err)
}

fn fault(id: &str) -> Option<String> {
    let is_unseen = |it: &char| {
        CodePointSetData::new::<DefaultIgnorableCodePoint>().contains(*it)
            || (it.is_whitespace() && *it != ' ')
    };
    match id.chars().find(is_unseen) {
        Some(unseen) => Some(format!(
            "an id may not have the invisible character U+{:04X}",
            u32::from(unseen)
        )),
        None if id.trim() != id => Some("an id may not begin or end with a space".into()),
        None if !is_nfc(id) => Some(
            "an id must have each accented letter as one character (Unicode's form NFC)".into(),
        ),
        None => None,
    }
}
