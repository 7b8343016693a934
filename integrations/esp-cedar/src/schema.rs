//! The Cedar schema of one action.

use cedar_policy::{EntityId, EntityTypeName, EntityUid, Schema, SchemaFragment};
use esp_avro::JsonForm;
use esp_core::{Action, ActorKind, Data};
use serde_json::{Map, Value, json};

use crate::shape::{Enums, Shape};

/// The first four are the principals.
pub(crate) const BUILT_IN_TYPES: &[&str] = &[
    "Agent",
    "Person",
    "Service",
    "Workflow",
    "Signer",
    "Subject",
    "Action",
    "Bool",
    "Boolean",
    "Long",
    "String",
    "Set",
    "Record",
    "Entity",
    "Extension",
    "decimal",
    "datetime",
    "duration",
];

/// What policies on one action are validated against, and what it takes to make their requests.
pub(crate) struct Model<A, F> {
    pub(crate) action: Part<A>,
    pub(crate) facts: Part<F>,
    pub(crate) schema: Schema,
    pub(crate) text: String,
    pub(crate) action_id: EntityUid,
    /// Parsing a name takes longer than evaluating a policy.
    pub(crate) types: Types,
}

/// A part of a request's context.
pub(crate) struct Part<T> {
    pub(crate) name: &'static str,
    pub(crate) form: JsonForm<T>,
    pub(crate) shape: Shape,
}

pub(crate) struct Types {
    agent: EntityTypeName,
    person: EntityTypeName,
    service: EntityTypeName,
    workflow: EntityTypeName,
    pub(crate) signer: EntityTypeName,
    pub(crate) subject: EntityTypeName,
}

impl Types {
    pub(crate) fn of_actor(&self, kind: ActorKind) -> Option<&EntityTypeName> {
        match kind {
            ActorKind::AiAgent => Some(&self.agent),
            ActorKind::Human => Some(&self.person),
            ActorKind::Service => Some(&self.service),
            ActorKind::Workflow => Some(&self.workflow),
            _ => None,
        }
    }
}

pub(crate) fn uid(kind: &EntityTypeName, id: &str) -> EntityUid {
    EntityUid::from_type_name_and_id(kind.clone(), EntityId::new(id))
}

impl<T: Data> Part<T> {
    fn new(name: &'static str, enums: &mut Enums) -> Result<Self, String> {
        let form = JsonForm::new().map_err(|error| error.to_string())?;
        Ok(Self {
            name,
            shape: Shape::of(&form.schema(), &format!("context.{name}"), enums)?,
            form,
        })
    }
}

impl<A: Action, F: Data> Model<A, F> {
    pub(crate) fn new() -> Result<Self, Box<dyn std::error::Error + Send + Sync>> {
        let mut enums = Enums::default();
        let (action, facts) = (
            Part::new("action", &mut enums)?,
            Part::new("facts", &mut enums)?,
        );
        let principals = &BUILT_IN_TYPES[..4];
        let mut entities =
            Map::from_iter(["Signer", "Subject"].map(|name| (name.into(), json!({}))));
        entities.extend(
            principals
                .iter()
                .map(|name| (name.to_string(), json!({ "memberOfTypes": ["Signer"] }))),
        );
        entities.extend(
            enums
                .0
                .into_iter()
                .map(|(name, (_, symbols))| (name, json!({ "enum": symbols }))),
        );
        let context = json!({ "type": "Record", "attributes": {
            "action": type_of(&action.shape),
            "facts": type_of(&facts.shape),
            "on_behalf_of": { "type": "Entity", "name": "Person", "required": false },
            "proposed_at": type_of(&Shape::Datetime),
        } });
        let applies_to = json!({ "principalTypes": principals, "resourceTypes": ["Subject"], "context": context });
        let mut json = json!({ "": { "entityTypes": entities, "actions": { A::CONTRACT.name(): { "appliesTo": applies_to } } } });
        json.sort_all_objects();
        let fragment = SchemaFragment::from_json_value(json)?;
        Ok(Self {
            action,
            facts,
            text: fragment.to_cedarschema()?,
            schema: fragment.try_into()?,
            action_id: uid(&"Action".parse()?, A::CONTRACT.name()),
            types: Types {
                agent: "Agent".parse()?,
                person: "Person".parse()?,
                service: "Service".parse()?,
                workflow: "Workflow".parse()?,
                signer: "Signer".parse()?,
                subject: "Subject".parse()?,
            },
        })
    }
}

fn type_of(shape: &Shape) -> Value {
    match shape {
        Shape::Bool => json!({ "type": "Boolean" }),
        Shape::Long => json!({ "type": "Long" }),
        Shape::Text => json!({ "type": "String" }),
        Shape::Decimal => json!({ "type": "Extension", "name": "decimal" }),
        Shape::Datetime => json!({ "type": "Extension", "name": "datetime" }),
        Shape::Enum(name) => json!({ "type": "Entity", "name": name.to_string() }),
        Shape::Set(item) => json!({ "type": "Set", "element": type_of(item) }),
        Shape::Map(value) => {
            let entry = json!({ "key": type_of(&Shape::Text), "value": type_of(value) });
            json!({ "type": "Set", "element": { "type": "Record", "attributes": entry } })
        }
        Shape::Record(attributes) => {
            let attributes = attributes.iter().map(|it| {
                let mut typed = type_of(&it.shape);
                typed["required"] = it.is_required.into();
                (&it.name, typed)
            });
            json!({ "type": "Record", "attributes": Value::from_iter(attributes) })
        }
    }
}
