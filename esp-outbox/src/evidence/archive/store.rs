//! Adding entries.

use std::collections::HashMap;

use esp_core::Error;
use uuid::Uuid;

use super::entry::{Body, Entry};
use super::links::Reference;
use crate::store::database::{Arg, Column, Database, Sql, now, sql};

/// An entry that has yet to get its time, its salt and its digests.
pub(super) struct Addition {
    pub(super) entry: Entry,
    pub(super) body: Option<Body>,
    /// Sorted, and empty if there is no body.
    pub(super) links: Vec<Reference>,
}

const ENTRIES: Sql = sql!(
    "INSERT INTO esp_archive (kind, source, archived_at, event_id, major, event_type, revised_type,"
    "class, classification, verification, recorded_at, topic, read_from, record_partition, record_offset,"
    "schema_digest, schema_id, actor, reason, cutoff, covers, body_digest, digest) SELECT * FROM"
    ["unnest($1::text[], $2::text[], $3::timestamptz[], $4::text[], $5::bigint[], $6::text[], $7::text[],
        $8::text[], $9::text[], $10::text[], $11::timestamptz[], $12::text[], $13::text[], $14::bigint[],
        $15::bigint[], $16::bytea[], $17::text[], $18::text[], $19::text[], $20::timestamptz[], $21::text[],
        $22::bytea[], $23::bytea[]) AS added (kind, source, archived_at, event_id)
      WHERE (SELECT count(erased_by) FROM esp_archive WHERE event_id = added.event_id AND source = added.source) = 0"
     | "(SELECT value ->> 0, value ->> 1 AS source, value ->> 2, value ->> 3 AS event_id, value ->> 4,
        value ->> 5, value ->> 6, value ->> 7, value ->> 8, value ->> 9, value ->> 10, value ->> 11,
        value ->> 12, value ->> 13, value ->> 14, unhex(value ->> 15), value ->> 16, value ->> 17,
        value ->> 18, value ->> 19, value ->> 20, unhex(value ->> 21), unhex(value ->> 22) FROM json_each($1)) added
      WHERE (SELECT count(erased_by) FROM esp_archive WHERE event_id = added.event_id AND source = added.source) = 0"]
    "ON CONFLICT DO NOTHING RETURNING digest, id"
);

const BODIES: Sql = sql!(
    "INSERT INTO esp_archive_bodies (salt, subject, sequence, occurred_at, signer, signer_key, key, headers, value, entry)"
    ["SELECT * FROM unnest($1::bytea[], $2::text[], $3::text[], $4::timestamptz[], $5::text[], $6::text[],
        $7::bytea[], $8::bytea[], $9::bytea[], $10::bigint[])"
     | "SELECT unhex(value ->> 0), value ->> 1, value ->> 2, value ->> 3, value ->> 4, value ->> 5,
        unhex(value ->> 6), unhex(value ->> 7), unhex(value ->> 8), value ->> 9 FROM json_each($1)"]
);

const LINKS: Sql = sql!(
    "INSERT INTO esp_archive_links (entry, relation, source, event_id)"["SELECT * FROM unnest($1::bigint[], $2::text[], $3::text[], $4::text[])"
        | "SELECT value ->> 0, value ->> 1, value ->> 2, value ->> 3 FROM json_each($1)"]
);

/// Adds them in order, and gives the ids. It leaves out a copy of an event that is already there,
/// and every copy of one that was erased.
///
/// The digests are made here and not by the sealer, which therefore never vouches for a row that
/// was changed while it waited.
pub(super) async fn add<Db: Database>(
    conn: &mut Db::Connection,
    mut additions: Vec<Addition>,
) -> Result<Vec<i64>, Error> {
    let archived_at = now::<Db>(conn).await?;
    for Addition { entry, body, links } in &mut additions {
        entry.archived_at = Some(archived_at);
        if let Some(body) = body {
            // 122 bits from a cryptographic generator.
            body.salt = Some(Uuid::new_v4().into());
            entry.body_digest = Some(body.digest(links));
        }
    }
    let digests: Vec<_> = additions.iter().map(|it| it.entry.digest()).collect();
    let mut columns = Entry::columns(additions.iter().map(|it| &it.entry));
    columns.push(Column::Bytes(digests.iter().map(Vec::as_slice).collect()));
    let mut ids = HashMap::<Vec<u8>, i64>::new();
    for mut row in ENTRIES.rows::<Db>(conn, &[Arg::Table(columns)]).await? {
        ids.insert(row.get()?, row.get()?);
    }

    let (mut bodies, mut links) = (Vec::new(), Vec::new());
    for (addition, digest) in additions.iter().zip(&digests) {
        if let Some(&id) = ids.get(digest) {
            bodies.extend(addition.body.as_ref().map(|body| (id, body)));
            links.extend(addition.links.iter().map(|link| (id, link)));
        }
    }
    if !bodies.is_empty() {
        let mut columns = Body::columns(bodies.iter().map(|(_, body)| *body));
        columns.push(Column::Int(bodies.iter().map(|(id, _)| *id).collect()));
        BODIES.run::<Db>(conn, &[Arg::Table(columns)]).await?;
    }
    if !links.is_empty() {
        let columns = vec![
            Column::Int(links.iter().map(|(id, _)| *id).collect()),
            Column::Text(links.iter().map(|(_, link)| &*link.relation).collect()),
            Column::Text(links.iter().map(|(_, link)| &*link.source).collect()),
            Column::Text(links.iter().map(|(_, link)| &*link.id).collect()),
        ];
        LINKS.run::<Db>(conn, &[Arg::Table(columns)]).await?;
    }
    Ok(ids.into_values().collect())
}
