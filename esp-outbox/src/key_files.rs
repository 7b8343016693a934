//! Trusted keys from a TOML manifest and PEM files.

use std::fmt;
use std::fs::{self, File};
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use async_trait::async_trait;
use esp_core::signing::{Key, KeySource, PublicKey};
use esp_core::{ActorKind, Error, ErrorKind};
use serde::Deserialize;
use toml::Spanned;

const MAX_MANIFEST_BYTES: u64 = 1024 * 1024;
const MAX_PEM_BYTES: u64 = 64 * 1024;

/// A [`KeySource`] that reads a manifest, and the public keys that it names, on every load.
///
/// ```toml
/// [[key]]
/// file = "billing-2026.pub.pem"   # relative to the manifest
/// principal = "billing-service"
/// context = "billing"
/// actors = ["service", "human"]   # also "workflow" and "ai-agent"
/// status = "retired"              # or "compromised"; "active" if left out
/// ```
///
/// Any fault fails the whole load, with the file and the line, so that a typo cannot leave a
/// compromised key trusted. A manifest may take 1 MiB, and a key file 64 KiB.
#[derive(Debug, Clone)]
pub struct KeyFiles {
    manifest: PathBuf,
}

impl KeyFiles {
    /// The keys listed in the manifest at `path`, which is not read yet.
    pub fn new(path: impl Into<PathBuf>) -> Self {
        Self {
            manifest: path.into(),
        }
    }
}

#[async_trait]
impl KeySource for KeyFiles {
    async fn load(&self) -> Result<Vec<Key>, Error> {
        let path = self.manifest.clone();
        let loading = tokio::task::spawn_blocking(move || load(&path));
        loading.await.map_err(|cause| {
            Error::new(
                ErrorKind::Unavailable,
                "reading the key files was cut short",
            )
            .caused_by(cause)
        })?
    }
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Manifest {
    #[serde(default)]
    key: Vec<Entry>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Entry {
    file: Spanned<PathBuf>,
    principal: String,
    context: String,
    actors: Spanned<Vec<Spanned<String>>>,
    status: Option<Status>,
}

#[derive(Deserialize)]
#[serde(rename_all = "lowercase")]
enum Status {
    Active,
    Retired,
    Compromised,
}

/// A manifest's bytes and where they came from, to say where a fault is.
struct Source<'a> {
    path: &'a Path,
    bytes: &'a [u8],
}

fn load(path: &Path) -> Result<Vec<Key>, Error> {
    let bytes = read(path, MAX_MANIFEST_BYTES).map_err(|error| error.during(path.display()))?;
    let source = Source {
        path,
        bytes: &bytes,
    };
    let entries = source.entries()?.into_iter();
    entries.map(|entry| source.key(entry)).collect()
}

impl Source<'_> {
    fn entries(&self) -> Result<Vec<Entry>, Error> {
        let text = str::from_utf8(self.bytes).map_err(|error| {
            self.fault(
                error.valid_up_to(),
                "this is not UTF-8: save the file as UTF-8",
            )
        })?;
        // The parser's full message quotes the line, and this may be a secret's file by mistake.
        let manifest: Manifest = toml::from_str(text).map_err(|error| {
            self.fault(error.span().map_or(0, |span| span.start), error.message())
        })?;
        // A file is empty for a moment while it is rewritten, and that must not refuse events.
        if manifest.key.is_empty() {
            return Err(self.fault(0, "the manifest has no `[[key]]`"));
        }
        Ok(manifest.key)
    }

    fn key(&self, entry: Entry) -> Result<Key, Error> {
        let actors = entry.actors.get_ref();
        if actors.is_empty() {
            return Err(self.fault(entry.actors.span().start, "`actors` is empty"));
        }
        let kinds = actors.iter().map(|label| self.actor_kind(label));
        let kinds = kinds.collect::<Result<Vec<_>, _>>()?;
        let public_key = self.public_key(&entry.file)?;
        let key = Key::new(public_key, entry.principal, entry.context, kinds);
        Ok(match entry.status {
            None | Some(Status::Active) => key,
            Some(Status::Retired) => key.retired(),
            Some(Status::Compromised) => key.compromised(),
        })
    }

    fn actor_kind(&self, label: &Spanned<String>) -> Result<ActorKind, Error> {
        ActorKind::from_label(label.get_ref()).ok_or_else(|| {
            let message = format!(
                "unknown actor kind {:?}, expected `human`, `service`, `workflow` or `ai-agent`",
                label.get_ref()
            );
            self.fault(label.span().start, message)
        })
    }

    fn public_key(&self, file: &Spanned<PathBuf>) -> Result<PublicKey, Error> {
        let folder = self.path.parent().unwrap_or(self.path);
        let path = folder.join(file.get_ref());
        let key = read(&path, MAX_PEM_BYTES).and_then(PublicKey::from_pem);
        key.map_err(|error| {
            error
                .during(path.display())
                .during(self.line(file.span().start))
        })
    }

    fn fault(&self, offset: usize, message: impl Into<String>) -> Error {
        Error::new(ErrorKind::Config, message).during(self.line(offset))
    }

    fn line(&self, offset: usize) -> impl fmt::Display {
        let breaks = self
            .bytes
            .iter()
            .take(offset)
            .filter(|&&byte| byte == b'\n');
        format!("{}:{}", self.path.display(), breaks.count() + 1)
    }
}

fn read(path: &Path, limit: u64) -> Result<Vec<u8>, Error> {
    // Opening a pipe could block for ever.
    if !fs::metadata(path).map_err(unreadable)?.is_file() {
        return Err(Error::new(ErrorKind::Config, "this is not a regular file"));
    }
    let mut bytes = Vec::new();
    let mut file = File::open(path).map_err(unreadable)?.take(limit + 1);
    file.read_to_end(&mut bytes).map_err(unreadable)?;
    if file.limit() == 0 {
        let message = format!("the file is over the limit of {limit} bytes");
        return Err(Error::new(ErrorKind::Config, message));
    }
    Ok(bytes)
}

fn unreadable(cause: io::Error) -> Error {
    use io::ErrorKind::{InvalidInput, NotADirectory, NotFound, PermissionDenied};
    let kind = match cause.kind() {
        InvalidInput | NotADirectory | NotFound | PermissionDenied => ErrorKind::Config,
        _ => ErrorKind::Unavailable,
    };
    Error::new(kind, "cannot read the file").caused_by(cause)
}
