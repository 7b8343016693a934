//! Finding a writer's schema, where an id may mean something else in each registry.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use esp_avro::Schema;

use super::Unopened;
use crate::registry::{Registration, SchemaId, SchemaRegistry};
use crate::timeout::with_timeout;
use crate::wire::{Attribute, CloudEvent, Reason, Refusal, framing};
use crate::{Error, ErrorKind, Limits};

/// A deployment's registry, and its fallbacks.
pub(crate) struct Registries {
    own: Arc<dyn SchemaRegistry>,
    fallbacks: Vec<Arc<dyn SchemaRegistry>>,
    /// What the fallbacks gave, by fingerprint. A registry does not remember what it lacks, so its
    /// own would be asked again for each record.
    borrowed: Mutex<HashMap<String, Schema>>,
}

const REGISTRY: &str = "the schema registry";

/// Far more than one topic has schemas.
const MAX_BORROWED: usize = 256;

impl Registries {
    pub(crate) fn new(
        own: Arc<dyn SchemaRegistry>,
        fallbacks: Vec<Arc<dyn SchemaRegistry>>,
    ) -> Self {
        Self {
            own,
            fallbacks,
            borrowed: Mutex::default(),
        }
    }

    fn borrowed(&self) -> MutexGuard<'_, HashMap<String, Schema>> {
        self.borrowed.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Registers it with the deployment's own registry.
    pub(crate) async fn register(
        &self,
        entry: &Registration<'_>,
        limits: &Limits,
    ) -> Result<u32, Error> {
        with_timeout(limits.registry_timeout, REGISTRY, self.own.register(entry)).await
    }

    /// Without a fingerprint, only the deployment's own registry can say what an id means.
    pub(super) async fn writer(
        &self,
        id: SchemaId,
        fingerprint: Option<&str>,
        limits: &Limits,
    ) -> Result<Schema, Unopened> {
        if let Some(schema) = fingerprint.and_then(|urn| self.borrowed().get(urn).cloned()) {
            return Ok(schema);
        }
        let (mut failure, urn) = match (
            look_up(&*self.own, id, fingerprint, limits).await,
            fingerprint,
        ) {
            (Err(failure), Some(urn)) => (failure, urn),
            (settled, _) => return settled,
        };
        for registry in &self.fallbacks {
            match look_up(&**registry, id, fingerprint, limits).await {
                Ok(schema) => {
                    let mut borrowed = self.borrowed();
                    if borrowed.len() >= MAX_BORROWED {
                        borrowed.clear();
                    }
                    borrowed.insert(urn.into(), schema.clone());
                    return Ok(schema);
                }
                Err(other) if hope(&other) > hope(&failure) => failure = other,
                Err(_) => {}
            }
        }
        Err(failure)
    }
}

/// What may yet turn out well comes before what is final.
fn hope(failure: &Unopened) -> u8 {
    match failure {
        Unopened::Unavailable(_) => 2,
        Unopened::Missing(_) => 1,
        _ => 0,
    }
}

/// The `dataschema` of an event, if that is a fingerprint.
#[inline]
pub(crate) fn fingerprint<'a>(event: &'a CloudEvent<'_>) -> Option<&'a str> {
    (event.get(Attribute::DataSchema)).filter(|urn| urn.starts_with(framing::SCHEMA_URN))
}

/// Asks one registry, and refuses an answer that does not have the `fingerprint`.
pub(crate) async fn look_up(
    registry: &dyn SchemaRegistry,
    id: SchemaId,
    fingerprint: Option<&str>,
    limits: &Limits,
) -> Result<Schema, Unopened> {
    let found = async {
        if let Some(urn) = fingerprint
            && let Some(schema) = registry.fingerprinted(urn).await?
        {
            return Ok(schema);
        }
        registry.schema(id, limits.avro()).await
    };
    let found = with_timeout(limits.registry_timeout, REGISTRY, found);
    let schema = found.await.map_err(|error| no_schema(id, error))?;
    if fingerprint.is_some_and(|urn| urn != framing::schema_urn(&schema)) {
        let detail = "its schema id leads to another schema than its `dataschema` names; \
                      if it was written with another registry, see `Deployment::fallback_registry`";
        return Err(Refusal::new(Reason::WrongSchema, detail).into());
    }
    Ok(schema)
}

fn no_schema(id: SchemaId, error: Error) -> Unopened {
    match error.kind() {
        ErrorKind::NotFound => {
            let detail = format!("the registry has no schema {id}");
            Unopened::Missing(Refusal::new(Reason::UnknownSchema, detail))
        }
        ErrorKind::Invalid => Refusal::new(Reason::WrongSchema, format!("{error:#}")).into(),
        _ => Unopened::Unavailable(error),
    }
}
