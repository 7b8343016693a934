//! From catalogs to a module: choosing the events, and declaring their contexts and products.

use std::collections::{BTreeMap, BTreeSet};

use esp_core::registry::Compatibility;
use esp_core::{Error, ErrorKind, EventClass};

use super::RustSource;
use super::module::Module;
use super::syntax::{attribute, doc, key, list};
use crate::estate::{Estate, Stream};
use crate::model::{Catalog, Context, Event, Format, Product};
use crate::render::invalid;

impl RustSource {
    /// Types for the events that these catalogs publish, on products that are `consume_only`.
    ///
    /// With names in `only`, it has just those types of event, and the ones that they revise.
    ///
    /// # Errors
    ///
    /// [`NotFound`](ErrorKind::NotFound) if there is no such event, and
    /// [`Invalid`](ErrorKind::Invalid), with the event and the field, for what has no Rust type.
    pub fn from_catalogs(catalogs: &[Catalog], only: &[String]) -> Result<Self, Error> {
        let estate = Estate::of(catalogs);
        let mut contracts = Contracts {
            estate: &estate,
            module: Module::new(),
            idents: BTreeMap::new(),
        };
        let mut chosen = choose(&estate, only)?;
        // All have their names first, so that no mere field's type takes one.
        for (stream, event) in &chosen {
            check_authority(stream.product)?;
            contracts.product(stream);
            contracts.name_event(event);
        }
        // What JSON events hold has serde's traits too, so Avro events can share it.
        chosen.sort_by_key(|(stream, _)| stream.product.format != Format::Json);
        for (stream, event) in &chosen {
            let failed = |why| invalid(format!("{} {}: {why}", event.name, event.version));
            contracts.event(stream, event).map_err(failed)?;
        }
        let about =
            "Copies of other teams' contracts, which can be consumed and cannot be published.";
        Ok(contracts.module.print(about, None))
    }
}

fn choose<'a>(
    estate: &'a Estate<'a>,
    only: &[String],
) -> Result<Vec<(&'a Stream<'a>, &'a Event)>, Error> {
    let streams = estate.streams.values();
    let mut events: Vec<_> = streams
        .flat_map(|it| it.newest_events().map(move |event| (it, event)))
        .collect();
    let missing = |what: &str| {
        Error::new(
            ErrorKind::NotFound,
            format!("these catalogs publish {what}"),
        )
    };
    if events.is_empty() {
        return Err(missing(
            "nothing: give those of the services that own the events",
        ));
    }
    if let Some(name) = only
        .iter()
        .find(|name| events.iter().all(|(_, it)| *it.name != **name))
    {
        let known: BTreeSet<_> = events.iter().map(|(_, it)| it.name.as_str()).collect();
        return Err(missing(&format!(
            "no {name:?}, only {}",
            Vec::from_iter(known).join(", ")
        )));
    }
    let mut seen = BTreeSet::new();
    let is_wanted = |event: &Event| only.is_empty() || only.contains(&event.name);
    let revisions = events
        .iter()
        .filter(|(_, it)| is_wanted(it))
        .filter_map(|(_, it)| it.revises.as_ref());
    let originals: BTreeSet<_> = revisions.map(|it| (it.name.as_str(), it.major)).collect();
    events.retain(|(_, it)| is_wanted(it) || originals.contains(&it.identity()));
    match events.iter().find(|(_, it)| !seen.insert(it.identity())) {
        Some((_, event)) => Err(invalid(format!(
            "two products carry {}: `esp lint` says which",
            event.name
        ))),
        None => Ok(events),
    }
}

