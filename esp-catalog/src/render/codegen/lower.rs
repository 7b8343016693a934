//! From one schema to items. Types that an earlier schema had, alike in every part, are shared.

use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;

use esp_avro::__private::{Field, Node, NodeId};

use super::module::{Body, Item, ItemId, Key, Member, Module, Role, Ty, Variant};
use super::names::{Names, is_wire_name, last_two, usable_aliases, wire_name};
use super::{Fault, unions};
use crate::render::scalar::Scalar;
use crate::render::shape::{Shape, are_a_tuple, split_name};

/// A record is written out again in each union that it is in, so a schema's size bounds neither.
const MAX_DEPTH: usize = 200;
const MAX_FIELDS: usize = 100_000;

/// What the derive allows a `Decimal`.
pub(super) const MAX_SCALE: u64 = 28;

impl Module {
    /// Adds the record at the root of `shape` as `ident`, and the types that it holds.
    pub(super) fn lower(
        &mut self,
        shape: Shape,
        ident: &str,
        is_json: bool,
    ) -> Result<ItemId, Fault> {
        let (shape, first) = (Rc::new(shape), self.items.len());
        let mut lowering = Lowering {
            module: self,
            shape: &shape,
            is_json,
            shared_records: unions::records_with_several_uses(&shape, &[shape.root]),
            here: BTreeMap::new(),
            open: Vec::new(),
            path: Vec::new(),
            depth: 0,
            fields: 0,
        };
        if shape.record(shape.root).is_none() {
            return Err(lowering.fault(format!(
                "the schema is of {}, and an event is a record",
                shape.describe(shape.root)
            )));
        }
        let root = lowering.define(shape.root, ident.into())?;
        for (key, id) in lowering.here {
            self.made
                .entry(key)
                .or_default()
                .push((Rc::clone(&shape), id));
        }
        self.fill_defaults(first)?;
        Ok(root)
    }
}

pub(super) struct Lowering<'a> {
    pub(super) module: &'a mut Module,
    pub(super) shape: &'a Shape,
    pub(super) is_json: bool,
    pub(super) shared_records: BTreeSet<&'a str>,
    /// The items of this schema.
    here: BTreeMap<Key, ItemId>,
    /// Those whose fields are being lowered. To meet one again is to close a cycle.
    open: Vec<ItemId>,
    pub(super) path: Vec<&'a str>,
    depth: usize,
    fields: usize,
}

impl<'a> Lowering<'a> {
    pub(super) fn fault(&self, problem: impl Into<String>) -> Fault {
        Fault {
            path: self.path.join("."),
            problem: problem.into(),
        }
    }

    pub(super) fn check_name(&self, name: &str) -> Result<(), Fault> {
        match is_wire_name(name) {
            true => Ok(()),
            false => Err(self.fault(format!(
                "`{name}` is not in ASCII letters, digits and `_`, as an Avro name must be"
            ))),
        }
    }

    pub(super) fn ty(&mut self, ty: NodeId) -> Result<Ty, Fault> {
        self.depth += 1;
        if self.depth > MAX_DEPTH || self.fields > MAX_FIELDS {
            let limits = format!("{MAX_DEPTH} levels or {MAX_FIELDS} fields");
            return Err(self.fault(format!("its Rust types would have more than {limits}")));
        }
        // A collection is on the heap already.
        let unboxed = |ty| {
            Box::new(if let Ty::Boxed(id) = ty {
                Ty::Item(id)
            } else {
                ty
            })
        };
        let shape = self.shape;
        let lowered = match (
            &shape[ty],
            shape.scalar(ty),
            shape.name(ty).unwrap_or_default(),
        ) {
            (Node::Array(item), ..) => Ty::List(unboxed(self.ty(*item)?)),
            (Node::Map(value), ..) => Ty::Map(unboxed(self.ty(*value)?)),
            (Node::Union(branches), ..) => self.union(ty, branches)?,
            (_, Some(scalar), _) => self.scalar(&shape[ty], scalar)?,
            _ if shape.personal(ty).is_some() => {
                let holds = unboxed(self.ty(shape.personal(ty).unwrap_or(ty))?);
                let newtype = self.newtype_for_decimal(&holds);
                Ty::Personal(holds, newtype)
            }
            // A revision has one too, and a schema has one type under each name.
            (.., "esp.EventRef") => Ty::EventRef,
            (.., name) => match self.known(&vec![name.into()], ty) {
                Some(known) => known,
                None => {
                    let ident = self.module.names.camel(split_name(name).1, last_two(name));
                    Ty::Item(self.define(ty, ident)?)
                }
            },
        };
        self.depth -= 1;
        Ok(lowered)
    }

