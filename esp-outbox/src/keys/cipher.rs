//! AES-256-GCM with a random nonce, for values and for the keys that encrypt them.

use aes_gcm::aead::{Aead, Generate, Payload};
use aes_gcm::{Aes256Gcm, KeyInit};
use esp_core::{Error, ErrorKind};
use zeroize::Zeroizing;

const NONCE_BYTES: usize = 12;

pub(super) struct Secret(pub(super) Zeroizing<[u8; 32]>);

pub(super) fn random<const N: usize>() -> Result<[u8; N], Error> {
    let failed = |cause| {
        Error::new(
            ErrorKind::Unavailable,
            format!("the system gives no random numbers: {cause}"),
        )
    };
    <[u8; N]>::try_generate().map_err(failed)
}

impl Secret {
    pub(super) fn generate() -> Result<Self, Error> {
        Ok(Self(Zeroizing::new(random()?)))
    }

    fn cipher(&self) -> Aes256Gcm {
        Aes256Gcm::new((&*self.0).into())
    }

    /// Gives the nonce, the ciphertext and the tag. They open only with the same `aad`.
    pub(super) fn seal(&self, msg: &[u8], aad: &[u8]) -> Result<Vec<u8>, Error> {
        let nonce = random::<NONCE_BYTES>()?;
        let sealed = self.cipher().encrypt(&nonce.into(), Payload { msg, aad });
        let sealed = sealed
            .map_err(|_| Error::new(ErrorKind::Invalid, "the value is too long to encrypt"))?;
        Ok([&nonce[..], &sealed].concat())
    }

    pub(super) fn open(&self, sealed: &[u8], aad: &[u8]) -> Option<Zeroizing<Vec<u8>>> {
        let (nonce, msg) = sealed.split_first_chunk::<NONCE_BYTES>()?;
        self.cipher()
            .decrypt(nonce.into(), Payload { msg, aad })
            .ok()
            .map(Zeroizing::new)
    }
}
