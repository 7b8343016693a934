//! From a service's builders to its catalog.

use std::collections::{BTreeMap, BTreeSet};
use std::num::NonZeroU32;
use std::str::FromStr;

use esp_core::__private::{self as declared, Catalogued, Declaration, Reading, Usage};
use esp_core::{ActionContract, ContextContract, Error, ErrorKind, EventContract, ProductContract};

use crate::model::{Action, AvroSchema, Catalog, Consumer, Context, Event, Format, Lag, Original};
use crate::model::{Derivation, Grant, SourceEvent, WholeProduct};
use crate::model::{Product, Read, Retention, Revision, Version};

impl Catalog {
    /// The catalog of a service of context `C`, from the builders of its producers, consumers
    /// and intents.
    ///
    /// They need no server: give them `Deployment::new()` and `Outbox::detached()`.
    ///
    /// # Errors
    ///
    /// [`Config`](ErrorKind::Config) if a producer is another context's, or two declarations clash.
    pub fn of<C: esp_core::Context>(
        service: &str,
        builders: &[&dyn Catalogued],
    ) -> Result<Self, Error> {
        let exported = export(C::CONTRACT, service, builders).and_then(|catalog| {
            // What is written must read back, and the reader holds the rules.
            let read = Self::parse(&catalog.to_json(), "its JSON");
            read.map_err(|error| error.to_string())
        });
        exported.map_err(|why| {
            let message = format!("cannot make the catalog of {service:?}: {why}");
            Error::new(ErrorKind::Config, message)
        })
    }
}

fn export(
    owner: ContextContract,
    service: &str,
    builders: &[&dyn Catalogued],
) -> Result<Catalog, String> {
    let (mut published, mut consumers) = (Vec::new(), Vec::new());
    for builder in builders {
        match builder.usage() {
            Usage::Publishes(events) => published.extend(events),
            Usage::Consumes(name, reading) => consumers.push(consumer(name, &reading)?),
            Usage::Assembles(name, reading) => consumers.push(Consumer {
                intent: true,
                ..consumer(name, &reading)?
            }),
        }
    }
    consumers.sort_by(|a, b| a.name.cmp(&b.name));

    let mut products: BTreeMap<_, (_, Product)> = BTreeMap::new();
    for declared in in_order(published) {
        let contract = declared.contract.product();
        if contract.owner() != owner {
            let (source, owner) = (contract.source(), owner.name());
            return Err(format!(
                "{source} is not {owner}'s: export a catalog for each context"
            ));
        }
        let fresh = (contract, product(&contract, &declared)?);
        let (first, product) = products.entry(contract.name()).or_insert(fresh);
        if *first != contract {
            return Err(format!("two products are named {}", contract.name()));
        }
        product.events.push(event(&declared)?);
        product.events.dedup();
    }
    Ok(Catalog {
        esp_catalog: Revision,
        service: spelled(service)?,
        context: context(owner)?,
        products: products.into_values().map(|(_, it)| it).collect(),
        consumers,
    })
}

fn in_order(mut events: Vec<Declaration>) -> Vec<Declaration> {
    events.sort_by_key(|event| (event.contract.name(), event.contract.version()));
    events
}

fn spelled<T: FromStr<Err = &'static str>>(text: &str) -> Result<T, String> {
    text.parse()
        .map_err(|rule| format!("{text:?} is not {rule}"))
}

/// Sorted, so that the order of a declaration's list is no change.
fn set<S: Copy, T: Ord>(
    declared: &[S],
    read: impl Fn(S) -> Result<T, String>,
) -> Result<Vec<T>, String> {
    let items: Result<BTreeSet<_>, _> = declared.iter().copied().map(read).collect();
    items.map(Vec::from_iter)
}

fn texts(texts: &[&str]) -> Result<Vec<String>, String> {
    set(texts, |text| Ok(text.to_owned()))
}

fn context(contract: ContextContract) -> Result<Context, String> {
    Ok(Context {
        name: spelled(contract.name())?,
        team: contract.team().into(),
        contact: contract.contact().into(),
    })
}