    /// A field's `scale` does not reach into a `Personal`.
    fn newtype_for_decimal(&mut self, holds: &Ty) -> Option<String> {
        let keys = Some(holds.decimal_keys().join(", ")).filter(|it| !it.is_empty())?;
        let field = self.path.last().copied().unwrap_or_default();
        let ident = self.module.names.camel(field, &format!("{field}_decimal"));
        let holds = self.module.spell(holds);
        self.module.declarations.push(format!(
            "#[derive(Debug, Clone, PartialEq, esp_core::Data)]\npub struct {ident}(#[data({keys})] pub {holds});\n"
        ));
        Some(ident)
    }

    fn scalar(&mut self, node: &Node, scalar: Scalar) -> Result<Ty, Fault> {
        use Scalar::{BigDecimal, Date, Decimal, Fixed, LocalTimestamp, Time, Timestamp, Uuid};
        let is_wide = self.module.has_wide_types;
        let warning = match (scalar, node.decimal_scale(), node.ignored_logical()) {
            (Decimal { precision, scale }, ..)
                if scale > MAX_SCALE || (is_wide && precision > MAX_SCALE) =>
            {
                return Ok(Ty::Scalar(BigDecimal(Some(scale))));
            }
            (Decimal { precision, .. }, ..) if precision > MAX_SCALE => format!(
                "it may have {precision} digits, and a value that a `Decimal` cannot hold is a dead letter: `--wide-types` holds all"
            ),
            (_, Some(scale), Some(_)) => return Ok(Ty::Scalar(BigDecimal(Some(scale)))),
            (_, _, Some(name)) => format!(
                "its `logicalType` {name:?} is unknown or does not suit its type, so it is read as {scalar}"
            ),
            (Uuid | Date | Time(_) | Timestamp(_) | LocalTimestamp(_), ..) if is_wide => {
                return Ok(Ty::OrPlain(scalar));
            }
            (Fixed(33..), ..) if self.is_json => {
                return Err(self.fault("serde reads no array of over 32 bytes"));
            }
            _ => return Ok(Ty::Scalar(scalar)),
        };
        if self.module.is_foreign {
            self.module.warnings.push(self.fault(warning));
        }
        Ok(Ty::Scalar(scalar))
    }

    pub(super) fn known(&mut self, key: &Key, ty: NodeId) -> Option<Ty> {
        if let Some(&id) = self.here.get(key) {
            return Some(if self.open.contains(&id) {
                Ty::Boxed(id)
            } else {
                Ty::Item(id)
            });
        }
        let mut earlier = self.module.made.get(key)?.iter();
        let parts = self.shape.reachable(ty);
        // The root is always made anew, so a type that holds it must hold the new one.
        let (root, _) = self.shape.record(self.shape.root)?;
        let is_alike = |other: &Shape| {
            let mut parts = parts.iter();
            parts.all(|&(name, part)| name != root && self.shape.is_defined_alike(part, other))
        };
        let &(_, id) = earlier.find(|(other, _)| is_alike(other))?;
        self.here.insert(key.clone(), id);
        Some(Ty::Item(id))
    }

