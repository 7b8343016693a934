//! Keys by which another system can tell a repeated call.

use sha2::{Digest, Sha256};

/// A UUID that depends on `parts` alone. Other systems store it, so it must never change.
pub(crate) fn idempotency_key(parts: &[&str]) -> String {
    let mut digest = Sha256::new();
    for part in parts {
        digest.update((part.len() as u64).to_be_bytes());
        digest.update(part);
    }
    let bytes = digest.finalize().first_chunk().copied().unwrap_or_default();
    uuid::Builder::from_custom_bytes(bytes)
        .into_uuid()
        .to_string()
}
