//! Verification: each entry against its digests, and then the digests against the chain.
//!
//! It takes no lock, and is not misled by writers, erasers or sealers that work meanwhile.

mod chain;
mod report;

use std::collections::{HashMap, HashSet};

use esp_core::{Error, EventRef};

pub use report::{Damage, Finding, Verification};

use super::entry::{Body, EVENT, Entry, covered};
use super::links::Reference;
use super::window::Windows;
use super::{Archive, Head, schemas};
use crate::database::{Column, Database, Row, Sql, sql};

struct Stored {
    id: i64,
    position: Option<i64>,
    digest: Vec<u8>,
    erased_by: Option<i64>,
    /// Whether the act that it is marked with lists it.
    is_listed: bool,
    has_body: bool,
    entry: Entry,
    body: Body,
}

impl Stored {
    fn read<Db: Database>(mut row: Row<Db>) -> Result<Self, Error> {
        let id = row.get()?;
        let mut rest = || -> Result<_, Error> {
            Ok(Self {
                id,
                position: row.nullable()?,
                digest: row.get()?,
                erased_by: row.nullable()?,
                is_listed: covered(row.nullable::<String>()?.as_deref()).any(|it| it == id),
                has_body: row.get()?,
                entry: Entry::read(&mut row)?,
                body: Body::read(&mut row)?,
            })
        };
        rest().map_err(|error| error.during(format!("cannot read the archive's entry {id}")))
    }

    fn damage(&self, links: &[Reference]) -> Option<Damage> {
        if self.entry.digest() != self.digest {
            return Some(Damage::EntryAltered);
        }
        if self.erased_by.is_some() {
            let lingers = self.has_body || !links.is_empty();
            return match self.is_listed {
                true => lingers.then_some(Damage::BodyRestored),
                false => Some(Damage::BodyRemoved),
            };
        }
        match (&self.entry.body_digest, self.has_body) {
            (Some(_), false) => Some(Damage::BodyRemoved),
            (Some(digest), true) if *digest == self.body.digest(links) => None,
            (None, false) if links.is_empty() => None,
            _ => Some(Damage::BodyAltered),
        }
    }

    fn finding(&self, damage: Damage) -> Finding {
        let event = self.entry.source.as_ref().zip(self.entry.event_id.as_ref());
        Finding {
            damage,
            entry: Some(self.id),
            event: event.map(|(source, id)| EventRef::new(source, id)),
            position: self.position,
        }
    }
}

impl<Db: Database> Archive<Db> {
    /// Reads the whole archive, a few megabytes at a time, and reports what was altered or removed.
    /// It only reads, and the archive can stay in use.
    ///
    /// `exported` are heads that a sealer gave earlier. Without one, nothing shows that the end of
    /// the chain was cut off, or that the chain was made anew.
    ///
    /// # Errors
    ///
    /// If the database is unavailable. Damage is not an error.
    pub async fn verify(&self, exported: &[Head]) -> Result<Verification, Error> {
        let (mut report, mut schemas) = (Verification::new(), HashSet::new());
        let mut windows = Windows::start(&self.pool).await?;
        while let Some(ids) = windows.next(&self.pool, None).await? {
            self.verify_entries(ids, &mut schemas, &mut report).await?;
        }
        self.verify_chain(exported, &mut report).await?;
        Ok(report)
    }

    async fn verify_entries(
        &self,
        ids: Vec<i64>,
        schemas_seen: &mut HashSet<Vec<u8>>,
        report: &mut Verification,
    ) -> Result<(), Error> {
        const ENTRIES: Sql = sql!(
            "SELECT a.id, a.chain_position, a.digest, a.erased_by, act.covers, b.entry IS NOT NULL,"
            "a.kind, a.source, a.archived_at, a.event_id, a.major, a.event_type, a.revised_type, a.class,"
            "a.classification, a.verification, a.recorded_at, a.topic, a.read_from, a.record_partition,"
            "a.record_offset, a.schema_digest, a.schema_id, a.actor, a.reason, a.cutoff, a.covers, a.body_digest,"
            "b.salt, b.subject, b.sequence, b.occurred_at, b.signer, b.signer_key, b.key, b.headers, b.value"
            "FROM esp_archive a LEFT JOIN esp_archive_bodies b ON b.entry = a.id"
            "LEFT JOIN esp_archive act ON act.id = a.erased_by WHERE a.id" (IN "$1") "ORDER BY a.id"
        );
        // Links can only go, and only with their body. So read before the bodies, they are complete
        // for a body that is still there, and read after, they are gone for one that was erased.
        let before = self.links_of(&ids).await?;
        let args = [Column::Int(ids).into()];
        let entries = ENTRIES.list(&self.pool, &args, Stored::read).await?;
        let erased = entries.iter().filter(|it| it.erased_by.is_some());
        let erased: Vec<_> = erased.map(|it| it.id).collect();
        let after = self.links_of(&erased).await?;

        for stored in entries {
            let entry = &stored.entry;
            let links = stored.erased_by.map_or(&before, |_| &after).get(&stored.id);
            let mut damage = stored.damage(links.map_or(&[], Vec::as_slice));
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

    async fn links_of(&self, ids: &[i64]) -> Result<HashMap<i64, Vec<Reference>>, Error> {
        const LINKS: Sql = sql!(
            "SELECT entry, relation, source, event_id FROM esp_archive_links WHERE entry" (IN "$1")
        );
        let mut links = HashMap::<i64, Vec<Reference>>::new();
        let args = [Column::Int(ids.into()).into()];
        let gather = |mut row: Row<Db>| {
            links.entry(row.get()?).or_default().push(Reference {
                relation: row.get()?,
                source: row.get()?,
                id: row.get()?,
            });
            Ok(())
        };
        LINKS.list(&self.pool, &args, gather).await?;
        links.values_mut().for_each(|links| links.sort());
        Ok(links)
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
