//! Everything has one owner, who can be reached and who says one thing about it.

use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;
use serde_json::Value;

use crate::estate::Estate;
use crate::finding::listed;
use crate::judge::entry::Entry;
use crate::model::Catalog;

pub(super) fn findings(estate: &Estate<'_>) -> Vec<Entry> {
    let mut found = two_owners(estate);
    found.extend(disagreements(estate));
    found.extend(
        estate
            .catalogs
            .iter()
            .filter_map(|it| unreachable_owner(it)),
    );
    let mut services: BTreeMap<_, usize> = BTreeMap::new();
    for catalog in &estate.catalogs {
        *services.entry(&catalog.service).or_default() += 1;
    }
    found.extend(
        services
            .into_iter()
            .filter(|(_, count)| *count > 1)
            .map(|(service, count)| {
                let message =
                    format!("{count} different catalogs name this service: see that none is stale");
                Entry::note("repeated-service", service, message)
            }),
    );
    found
}

/// Who claims each thing, and where.
#[derive(Default)]
struct Claims(BTreeMap<(String, String), BTreeMap<String, BTreeSet<String>>>);

impl Claims {
    fn add(&mut self, (name, kind): (&str, &str), claimant: &str, catalog: &Catalog) {
        let claimants = self.0.entry((name.into(), kind.into())).or_default();
        let services = claimants.entry(claimant.into()).or_default();
        services.insert(catalog.service.to_string());
    }

    fn contested(self) -> impl Iterator<Item = Entry> {
        let contested = self
            .0
            .into_iter()
            .filter(|(_, claimants)| claimants.len() > 1);
        contested.map(|((name, kind), claimants)| {
            let message = format!("{kind} has {} owners, and may have one", claimants.len());
            let evidence = claimants.iter().map(|(claimant, services)| {
                format!("{claimant}, according to {}", listed(services))
            });
            let detail = listed(claimants.keys());
            Entry::error("two-owners", name, message)
                .showing(evidence)
                .about(detail)
        })
    }
}

fn two_owners(estate: &Estate<'_>) -> Vec<Entry> {
    let (mut claims, mut majors) = (Claims::default(), Claims::default());
    for catalog in &estate.catalogs {
        for product in &catalog.products {
            claims.add(
                (&product.topic, "the topic"),
                &catalog.source_of(product),
                catalog,
            );
        }
        for (product, event) in catalog.events() {
            claims.add((&event.name, "the type"), &catalog.context.name, catalog);
            // Within a context, a new major may start on a new product.
            let major = format!(
                "major {} in {}",
                event.version.major(),
                catalog.context.name
            );
            majors.add((&event.name, &major), &catalog.source_of(product), catalog);
            if let Some(action) = &event.action {
                claims.add((&action.name, "the action"), &action.executor.name, catalog);
            }
        }
    }
    claims.contested().chain(majors.contested()).collect()
}

/// Services of one context may each declare a product, as long as they say the same.
fn disagreements(estate: &Estate<'_>) -> Vec<Entry> {
    let (mut found, mut first) = (Vec::new(), BTreeMap::new());
    for catalog in &estate.catalogs {
        // `own` is the key that each service has its own value for.
        let mut declare = |identity: String, subject: &str, declared: Value, own: &str| {
            let (service, known) = &*first
                .entry(identity)
                .or_insert_with(|| (&catalog.service, declared.clone()));
            let keys = differing_keys(known, &declared, own);
            if !keys.is_empty() {
                let message = format!("{service} and {} declare it differently", catalog.service);
                let entry =
                    Entry::error("owner-disagrees", subject, message).about(&catalog.service);
                found.push(entry.showing([format!("they differ in {}", listed(keys))]));
            }
        };
        for product in &catalog.products {
            declare(
                catalog.source_of(product),
                &product.topic,
                json(product),
                "events",
            );
        }
        for (product, event) in catalog.events() {
            let identity = format!("{} {:?}", catalog.source_of(product), event.identity());
            declare(identity, &event.name, json(event), "earlier");
        }
    }
    found
}

fn json(declared: &impl Serialize) -> Value {
    // It was read from JSON, so it can be written as JSON.
    serde_json::to_value(declared).unwrap_or_default()
}

fn differing_keys(one: &Value, other: &Value, except: &str) -> BTreeSet<String> {
    let keys = [one, other]
        .into_iter()
        .filter_map(Value::as_object)
        .flat_map(|it| it.keys());
    let differing = keys.filter(|key| *key != except && one.get(key) != other.get(key));
    differing.map(|key| format!("`{key}`")).collect()
}

fn unreachable_owner(catalog: &Catalog) -> Option<Entry> {
    let context = &catalog.context;
    let details = [("`team`", &context.team), ("`contact`", &context.contact)];
    let blank = details
        .into_iter()
        .filter(|(_, text)| text.trim().is_empty());
    let blank: Vec<_> = blank.map(|(key, _)| key).collect();
    (!blank.is_empty() && !catalog.products.is_empty()).then(|| {
        let message = format!(
            "nobody answers for its products: {} has no {}",
            context.name,
            blank.join(" or ")
        );
        Entry::error("orphan-product", &catalog.service, message)
    })
}
