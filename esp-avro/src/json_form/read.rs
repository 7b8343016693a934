//! From JSON to a datum. Values stay text until their type is known, so no number passes through a float.

use std::collections::BTreeMap;
use std::fmt;

use serde::de::{Deserialize, Deserializer, MapAccess, Visitor};
use serde_json::value::RawValue;

use super::scalar;
use super::unencrypted::Plaintext;
use crate::binary::Output;
use crate::error::{Cause, clip, in_field};
use crate::schema::{Field, Model, Node, NodeId, Primitive};
use crate::{Error, Limits};

/// If it is set, a `Personal` is given in the clear, and is collected here.
type Plaintexts = Option<Vec<Plaintext>>;

pub(super) fn to_datum(
    model: &Model,
    json: &str,
    out: &mut Output<'_>,
    plaintexts: &mut Plaintexts,
) -> Result<(), Error> {
    let json = serde_json::from_str(json)
        .map_err(|error| Cause::Json(format!("it is not JSON: {error}")))?;
    value(model, model.root, json, out, plaintexts)
}

pub(super) fn expected(what: impl fmt::Display) -> Error {
    Cause::Json(format!("expected {what}")).into()
}

pub(super) fn listed<'a>(names: impl Iterator<Item = &'a str>) -> String {
    Vec::from_iter(names.map(|name| format!("`{name}`"))).join(", ")
}

fn value(
    model: &Model,
    id: NodeId,
    json: &RawValue,
    out: &mut Output<'_>,
    plaintexts: &mut Plaintexts,
) -> Result<(), Error> {
    if let (Some(found), Some(holds)) = (&mut *plaintexts, model.personal(&model[id])) {
        let mut datum = Vec::new();
        value(
            model,
            holds,
            json,
            &mut Output::new(&mut datum, &Limits::default()),
            &mut None,
        )?;
        found.push(Plaintext::leave_gap(model, id, &datum, out)?);
        return Ok(());
    }
    match &model[id] {
        Node::Record(it) => record(model, &it.fields, json, out, plaintexts),
        Node::Union(branches) => union(model, branches, json, out, plaintexts),
        Node::Array(item) => {
            let items: Vec<&RawValue> =
                serde_json::from_str(json.get()).map_err(|_| expected("an array"))?;
            out.block(items.into_iter(), |index, json, out| {
                value(model, *item, json, out, plaintexts).map_err(|error| error.in_item(index))
            })
        }
        Node::Map(item) => out.block(members(json)?.into_iter(), |_, (key, json), out| {
            out.bytes(key.as_bytes());
            let json = json.ok_or_else(given_twice);
            json.and_then(|json| value(model, *item, json, out, plaintexts))
                .map_err(Error::in_any_item)
        }),
        node => scalar::write(node, json.get(), out),
    }
}

fn record(
    model: &Model,
    fields: &[Field],
    json: &RawValue,
    out: &mut Output<'_>,
    plaintexts: &mut Plaintexts,
) -> Result<(), Error> {
    let members = members(json)?;
    if let Some(unknown) = members
        .keys()
        .find(|key| fields.iter().all(|it| it.name != **key))
    {
        let known = listed(fields.iter().map(|it| &*it.name));
        let cause = Cause::Json(format!(
            "there is no field `{}`, only [{known}]",
            clip(unknown)
        ));
        return Err(cause.into());
    }
    out.enter()?;
    let write = |field: &Field, out: &mut Output<'_>, plaintexts: &mut Plaintexts| {
        let written = match members.get(&field.name) {
            Some(None) => Err(given_twice()),
            Some(Some(json)) if !is_null(json) || takes_null(model, field.node) => {
                value(model, field.node, json, out, plaintexts)
            }
            _ => default(model, field, out),
        };
        in_field(written, &field.name)
    };
    for field in fields {
        let before = plaintexts.as_ref().map_or(0, Vec::len);
        write(field, out, plaintexts)?;
        let own = plaintexts
            .as_mut()
            .and_then(|all| all.get_mut(before..))
            .filter(|it| !it.is_empty());
        if let Some((own, id)) = own.zip(
            fields
                .iter()
                .find(|it| field.person.as_ref() == Some(&it.name)),
        ) {
            let mut datum = Vec::new();
            write(
                id,
                &mut Output::new(&mut datum, &Limits::default()),
                &mut None,
            )?;
            Plaintext::assign(own, field, (model, id, &datum))?;
        }
    }
    out.leave();
    Ok(())
}

fn default(model: &Model, field: &Field, out: &mut Output<'_>) -> Result<(), Error> {
    match (&field.default_datum, &field.default) {
        (Some(datum), _) => out.fixed(datum),
        (None, Some(_)) => value(model, field.node, RawValue::NULL, out, &mut None)?,
        (None, None) => return Err(Error::datum("it is required")),
    }
    Ok(())
}

fn union(
    model: &Model,
    branches: &[NodeId],
    json: &RawValue,
    out: &mut Output<'_>,
    plaintexts: &mut Plaintexts,
) -> Result<(), Error> {
    let name = |branch: &NodeId| model.variant_name(branches, *branch);
    let unknown = || {
        let names = listed(branches.iter().filter_map(name));
        expected(format_args!("an object whose only key is one of {names}"))
    };
    let is_plain = |it: &NodeId| name(it).is_none() && takes_null(model, *it) == is_null(json);
    if let Some(index) = branches.iter().position(is_plain) {
        out.index(index);
        return value(model, branches[index], json, out, plaintexts);
    }
    let mut members = members(json).map_err(|_| unknown())?.into_iter();
    let (Some((key, Some(json))), None) = (members.next(), members.next()) else {
        return Err(unknown());
    };
    let index = branches
        .iter()
        .position(|it| name(it) == Some(&key))
        .ok_or_else(unknown)?;
    out.index(index);
    in_field(value(model, branches[index], json, out, plaintexts), &key)
}

fn is_null(json: &RawValue) -> bool {
    json.get() == "null"
}

fn takes_null(model: &Model, id: NodeId) -> bool {
    let mut branches = model.branches(&id).iter();
    branches.any(|it| matches!(model[*it], Node::Primitive(Primitive::Null, _)))
}

fn given_twice() -> Error {
    Error::datum("it is given twice")
}

/// An object's values by key. A key that is there twice has none.
#[derive(Default)]
struct Members<'a>(BTreeMap<String, Option<&'a RawValue>>);

fn members(json: &RawValue) -> Result<BTreeMap<String, Option<&RawValue>>, Error> {
    let members = serde_json::from_str::<Members<'_>>(json.get());
    let what = if json.get().starts_with('"') {
        "an object, and not a string"
    } else {
        "an object"
    };
    members.map(|it| it.0).map_err(|_| expected(what))
}

impl<'de> Deserialize<'de> for Members<'de> {
    fn deserialize<D: Deserializer<'de>>(json: D) -> Result<Self, D::Error> {
        json.deserialize_map(Self::default())
    }
}

impl<'de> Visitor<'de> for Members<'de> {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<M: MapAccess<'de>>(mut self, mut object: M) -> Result<Self, M::Error> {
        while let Some((key, value)) = object.next_entry()? {
            self.0
                .entry(key)
                .and_modify(|it| *it = None)
                .or_insert(Some(value));
        }
        Ok(self)
    }
}
