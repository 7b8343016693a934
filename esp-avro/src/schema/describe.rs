//! From Rust types to the model.

use std::any::{TypeId, type_name};
use std::collections::HashMap;
use std::mem;

use serde_json::Value;

use super::defaults::{self, Declared, WriteDefault};
use super::model::{Field, Fixed, PERSONAL_FIELDS, PERSONAL_NAMESPACE, ToPlaintext};
use super::name::Name;
use super::{Enum, Identity, Logical, Model, Node, NodeId, Primitive, Record, rules};
use crate::Error;
use crate::error::in_field;

type Describe = fn(&mut Builder) -> Result<NodeId, Error>;

/// A named type, as its attributes declare it.
pub struct TypeDecl<'a> {
    /// A full name, or one that takes the enclosing namespace.
    pub name: &'a str,
    /// Earlier names.
    pub aliases: &'a [&'a str],
    /// The doc comment.
    pub doc: Option<&'a str>,
}

/// A field, as its attributes declare it.
pub struct FieldDecl<'a> {
    /// The name on the wire.
    pub name: &'a str,
    /// Earlier names.
    pub aliases: &'a [&'a str],
    /// The doc comment.
    pub doc: Option<&'a str>,
    /// Whether the value must stay out of logs.
    pub sensitive: bool,
    /// What its number counts.
    pub unit: Option<&'a str>,
    /// The field that says whose `Personal` values it holds.
    pub person: Option<&'a str>,
    /// Adds the field's type to the schema.
    pub describe: Describe,
    /// Encodes the default.
    pub default: Option<WriteDefault>,
}

/// A schema that Rust types are adding themselves to.
#[derive(Default)]
pub struct Builder {
    model: Model,
    defined: HashMap<Name, (TypeId, &'static str, NodeId)>,
    defaults: Vec<Declared>,
    scope: Scope,
}

/// What is known about the field being described.
#[derive(Default)]
struct Scope {
    namespace: String,
    /// Its record's full name, a dot, and its own.
    path: String,
    /// The newtypes entered since the last record. They have no name to refer back to.
    newtypes: Vec<TypeId>,
    sensitive: bool,
}

impl Builder {
    pub(super) fn build(describe: Describe) -> Result<Model, Error> {
        let mut builder = Self::default();
        builder.model.root = describe(&mut builder)?;
        defaults::fill(&mut builder.model, &builder.defaults)?;
        Ok(builder.model)
    }

    pub(crate) fn add(&mut self, node: Node) -> NodeId {
        self.model.add(node)
    }

    pub(crate) fn primitive(&mut self, primitive: Primitive) -> NodeId {
        self.add(Node::Primitive(primitive, None))
    }

    pub(crate) fn logical(&mut self, primitive: Primitive, logical: Logical) -> NodeId {
        self.add(Node::Primitive(primitive, Some(logical)))
    }

    /// Makes a union of null and `inner`, or of null and its branches.
    pub(crate) fn optional(&mut self, inner: NodeId) -> Result<NodeId, Error> {
        if self.is_optional(inner) {
            return Err(Error::schema(
                "Avro cannot tell `None` from `Some(None)`; use one `Option`, or an enum",
            ));
        }
        let mut branches = vec![self.primitive(Primitive::Null)];
        branches.extend(self.model.branches(&inner));
        Ok(self.add(Node::Union(branches)))
    }

    fn is_optional(&self, node: NodeId) -> bool {
        let first = self.model.branches(&node).first();
        first.is_some_and(|id| matches!(self.model[*id], Node::Primitive(Primitive::Null, _)))
    }

    pub(crate) fn fixed<const N: usize>(&mut self) -> Result<NodeId, Error> {
        let decl = TypeDecl {
            name: &format!("esp.Fixed{N}"),
            aliases: &[],
            doc: None,
        };
        let (node, _) = self.define::<[u8; N]>(self.identity(&decl), |identity| {
            Node::Fixed(Fixed {
                identity,
                size: N,
                logical: None,
            })
        })?;
        Ok(node)
    }

