//! Keeps the generated types and the committed catalog current.

use std::{env, fs};

use esp_catalog::Catalog;
use esp_catalog::render::RustSource;
use esp_core::{Deployment, Error};
use esp_outbox::Outbox;

/// In a repository of your own, have CI run `esp codegen` and then `git diff --exit-code`.
#[test]
fn the_generated_types_are_current() {
    let theirs = Catalog::read("../orders/catalog.json").unwrap();
    let source = RustSource::from_catalogs(&[theirs], &[]).unwrap();
    if env::var_os("ESP_UPDATE_GENERATED").is_some() {
        fs::write("src/orders.rs", source.text()).unwrap();
    }
    let committed = fs::read_to_string("src/orders.rs").unwrap();
    assert!(
        committed.lines().eq(source.text().lines()),
        "in billing's folder, run: esp codegen ../orders/catalog.json --out src/orders.rs"
    );
}

#[test]
fn the_catalog_is_current() -> Result<(), Error> {
    let invoicing = billing::invoicing(&Outbox::detached(), &Deployment::new());
    Catalog::of::<billing::Billing>("billing", &[&invoicing])?.check_committed("catalog.json")
}
