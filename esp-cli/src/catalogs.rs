//! Reading the catalogs that a command was given.

use std::path::PathBuf;

use esp_catalog::Catalog;
use esp_core::Error;

pub(crate) fn read_catalogs(files: &[PathBuf]) -> Result<Vec<Catalog>, Error> {
    files.iter().map(Catalog::read).collect()
}
