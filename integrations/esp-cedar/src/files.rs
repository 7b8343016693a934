//! Reading policies' files. It blocks.

use std::fs::{self, File};
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use sha2::{Digest, Sha256};

const MAX_BYTES: u64 = 1 << 20;
/// How the names end of the files that may lie beside policies.
const PASSED_OVER: [&str; 7] = [
    ".md",
    ".cedarschema",
    "~",
    "#",
    ".bak",
    ".orig",
    "codeowners",
];

#[derive(Clone, PartialEq)]
pub(crate) struct Source {
    pub(crate) path: PathBuf,
    pub(crate) text: String,
}

#[derive(Clone, PartialEq)]
pub(crate) struct Sources {
    pub(crate) files: Vec<Source>,
    /// What `sha256sum *.cedar | sha256sum` prints in their folder.
    pub(crate) digest: String,
}

impl Source {
    /// The file and the line of a byte of its text.
    pub(crate) fn place(&self, offset: usize) -> String {
        let line = self
            .text
            .bytes()
            .take(offset)
            .filter(|it| *it == b'\n')
            .count()
            + 1;
        format!("{}:{line}", self.path.display())
    }
}

/// Reads one file, or each `*.cedar` of a folder.
pub(crate) fn read(path: &Path) -> Result<Sources, String> {
    let at = |path: &Path, why: &dyn std::fmt::Display| format!("{}: {why}", path.display());
    let paths = if path.is_dir() {
        list(path).map_err(|why| at(path, &why))?
    } else {
        vec![path.into()]
    };
    let (mut files, mut digest, mut room) = (Vec::new(), Sha256::new(), MAX_BYTES);
    for path in paths {
        let bytes = read_at_most(&path, room).map_err(|why| at(&path, &why))?;
        room -= bytes.len() as u64;
        let (text, _, is_garbled) = encoding_rs::UTF_8.decode(&bytes);
        let source = Source {
            // Cedar takes no carriage return in a string.
            text: text.replace("\r\n", "\n"),
            path,
        };
        if is_garbled {
            let place = source.place(
                source
                    .text
                    .find(char::REPLACEMENT_CHARACTER)
                    .unwrap_or_default(),
            );
            return Err(format!("{place}: it is not UTF-8, so save it as that"));
        }
        let name = source.path.file_name().unwrap_or_default().display();
        digest.update(format!("{}  {name}\n", hex::encode(Sha256::digest(&bytes))));
        files.push(source);
    }
    Ok(Sources {
        files,
        digest: format!("sha256:{}", hex::encode(digest.finalize())),
    })
}

/// A `forbid` that was passed over would let things through, so an unknown file is an error.
fn list(folder: &Path) -> io::Result<Vec<PathBuf>> {
    let mut paths = Vec::new();
    for entry in fs::read_dir(folder)? {
        let path = entry?.path();
        let name = path
            .file_name()
            .unwrap_or_default()
            .to_string_lossy()
            .to_lowercase();
        match name {
            // Editors' files, and the innards of a Kubernetes volume.
            _ if name.starts_with('.') => {}
            _ if path.is_dir() => {
                return Err(io::Error::other(format!(
                    "it holds the folder {name:?}, and folders are not read"
                )));
            }
            _ if name.ends_with(".cedar") => paths.push(path),
            _ if PASSED_OVER.iter().any(|it| name.ends_with(it)) => {}
            _ => {
                return Err(io::Error::other(format!(
                    "{name:?} must end in `.cedar` if it has policies, and be moved if not"
                )));
            }
        }
    }
    paths.sort();
    match paths.is_empty() {
        true => Err(io::Error::other("it has no file that ends in `.cedar`")),
        false => Ok(paths),
    }
}

fn read_at_most(path: &Path, room: u64) -> io::Result<Vec<u8>> {
    // Opening a pipe would wait for ever.
    if !fs::metadata(path)?.is_file() {
        return Err(io::Error::other("it is not a file"));
    }
    let mut bytes = Vec::new();
    match File::open(path)?.take(room + 1).read_to_end(&mut bytes)? as u64 {
        // As a full disk leaves it.
        0 => Err(io::Error::other(
            "it is empty: delete it, or put a comment in it",
        )),
        size if size > room => Err(io::Error::other("the policies have over 1 MiB in all")),
        _ => Ok(bytes),
    }
}
