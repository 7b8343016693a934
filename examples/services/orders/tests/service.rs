//! Keeps the committed catalog current.

use esp_catalog::Catalog;
use esp_core::{Deployment, Error};
use orders::events::{OrderManagement, producer};

#[test]
fn the_catalog_is_current() -> Result<(), Error> {
    Catalog::of::<OrderManagement>("orders", &[&producer(&Deployment::new())])?
        .check_committed("catalog.json")
}
