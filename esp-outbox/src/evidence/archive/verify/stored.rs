//! Reading entries as they are stored, and holding each against its digests.

use std::collections::HashMap;

use esp_core::{Error, EventRef};

use super::{Damage, Finding};
use crate::evidence::archive::Archive;
use crate::evidence::archive::entry::{Body, Entry, covered};
use crate::evidence::archive::links::Reference;
use crate::store::database::{Column, Database, Row, Sql, sql};

/// An entry with its body, and what is wrong with them.
pub(in crate::evidence::archive) struct Stored {
    pub(super) id: i64,
    pub(super) position: Option<i64>,
    pub(in crate::evidence::archive) digest: Vec<u8>,
    erased_by: Option<i64>,
    /// Whether the act that it is marked with lists it.
    pub(super) is_listed: bool,
    has_body: bool,
    event: Option<EventRef>,
    pub(super) entry: Entry,
    pub(in crate::evidence::archive) body: Body,
    pub(in crate::evidence::archive) damage: Option<Damage>,
}

impl Stored {
    fn read<Db: Database>(mut row: Row<Db>) -> Result<Self, Error> {
        let id = row.get()?;
        let mut head = || -> Result<_, Error> {
            Ok(Self {
                id,
                position: row.nullable()?,
                digest: row.get()?,
                erased_by: row.nullable()?,
                is_listed: covered(row.nullable::<String>()?.as_deref()).any(|it| it == id),
                has_body: row.get()?,
                event: row.event()?,
                entry: Entry::default(),
                body: Body::default(),
                damage: None,
            })
        };
        let during = |error: Error| error.during(format!("cannot read the archive's entry {id}"));
        let mut stored = head().map_err(during)?;
        stored.damage = stored.fill(&mut row).err();
        Ok(stored)
    }

    /// A value that cannot be read, such as an infinite time, is not the one that was written.
    fn fill<Db: Database>(&mut self, row: &mut Row<Db>) -> Result<(), Damage> {
        self.entry = Entry::read(row).map_err(|_| Damage::EntryAltered)?;
        if self.entry.digest() != self.digest {
            return Err(Damage::EntryAltered);
        }
        self.body = Body::read(row).map_err(|_| Damage::BodyAltered)?;
        Ok(())
    }

    fn body_damage(&self, links: &[Reference]) -> Option<Damage> {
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

    pub(in crate::evidence::archive) fn finding(&self, damage: Damage) -> Finding {
        Finding {
            damage,
            entry: Some(self.id),
            event: self.event.clone(),
            position: self.position,
        }
    }
}

impl<Db: Database> Archive<Db> {
    /// Those of the entries that exist, in order of id.
    pub(in crate::evidence::archive) async fn stored(
        &self,
        ids: Vec<i64>,
    ) -> Result<Vec<Stored>, Error> {
        const ENTRIES: Sql = sql!(
            "SELECT a.id, a.chain_position, a.digest, a.erased_by, act.covers, b.entry IS NOT NULL,"
            "a.source, a.event_id,"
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
        let mut entries = ENTRIES.list(&self.pool, &args, Stored::read).await?;
        let erased = entries.iter().filter(|it| it.erased_by.is_some());
        let erased: Vec<_> = erased.map(|it| it.id).collect();
        let after = self.links_of(&erased).await?;

        for stored in entries.iter_mut().filter(|it| it.damage.is_none()) {
            let links = stored.erased_by.map_or(&before, |_| &after).get(&stored.id);
            stored.damage = stored.body_damage(links.map_or(&[], Vec::as_slice));
        }
        Ok(entries)
    }

    async fn links_of(&self, ids: &[i64]) -> Result<HashMap<i64, Vec<Reference>>, Error> {
        const LINKS: Sql = sql!(
            "SELECT entry, relation, source, event_id FROM esp_archive_links WHERE entry" (IN "$1")
        );
        let mut links = HashMap::<i64, Vec<Reference>>::new();
        if ids.is_empty() {
            return Ok(links);
        }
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
}
