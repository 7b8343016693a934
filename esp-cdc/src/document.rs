//! A key or a value as Connect's JSON converter writes it: bare, or with its schema beside it.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::value::RawValue;

/// Values stay as text until their type is known, so that no number passes through a float.
pub(crate) type Members<'a> = BTreeMap<String, &'a RawValue>;

/// As much of a Connect schema as says how a value is encoded.
#[derive(Deserialize)]
pub(crate) struct Schema {
    #[serde(rename = "type")]
    pub(crate) keyword: String,
    pub(crate) name: Option<String>,
    #[serde(default)]
    pub(crate) parameters: BTreeMap<String, String>,
    pub(crate) items: Option<Box<Schema>>,
    field: Option<String>,
    #[serde(default)]
    fields: Vec<Schema>,
}

impl Schema {
    pub(crate) fn of_field(&self, name: &str) -> Option<&Self> {
        (self.fields.iter()).find(|it| it.field.as_deref() == Some(name))
    }
}

pub(crate) struct Document<'a> {
    pub(crate) schema: Option<Schema>,
    pub(crate) members: Members<'a>,
}

impl<'a> Document<'a> {
    /// `None` if it is not a JSON object.
    pub(crate) fn parse(json: &'a [u8]) -> Option<Self> {
        let members: Members<'a> = serde_json::from_slice(json).ok()?;
        let wrapped = || {
            let (schema, payload) = members.get("schema").zip(members.get("payload"))?;
            Some(Self {
                schema: parse(schema)?,
                members: parse(payload)?,
            })
        };
        let wrapped = (members.len() == 2).then(wrapped).flatten();
        Some(wrapped.unwrap_or(Self {
            schema: None,
            members,
        }))
    }

    /// `None` if it is absent, null or not a `T`.
    pub(crate) fn member<T: Deserialize<'a>>(&self, name: &str) -> Option<T> {
        parse(self.members.get(name)?)
    }
}

/// Serde's error is dropped, because it may quote the value.
pub(crate) fn parse<'a, T: Deserialize<'a>>(json: &'a RawValue) -> Option<T> {
    serde_json::from_str(json.get()).ok()
}
