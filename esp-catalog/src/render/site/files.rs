//! Putting pages in a folder that may hold other people's files.

use std::fs::{self, File};
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use esp_core::{Error, ErrorKind};

use super::page::{PRODUCTS, Page, signature};

/// A signature lies within this many bytes of a page's start.
const HEAD_BYTES: u64 = 1024;

pub(super) fn write(pages: &[Page], folder: &Path) -> Result<Vec<PathBuf>, Error> {
    let mut paths = pages.iter().map(|page| &page.path);
    let is_there = |path: &str| folder.join(path).symlink_metadata().is_ok();
    if let Some(path) = paths.find(|path| is_there(path) && !is_ours(folder, path)) {
        let file = folder.join(path);
        let message = format!(
            "esp did not write {}: move it, or choose another folder",
            file.display()
        );
        return Err(Error::new(ErrorKind::Config, message));
    }
    for path in product_files(folder) {
        if pages.iter().all(|page| page.path != path) && is_ours(folder, &path) {
            let file = folder.join(path);
            fs::remove_file(&file).map_err(failed("remove", &file))?;
        }
    }
    let write = |page: &Page| {
        let file = folder.join(&page.path);
        let made = file.parent().map_or(Ok(()), fs::create_dir_all);
        made.and_then(|()| fs::write(&file, &page.html))
            .map_err(failed("write", &file))?;
        Ok(file)
    };
    pages.iter().map(write).collect()
}

fn is_ours(folder: &Path, path: &str) -> bool {
    let (file, mut head) = (folder.join(path), Vec::new());
    file.symlink_metadata().is_ok_and(|it| it.is_file())
        && File::open(file)
            .and_then(|it| it.take(HEAD_BYTES).read_to_end(&mut head))
            .is_ok()
        && String::from_utf8_lossy(&head).contains(&signature(path).into_string())
}

/// Whatever lies where a product's page could.
fn product_files(folder: &Path) -> Vec<String> {
    let inside = |path: &str| {
        let entries = fs::read_dir(folder.join(path))
            .into_iter()
            .flatten()
            .flatten();
        let names = entries.filter_map(|entry| entry.file_name().into_string().ok());
        names
            .map(|name| format!("{path}/{name}"))
            .collect::<Vec<_>>()
    };
    inside(PRODUCTS)
        .iter()
        .flat_map(|owner| inside(owner))
        .collect()
}

fn failed(verb: &str, file: &Path) -> impl FnOnce(io::Error) -> Error {
    let message = format!("cannot {verb} {}", file.display());
    |cause| Error::new(ErrorKind::Config, message).caused_by(cause)
}