    /// Adds an item before its body is made, since that may refer to it.
    pub(super) fn add(
        &mut self,
        key: Key,
        (ident, name): (String, String),
        body: impl FnOnce(&mut Self) -> Result<Body, Fault>,
    ) -> Result<ItemId, Fault> {
        let id = self.module.items.len();
        self.module.items.push(Item {
            ident,
            name,
            aliases: Vec::new(),
            doc: None,
            is_json: self.is_json,
            role: Role::Data,
            body: Body::Record(Vec::new()),
        });
        self.here.insert(key, id);
        self.open.push(id);
        self.module.items[id].body = body(self)?;
        self.open.pop();
        Ok(id)
    }

    fn define(&mut self, ty: NodeId, ident: String) -> Result<ItemId, Fault> {
        let shape = self.shape;
        let (name, (_, fields)) = (
            shape.name(ty).unwrap_or_default(),
            shape.record(ty).unwrap_or_default(),
        );
        let id = self.add(
            vec![name.into()],
            (ident, wire_name(name)),
            |this| match &shape[ty] {
                Node::Enum(choice) => this.symbols(&choice.symbols, choice.default_symbol()),
                _ => this.members(fields, are_a_tuple(fields)).map(Body::Record),
            },
        )?;
        let item = &mut self.module.items[id];
        item.aliases = usable_aliases(&shape.aliases(ty), &mut BTreeSet::from([item.name.clone()]));
        item.aliases
            .extend((!is_wire_name(split_name(name).1)).then(|| name.into()));
        item.doc = shape.doc(ty).map(Into::into);
        Ok(id)
    }

    fn symbols(&self, symbols: &[String], default: Option<&String>) -> Result<Body, Fault> {
        if symbols.is_empty() {
            return Err(self.fault("its enum has no symbols"));
        }
        let (mut names, mut variants) = (Names::of_variants(), Vec::new());
        for symbol in symbols {
            self.check_name(symbol)?;
            variants.push(Variant {
                ident: names.camel(symbol, symbol),
                name: symbol.clone(),
                is_default: default == Some(symbol),
                ..Variant::default()
            });
        }
        // serde wants the one for unknown symbols last. Avro matches symbols by name.
        variants.sort_by_key(|variant| self.is_json && variant.is_default);
        Ok(Body::Symbols(variants))
    }

    pub(super) fn members(
        &mut self,
        fields: &'a [Field],
        is_tuple: bool,
    ) -> Result<Vec<Member>, Fault> {
        let mut taken = fields.iter().map(|field| field.name.clone()).collect();
        let (mut names, mut members) = (Names::of_fields(), Vec::new());
        self.fields += fields.len();
        for (position, field) in fields.iter().enumerate() {
            self.path.push(&field.name);
            let mut declared = field.clone();
            declared
                .aliases
                .retain(|alias| !alias.is_empty() && BTreeSet::insert(&mut taken, alias.clone()));
            // Avro reads a name that breaks its rules through an alias.
            if !is_wire_name(&field.name) {
                let stem = wire_name(&field.name.replace('.', "_"));
                let mut free = (0..).map(|more| format!("{stem}{}", "_".repeat(more)));
                declared.name = free
                    .find(|name| taken.insert(name.clone()))
                    .unwrap_or_default();
                declared.aliases.insert(0, field.name.clone());
            }
            let ty = self.ty(field.node)?;
            if ty.is_personal()
                && fields
                    .iter()
                    .all(|it| field.person.as_ref() != Some(&it.name))
            {
                return Err(
                    self.fault("it is encrypted, and has no `person` that names a field beside it")
                );
            }
            members.push(Member {
                ident: if is_tuple {
                    position.to_string()
                } else {
                    names.snake(&field.name)
                },
                ty,
                field: declared,
                flags: Vec::new(),
                default: None,
                path: self.path.join("."),
                described: self.shape.describe(field.node),
            });
            self.path.pop();
        }
        Ok(members)
    }
}
