//! The Rust items that are to be written.

use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;

use esp_avro::__private::Field;

use super::Fault;
use super::names::Names;
use crate::render::scalar::Scalar;
use crate::render::shape::Shape;

/// What the derive allows a `Decimal`, and what it assumes.
pub(super) const MAX_PRECISION: u64 = 38;
const USUAL_PRECISION: u64 = 28;

/// The position of an item in its module.
pub(super) type ItemId = usize;

/// The full name of a record or an enum; or for a union, an empty name and then its branches'.
pub(super) type Key = Vec<String>;

pub(super) struct Module {
    pub(super) names: Names,
    pub(super) items: Vec<Item>,
    /// The items that a later schema may share, with the schemas that they came from.
    pub(super) made: BTreeMap<Key, Vec<(Rc<Shape>, ItemId)>>,
    /// The finished text of contexts, products and newtypes.
    pub(super) declarations: Vec<String>,
    /// Whether a part of a schema that is doubtful gets a warning. In a catalog it is a fault.
    pub(super) is_foreign: bool,
    /// See [`ForeignTopic::wide_types`](super::ForeignTopic::wide_types).
    pub(super) has_wide_types: bool,
    /// Records with several uses among all the types of a topic, which share their items.
    pub(super) shared_records: BTreeSet<String>,
    pub(super) warnings: Vec<Fault>,
}

pub(super) struct Item {
    pub(super) ident: String,
    /// On the wire.
    pub(super) name: String,
    pub(super) aliases: Vec<String>,
    pub(super) doc: Option<String>,
    pub(super) is_json: bool,
    pub(super) role: Role,
    pub(super) body: Body,
}

pub(super) enum Role {
    Data,
    /// With the keys of its attribute.
    Event(Vec<String>),
    Action(Vec<String>),
}

pub(super) enum Body {
    Record(Vec<Member>),
    /// Variants with no members.
    Symbols(Vec<Variant>),
    Union(Vec<Variant>),
    /// Variants that are each written as their one member.
    BareUnion(Vec<Variant>),
}

#[derive(Default)]
pub(super) struct Variant {
    pub(super) ident: String,
    pub(super) name: String,
    pub(super) aliases: Vec<String>,
    pub(super) doc: Option<String>,
    pub(super) is_default: bool,
    pub(super) members: Vec<Member>,
}

pub(super) struct Member {
    /// A number, in a tuple.
    pub(super) ident: String,
    pub(super) ty: Ty,
    pub(super) field: Field,
    /// `subject` and `key`, where they apply.
    pub(super) flags: Vec<&'static str>,
    /// The Rust for its default, once that is worked out.
    pub(super) default: Option<String>,
    /// For errors: where it is, and its type in the schema.
    pub(super) path: String,
    pub(super) described: String,
}

pub(super) enum Ty {
    Scalar(Scalar),
    /// A time or a UUID that may also be any plain value.
    OrPlain(Scalar),
    Option(Box<Ty>),
    List(Box<Ty>),
    Map(Box<Ty>),
    /// With the name of the newtype that gives a decimal in it its scale.
    Personal(Box<Ty>, Option<String>),
    Item(ItemId),
    Boxed(ItemId),
    EventRef,
}

impl Module {
    pub(super) fn new() -> Self {
        Self {
            names: Names::of_types(),
            items: Vec::new(),
            made: BTreeMap::new(),
            declarations: Vec::new(),
            is_foreign: false,
            has_wide_types: false,
            shared_records: BTreeSet::new(),
            warnings: Vec::new(),
        }
    }

    pub(super) fn spell(&self, ty: &Ty) -> String {
        match ty {
            Ty::Scalar(scalar) => spell(*scalar),
            Ty::OrPlain(scalar) => format!(
                "esp_avro::OrPlain<{}, {}>",
                spell(*scalar),
                spell(plain_of(*scalar))
            ),
            Ty::Option(inner) => format!("Option<{}>", self.spell(inner)),
            Ty::List(item) => format!("Vec<{}>", self.spell(item)),
            Ty::Map(value) => format!("std::collections::BTreeMap<String, {}>", self.spell(value)),
            Ty::Personal(holds, newtype) => format!(
                "esp_core::Personal<{}>",
                newtype.clone().unwrap_or_else(|| self.spell(holds))
            ),
            Ty::Item(id) => self.items[*id].ident.clone(),
            Ty::Boxed(id) => format!("Box<{}>", self.items[*id].ident),
            Ty::EventRef => "esp_core::EventRef".into(),
        }
    }

