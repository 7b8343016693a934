//! Standing in for the owners of events: their registry, their keys and their producers.
//!
//! The schemas and the stand-ins' keys are the process's, so that a record which was made outside
//! any sandbox is good in all of them. There are only as many as the program has types and contexts.

use std::collections::BTreeMap;
use std::sync::{Arc, LazyLock, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use async_trait::async_trait;
use esp_core::class::Authored;
use esp_core::registry::{Registration, Schema, SchemaId, SchemaLimits, SchemaRegistry};
use esp_core::signing::{Key, KeySource, Keyring, PrivateKey, Signer};
use esp_core::{Actor, ActorKind, Deployment, Draft, Error, ErrorKind, Event, Producer, Product};
use futures_util::FutureExt;

static SCHEMAS: Mutex<Vec<Schema>> = Mutex::new(Vec::new());
static STAND_INS: LazyLock<Keys> = LazyLock::new(Keys::default);

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// For work that needs only what is in this file, and so never waits.
pub(crate) fn at_once<T>(work: impl Future<Output = Result<T, Error>>) -> Result<T, Error> {
    let waited = || {
        Error::new(
            ErrorKind::Unavailable,
            "the sandbox's keyring is in use: try again",
        )
    };
    work.now_or_never().ok_or_else(waited)?
}

pub(crate) fn deployment(keys: &Keys) -> Deployment {
    Deployment::new().registry(Schemas).keyring(keys.keyring())
}

pub(crate) fn draft<E: Event<Class: Authored>>(
    deployment: &Deployment,
    event: &E,
) -> Result<Draft<E>, Error> {
    let owner = E::CONTRACT.product().owner();
    let principal = format!("stand-in-for-{}", owner.name());
    let key = STAND_INS.issue(&principal, owner.name())?;
    let deployment = deployment.clone().keyring(STAND_INS.keyring());
    let producer =
        Producer::<<E::Product as Product>::Owner>::builder(&deployment, Actor::service(principal));
    let producer = at_once(producer.signer(key).stands_in_for::<E>().start())?;
    Ok(producer.draft(event).with_stand_in_lineage())
}

/// A private key in PEM, and its entry in the keyring.
type Issued = (String, Key);

/// By principal and context.
#[derive(Clone, Default)]
pub(crate) struct Keys(Arc<Mutex<BTreeMap<(String, String), Issued>>>);

impl Keys {
    /// It sees each new key at once.
    fn keyring(&self) -> Keyring {
        Keyring::new(self.clone()).refresh_interval(Duration::ZERO)
    }

    pub(super) fn issue(&self, principal: &str, context: &str) -> Result<PrivateKey, Error> {
        use ActorKind::{AiAgent, Human, Service, Workflow};
        let (mut keys, holder) = (lock(&self.0), (principal.to_owned(), context.to_owned()));
        if let Some((pem, _)) = keys.get(&holder) {
            return PrivateKey::from_pem(pem);
        }
        let private = PrivateKey::generate_ed25519()?;
        let public = private.public_key().clone();
        let key = Key::new(
            public,
            principal,
            context,
            [Human, Service, Workflow, AiAgent],
        );
        keys.insert(holder, (private.to_pem().to_string(), key));
        Ok(private)
    }

    fn listed(&self) -> Vec<Key> {
        lock(&self.0).values().map(|(_, key)| key.clone()).collect()
    }
}

#[async_trait]
impl KeySource for Keys {
    async fn load(&self) -> Result<Vec<Key>, Error> {
        Ok([self.listed(), STAND_INS.listed()].concat())
    }
}

/// It takes any schema, and judges no change.
struct Schemas;

#[async_trait]
impl SchemaRegistry for Schemas {
    async fn register(&self, registration: &Registration<'_>) -> Result<u32, Error> {
        let (mut schemas, schema) = (lock(&SCHEMAS), registration.schema());
        let known = schemas.iter().position(|it| it.json() == schema.json());
        Ok(known.unwrap_or_else(|| {
            schemas.push(schema.clone());
            schemas.len() - 1
        }) as u32)
    }

    async fn schema(&self, id: SchemaId, _: &SchemaLimits) -> Result<Schema, Error> {
        let found = match id {
            SchemaId::Number(number) => lock(&SCHEMAS).get(number as usize).cloned(),
            _ => None,
        };
        found.ok_or_else(|| Error::new(ErrorKind::NotFound, format!("there is no schema {id}")))
    }
}
