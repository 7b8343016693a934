//! A Rust type as Cedar can hold it, worked out from its JSON Schema.

use std::collections::BTreeMap;

use cedar_policy::EntityTypeName;
use serde_json::Value;

use crate::schema::BUILT_IN_TYPES;

pub(crate) enum Shape {
    Bool,
    Long,
    Text,
    /// A decimal or a float.
    Decimal,
    /// A time or a date.
    Datetime,
    /// Its symbols are entities, so that a misspelt one fails validation.
    Enum(EntityTypeName),
    Set(Box<Shape>),
    /// Cedar has no maps, so it is a set of records with a `key` and a `value`.
    Map(Box<Shape>),
    /// Also an enum with data, which has an optional attribute for each variant.
    Record(Vec<Attribute>),
}

pub(crate) struct Attribute {
    pub(crate) name: String,
    pub(crate) shape: Shape,
    pub(crate) is_required: bool,
}

/// The enums of all shapes so far, by their names in Cedar: each one's full name, and its symbols.
#[derive(Default)]
pub(crate) struct Enums(pub(crate) BTreeMap<String, (String, Value)>);

impl Enums {
    fn add(&mut self, full_name: &str, symbols: &Value) -> Option<EntityTypeName> {
        let simple = full_name.rsplit('.').next()?;
        let is_free = |name: &String| {
            !BUILT_IN_TYPES.contains(&&**name)
                && self.0.get(name).is_none_or(|it| it.0 == full_name)
        };
        let name = [simple.to_owned(), full_name.replace('.', "_")]
            .into_iter()
            .find(is_free)?;
        self.0
            .insert(name.clone(), (full_name.into(), symbols.clone()));
        name.parse().ok()
    }
}

impl Shape {
    /// `path` is what a policy calls the value.
    pub(crate) fn of(schema: &Value, path: &str, enums: &mut Enums) -> Result<Self, String> {
        let cannot = |why: &str| format!("Cedar has no type for `{path}`, because {why}");
        let mut inner = |key: &str| match Self::of_optional(&schema[key], path, enums)? {
            (shape, true) => Ok(Box::new(shape)),
            (_, false) => Err(cannot("its items are optional")),
        };
        Ok(match (schema["type"].as_str(), schema["format"].as_str()) {
            (Some("boolean"), _) => Self::Bool,
            (Some("integer"), _) => Self::Long,
            (Some("number"), _) => Self::Decimal,
            (_, Some("date-time" | "date")) => Self::Datetime,
            (Some("string"), _) => match schema["title"].as_str() {
                Some(name) if schema["enum"].is_array() => Self::Enum(
                    enums
                        .add(name, &schema["enum"])
                        .ok_or_else(|| cannot("its name is taken"))?,
                ),
                Some("Decimal") => Self::Decimal,
                _ => Self::Text,
            },
            (Some("array"), _) => Self::Set(inner("items")?),
            (Some("object"), _) if schema["properties"].is_null() => {
                Self::Map(inner("additionalProperties")?)
            }
            (Some("object"), _) => Self::Record(attributes(schema, path, enums)?),
            _ => return Err(cannot("it holds itself")),
        })
    }

    /// Also says whether there always is a value.
    fn of_optional(schema: &Value, path: &str, enums: &mut Enums) -> Result<(Self, bool), String> {
        let branches = schema["anyOf"]
            .as_array()
            .map_or(std::slice::from_ref(schema), Vec::as_slice);
        let (nulls, others): (Vec<_>, Vec<_>) =
            branches.iter().partition(|it| it["type"] == "null");
        if let [only] = others[..] {
            return Ok((Self::of(only, path, enums)?, nulls.is_empty()));
        }
        let mut variants = Vec::new();
        for variant in others {
            variants.extend(
                attributes(variant, path, enums)?
                    .into_iter()
                    .map(|it| Attribute {
                        is_required: false,
                        ..it
                    }),
            );
        }
        Ok((Self::Record(variants), nulls.is_empty()))
    }
}

fn attributes(object: &Value, path: &str, enums: &mut Enums) -> Result<Vec<Attribute>, String> {
    let attribute = |(name, schema): (&String, &Value)| {
        let (shape, is_required) = Shape::of_optional(schema, &format!("{path}.{name}"), enums)?;
        Ok(Attribute {
            name: name.clone(),
            shape,
            is_required,
        })
    };
    object["properties"]
        .as_object()
        .into_iter()
        .flatten()
        .map(attribute)
        .collect()
}
