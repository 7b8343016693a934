//! The archive's schemas, as a registry.

use async_trait::async_trait;
use esp_core::registry::{Registration, Schema, SchemaId, SchemaLimits, SchemaRegistry};
use esp_core::{Error, ErrorKind};

use super::Archive;
use crate::database::{Database, Sql, sql};

/// What every `dataschema` that holds a fingerprint starts with.
pub(super) const URN: &str = "urn:esp:schema:sha256:";

pub(super) struct Schemas<Db: Database>(pub(super) Archive<Db>);

pub(super) fn urn(schema: &Schema) -> String {
    format!("{URN}{}", hex::encode(schema.fingerprint()))
}

/// It was within its reader's limits when it was archived, and its full form may be longer.
pub(super) fn parse(definition: &str) -> Result<Schema, Error> {
    let limits = SchemaLimits::default().with_max_schema_bytes(usize::MAX);
    Schema::parse(definition, &[], &limits).map_err(|error| {
        let message = "an archived schema is damaged: run `esp archive verify`";
        Error::new(ErrorKind::Invalid, message).caused_by(error)
    })
}

#[async_trait]
impl<Db: Database> SchemaRegistry for Schemas<Db> {
    async fn register(&self, _: &Registration<'_>) -> Result<u32, Error> {
        let message = "an archive registers no schemas: give a producer the real registry";
        Err(Error::new(ErrorKind::Config, message))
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
