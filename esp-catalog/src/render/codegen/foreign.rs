//! From another team's `.avsc` to a module with a `ForeignEvent`.

use std::path::Path;

use esp_avro::{Limits, Schema};
use esp_core::__private::setup::read_text;
use esp_core::Error;
use serde::de::IgnoredAny;

use super::module::{Body, ItemId, Module, Ty};
use super::names::last_two;
use super::syntax::indented;
use super::{Fault, RustSource};
use crate::file::located;
use crate::model::Name;
use crate::render::invalid;
use crate::render::shape::{Shape, split_name};

const USUAL_ID: &str = r#"let id = match (record.attribute("source"), record.attribute("id")) {
    (Some(source), Some(id)) => format!("{source} {id}"),
    // A topic that is made anew uses its offsets again, so the value's FNV-1a hash counts too.
    _ => {
        let (at, value) = (record.position(), record.record().value()?);
        let hash = value.iter().fold(0xcbf2_9ce4_8422_2325_u64, |hash, byte| {
            (hash ^ u64::from(*byte)).wrapping_mul(0x100_0000_01b3)
        });
        format!("{}:{}:{hash:x}", at.partition(), at.offset())
    }
};"#;

const USUAL_SUBJECT: &str = r#"let subject = match record.record().key() {
    Some(key) if !key.is_empty() => key.escape_ascii().to_string(),
    _ => format!("partition {}", record.position().partition()),
};"#;

/// Where a schema's records are, and how to tell them apart.
#[derive(Debug, Clone)]
#[must_use]
pub struct ForeignTopic {
    name: String,
    event_type: Option<String>,
    id_field: Option<String>,
    subject_field: Option<String>,
}

impl ForeignTopic {
    /// A topic with one type of record.
    ///
    /// An event's id is its CloudEvents `source` and `id`, or else its position and a hash of its
    /// value. Its subject is its key, or else its partition.
    pub fn new(name: impl Into<String>) -> Self {
        Self {
            name: name.into(),
            event_type: None,
            id_field: None,
            subject_field: None,
        }
    }

    /// Reads only this CloudEvents type or Avro full name, and skips the topic's other records.
    pub fn event_type(self, name: impl Into<String>) -> Self {
        Self {
            event_type: Some(name.into()),
            ..self
        }
    }

    /// Takes each event's id from a field, such as `meta.event_id`.
    pub fn id_field(self, path: impl Into<String>) -> Self {
        Self {
            id_field: Some(path.into()),
            ..self
        }
    }

    /// Takes each event's subject from a field.
    pub fn subject_field(self, path: impl Into<String>) -> Self {
        Self {
            subject_field: Some(path.into()),
            ..self
        }
    }
}

impl RustSource {
    /// Types for the record in an `.avsc` file, which is read from `topic` as a `ForeignEvent`.
    ///
    /// # Errors
    ///
    /// If the file cannot be read, is not a schema, or has a field that no Rust type can stand for.
    /// The message starts with the file and the line.
    pub fn from_avsc(file: impl AsRef<Path>, topic: &ForeignTopic) -> Result<Self, Error> {
        let bad_topic = |rule| invalid(format!("the topic {:?} is not {rule}", topic.name));
        topic.name.parse::<Name>().map_err(bad_topic)?;
        let (text, origin) = (
            read_text(file.as_ref())?,
            file.as_ref().display().to_string(),
        );
        serde_json::from_str::<IgnoredAny>(&text).map_err(|error| located(&origin, &error))?;

        let at = |path: &str, problem: String| {
            invalid(format!("{origin}:{}: {problem}", line_of(path, &text)))
        };
        let schema = Schema::parse(&text, &[], &Limits::default());
        let schema =
            schema.map_err(|error| at(error.field().unwrap_or_default(), error.to_string()))?;
        let name = schema.name().unwrap_or_default();
        generate(Shape::of(&schema), name, topic)
            .map_err(|fault| at(&fault.path, fault.to_string()))
    }
}

