//! Naming the types of esp-avro's model.

use esp_avro::__private::{Logical, Model, Node, NodeId, Primitive, TimeUnit};
use esp_avro::Schema;

use super::{Field, Kind, Named, PerSecond, Scalar, Shape, Type};

impl Shape {
    pub(in crate::render) fn of(schema: &Schema) -> Self {
        let model = schema.model();
        Self {
            root: type_of(model, model.root),
            named: model
                .reachable()
                .filter_map(|node| named(model, node))
                .collect(),
        }
    }
}

fn named(model: &Model, node: &Node) -> Option<(String, Named)> {
    let kind = match node {
        Node::Record(record) => {
            Kind::Record(Vec::from_iter(record.fields.iter().map(|field| Field {
                name: field.name.clone(),
                ty: type_of(model, field.node),
                doc: field.doc.clone(),
                aliases: field.aliases.clone(),
                default: field.default.clone(),
                sensitive: field.sensitive,
                unit: field.unit.clone(),
            })))
        }
        Node::Enum(choice) => Kind::Enum {
            symbols: choice.symbols.clone(),
            default: choice
                .default
                .and_then(|at| choice.symbols.get(at).cloned()),
        },
        _ => return None,
    };
    let identity = node.identity()?;
    let aliases = identity.aliases.iter().map(|it| it.full().into()).collect();
    let doc = identity.doc.clone();
    Some((identity.name.full().into(), Named { doc, aliases, kind }))
}

fn type_of(model: &Model, id: NodeId) -> Type {
    let inner = |id: &NodeId| type_of(model, *id);
    let plain = match &model[id] {
        Node::Array(item) => return Type::Array(inner(item).into()),
        Node::Map(value) => return Type::Map(inner(value).into()),
        Node::Union(branches) => return Type::Union(branches.iter().map(inner).collect()),
        Node::Record(record) => return Type::Named(record.identity.name.full().into()),
        Node::Enum(choice) => return Type::Named(choice.identity.name.full().into()),
        Node::Fixed(fixed) => Scalar::Fixed(fixed.size as u64),
        Node::Primitive(primitive, _) => match primitive {
            Primitive::Null => Scalar::Null,
            Primitive::Boolean => Scalar::Boolean,
            Primitive::Int => Scalar::Int,
            Primitive::Long => Scalar::Long,
            Primitive::Float => Scalar::Float,
            Primitive::Double => Scalar::Double,
            Primitive::Bytes => Scalar::Bytes,
            Primitive::String => Scalar::String,
        },
    };
    Type::Scalar(match model[id].logical() {
        Some(&Logical::Decimal { precision, scale }) => Scalar::Decimal { precision, scale },
        Some(Logical::Uuid) => Scalar::Uuid,
        Some(Logical::Date) => Scalar::Date,
        Some(Logical::Time(unit)) => Scalar::Time(per_second(*unit)),
        Some(Logical::Timestamp(unit)) => Scalar::Timestamp(per_second(*unit)),
        Some(Logical::LocalTimestamp(unit)) => Scalar::LocalTimestamp(per_second(*unit)),
        Some(Logical::Unknown(_)) | None => plain,
    })
}

fn per_second(unit: TimeUnit) -> PerSecond {
    match unit {
        TimeUnit::Millis => 1_000,
        TimeUnit::Micros => 1_000_000,
        TimeUnit::Nanos => 1_000_000_000,
    }
}