fn product(contract: &ProductContract, carried: &Declaration) -> Result<Product, String> {
    let terms = contract.terms();
    let mut replay = contract.replay().to_vec();
    replay.sort_by_key(|mode| mode.as_str());
    replay.dedup();
    Ok(Product {
        name: spelled(contract.name())?,
        topic: spelled(contract.topic())?,
        meaning: contract.meaning().into(),
        clarification: terms.gloss.clarification.map(Into::into),
        references: texts(terms.gloss.references)?,
        guidance: terms.guidance.map(Into::into),
        deprecated: terms.deprecated.map(Into::into),
        sunset: terms.sunset_time().map(|time| time.date_naive()),
        authority: contract.authority(),
        derivation: terms.derivation.as_ref().map(derivation).transpose()?,
        translated_from: set(terms.translated_from, spelled)?,
        format: if carried.is_json {
            Format::Json
        } else {
            Format::Avro
        },
        compatibility: contract.compatibility(),
        signed: contract.is_signed(),
        ordered_by: contract.ordered_by().into(),
        partitions: NonZeroU32::new(terms.partitions).unwrap_or(NonZeroU32::MIN),
        retention: Retention(contract.retention()),
        classification: contract.classification(),
        purposes: texts(contract.purposes())?,
        readers: set(terms.readers, spelled)?,
        replay,
        max_lag: terms.max_lag.map(Lag),
        availability: terms.availability.map(spelled).transpose()?,
        events: Vec::new(),
    })
}

fn derivation(declared: &declared::Derivation) -> Result<Derivation, String> {
    let source_event = |event: EventContract| {
        let source = event.product().source();
        spelled(event.name()).map(|name| SourceEvent { source, name })
    };
    let grant = |(purpose, granted_by): (&str, &str)| {
        Ok(Grant {
            purpose: purpose.into(),
            granted_by: granted_by.into(),
        })
    };
    Ok(Derivation {
        from: set(declared.sources, source_event)?,
        transformation: declared.transformation.into(),
        processing_version: declared.processing_version.into(),
        quality: declared.quality.into(),
        authoritative_for: set(declared.grants, grant)?,
    })
}

fn event(declared: &Declaration) -> Result<Event, String> {
    let (contract, terms) = (&declared.contract, declared.contract.terms());
    let original = |original: &EventContract| {
        let major = original.version().major();
        spelled(original.name()).map(|name| Original { name, major })
    };
    Ok(Event {
        name: spelled(contract.name())?,
        version: Version(contract.version()),
        class: contract.class(),
        meaning: contract.meaning().into(),
        clarification: terms.gloss.clarification.map(Into::into),
        references: texts(terms.gloss.references)?,
        key: key(contract).unwrap_or_default().into(),
        rules: texts(terms.rules)?,
        revises: contract.revises().map(original).transpose()?,
        action: contract.action().map(action).transpose()?,
        schema: schema(declared)?,
        earlier: Vec::new(),
    })
}

fn key(contract: &EventContract) -> Option<&'static str> {
    (contract.terms().subject_field)
        .or(contract.action().map(ActionContract::subject_field))
        .or_else(|| key(contract.revises()?))
}

fn action(contract: &ActionContract) -> Result<Action, String> {
    Ok(Action {
        name: spelled(contract.name())?,
        meaning: contract.meaning().into(),
        executor: context(contract.executor())?,
        key: contract.key_fields().split(',').map(Into::into).collect(),
    })
}

fn schema(declared: &Declaration) -> Result<AvroSchema, String> {
    let schema = (declared.schema)().map(AvroSchema);
    schema.map_err(|error| format!("{}: {error}", declared.contract.name()))
}

fn consumer(name: String, reading: &Reading) -> Result<Consumer, String> {
    let read = |declared: &Declaration| {
        let contract = declared.contract;
        Ok(Read {
            source: contract.product().source(),
            topic: spelled(contract.product().topic())?,
            name: spelled(contract.name())?,
            version: Version(contract.version()),
            schema: schema(declared)?,
        })
    };
    let whole = |product: ProductContract| {
        let source = product.source();
        spelled(product.topic()).map(|topic| WholeProduct { source, topic })
    };
    let reads = in_order(reading.events.clone());
    let actions: Vec<_> = reading.actions.iter().map(ActionContract::name).collect();
    Ok(Consumer {
        name,
        intent: false,
        purpose: reading.access.purpose().map(Into::into),
        clearance: reading.access.clearance(),
        authoritative_only: reading.access.is_authoritative_only(),
        reads: reads.iter().map(read).collect::<Result<_, String>>()?,
        whole_products: set(&reading.products, whole)?,
        foreign_topics: set(&reading.foreign_topics, spelled)?,
        executes: set(&actions, spelled)?,
    })
}
