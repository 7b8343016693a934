//! Avro ignores what it does not know. In a catalog that is a slip, which would drop a meaning, a
//! default or a sensitive mark without a word.

use esp_avro::__private::Node;
use esp_avro::Schema;
use serde_json::Value;

const OF_TYPE: &str = "type name namespace doc aliases fields symbols default items values size logicalType precision scale";
const OF_FIELD: &str = "name type doc aliases default sensitive person unit order";

/// `schema` is what `json` parsed to.
pub(super) fn nothing_ignored(json: &Value, schema: &Schema) -> Result<(), String> {
    if let Some(name) = schema.model().reachable().find_map(Node::ignored_logical) {
        return Err(format!(
            "the `logicalType` {name:?} is unknown, or does not suit its type"
        ));
    }
    known_keys(json, OF_TYPE)
}

fn known_keys(json: &Value, known: &str) -> Result<(), String> {
    match json {
        Value::Array(items) => items.iter().try_for_each(|it| known_keys(it, known)),
        Value::Object(members) => members
            .iter()
            .try_for_each(|(key, value)| match key.as_str() {
                _ if known.split(' ').all(|it| it != key) => Err(format!(
                    "{key:?} is none of the keys that can stand there: {}",
                    known.replace(' ', ", ")
                )),
                "fields" => known_keys(value, OF_FIELD),
                "type" | "items" | "values" => known_keys(value, OF_TYPE),
                "logicalType" | "person" | "unit" if !value.is_string() && !value.is_null() => {
                    Err(format!("`{key}` must be a string"))
                }
                _ => Ok(()),
            }),
        _ => Ok(()),
    }
}
