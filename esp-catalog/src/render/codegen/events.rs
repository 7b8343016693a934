//! Declaring events, and the actions that some of them are about.

use esp_avro::{Limits, Schema};
use esp_core::EventClass;
use heck::ToUpperCamelCase;
use serde_json::{Value, json};

use super::contracts::{Contracts, Declared};
use super::module::{Item, Role};
use super::names::{last_two, wire_name};
use super::syntax::{attribute, doc, key, list};
use crate::estate::Stream;
use crate::model::{Action, Event, Format};
use crate::render::shape::Shape;

const UNLISTED: &str = "\
No catalog proposes this action, so its fields are unknown, and these only name its key.
It serves to read rulings and outcomes. To propose it, generate it with its proposer's catalog.";

impl<'a> Contracts<'a> {
    /// The first major has no suffix, and keeps its name when a second comes.
    pub(super) fn name_event(&mut self, event: &'a Event) {
        let (name, major) = event.identity();
        let suffix = if major == 1 {
            String::new()
        } else {
            format!("_v{major}")
        };
        let [words, longer] = [last_two(name), name].map(|name| format!("{name}{suffix}"));
        let ident = self.module.names.camel(&words, &longer);
        self.idents.insert(Declared::Event(name, major), ident);
    }

    fn ident_of(&self, (name, major): (&'a str, u32)) -> Result<String, String> {
        let ident = self.idents.get(&Declared::Event(name, major)).cloned();
        ident.ok_or_else(|| {
            format!("it needs major version {major} of {name}: add the catalog that publishes it")
        })
    }

    pub(super) fn event(&mut self, stream: &'a Stream<'a>, event: &'a Event) -> Result<(), String> {
        let (ident, is_json) = (
            self.ident_of(event.identity())?,
            stream.product.format == Format::Json,
        );
        let shape = Shape::of(&event.schema);
        let mut keys = vec![
            format!("product = {}", self.product(stream)),
            format!("class = {}", event.class.as_str().to_upper_camel_case()),
            key("name", &event.name),
            key("version", event.version),
        ];
        keys.extend(record_keys(&shape, &event.name));
        keys.extend(list("references", &event.references));
        keys.extend(
            event
                .clarification
                .iter()
                .map(|text| key("clarification", text)),
        );

        if let Some(content) = self.library_content(event)? {
            let (doc, keys) = (doc(Some(&event.meaning)), attribute("event", keys));
            let text = format!(
                "{doc}#[derive(Debug, esp_core::Event)]\n{keys}pub struct {ident}(pub {content});\n"
            );
            self.module.declarations.push(text);
            return Ok(());
        }
        let id = self
            .module
            .lower(shape, &ident, is_json)
            .map_err(|fault| fault.to_string())?;
        let item = &mut self.module.items[id];
        item.role = Role::Event(keys);
        item.doc = Some(event.meaning.clone());
        flag(item, "subject", &event.key)
    }

    /// The type that the event wraps, if its class has one.
    fn library_content(&mut self, event: &'a Event) -> Result<Option<String>, String> {
        let wrapper = event.class.as_str().to_upper_camel_case();
        let (wrapper, inner) = match event.class {
            EventClass::Revision => {
                let original = event.revises.as_ref().ok_or("a revision needs `revises`")?;
                let is_retraction = event.schema.defines("esp.Retraction");
                let original = self.ident_of((&original.name, original.major))?;
                (
                    if is_retraction {
                        "Retraction"
                    } else {
                        &wrapper
                    },
                    original,
                )
            }
            EventClass::ProposedAction
            | EventClass::AdmissibilityOutcome
            | EventClass::ExecutionOutcome => {
                let action = event.action.as_ref().ok_or("its class needs an `action`")?;
                let failed = |why| format!("its action {}: {why}", action.name);
                let is_end = event.schema.defines("esp.ProposalEnd");
                (
                    if is_end { "ProposalEnd" } else { &wrapper },
                    self.action(action, &event.key).map_err(failed)?,
                )
            }
            _ => return Ok(None),
        };
        Ok(Some(format!("esp_core::{wrapper}<{inner}>")))
    }

    fn action(&mut self, action: &'a Action, subject: &str) -> Result<String, String> {
        if let Some(ident) = self.idents.get(&Declared::Action(&action.name)) {
            return Ok(ident.clone());
        }
        let (shape, doc) = match self.proposed(action) {
            Some(shape) => (shape, action.meaning.clone()),
            None => (
                key_alone(action, subject)?,
                format!("{}\n\n{UNLISTED}", action.meaning),
            ),
        };
        let mut keys = vec![
            format!("executor = {}", self.context(&action.executor)),
            key("name", &action.name),
        ];
        keys.extend(record_keys(&shape, &action.name));

        let ident = self
            .module
            .names
            .camel(last_two(&action.name), &action.name);
        let id = self
            .module
            .lower(shape, &ident, false)
            .map_err(|fault| fault.to_string())?;
        let item = &mut self.module.items[id];
        (item.role, item.doc) = (Role::Action(keys), Some(doc));
        flag(item, "subject", subject)?;
        action
            .key
            .iter()
            .try_for_each(|field| flag(item, "key", field))?;
        self.idents
            .insert(Declared::Action(&action.name), ident.clone());
        Ok(ident)
    }

    /// Only the schemas of a proposal and of its end hold the action's.
    fn proposed(&self, action: &Action) -> Option<Shape> {
        let events = self.estate.streams.values().flat_map(Stream::newest_events);
        let about = events.filter(|event| {
            event
                .action
                .as_ref()
                .is_some_and(|it| it.name == action.name)
        });
        about
            .map(|event| Shape::of(&event.schema))
            .find_map(|mut shape| {
                let action_in = |record| {
                    shape
                        .fields_of(record)
                        .iter()
                        .find(|it| it.name == "action")
                };
                shape.root = match action_in("esp.ProposedAction") {
                    Some(action) => action.node,
                    None => shape.optional(action_in("esp.ProposalEnd")?.node)?,
                };
                Some(shape)
            })
    }
}

/// A ruling and an outcome name their action and do not hold it, so its key is enough for them.
fn key_alone(action: &Action, subject: &str) -> Result<Shape, String> {
    let others = action
        .key
        .iter()
        .map(String::as_str)
        .filter(|name| *name != subject);
    let fields = [subject].into_iter().chain(others);
    let fields = Value::from_iter(fields.map(|name| json!({ "name": name, "type": "string" })));
    let record = json!({ "type": "record", "name": wire_name(&action.name), "fields": fields });
    let schema = Schema::parse(&record.to_string(), &[], &Limits::default());
    Ok(Shape::of(&schema.map_err(|error| error.to_string())?))
}

/// The record's name, unless it follows from the `declared` one, and its aliases.
fn record_keys(shape: &Shape, declared: &str) -> Vec<String> {
    let Some((name, _)) = shape.record(shape.root) else {
        return Vec::new();
    };
    let aliases = shape.aliases(shape.root);
    let record = (wire_name(name) != wire_name(declared)).then(|| key("record", wire_name(name)));
    record
        .into_iter()
        .chain(list("aliases", aliases.iter().map(|it| wire_name(it))))
        .collect()
}

fn flag(item: &mut Item, flag: &'static str, field: &str) -> Result<(), String> {
    let member = item
        .members_mut()
        .into_iter()
        .find(|it| it.field.name == field);
    let member =
        member.ok_or_else(|| format!("its {flag} is {field:?}, and it has no such field"))?;
    if !member.ty.can_identify() {
        let ty = &member.described;
        return Err(format!(
            "field `{field}`: it is the {flag}, and only the owner's code says how {ty} is written as text"
        ));
    }
    member.flags.push(flag);
    Ok(())
}
