//! The static site.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;

use esp_catalog::Catalog;
use esp_catalog::render::write_site;
use serde_json::{Value, json};

use super::bank;
use crate::shop::{billing, edited, orders};

const ORDERS: &str = "products/order-management/orders.lifecycle.html";
const REVENUE: &str = "products/billing/billing.revenue.html";

/// Each page, by its path.
pub(super) fn site(catalogs: &[Catalog]) -> BTreeMap<String, String> {
    let folder = tempfile::tempdir().unwrap();
    let files = write_site(catalogs, &folder).unwrap().into_iter();
    let path = |file: &Path| {
        file.strip_prefix(&folder)
            .unwrap()
            .to_str()
            .unwrap()
            .to_owned()
    };
    files
        .map(|file| (path(&file), fs::read_to_string(&file).unwrap()))
        .collect()
}

/// What follows each `start`, up to a quotation mark.
fn after<'a>(html: &'a str, start: &str) -> Vec<&'a str> {
    html.split(start)
        .skip(1)
        .map(|rest| rest.split('"').next().unwrap())
        .collect()
}

fn facts(json: &Value, found: &mut Vec<String>) {
    match json {
        Value::Array(items) => items.iter().for_each(|it| facts(it, found)),
        Value::Object(object) => {
            let shown = object
                .iter()
                .filter(|(key, _)| !["schema", "format"].contains(&key.as_str()));
            shown.for_each(|(_, it)| facts(it, found));
        }
        Value::String(text) => found.push(text.replace('\'', "&#39;").replace('"', "&quot;")),
        _ => {}
    }
}

#[test]
fn a_products_page_has_all_that_was_declared() {
    let catalogs = bank::catalogs();
    let page = &site(&catalogs)["products/payments/payments.html"];
    let (catalog, mut declared) = (json!(catalogs[0]), Vec::new());
    facts(&catalog["context"], &mut declared);
    facts(&catalog["products"][0], &mut declared);
    assert!(declared.len() > 40);

    let glossary = [
        "Gross, with fees.",
        "decimal(12, 2)",
        "map of list of decimal(28, 4)",
        "Unit: days",
        "Formerly: ccy",
    ];
    let glossary = glossary.into_iter().chain([
        "Any other is read as OTHER.",
        "com.acme.Method.Card",
        ">sensitive<",
    ]);
    for fact in declared.iter().map(String::as_str).chain(glossary) {
        assert!(page.replace('\'', "&#39;").contains(fact), "{fact}");
    }
}

