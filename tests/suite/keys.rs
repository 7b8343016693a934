//! A keyring that a test can change while it is in use.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use async_trait::async_trait;
use esp_core::signing::{Key, KeySource, Keyring, PrivateKey, Signer};
use esp_core::{ActorKind, Error};

#[derive(Clone, Default)]
pub struct Keys(Arc<Mutex<Vec<Key>>>);

impl Keys {
    /// It sees every change at once.
    pub fn keyring(&self) -> Keyring {
        Keyring::new(self.clone()).refresh_interval(Duration::ZERO)
    }

    /// Makes a key and lists it.
    pub fn issue(
        &self,
        principal: &str,
        context: &str,
        kinds: impl IntoIterator<Item = ActorKind>,
    ) -> PrivateKey {
        let key = PrivateKey::generate_ed25519().unwrap();
        self.0.lock().unwrap().push(Key::new(
            key.public_key().clone(),
            principal,
            context,
            kinds,
        ));
        key
    }

    /// Leaves a principal's keys out, until the result is called.
    pub fn withhold(&self, principal: &str) -> impl FnOnce() {
        let mut keys = self.0.lock().unwrap();
        let withheld = Vec::from_iter(keys.extract_if(.., |key| key.principal() == principal));
        || self.0.lock().unwrap().extend(withheld)
    }

    /// Changes every key of a principal.
    pub fn change(&self, principal: &str, change: fn(Key) -> Key) {
        for key in self
            .0
            .lock()
            .unwrap()
            .iter_mut()
            .filter(|key| key.principal() == principal)
        {
            *key = change(key.clone());
        }
    }
}

#[async_trait]
impl KeySource for Keys {
    async fn load(&self) -> Result<Vec<Key>, Error> {
        Ok(self.0.lock().unwrap().clone())
    }
}
