//! A catalog's file, and all that the `esp` command does with one that parses.

#![no_main]

use std::path::PathBuf;
use std::sync::LazyLock;
use std::{fs, slice};

use chrono::NaiveDate;
use esp_catalog::Catalog;
use esp_catalog::cluster::{Acls, Strimzi, Topology};
use esp_catalog::judge::{Acceptances, check, lint};
use esp_catalog::render::{RustSource, asyncapi, write_site};
use esp_core::Deployment;
use esp_fuzz::{input, mutation, repository};
use libfuzzer_sys::{fuzz_mutator, fuzz_target};
use serde_json::{Value, json};

#[path = "../../../esp-catalog/tests/catalog/render/bank.rs"]
mod bank;

const TODAY: NaiveDate = NaiveDate::from_ymd_opt(2026, 6, 1).unwrap();

static SCRATCH: LazyLock<PathBuf> = LazyLock::new(|| input::folder("scratch"));

/// The catalogs that an input is judged among, each with its service. They are the seeds too.
static ESTATE: LazyLock<Vec<(Value, Catalog)>> = LazyLock::new(|| {
    let committed = |name| repository::json(&format!("esp-catalog/tests/catalog/{name}.json"));
    let [orders, billing]: [Value; 2] = ["orders", "billing"].map(committed);
    let shop = [insight(&orders), orders, billing].map(|it| serde_json::from_value(it).unwrap());
    let catalogs = shop.into_iter().chain(bank::catalogs());
    catalogs
        .map(|it| (json!(it)["service"].take(), it))
        .collect()
});

fuzz_mutator!(|data: &mut [u8], size: usize, max_size: usize, seed: u32| {
    mutation::mutate(data, size, max_size, seed)
});

fuzz_target!(
    init: input::plant(ESTATE.iter().map(|(_, it)| serde_json::to_vec(it).unwrap())),
    |input: &[u8]| {
        let file = SCRATCH.join("catalog.json");
        fs::write(&file, input).unwrap();
        if let Ok(catalog) = Catalog::read(&file) {
            let json = json!(catalog);
            let again: Catalog = serde_json::from_str(&catalog.to_json()).unwrap();
            assert_eq!(again, catalog);
            judge(&catalog, &json["service"]);
            render(&catalog);
        }
    }
);

fn judge(catalog: &Catalog, service: &Value) {
    let (own, others): (Vec<_>, Vec<_>) = ESTATE.iter().partition(|(it, _)| it == service);
    let mut estate: Vec<_> = others.into_iter().map(|(_, it)| it.clone()).collect();
    let none = Acceptances::default();
    let unchanged = check(catalog, catalog, &estate, &none, TODAY);
    assert!(unchanged.is_acceptable(), "{unchanged}");
    for (_, earlier) in own {
        for (old, new) in [(earlier, catalog), (catalog, earlier)] {
            let report = check(old, new, &estate, &none, TODAY);
            drop((report.to_string(), json!(report)));
        }
    }

    estate.push(catalog.clone());
    let report = lint(&estate, &none, TODAY).to_string();
    estate.reverse();
    assert_eq!(lint(&estate, &none, TODAY).to_string(), report);

    if let Ok(topology) = Topology::new(&estate, &Deployment::new()) {
        let acls = Acls::new(&topology, &"User:{service}".parse().unwrap());
        let strimzi = Strimzi {
            cluster: "main",
            authentication: Some("tls"),
            replicas: None,
        };
        drop((acls.script(), strimzi.resources(&topology, &acls)));
    }
}

fn render(catalog: &Catalog) {
    if let Ok(document) = asyncapi(catalog) {
        check_references(&document);
    }
    if let Ok(source) = RustSource::from_catalogs(slice::from_ref(catalog), &[]) {
        let text = source.text();
        syn::parse_file(text).expect(text);
    }
    let site = SCRATCH.join("site");
    for page in write_site(slice::from_ref(catalog), &site).unwrap_or_default() {
        let html = fs::read_to_string(page).unwrap();
        assert!(!html.contains("<script") && !html.contains("href=\"javascript:"));
    }
    drop(fs::remove_dir_all(site));
}

/// An AsyncAPI parser follows every `$ref`, wherever it stands.
fn check_references(document: &Value) {
    for node in mutation::nodes(document) {
        if let Some(reference) = node["$ref"].as_str() {
            let target = reference
                .strip_prefix('#')
                .and_then(|it| document.pointer(it));
            assert!(target.is_some(), "{reference} leads nowhere");
        }
    }
}

/// What the other catalogs lack: a derivation, an earlier minor, and a reader of a whole product.
fn insight(orders: &Value) -> Value {
    let (mut catalog, source) = (orders.clone(), "urn:esp:order-management:orders.lifecycle");
    catalog["service"] = "insight".into();
    catalog["context"]["name"] = "insight".into();
    catalog["consumers"] = json!([{
        "name": "archive",
        "purpose": "billing",
        "clearance": "internal",
        "authoritative_only": true,
        "reads": [],
        "whole_products": [{"source": source, "topic": "orders.lifecycle"}],
        "foreign_topics": ["legacy.orders"],
        "executes": ["com.acme.refund.issue"],
    }]);
    let product = &mut catalog["products"][0];
    product["name"] = "spending".into();
    product["topic"] = "spending".into();
    product["authority"] = "derived".into();
    product["derivation"] = json!({
        "from": [{"source": source, "type": "com.acme.order.placed"}],
        "transformation": "Sums a year of orders.",
        "processing_version": "4",
        "quality": "Refunds are left out.",
        "authoritative_for": [{"purpose": "billing", "granted_by": "Sales"}],
    });
    let event = &mut product["events"][0];
    event["type"] = "com.acme.spending.summed".into();
    event["version"] = "1.1".into();
    event["earlier"] = json!([{"version": "1.0", "schema": event["schema"]}]);
    catalog
}