    pub(super) fn dependencies(&self) -> Vec<&'static str> {
        let mut crates = BTreeSet::from(["esp-core"]);
        for item in &self.items {
            crates.extend(item.is_json.then_some("serde (derive)"));
            crates.extend(item.has_secrets().then_some("esp-avro"));
            for member in item.members() {
                crates
                    .extend(matches!(member.ty.innermost(), Ty::OrPlain(_)).then_some("esp-avro"));
                let (plain, with_serde) = match member.ty.scalar() {
                    Some(Scalar::BigDecimal(_)) => {
                        crates.insert("esp-avro (bigdecimal)");
                        ("bigdecimal", "bigdecimal (serde)")
                    }
                    Some(Scalar::Uuid) => ("uuid", "uuid (serde)"),
                    Some(Scalar::Decimal { .. }) => ("rust_decimal", "rust_decimal (serde)"),
                    Some(
                        Scalar::Date
                        | Scalar::Time(_)
                        | Scalar::Timestamp(_)
                        | Scalar::LocalTimestamp(_),
                    ) => ("chrono", "chrono (serde)"),
                    _ => continue,
                };
                crates.insert(if item.is_json { with_serde } else { plain });
            }
        }
        let is_implied = |name: &str| crates.iter().any(|it| it.starts_with(&format!("{name} (")));
        crates
            .iter()
            .copied()
            .filter(|name| !is_implied(name))
            .collect()
    }
}

impl Item {
    pub(super) fn members(&self) -> Vec<&Member> {
        match &self.body {
            Body::Record(members) => members.iter().collect(),
            Body::Symbols(variants) | Body::Union(variants) | Body::BareUnion(variants) => {
                variants.iter().flat_map(|it| &it.members).collect()
            }
        }
    }

    pub(super) fn members_mut(&mut self) -> Vec<&mut Member> {
        match &mut self.body {
            Body::Record(members) => members.iter_mut().collect(),
            Body::Symbols(variants) | Body::Union(variants) | Body::BareUnion(variants) => {
                variants.iter_mut().flat_map(|it| &mut it.members).collect()
            }
        }
    }

    pub(super) fn has_secrets(&self) -> bool {
        self.members().iter().any(|member| member.field.sensitive)
    }
}

impl Member {
    pub(super) fn is_positional(&self) -> bool {
        self.ident.starts_with(|c: char| c.is_ascii_digit())
    }
}

impl Ty {
    /// The type inside any options, lists, maps and encryption.
    fn innermost(&self) -> &Self {
        match self {
            Self::Option(inner)
            | Self::List(inner)
            | Self::Map(inner)
            | Self::Personal(inner, _) => inner.innermost(),
            _ => self,
        }
    }

    pub(super) fn is_personal(&self) -> bool {
        match self {
            Self::Option(inner) | Self::List(inner) | Self::Map(inner) => inner.is_personal(),
            _ => matches!(self, Self::Personal(..)),
        }
    }

    /// The keys that give a decimal its scale and precision.
    pub(super) fn decimal_keys(&self) -> Vec<String> {
        let Some(Scalar::Decimal { precision, scale }) =
            self.scalar().filter(|_| !self.is_personal())
        else {
            return Vec::new();
        };
        let precision = Some(precision.min(MAX_PRECISION)).filter(|it| *it != USUAL_PRECISION);
        [format!("scale = {scale}")]
            .into_iter()
            .chain(precision.map(|it| format!("precision = {it}")))
            .collect()
    }

    pub(super) fn scalar(&self) -> Option<Scalar> {
        match self.innermost() {
            Self::Scalar(scalar) | Self::OrPlain(scalar) => Some(*scalar),
            _ => None,
        }
    }

    /// Whether it has one text in every program, as a subject or a key must.
    pub(super) fn can_identify(&self) -> bool {
        use Scalar::{Boolean, Date, Int, Long, String, Uuid};
        matches!(
            self,
            Self::Scalar(Boolean | Int | Long | String | Uuid | Date) | Self::OrPlain(Uuid | Date)
        )
    }
}

/// What a time or a UUID is written as.
pub(super) fn plain_of(scalar: Scalar) -> Scalar {
    if scalar == Scalar::Uuid {
        Scalar::String
    } else {
        Scalar::Long
    }
}

fn spell(scalar: Scalar) -> String {
    String::from(match scalar {
        Scalar::Null => "()",
        Scalar::Boolean => "bool",
        Scalar::Int => "i32",
        Scalar::Long => "i64",
        Scalar::Float => "f32",
        Scalar::Double => "f64",
        Scalar::Bytes => "Vec<u8>",
        Scalar::String => "String",
        Scalar::Fixed(size) => return format!("[u8; {size}]"),
        Scalar::Uuid => "uuid::Uuid",
        Scalar::Date => "chrono::NaiveDate",
        Scalar::Time(_) => "chrono::NaiveTime",
        Scalar::Timestamp(_) => "chrono::DateTime<chrono::Utc>",
        Scalar::LocalTimestamp(_) => "chrono::NaiveDateTime",
        Scalar::Decimal { .. } => "rust_decimal::Decimal",
        Scalar::BigDecimal(_) => "bigdecimal::BigDecimal",
    })
}