    /// Adds the type inside a newtype. If that is sensitive, so is the field that holds it.
    pub fn newtype<T: 'static>(
        &mut self,
        sensitive: bool,
        inner: Describe,
    ) -> Result<NodeId, Error> {
        if self.scope.newtypes.contains(&TypeId::of::<T>()) {
            return Err(Error::schema(format!(
                "the newtype `{}` holds itself; make it a struct with a named field",
                type_name::<T>()
            )));
        }
        self.scope.sensitive |= sensitive;
        self.scope.newtypes.push(TypeId::of::<T>());
        let node = inner(self);
        self.scope.newtypes.pop();
        node
    }

    /// Adds a `Personal`. It is named for its field, since a name must stand for one type.
    pub(crate) fn personal<T: 'static>(
        &mut self,
        holds: Describe,
        to_plaintext: ToPlaintext,
    ) -> Result<NodeId, Error> {
        let decl = TypeDecl {
            name: &format!("{PERSONAL_NAMESPACE}{}.Personal", self.scope.path),
            aliases: &[],
            doc: Some("Encrypted under one person's key."),
        };
        let (record, _) = self.define::<T>(self.identity(&decl), |identity| {
            Node::Record(Record {
                identity,
                fields: Vec::new(),
                to_plaintext: Some(to_plaintext),
            })
        })?;
        let (text, holds) = (self.primitive(Primitive::String), holds(self)?);
        let [ciphertext, plaintext_type] = PERSONAL_FIELDS.map(String::from);
        let fields = vec![
            Field {
                name: ciphertext,
                node: text,
                ..Field::default()
            },
            Field {
                name: plaintext_type,
                node: self.add(Node::Array(holds)),
                default: Some(Value::Array(Vec::new())),
                default_datum: Some(vec![0]),
                ..Field::default()
            },
        ];
        self.model.set_fields(record, fields);
        Ok(record)
    }

    /// Adds an enum whose variants hold nothing.
    pub fn enumeration<T: 'static>(
        &mut self,
        decl: &TypeDecl<'_>,
        symbols: &[&str],
        default: Option<usize>,
    ) -> Result<NodeId, Error> {
        let (node, _) = self.define::<T>(self.identity(decl), |identity| {
            Node::Enum(Enum {
                identity,
                symbols: owned(symbols),
                default,
            })
        })?;
        Ok(node)
    }

    /// Adds a struct.
    pub fn record<T: 'static>(
        &mut self,
        decl: &TypeDecl<'_>,
        fields: &[FieldDecl<'_>],
    ) -> Result<NodeId, Error> {
        let identity = self.identity(decl);
        let namespace = identity.name.namespace().to_owned();
        self.define_record::<T>(identity, &namespace, fields)
    }

    /// Adds an enum that carries data, as a union of records. A union has no name, so the enum's
    /// becomes their namespace; that lets two enums have variants of one name.
    pub fn variants<T: 'static>(
        &mut self,
        decl: &TypeDecl<'_>,
        variants: &[(TypeDecl<'_>, &[FieldDecl<'_>])],
    ) -> Result<NodeId, Error> {
        let outer = self.identity(decl);
        let mut branches = Vec::new();
        for (variant, fields) in variants {
            let mut identity = variant.identity(outer.name.full());
            let earlier = outer.aliases.iter();
            let earlier = earlier.map(|alias| Name::new(variant.name, alias.full()));
            (identity.aliases).extend(earlier.filter(|alias| *alias != identity.name));
            // Fields inherit the enum's namespace. Under their variant's, a recursive enum would
            // get a longer name at each level.
            branches.push(self.define_record::<T>(identity, outer.name.namespace(), fields)?);
        }
        rules::check_union(&self.model, &branches)?;
        Ok(self.add(Node::Union(branches)))
    }

    /// Adds an enum whose variants each hold one type, as the union of those types. Each comes with
    /// whether it is sensitive.
    pub fn union<T: 'static>(&mut self, variants: &[(bool, Describe)]) -> Result<NodeId, Error> {
        let branches = variants
            .iter()
            .map(|&(sensitive, inner)| self.newtype::<T>(sensitive, inner));
        let branches = branches.collect::<Result<Vec<_>, _>>()?;
        if branches.iter().any(|branch| self.is_optional(*branch)) {
            return Err(Error::schema(
                "a variant of a union cannot be null; put the enum in an `Option`",
            ));
        }
        rules::check_union(&self.model, &branches)?;
        Ok(self.add(Node::Union(branches)))
    }

    fn identity(&self, decl: &TypeDecl<'_>) -> Identity {
        decl.identity(&self.scope.namespace)
    }

    /// Finds or adds the named type, and says whether it is new.
    fn define<T: 'static>(
        &mut self,
        identity: Identity,
        node: impl FnOnce(Identity) -> Node,
    ) -> Result<(NodeId, bool), Error> {
        let name = identity.name.clone();
        match self.defined.get(&name) {
            Some(&(owner, _, node)) if owner == TypeId::of::<T>() => Ok((node, false)),
            Some((_, other, _)) => Err(Error::schema(format!(
                "`{other}` and `{}` are both named `{}`; one schema needs a name for each type, \
                 and for each use of a generic type",
                type_name::<T>(),
                name.full()
            ))),
            None => {
                rules::Rules::Strict.check_type_name(&name)?;
                let node = self.add(node(identity));
                (self.defined).insert(name, (TypeId::of::<T>(), type_name::<T>(), node));
                Ok((node, true))
            }
        }
    }

    fn define_record<T: 'static>(
        &mut self,
        identity: Identity,
        namespace: &str,
        decls: &[FieldDecl<'_>],
    ) -> Result<NodeId, Error> {
        let name = identity.name.full().to_owned();
        let (record, is_new) = self.define::<T>(identity, |identity| {
            let fields = Vec::new();
            Node::Record(Record {
                identity,
                fields,
                to_plaintext: None,
            })
        })?;
        if is_new {
            let mut fields = Vec::new();
            for (field, decl) in decls.iter().enumerate() {
                fields.push(in_field(self.field(decl, &name, namespace), decl.name)?);
                (self.defaults).extend(decl.default.map(|write| Declared {
                    record,
                    field,
                    write,
                }));
            }
            rules::check_persons(&self.model, &fields)?;
            self.model.set_fields(record, fields);
        }
        Ok(record)
    }

    fn field(
        &mut self,
        decl: &FieldDecl<'_>,
        record: &str,
        namespace: &str,
    ) -> Result<Field, Error> {
        let scope = Scope {
            namespace: namespace.to_owned(),
            path: format!("{record}.{}", decl.name),
            newtypes: Vec::new(),
            sensitive: decl.sensitive,
        };
        let outer = mem::replace(&mut self.scope, scope);
        let node = (decl.describe)(self)?;
        let scope = mem::replace(&mut self.scope, outer);
        Ok(Field {
            name: decl.name.to_owned(),
            aliases: owned(decl.aliases),
            doc: decl.doc.map(str::to_owned),
            node,
            default: self.is_optional(node).then_some(Value::Null),
            default_datum: None,
            sensitive: scope.sensitive,
            unit: decl.unit.map(str::to_owned),
            person: decl.person.map(str::to_owned),
            connect_name: None,
        })
    }
}

impl TypeDecl<'_> {
    fn identity(&self, enclosing: &str) -> Identity {
        let name = Name::new(self.name, enclosing);
        let aliases = self.aliases.iter();
        Identity {
            aliases: (aliases.map(|alias| Name::new(alias, name.namespace()))).collect(),
            name,
            doc: self.doc.map(str::to_owned),
        }
    }
}

fn owned(texts: &[&str]) -> Vec<String> {
    texts.iter().copied().map(str::to_owned).collect()
}
