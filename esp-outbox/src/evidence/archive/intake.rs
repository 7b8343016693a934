//! The projection that fills the archive.

use std::collections::{BTreeMap, HashSet};
use std::fmt;
use std::sync::Arc;

use esp_core::__private::{Verbatim, attributes, schema_id};
use esp_core::{Error, EventRef, Metadata, Product};

use super::entry::{Body, EVENT, Entry, write_sequence};
use super::store::{self, Addition};
use super::{acts, links, schemas};
use crate::consume::consumer::ConsumerBuilder;
use crate::consume::handler::{Handler, HandlerError, Projection};
use crate::store::database::{Database, Sql, sql};

/// Which of a product's events an archive keeps.
#[derive(Clone)]
pub struct Policy {
    accepts: Arc<dyn Fn(&Metadata) -> bool + Send + Sync>,
}

impl Policy {
    /// Every event.
    pub fn all() -> Self {
        Self::only(|_| true)
    }

    /// The events that `accepts` picks, and their revisions whether it picks those or not.
    pub fn only(accepts: impl Fn(&Metadata) -> bool + Send + Sync + 'static) -> Self {
        Self {
            accepts: Arc::new(accepts),
        }
    }
}

impl fmt::Debug for Policy {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Policy").finish_non_exhaustive()
    }
}

impl<Db: Database, S: Send + Sync + 'static> ConsumerBuilder<Db, S> {
    /// Keeps the events of product `P` that `policy` accepts in the [archive](crate::archive),
    /// whatever their types and classes. It needs no Rust type for them.
    ///
    /// A redelivery adds nothing. During a rollout, each major version's copy is an entry of its own.
    pub fn archive<P: Product>(self, policy: Policy) -> Self {
        self.project_batch::<Verbatim<P>>(Intake(policy))
    }
}

struct Intake(Policy);

impl<'a, P: Product, Db: Database, S: Sync> Handler<[Arc<Verbatim<P>>], Projection<'a, Db, S>>
    for Intake
{
    async fn handle(
        &self,
        events: &[Arc<Verbatim<P>>],
        mut cx: Projection<'a, Db, S>,
    ) -> Result<(), HandlerError> {
        Ok(self.keep::<P, Db>(cx.db(), events).await?)
    }
}

impl Intake {
    async fn keep<P: Product, Db: Database>(
        &self,
        conn: &mut Db::Connection,
        events: &[Arc<Verbatim<P>>],
    ) -> Result<(), Error> {
        let (mut additions, mut accepted) = (Vec::new(), HashSet::new());
        let (mut schemas, mut in_rollout) = (schemas::Written::default(), false);
        for event in events {
            if !(self.0.accepts)(event.metadata())
                && !revises_kept::<P, Db>(conn, event, &accepted).await?
            {
                continue;
            }
            let attributes = attributes(event.record()).unwrap_or_default();
            let schema_digest = event.schema().map(|schema| schemas.add(schema));
            in_rollout |= attributes.contains_key("espmajors");
            additions.push(addition(event, &attributes, schema_digest));
            accepted.insert(event.metadata().identity());
        }
        if additions.is_empty() {
            return Ok(());
        }
        if in_rollout {
            // Or this copy could slip in while the event's other copy is being erased.
            acts::advisory_lock::<Db>(conn).await?;
        }
        schemas.store::<Db>(conn).await?;
        store::add::<Db>(conn, additions).await.map(drop)
    }
}

/// To keep an event without its revisions would pass it off as still standing.
async fn revises_kept<P, Db: Database>(
    conn: &mut Db::Connection,
    event: &Verbatim<P>,
    accepted: &HashSet<&EventRef>,
) -> Result<bool, Error> {
    const KEPT: Sql = sql!(
        "SELECT 1 FROM esp_archive WHERE source = $1 AND event_id = $2 AND erased_by IS NULL LIMIT 1"
    );
    let Some(original) = links::original(event.metadata(), event.json()) else {
        return Ok(false);
    };
    // A proposal's retraction is on another topic, so it may arrive first.
    if original.source() != event.metadata().identity().source() || accepted.contains(&original) {
        return Ok(true);
    }
    let args = [original.source(), original.id()].map(Into::into);
    Ok(KEPT.row::<Db>(conn, &args).await?.is_some())
}

fn addition<P: Product>(
    event: &Verbatim<P>,
    attributes: &BTreeMap<String, String>,
    schema_digest: Option<Vec<u8>>,
) -> Addition {
    let (metadata, record, signer) = (
        event.metadata(),
        event.record(),
        event.metadata().signed_by(),
    );
    let verification = match signer {
        Some(_) => "verified",
        None if attributes.contains_key("dssematerial") => "unchecked",
        None => "unsigned",
    };
    let has_fingerprint =
        (attributes.get("dataschema")).is_some_and(|urn| urn.starts_with(schemas::URN));
    let needs_id = schema_digest.is_some() && !has_fingerprint;
    let entry = Entry {
        kind: Some(EVENT.into()),
        source: Some(metadata.identity().source().into()),
        event_id: Some(metadata.identity().id().into()),
        major: Some(metadata.version().major().into()),
        event_type: Some(metadata.event_type().into()),
        revised_type: metadata.revises().map(Into::into),
        class: Some(metadata.class().as_str().into()),
        classification: Some(metadata.classification().as_str().into()),
        verification: Some(verification.into()),
        recorded_at: Some(metadata.recorded_at()),
        topic: Some(P::CONTRACT.topic().into()),
        read_from: Some(record.topic().into()),
        record_partition: Some(event.position().partition().into()),
        record_offset: Some(event.position().offset()),
        schema_digest,
        schema_id: (schema_id(record).filter(|_| needs_id)).map(|id| id.to_string()),
        ..Entry::default()
    };
    let body = Body {
        subject: Some(metadata.subject().into()),
        sequence: write_sequence(metadata),
        occurred_at: Some(metadata.occurred_at()),
        signer: signer.map(|key| key.principal().into()),
        signer_key: signer.map(|key| key.id().into()),
        key: record.key().map(Into::into),
        headers: Some(record.headers().as_packed().into()),
        value: record.value().map(Into::into),
        ..Body::default()
    };
    Addition {
        entry,
        body: Some(body),
        links: links::of(metadata, event.json()),
    }
}
