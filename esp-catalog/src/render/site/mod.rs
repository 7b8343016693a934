//! A static site: an index with one graph, and a page for each product.

mod files;
mod glossary;
mod graph;
mod index;
mod layout;
mod page;
mod product;

use std::path::{Path, PathBuf};

use esp_core::Error;

use super::landscape::Landscape;
use crate::Catalog;

/// Writes the site of these catalogs into `folder`, and gives its files, the index first.
///
/// Pages that an earlier call wrote for products which have gone are removed. No other file is
/// removed or replaced.
///
/// # Errors
///
/// If somebody else's file is in a page's place, before anything is written; or if writing fails.
pub fn write_site(catalogs: &[Catalog], folder: impl AsRef<Path>) -> Result<Vec<PathBuf>, Error> {
    let landscape = Landscape::of(catalogs);
    let mut pages = vec![index::page(&landscape)];
    for listing in landscape.products.values() {
        pages.push(product::page(&landscape, listing)?);
    }
    files::write(&pages, folder.as_ref())
}
