//! Schemas: the model, the two ways to make one, and its written forms.

mod defaults;
mod describe;
mod json;
#[doc(hidden)]
mod logical;
#[doc(hidden)]
mod model;
mod name;
mod parse;
mod render;
mod rules;

use std::fmt;
use std::sync::Arc;

use sha2::{Digest, Sha256};

pub(crate) use defaults::as_default;
pub use describe::{Builder, FieldDecl, TypeDecl};
pub use json::without_comments;
pub use logical::{Logical, TimeUnit};
pub(crate) use model::{Enum, Record};
pub use model::{Field, Model, Node, NodeId, Primitive};
pub(crate) use name::Identity;
use render::{Form, render};
use rules::Rules;

use crate::binary::Input;
use crate::{Data, Error, Limits};

/// An Avro schema, with its references resolved. Cloning it is cheap.
#[derive(Clone)]
pub struct Schema(Arc<Rendered>);

struct Rendered {
    model: Model,
    json: String,
    canonical_form: String,
    fingerprint: [u8; 32],
    irregularity: Option<Error>,
}

impl Schema {
    /// Builds the schema of `T`. It is not cached, so keep the result.
    ///
    /// # Errors
    ///
    /// For the mistakes that a derive cannot see in one type alone: two types under one name, an
    /// `Option` of an `Option`, a newtype that holds itself, or a default that Avro cannot express.
    pub fn of<T: Data>() -> Result<Self, Error> {
        let schema = Self::new(Builder::build(T::avro_describe)?, None);
        // Consumers get only the text, so a producer must not start with one that they would refuse
        // or take for another schema.
        let unbounded = Limits::default().with_max_schema_bytes(usize::MAX);
        let parsed = parse_one(schema.json(), &[], &unbounded, Rules::Strict)?;
        if render(&parsed, Form::Canonical) != schema.canonical_form() {
            return Err(Error::schema(
                "a type with no namespace is hidden by a variant of the same name; give it a full \
                 name",
            ));
        }
        Ok(schema)
    }

    /// Parses a schema. `references` are the texts of the schemas whose named types it uses,
    /// dependencies first.
    ///
    /// # Errors
    ///
    /// If a text is not a valid schema, or all together pass [`Limits::max_schema_bytes`].
    pub fn parse(text: &str, references: &[&str], limits: &Limits) -> Result<Self, Error> {
        Ok(Self::new(
            parse_one(text, references, limits, Rules::Strict)?,
            None,
        ))
    }

    /// As [`parse`](Self::parse), but it also takes what breaks the specification harmlessly, as other teams' schemas often do.
    ///
    /// # Errors
    ///
    /// If a text cannot be read as a schema even so, or is over the limits.
    pub fn parse_foreign(text: &str, references: &[&str], limits: &Limits) -> Result<Self, Error> {
        Self::parse(text, references, limits).or_else(|irregularity| {
            let model = parse_one(text, references, limits, Rules::Lax)?;
            Ok(Self::new(model, Some(irregularity)))
        })
    }

    /// Parses foreign texts that use each other's types in any order. Gives the type at the top of
    /// each, or the position of the text at fault.
    #[doc(hidden)]
    pub fn parse_together(
        texts: &[&str],
        limits: &Limits,
    ) -> Result<(Self, Vec<NodeId>), (usize, Error)> {
        match parse::parse(texts, limits, Rules::Lax)? {
            (_, tops) if tops.is_empty() => Err((0, Error::schema("there is no text"))),
            (model, tops) => Ok((Self::new(model, None), tops)),
        }
    }

    /// Why [`parse`](Self::parse) would have refused it.
    #[must_use]
    #[doc(hidden)]
    pub fn irregularity(&self) -> Option<&Error> {
        self.0.irregularity.as_ref()
    }

    fn new(model: Model, irregularity: Option<Error>) -> Self {
        Self(Arc::new(Rendered {
            irregularity,
            json: render(&model, Form::Full),
            canonical_form: render(&model, Form::Canonical),
            fingerprint: Sha256::digest(render(&model, Form::Fingerprinted)).into(),
            model,
        }))
    }

