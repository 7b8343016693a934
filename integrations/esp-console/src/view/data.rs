//! JSON as fields, with what its schema says of each. Values stay text, so no number is rounded.

use std::fmt;

use maud::{Markup, html};
use serde::de::{Deserializer, MapAccess, Visitor};
use serde_json::Value;
use serde_json::value::RawValue;

use super::text::{brief, value};

const DEEPEST: usize = 12;

pub(crate) fn fields(json: &str, schema: &Value) -> Markup {
    nested(json, schema, 0)
}

/// Its first few plain fields on one line.
pub(crate) fn summary(json: &str) -> Markup {
    let members = members(json).unwrap_or_default();
    let plain = members
        .iter()
        .filter(|it| !it.1.get().starts_with(['{', '[', 'n']));
    html! { ul.summary { @for (name, json) in plain.take(5) { li { span.name { (brief(name)) } " " (brief(&unquoted(json.get()))) } } } }
}

fn unquoted(json: &str) -> String {
    serde_json::from_str(json).unwrap_or_else(|_| json.into())
}

fn nested(json: &str, schema: &Value, depth: usize) -> Markup {
    // An option, or an enum with data.
    let branches = || {
        schema["anyOf"]
            .as_array()
            .into_iter()
            .flatten()
            .chain([schema])
    };
    let part = |pointer: &str| {
        branches()
            .find_map(|it| it.pointer(pointer))
            .unwrap_or(&Value::Null)
    };
    if depth == DEEPEST {
        return value(json);
    }
    if let Some(members) = members(json).filter(|it| !it.is_empty()) {
        return html! {
            dl.fields {
                @for (name, json) in members {
                    @let schema = part(&format!("/properties/{name}"));
                    div {
                        dt { (value(&name)) @if let Some(meaning) = meaning(schema) { small { (meaning) } } }
                        dd { (nested(json.get(), schema, depth + 1)) }
                    }
                }
            }
        };
    }
    match (json, serde_json::from_str::<Vec<&RawValue>>(json)) {
        ("null" | "[]" | "{}", _) => html! { span.quiet { "none" } },
        (r#""<sensitive>""#, _) => html! { span.hidden { "Hidden: sensitive" } },
        (r#""<personal>""#, _) => html! { span.hidden { "Hidden: personal, and encrypted" } },
        (_, Ok(items)) => {
            html! { ol.items { @for item in items { li { (nested(item.get(), part("/items"), depth + 1)) } } } }
        }
        _ => value(&unquoted(json)),
    }
}

/// Without the advice on its JSON, which is for those who write that.
fn meaning(schema: &Value) -> Option<&str> {
    schema["description"]
        .as_str()?
        .split("Written as ")
        .next()
        .filter(|it| !it.is_empty())
}

/// An object's members, in their order.
fn members(json: &str) -> Option<Vec<(String, &RawValue)>> {
    struct Members;

    impl<'de> Visitor<'de> for Members {
        type Value = Vec<(String, &'de RawValue)>;

        fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
            f.write_str("an object")
        }

        fn visit_map<M: MapAccess<'de>>(self, mut object: M) -> Result<Self::Value, M::Error> {
            std::iter::from_fn(|| object.next_entry().transpose()).collect()
        }
    }

    serde_json::Deserializer::from_str(json)
        .deserialize_map(Members)
        .ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_personal_field_is_said_to_be_hidden_and_its_neighbour_is_shown() {
        let json = r#"{"email": "<personal>", "customer": "c-7"}"#;
        let page = fields(json, &Value::Null).into_string();
        assert_eq!(page.matches("Hidden: personal").count(), 1, "{page}");
        assert!(page.contains("c-7") && !page.contains("&lt;"), "{page}");
    }
}
