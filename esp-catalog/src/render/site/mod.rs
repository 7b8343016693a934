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

use crate::Catalog;
use crate::estate::{Estate, Reader};

/// Writes the site of these catalogs into `folder`, and gives its files, the index first.
///
/// Pages that an earlier call wrote for products which have gone are removed. No other file is
/// removed or replaced.
///
/// A product's page is `products/<owner>/<product>.html`. Pages have no scripts, and link only to `http` and `https`
/// addresses. A product that no catalog lists is drawn with the foreign topics.
///
/// # Errors
///
/// If somebody else's file is in a page's place, before anything is written; or if writing fails.
pub fn write_site(catalogs: &[Catalog], folder: impl AsRef<Path>) -> Result<Vec<PathBuf>, Error> {
    let mut estate = Estate::of(catalogs);
    // The order of the files must not show, and an old catalog of a service draws nothing twice.
    estate.readers.sort_by_key(place);
    estate.readers.dedup_by_key(|reader| place(reader));
    let mut pages = vec![index::page(&estate)];
    for stream in estate.streams.values() {
        pages.push(product::page(&estate, stream)?);
    }
    files::write(&pages, folder.as_ref())
}

fn place<'a>(reader: &Reader<'a>) -> [&'a str; 3] {
    [&reader.context.name, reader.service, &reader.consumer.name]
}