    /// The full form, which is the one to register: with docs, defaults, aliases, logical types, units,
    /// persons and sensitive marks, and with references written in place. Other attributes are left out. The
    /// same schema always gives the same text.
    #[must_use]
    pub fn json(&self) -> &str {
        &self.0.json
    }

    /// The specification's Parsing Canonical Form. It drops defaults and logical types.
    #[must_use]
    pub fn canonical_form(&self) -> &str {
        &self.0.canonical_form
    }

    /// The SHA-256 of the canonical form with logical types kept, so that it changes with a time
    /// unit or a decimal's scale. `docs/reference/data-types.md` defines it for other languages.
    #[must_use]
    pub fn fingerprint(&self) -> [u8; 32] {
        self.0.fingerprint
    }

    /// The text of which the fingerprint is the digest. It is a schema too.
    pub(crate) fn fingerprinted_form(&self) -> String {
        render(self.model(), Form::Fingerprinted)
    }

    /// Whether there is a [`Personal`](crate::Personal) anywhere in it.
    #[must_use]
    #[doc(hidden)]
    pub fn has_personal_fields(&self) -> bool {
        let model = self.model();
        model.reachable().any(|node| model.personal(node).is_some())
    }

    /// The full name of the top-level type, if that is a record, an enum or a fixed.
    #[must_use]
    pub fn name(&self) -> Option<&str> {
        let model = self.model();
        model[model.root].identity().map(|id| id.name.full())
    }

    /// The same for one datum: of a top-level union, the name of its branch.
    #[doc(hidden)]
    pub fn name_in(&self, datum: &[u8]) -> Result<Option<&str>, Error> {
        let model = self.model();
        let node = match &model[model.root] {
            Node::Union(branches) => {
                &model[*Input::new(datum, model, &Limits::default()).choose(branches)?]
            }
            node => node,
        };
        Ok(node.identity().map(|id| id.name.full()))
    }

    /// Whether a record, enum or fixed of this full name is anywhere in the schema.
    #[must_use]
    #[doc(hidden)]
    pub fn defines(&self, full_name: &str) -> bool {
        let mut named = self.model().reachable().filter_map(Node::identity);
        named.any(|identity| identity.name.full() == full_name)
    }

    /// Whether any record in the schema has a field of this name.
    #[must_use]
    #[doc(hidden)]
    pub fn has_field(&self, name: &str) -> bool {
        self.model().fields().any(|field| field.name == name)
    }

    /// Whether any record in the schema has a field that is marked sensitive.
    #[must_use]
    #[doc(hidden)]
    pub fn has_sensitive_fields(&self) -> bool {
        self.model().fields().any(|field| field.sensitive)
    }

    /// The fields of the top-level record: each one's name, and the keyword of its type, such as
    /// `long` or `union`. Any other type has none.
    #[doc(hidden)]
    pub fn outline(&self) -> impl Iterator<Item = (&str, &'static str)> {
        let model = self.model();
        let fields = match &model[model.root] {
            Node::Record(record) => record.fields.as_slice(),
            _ => &[],
        };
        (fields.iter()).map(|field| (field.name.as_str(), model[field.node].keyword()))
    }

    /// Whether the two have the same [full form](Self::json) once their docs are left out.
    #[must_use]
    #[doc(hidden)]
    pub fn equals_apart_from_docs(&self, other: &Self) -> bool {
        render(self.model(), Form::Undocumented) == render(other.model(), Form::Undocumented)
    }

    /// Its types, as a graph.
    #[inline]
    #[must_use]
    #[doc(hidden)]
    pub fn model(&self) -> &Model {
        &self.0.model
    }
}

fn parse_one(
    text: &str,
    references: &[&str],
    limits: &Limits,
    rules: Rules,
) -> Result<Model, Error> {
    let parsed = parse::parse(&[references, &[text]].concat(), limits, rules);
    parsed.map(|(model, _)| model).map_err(|(_, error)| error)
}

impl fmt::Debug for Schema {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Schema({})", self.canonical_form())
    }
}