/// What has one Rust type, however often it is met.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Declared<'a> {
    Context(&'a str),
    Product(&'a str),
    Event(&'a str, u32),
    Action(&'a str),
}

pub(super) struct Contracts<'a> {
    pub(super) estate: &'a Estate<'a>,
    pub(super) module: Module,
    pub(super) idents: BTreeMap<Declared<'a>, String>,
}

impl<'a> Contracts<'a> {
    pub(super) fn context(&mut self, context: &'a Context) -> String {
        let name = context.name.as_str();
        if let Some(ident) = self.idents.get(&Declared::Context(name)) {
            return ident.clone();
        }
        let ident = self.module.names.camel(name, &format!("{name}_context"));
        let keys = [
            key("name", name),
            key("team", &context.team),
            key("contact", &context.contact),
        ];
        let keys = attribute("context", keys);
        self.module.declarations.push(format!(
            "#[derive(esp_core::Context)]\n{keys}pub struct {ident};\n"
        ));
        self.idents.insert(Declared::Context(name), ident.clone());
        ident
    }

    pub(super) fn product(&mut self, stream: &'a Stream<'a>) -> String {
        if let Some(ident) = self.idents.get(&Declared::Product(&stream.source)) {
            return ident.clone();
        }
        let (owner, name) = (self.context(stream.owner), &stream.product.name);
        let ident = self.module.names.camel(name, &format!("{name}_product"));
        let doc = doc(Some(&stream.product.meaning));
        let keys = attribute("product", product_keys(stream, &owner));
        self.module.declarations.push(format!(
            "{doc}#[derive(esp_core::Product)]\n{keys}pub struct {ident};\n"
        ));
        self.idents
            .insert(Declared::Product(&stream.source), ident.clone());
        ident
    }
}

fn product_keys(stream: &Stream<'_>, owner: &str) -> Vec<String> {
    let product = stream.product;
    let word = |key: &str, word: &str| format!("{key} = {}", word.to_lowercase());
    let flag = |name: &str, is_set: bool| is_set.then(|| name.to_owned());
    let carries_proposals = stream
        .newest_events()
        .any(|it| it.class == EventClass::ProposedAction);
    let replay = list("replay", &product.replay).unwrap_or_else(|| "replay()".into());
    let keys = [
        Some("consume_only".into()),
        Some(format!("owner = {owner}")),
        Some(key("topic", &product.topic)),
        (product.name != product.topic).then(|| key("name", &product.name)),
        Some(key("ordered_by", &product.ordered_by)),
        Some(key("retention", product.retention)),
        Some(format!("partitions = {}", product.partitions)),
        Some(word("classification", product.classification.as_str())),
        list("purposes", &product.purposes),
        list("readers", &product.readers),
        flag("format = json", product.format == Format::Json),
        (product.compatibility != Compatibility::FullTransitive)
            .then(|| word("compatibility", product.compatibility.as_str())),
        Some(replay),
        flag("signed", product.signed),
        flag("proposals", carries_proposals),
        product.max_lag.map(|lag| key("max_lag", lag)),
        product.availability.map(|share| key("availability", share)),
        product.guidance.as_ref().map(|text| key("guidance", text)),
        list("references", &product.references),
        product
            .clarification
            .as_ref()
            .map(|text| key("clarification", text)),
        product
            .deprecated
            .as_ref()
            .map(|text| key("deprecated", text)),
        product.sunset.map(|date| key("sunset", date)),
    ];
    let keys = keys.into_iter().flatten();
    keys.chain(provenance_keys(product)).collect()
}

/// `derived_from` is left out: it would need the types of products that the consumer does not read.
fn provenance_keys(product: &Product) -> Vec<String> {
    let Some(derivation) = &product.derivation else {
        return Vec::from_iter(list("translated_from", &product.translated_from));
    };
    let terms = [
        key("transformation", &derivation.transformation),
        key("processing_version", &derivation.processing_version),
        key("quality", &derivation.quality),
    ];
    let grants = product.grants().iter().map(|grant| {
        let by = key("granted_by", &grant.granted_by);
        format!("authoritative_for({:?}, {by})", grant.purpose)
    });
    terms.into_iter().chain(grants).collect()
}

/// A copy takes its authority from its keys, and must not have more than its owner claims.
fn check_authority(product: &Product) -> Result<(), Error> {
    let (claimed, implied) = (product.authority, product.implied_authority());
    if claimed == implied {
        return Ok(());
    }
    Err(invalid(format!(
        "{} is said to be {claimed}, and its lineage makes it {implied}: `esp lint` says what to fix",
        product.name
    )))
}
