//! `esp keygen`.

use std::fs::{self, OpenOptions};
use std::io::Write;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use clap::{Args, ValueEnum};
use esp_core::signing::{PrivateKey, Signer};
use serde_json::json;

use crate::output::{Output, Verdict};

const EXAMPLES: &str = "\
Examples:
  esp keygen billing-2026
  esp keygen risk --algorithm p256

It overwrites nothing, and never prints the private key.";

/// Make a signing key
#[derive(Args)]
#[command(after_help = EXAMPLES)]
pub(crate) struct Keygen {
    /// Writes NAME.pem, which only you can read, and NAME.pub.pem for the keyring
    #[arg(default_value = "signing")]
    name: String,
    /// The kind of key
    #[arg(long, default_value = "ed25519")]
    algorithm: Algorithm,
}

#[derive(Clone, Copy, ValueEnum)]
enum Algorithm {
    Ed25519,
    P256,
}

impl Keygen {
    pub(super) fn run(self, output: Output) -> Result<Verdict> {
        let key = match self.algorithm {
            Algorithm::Ed25519 => PrivateKey::generate_ed25519()?,
            Algorithm::P256 => PrivateKey::generate_p256()?,
        };
        let stem = self.name.strip_suffix(".pem").unwrap_or(&self.name);
        let is_named = !stem.is_empty() && !stem.ends_with(std::path::is_separator);
        ensure!(
            is_named,
            "the key needs a name, as in `esp keygen keys/billing`"
        );
        let [private, public] =
            ["pem", "pub.pem"].map(|end| PathBuf::from(format!("{stem}.{end}")));
        create(&private, &key.to_pem(), 0o600)?;
        // Left behind, half a pair would make the next try fail too.
        create(&public, &key.public_key().to_pem(), 0o644)
            .inspect_err(|_| drop(fs::remove_file(&private)))?;

        let id = key.public_key().id();
        let text = format!(
            "Made key {id}.\nKeep {private:?} secret, and list {public:?} in the keyring's manifest."
        );
        output.report(
            &json!({ "id": id, "private_key": private, "public_key": public }),
            text,
        )?;
        Ok(Verdict::Clean)
    }
}

#[cfg_attr(not(unix), expect(unused_variables))]
fn create(path: &Path, text: &str, mode: u32) -> Result<()> {
    let mut options = OpenOptions::new();
    #[cfg(unix)]
    std::os::unix::fs::OpenOptionsExt::mode(&mut options, mode);
    let file = options.write(true).create_new(true).open(path);
    let written = file.and_then(|mut file| file.write_all(text.as_bytes()).and(file.sync_all()));
    written.with_context(|| format!("cannot create {}", path.display()))
}
