//! A schema as a graph. Nodes refer to each other by position, so a recursive or very long schema
//! needs no recursion to hold, compare or drop.

use std::ops::{Index, IndexMut};

use serde_json::Value;

use super::{Identity, Logical};
use crate::Error;
use crate::binary::Input;
use crate::error::clip;

/// The position of a type in its schema.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Default)]
pub struct NodeId(usize);

#[derive(Debug, Default)]
pub struct Model {
    nodes: Vec<Node>,
    pub root: NodeId,
}

#[derive(Debug)]
pub enum Node {
    Primitive(Primitive, Option<Logical>),
    Fixed(Fixed),
    Enum(Enum),
    Record(Record),
    Array(NodeId),
    Map(NodeId),
    /// No branch is itself a union.
    Union(Vec<NodeId>),
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Primitive {
    Null,
    Boolean,
    Int,
    Long,
    Float,
    Double,
    Bytes,
    String,
}

#[derive(Debug)]
pub struct Fixed {
    pub identity: Identity,
    pub size: usize,
    pub logical: Option<Logical>,
}

#[derive(Debug)]
pub struct Enum {
    pub identity: Identity,
    pub symbols: Vec<String>,
    /// The position of the symbol that stands for unknown ones.
    pub default: Option<usize>,
}

#[derive(Debug)]
pub struct Record {
    pub identity: Identity,
    pub fields: Vec<Field>,
    /// For a `Personal` that a Rust type described.
    pub(crate) to_plaintext: Option<ToPlaintext>,
}

/// Decodes the type that a `Personal` holds, and gives the bytes to encrypt.
pub(crate) type ToPlaintext = fn(&mut Input<'_>) -> Result<Vec<u8>, Error>;

/// A `Personal` is a record of these two fields, whose namespace begins so. The second is a list that is
/// always empty, and says what type is encrypted in a form that every Avro tool can parse and compare.
pub(super) const PERSONAL_FIELDS: [&str; 2] = ["ciphertext", "plaintext_type"];
pub(super) const PERSONAL_NAMESPACE: &str = "esp.personal.";

#[derive(Debug, Clone, Default)]
pub struct Field {
    pub name: String,
    pub aliases: Vec<String>,
    pub doc: Option<String>,
    pub node: NodeId,
    /// Unchecked in a parsed schema: a writer's defaults play no part in reading, and registries
    /// hold many that do not fit their type.
    pub default: Option<Value>,
    /// The encoding of a default that a Rust type declares.
    pub default_datum: Option<Vec<u8>>,
    pub sensitive: bool,
    pub unit: Option<String>,
    /// The field of the same record that says whose `Personal` values this one holds.
    pub person: Option<String>,
    /// What Kafka Connect calls its type, or that of its items. It is read, and never written.
    pub connect_name: Option<String>,
}

impl Enum {
    pub fn default_symbol(&self) -> Option<&String> {
        self.symbols.get(self.default?)
    }
}

impl Model {
    pub(super) fn add(&mut self, node: Node) -> NodeId {
        self.nodes.push(node);
        NodeId(self.nodes.len() - 1)
    }

    /// A record is added before its fields, since they may refer to it.
    pub(super) fn set_fields(&mut self, record: NodeId, fields: Vec<Field>) {
        if let Node::Record(record) = &mut self[record] {
            record.fields = fields;
        }
    }

    /// The type that is encrypted, if `node` is a `Personal`.
    pub fn personal(&self, node: &Node) -> Option<NodeId> {
        let Node::Record(record) = node else {
            return None;
        };
        let is_ours = record.identity.name.full().starts_with(PERSONAL_NAMESPACE)
            && record.fields.iter().map(|it| &it.name).eq(PERSONAL_FIELDS);
        match self[record.fields.last().filter(|_| is_ours)?.node] {
            Node::Array(holds) => Some(holds),
            _ => None,
        }
    }

    /// Each type that the root uses, once. References may define others.
    pub fn reachable(&self) -> impl Iterator<Item = &Node> {
        let mut seen = vec![false; self.nodes.len()];
        let mut pending = vec![self.root];
        std::iter::from_fn(move || {
            let id = std::iter::from_fn(|| pending.pop()).find(|id| !seen[id.0])?;
            seen[id.0] = true;
            match &self[id] {
                Node::Record(record) => pending.extend(record.fields.iter().map(|f| f.node)),
                Node::Array(inner) | Node::Map(inner) => pending.push(*inner),
                Node::Union(branches) => pending.extend(branches),
                Node::Primitive(..) | Node::Fixed(_) | Node::Enum(_) => {}
            }
            Some(&self[id])
        })
    }

    /// The fields of every record that the root uses.
    pub(crate) fn fields(&self) -> impl Iterator<Item = &Field> {
        self.reachable().flat_map(|node| match node {
            Node::Record(record) => record.fields.as_slice(),
            _ => &[],
        })
    }

    /// What JSON calls a branch of a union that has several records: its simple name, unless another has it too.
    pub(crate) fn variant_name(&self, branches: &[NodeId], branch: NodeId) -> Option<&str> {
        let name_of = |id: &NodeId| match &self[*id] {
            Node::Record(record) => Some(&record.identity.name),
            _ => None,
        };
        let name = name_of(&branch)?;
        let mut others = branches
            .iter()
            .filter(|it| **it != branch)
            .filter_map(name_of)
            .peekable();
        others.peek()?;
        Some(match others.any(|it| it.simple() == name.simple()) {
            true => name.full(),
            false => name.simple(),
        })
    }

    /// The branches of a union, or any other type alone.
    pub(crate) fn branches<'a>(&'a self, id: &'a NodeId) -> &'a [NodeId] {
        match &self[*id] {
            Node::Union(branches) => branches,
            _ => std::slice::from_ref(id),
        }
    }
}

impl Index<NodeId> for Model {
    type Output = Node;

    #[inline]
    fn index(&self, id: NodeId) -> &Node {
        &self.nodes[id.0]
    }
}

impl IndexMut<NodeId> for Model {
    fn index_mut(&mut self, id: NodeId) -> &mut Node {
        &mut self.nodes[id.0]
    }
}

impl Node {
    pub fn identity(&self) -> Option<&Identity> {
        match self {
            Self::Fixed(Fixed { identity, .. })
            | Self::Enum(Enum { identity, .. })
            | Self::Record(Record { identity, .. }) => Some(identity),
            _ => None,
        }
    }

    /// The word for this kind of type in a schema.
    pub(crate) fn keyword(&self) -> &'static str {
        match self {
            Self::Primitive(primitive, _) => primitive.keyword(),
            Self::Fixed(_) => "fixed",
            Self::Enum(_) => "enum",
            Self::Record(_) => "record",
            Self::Array(_) => "array",
            Self::Map(_) => "map",
            Self::Union(_) => "union",
        }
    }

    /// What a message calls this type.
    pub(crate) fn describe(&self) -> String {
        let keyword = self.keyword();
        match (self, self.logical(), self.identity()) {
            (_, Some(logical), _) => format!("{keyword} ({})", logical.name()),
            (Self::Fixed(fixed), ..) => format!("{keyword} of size {}", fixed.size),
            (_, _, Some(identity)) => format!("{keyword} `{}`", clip(identity.name.full())),
            _ => keyword.to_owned(),
        }
    }

    /// The logical type, unless it is one that the specification says to ignore.
    pub fn logical(&self) -> Option<&Logical> {
        self.declared_logical()
            .filter(|logical| logical.applies_to(self))
    }

    fn declared_logical(&self) -> Option<&Logical> {
        match self {
            Self::Primitive(_, logical) | Self::Fixed(Fixed { logical, .. }) => logical.as_ref(),
            _ => None,
        }
    }

    /// The name of a logical type that is unknown, or that does not suit this type.
    pub fn ignored_logical(&self) -> Option<&str> {
        let is_ignored = self.logical().is_none() && !self.is_big_decimal();
        self.declared_logical()
            .filter(|_| is_ignored)
            .map(Logical::name)
    }

    /// The scale of a decimal, even if that is above its precision. The specification forbids that,
    /// but Kafka Connect writes it for a `NUMBER` column.
    pub fn decimal_scale(&self) -> Option<u64> {
        match (self, self.declared_logical()?) {
            (
                Self::Primitive(Primitive::Bytes, _) | Self::Fixed(_),
                Logical::Decimal { scale, .. },
            ) => Some(*scale),
            _ => None,
        }
    }

    /// Whether it is a decimal whose values each have their own scale. It is no [`Self::logical`]
    /// type, so that a reader may also take it as bytes.
    pub fn is_big_decimal(&self) -> bool {
        matches!(self, Self::Primitive(Primitive::Bytes, Some(it)) if it.name() == Logical::BIG_DECIMAL)
    }
}

impl Primitive {
    const ALL: [Self; 8] = [
        Self::Null,
        Self::Boolean,
        Self::Int,
        Self::Long,
        Self::Float,
        Self::Double,
        Self::Bytes,
        Self::String,
    ];

    pub(super) fn named(keyword: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|it| it.keyword() == keyword)
    }

    fn keyword(self) -> &'static str {
        match self {
            Self::Null => "null",
            Self::Boolean => "boolean",
            Self::Int => "int",
            Self::Long => "long",
            Self::Float => "float",
            Self::Double => "double",
            Self::Bytes => "bytes",
            Self::String => "string",
        }
    }
}