#[test]
fn pages_and_graph_show_consumers_and_lineage_and_every_link_leads_somewhere() {
    let pages = site(&[orders(), billing()]);
    assert_eq!(
        Vec::from_iter(pages.keys()),
        ["index.html", REVENUE, ORDERS]
    );
    assert!(pages[ORDERS].contains("<td>invoicing<br>"));
    let link =
        |label, to| format!(r#"<dt>{label}</dt><dd class="declared"><div><a href="../../{to}">"#);
    assert!(pages[ORDERS].contains(&link("Feeds", REVENUE)));
    assert!(pages[REVENUE].contains(&link("Derived from", ORDERS)));

    let drawn = |class| {
        after(&pages["index.html"], "class=\"")
            .iter()
            .filter(|it| **it == class)
            .count()
    };
    assert_eq!(
        ["owner", "stream", "consumer", "reads", "lineage"].map(drawn),
        [2, 2, 1, 1, 1]
    );
    for (path, html) in &pages {
        for href in after(html, "href=\"")
            .into_iter()
            .filter(|it| !it.starts_with("https://"))
        {
            let is_there = match href.strip_prefix('#') {
                Some(id) => after(html, " id=\"").contains(&id),
                None if path == "index.html" => pages.contains_key(href),
                None => pages.contains_key(href.strip_prefix("../../").unwrap()),
            };
            assert!(is_there, "{href} in {path}");
        }
    }
    assert_eq!(site(&[billing(), orders(), billing()]), pages);
}

#[test]
fn a_product_that_no_catalog_lists_is_shown_as_such() {
    let pages = site(&[billing()]);
    assert!(
        pages[REVENUE]
            .contains("orders.lifecycle</code> <span class=\"quiet\">(not in these catalogs)")
    );
    assert!(
        pages["index.html"]
            .contains(r#"<g class="stream unlisted"><title>urn:esp:order-management:"#)
    );
}

#[test]
fn consumers_of_one_product_do_not_overlap() {
    let crowd = edited(&billing(), |json| {
        let named = |number| {
            let mut consumer = json["consumers"][0].clone();
            consumer["name"] = json!(format!("c{number}"));
            consumer
        };
        json["consumers"] = (0..9).map(named).collect();
    });
    let index = &site(&[orders(), crowd])["index.html"];
    let mut edges: Vec<u32> = after(index, r#"<rect x="738" y=""#)
        .iter()
        .map(|it| it.parse().unwrap())
        .collect();
    edges.push(after(index, r#"viewBox="0 0 1040 "#)[0].parse().unwrap());
    assert_eq!(edges.len(), 10);
    assert!(
        edges.windows(2).all(|pair| pair[0] + 42 < pair[1]),
        "{edges:?}"
    );
}

#[test]
fn declared_text_stays_text() {
    const HOSTILE: &str = r#""></title></style><script>alert(1)</script>"#;
    let hostile = edited(&billing(), |json| {
        let product = "/products/0";
        let mut places = [
            "meaning",
            "ordered_by",
            "derivation/from/0/source",
            "derivation/transformation",
            "derivation/processing_version",
            "derivation/quality",
            "events/0/meaning",
            "events/0/key",
        ]
        .map(|place| format!("{product}/{place}"))
        .to_vec();
        places.extend(
            [
                "/context/team",
                "/context/contact",
                "/consumers/0/name",
                "/consumers/0/purpose",
            ]
            .map(Into::into),
        );
        places
            .iter()
            .for_each(|place| *json.pointer_mut(place).unwrap() = HOSTILE.into());
        let product = &mut json["products"][0];
        product["references"] = json!([
            "javascript:alert(1)",
            "//example.com",
            "https://example.com/\"onclick=\"x"
        ]);
        (product["guidance"], product["deprecated"]) = (HOSTILE.into(), HOSTILE.into());
        let field = &mut product["events"][0]["schema"]["fields"][0];
        (field["doc"], field["unit"], field["default"]) =
            (HOSTILE.into(), HOSTILE.into(), HOSTILE.into());
    });
    let pages = site(&[hostile]);
    for html in pages.values() {
        assert!(html.contains("&lt;script&gt;") && !html.contains("<script"));
    }
    assert_eq!(
        after(&pages[REVENUE], "href=\""),
        [
            "../../index.html",
            "https://example.com/&quot;onclick=&quot;x"
        ]
    );
}

#[test]
fn only_its_own_pages_are_replaced_or_removed() {
    let folder = tempfile::tempdir().unwrap();
    let at = |path| folder.path().join(path);
    write_site(&[orders(), billing()], &folder).unwrap();
    fs::write(at("products/billing/notes.html"), "mine").unwrap();
    fs::copy(at(REVENUE), at("products/billing/copy.html")).unwrap();

    write_site(&[orders()], &folder).unwrap();
    assert!(at(ORDERS).exists() && !at(REVENUE).exists());
    assert!(
        at("products/billing/notes.html").exists() && at("products/billing/copy.html").exists()
    );

    fs::write(at("index.html"), "mine").unwrap();
    let error = write_site(&[billing()], &folder).unwrap_err().to_string();
    assert!(
        error.starts_with("esp did not write") && error.contains("index.html"),
        "{error}"
    );
    assert_eq!(fs::read_to_string(at("index.html")).unwrap(), "mine");
    assert!(at(ORDERS).exists() && !at(REVENUE).exists());
}