/// Where the field at `path` is named. A parsed schema has no positions, so this searches for each
/// name in turn.
fn line_of(path: &str, text: &str) -> usize {
    let is_name = |at: &usize| {
        let before = text[..*at].trim_end().strip_suffix(':');
        before.is_some_and(|before| before.trim_end().ends_with(r#""name""#))
    };
    let found = path.split('.').fold(0, |from, name| {
        let quoted = format!("\"{name}\"");
        let places: Vec<_> = text
            .match_indices(&quoted)
            .map(|(at, _)| at)
            .filter(is_name)
            .collect();
        // A field's name may also follow its type.
        places
            .iter()
            .find(|at| **at > from)
            .or(places.last())
            .copied()
            .unwrap_or(from)
    });
    text[..found].matches('\n').count() + 1
}

fn generate(shape: Shape, name: &str, topic: &ForeignTopic) -> Result<RustSource, Fault> {
    let mut module = Module::new();
    let ident = module.names.camel(split_name(name).1, last_two(name));
    let root = module.lower(shape, &ident, false)?;

    let statement = |what: &str, path: &Option<String>, usual: &str| match path {
        Some(path) => {
            access(&module, root, path, what).map(|field| format!("let {what} = {field};"))
        }
        None => Ok(usual.to_owned()),
    };
    let id = statement("id", &topic.id_field, USUAL_ID)?;
    let subject = statement("subject", &topic.subject_field, USUAL_SUBJECT)?;
    let body = indented(&indented(&format!(
        "{id}\n{subject}\nSome(esp_core::ForeignId::new(id, subject))"
    )));
    let record = if topic.id_field.is_some() && topic.subject_field.is_some() {
        "_"
    } else {
        "record"
    };
    let event_type = topic.event_type.iter();
    let event_type: String = event_type
        .map(|it| format!("    const TYPE: Option<&'static str> = Some({it:?});\n"))
        .collect();
    let implementation = format!(
        "impl esp_core::ForeignEvent for {ident} {{
    type Format = esp_core::Avro;
    const TOPIC: &'static str = {:?};
{event_type}
    fn identify(&self, {record}: &esp_core::ForeignRecord<'_>) -> Option<esp_core::ForeignId> {{
{body}    }}
}}
",
        topic.name
    );
    let about = format!(
        "The records of `{}`. A handler takes `&Foreign` of `{ident}`.",
        topic.name
    );
    Ok(module.print(&about, Some(implementation)))
}

/// An expression that borrows the field at `path`, and refuses a record in which it is null.
fn access(module: &Module, root: ItemId, path: &str, what: &str) -> Result<String, Fault> {
    let fault = |why: String| Fault {
        path: path.into(),
        problem: format!("it cannot be the {what}: {why}"),
    };
    let (mut ty, mut expression) = (&Ty::Item(root), String::from("self"));
    for name in path.split('.') {
        let members = match ty {
            Ty::Item(id) | Ty::Boxed(id) => match &module.items[*id].body {
                Body::Record(members) => members.as_slice(),
                Body::Symbols(_) | Body::Union(_) => &[],
            },
            _ => &[],
        };
        let member = members
            .iter()
            .find(|it| it.field.name == name)
            .ok_or_else(|| {
                let known: Vec<_> = members.iter().map(|it| it.field.name.as_str()).collect();
                fault(format!("there is no `{name}` among [{}]", known.join(", ")))
            })?;
        if member.field.sensitive {
            return Err(fault(
                "it is sensitive, and would be stored and logged in the clear".into(),
            ));
        }
        (ty, expression) = match &member.ty {
            Ty::Option(inner) => (&**inner, format!("{expression}.{}.as_ref()?", member.ident)),
            ty => (ty, format!("{expression}.{}", member.ident)),
        };
    }
    match ty.can_identify() {
        true if expression.ends_with('?') => Ok(expression),
        true => Ok(format!("&{expression}")),
        false => Err(fault(
            "use a string, an integer, a UUID, a date or a boolean".into(),
        )),
    }
}
