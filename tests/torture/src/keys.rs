//! A signing key for each context, in the run's directory. Its principal has the context's name.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::Result;
use esp_core::ActorKind;
use esp_core::signing::{Key, Keyring, PrivateKey, Signer};

const CONTEXTS: [&str; 4] = ["bank", "billing", "risk", "treasury"];

fn file(directory: &Path, context: &str) -> PathBuf {
    directory.join(context).with_extension("pem")
}

pub(crate) fn generate(directory: &Path) -> Result<()> {
    for context in CONTEXTS {
        let pem = PrivateKey::generate_ed25519()?.to_pem();
        fs::write(file(directory, context), pem.as_bytes())?;
    }
    Ok(())
}

pub(crate) fn private(directory: &Path, context: &str) -> Result<PrivateKey> {
    Ok(PrivateKey::from_pem(fs::read(file(directory, context))?)?)
}

pub(crate) fn keyring(directory: &Path) -> Result<Keyring> {
    let mut keys = Vec::new();
    for context in CONTEXTS {
        let public = private(directory, context)?.public_key().clone();
        keys.push(Key::new(public, context, context, [ActorKind::Service]));
    }
    Ok(Keyring::new(keys))
}
