//! The archive's schemas: storing them, and serving them as a registry.

use std::collections::BTreeMap;

use async_trait::async_trait;
use esp_core::registry::{Registration, Schema, SchemaId, SchemaLimits, SchemaRegistry};
use esp_core::{Error, ErrorKind};
use sha2::{Digest, Sha256};

use super::Archive;
use crate::store::database::{Database, Sql, sql};

/// What every `dataschema` that holds a fingerprint starts with.
pub(super) use esp_core::__private::{SCHEMA_URN as URN, schema_urn as urn};

impl<Db: Database> Archive<Db> {
    /// The schemas of the archived events, as a registry that takes no new ones. A
    /// [`Deployment`](esp_core::Deployment) with it reads the archive when the real one is gone.
    pub fn schemas(&self) -> impl SchemaRegistry + use<Db> {
        Schemas(self.clone())
    }
}

pub(super) fn digest(definition: &str) -> Vec<u8> {
    Sha256::digest(definition).to_vec()
}

/// The schemas of a batch, with their digests. They are sorted, so two batches cannot deadlock.
#[derive(Default)]
pub(super) struct Written<'a>(BTreeMap<&'a str, (Vec<u8>, String)>);

impl<'a> Written<'a> {
    /// Gives the digest by which an entry names it.
    pub(super) fn add(&mut self, schema: &'a Schema) -> Vec<u8> {
        let known = self.0.entry(schema.json());
        let (digest, _) = known.or_insert_with(|| (digest(schema.json()), urn(schema)));
        digest.clone()
    }

    pub(super) async fn store<Db: Database>(&self, conn: &mut Db::Connection) -> Result<(), Error> {
        const INSERT: Sql = sql!(
            "INSERT INTO esp_archive_schemas (digest, fingerprint, definition) VALUES ($1, $2, $3)"
            "ON CONFLICT DO NOTHING"
        );
        for (definition, (digest, urn)) in &self.0 {
            let args = [digest[..].into(), urn.as_str().into(), (*definition).into()];
            INSERT.run::<Db>(conn, &args).await?;
        }
        Ok(())
    }
}

/// It was within its reader's limits when it was archived, and its full form may be longer.
pub(super) fn parse(definition: &str) -> Result<Schema, Error> {
    let limits = SchemaLimits::default().with_max_schema_bytes(usize::MAX);
    Schema::parse(definition, &[], &limits).map_err(|error| {
        let message = "an archived schema is damaged: run `esp archive verify`";
        Error::new(ErrorKind::Invalid, message).caused_by(error)
    })
}

fn read_only() -> Error {
    let message = "an archive registers no schemas: give a producer the real registry";
    Error::new(ErrorKind::Config, message)
}

/// The very text that one event was written with, and so with its marks of what is sensitive.
pub(super) struct Pinned(pub(super) Schema);

#[async_trait]
impl SchemaRegistry for Pinned {
    async fn register(&self, _: &Registration<'_>) -> Result<u32, Error> {
        Err(read_only())
    }

    async fn schema(&self, _: SchemaId, _: &SchemaLimits) -> Result<Schema, Error> {
        Ok(self.0.clone())
    }
}

pub(super) struct Schemas<Db: Database>(pub(super) Archive<Db>);

#[async_trait]
impl<Db: Database> SchemaRegistry for Schemas<Db> {
    async fn register(&self, _: &Registration<'_>) -> Result<u32, Error> {
        Err(read_only())
    }

    /// Only for records with no fingerprint. Their ids may have come from several registries.
    async fn schema(&self, id: SchemaId, _: &SchemaLimits) -> Result<Schema, Error> {
        const BY_ID: Sql = sql!(
            "SELECT min(definition) FROM esp_archive_schemas s WHERE EXISTS"
            "(SELECT 1 FROM esp_archive WHERE schema_id = $1 AND schema_digest = s.digest)"
            "GROUP BY fingerprint LIMIT 2"
        );
        let id = id.to_string();
        let args = [id.as_str().into()];
        let found = BY_ID.list(&self.0.pool, &args, |mut row| row.get::<String>());
        let (kind, count) = match &found.await?[..] {
            [definition] => return parse(definition),
            [] => (ErrorKind::NotFound, "no schema"),
            _ => (ErrorKind::Invalid, "several schemas"),
        };
        let message = format!("the archive has {count} under the id {id}");
        Err(Error::new(kind, message))
    }

    async fn fingerprinted(&self, urn: &str) -> Result<Option<Schema>, Error> {
        const BY_FINGERPRINT: Sql = sql!(
            "SELECT definition FROM esp_archive_schemas WHERE fingerprint = $1 ORDER BY digest LIMIT 1"
        );
        if urn.contains('\0') {
            return Ok(None);
        }
        let args = [urn.into()];
        let found =
            BY_FINGERPRINT.list(&self.0.pool, &args, |mut row| parse(&row.get::<String>()?));
        Ok(found.await?.pop())
    }
}
