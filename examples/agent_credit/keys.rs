//! Who may sign what. A real service reads its own key and the keyring from files.

use esp_core::ActorKind::{AiAgent, Human, Service};
use esp_core::Error;
use esp_core::signing::{Key, Keyring, PrivateKey, Signer};

/// Each party's private key.
pub(crate) struct Keys {
    pub(crate) agent: PrivateKey,
    pub(crate) risk: PrivateKey,
    pub(crate) billing: PrivateKey,
}

impl Keys {
    pub(crate) fn generate() -> Result<Self, Error> {
        Ok(Self {
            agent: PrivateKey::generate_ed25519()?,
            risk: PrivateKey::generate_ed25519()?,
            billing: PrivateKey::generate_ed25519()?,
        })
    }

    /// Binds each key to a principal, a context and the actors for whom it speaks. So the agent
    /// cannot pass as a person, and the risk service can sign for a credit officer.
    pub(crate) fn keyring(&self) -> Keyring {
        let [agent, risk, billing] =
            [&self.agent, &self.risk, &self.billing].map(|key| key.public_key().clone());
        Keyring::new(vec![
            Key::new(agent, "support-agent", "support", [AiAgent]),
            Key::new(risk, "risk-service", "risk", [Service, Human]),
            Key::new(billing, "billing-service", "billing", [Service]),
        ])
    }
}
