//! The pass over every entry.

use std::collections::HashSet;

use esp_core::Error;

use super::stored::Stored;
use super::{Damage, Finding, Verification};
use crate::evidence::archive::entry::{EVENT, covered};
use crate::evidence::archive::window::Windows;
use crate::evidence::archive::{Archive, Head, schemas};
use crate::store::database::{Column, Database, Row, Sql, sql};

impl<Db: Database> Archive<Db> {
    /// Reads the whole archive, a few megabytes at a time, and reports what was altered or removed.
    /// It only reads, and the archive can stay in use.
    ///
    /// `exported` are heads that a sealer gave earlier. Without one, nothing shows that the end of
    /// the chain was cut off, or that the chain was made anew.
    ///
    /// # Errors
    ///
    /// If the database is unavailable, or goes back in time meanwhile. Damage is not an error.
    pub async fn verify(&self, exported: &[Head]) -> Result<Verification, Error> {
        let (mut report, mut schemas) = (Verification::new(), HashSet::new());
        let mut windows = Windows::start(&self.pool).await?;
        while let Some(ids) = windows.next(&self.pool, None).await? {
            self.verify_entries(ids, &mut schemas, &mut report).await?;
        }
        self.find_orphans(&mut report).await?;
        self.verify_chain(exported, &mut report).await?;
        windows.check(&self.pool).await?;
        Ok(report)
    }

    async fn verify_entries(
        &self,
        ids: Vec<i64>,
        schemas_seen: &mut HashSet<Vec<u8>>,
        report: &mut Verification,
    ) -> Result<(), Error> {
        for stored in self.stored(ids).await? {
            let (entry, mut damage) = (&stored.entry, stored.damage);
            if damage != Some(Damage::EntryAltered) {
                self.verify_act(&stored, report).await?;
            }
            if let (None, Some(digest)) = (damage, &entry.schema_digest)
                && schemas_seen.insert(digest.clone())
                && !self.has_schema(digest).await?
            {
                damage = Some(Damage::SchemaAltered);
            }
            if let Some(damage) = damage {
                report.find(stored.finding(damage));
            }
            report.entries += 1;
            let is_event = entry.kind.as_deref() == Some(EVENT);
            report.erased += u64::from(is_event && stored.is_listed);
            if stored.position.is_none() {
                report.unsealed += 1;
                report.unsealed_since = report.unsealed_since.or(entry.archived_at);
            }
        }
        Ok(())
    }

    async fn has_schema(&self, digest: &[u8]) -> Result<bool, Error> {
        const SCHEMA: Sql =
            sql!("SELECT fingerprint, definition FROM esp_archive_schemas WHERE digest = $1");
        let is_intact = |mut row: Row<Db>| {
            let (urn, definition) = (row.get::<String>()?, row.get::<String>()?);
            Ok(schemas::digest(&definition) == digest
                && schemas::parse(&definition).is_ok_and(|schema| schemas::urn(&schema) == urn))
        };
        let found = SCHEMA.list(&self.pool, &[digest.into()], is_intact).await?;
        Ok(found == [true])
    }

    /// Every entry that an act lists must still be marked with it.
    async fn verify_act(&self, act: &Stored, report: &mut Verification) -> Result<(), Error> {
        const UNMARKED: Sql = sql!(
            "SELECT id, source, event_id, chain_position FROM esp_archive"
            "WHERE (erased_by IS NULL OR erased_by <> $1) AND id" (IN "$2") "ORDER BY id"
        );
        let covers: Vec<_> = covered(act.entry.covers.as_deref()).collect();
        if covers.is_empty() {
            return Ok(());
        }
        let args = [act.id.into(), Column::Int(covers).into()];
        let found = UNMARKED.list(&self.pool, &args, |mut row| {
            Ok(Finding {
                damage: Damage::BodyRestored,
                entry: Some(row.get()?),
                event: row.event()?,
                position: row.nullable()?,
            })
        });
        found.await?.into_iter().for_each(|it| report.find(it));
        Ok(())
    }
}
