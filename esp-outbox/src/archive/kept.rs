//! An archived event that still has its body.

use chrono::{DateTime, Utc};
use esp_core::transport::{Position, Record};
use esp_core::{Error, EventRef};

use crate::database::{Database, Row, Sql, sql};

/// One major version's copy of an event.
pub(crate) struct Kept {
    /// Its entry. Within one subject of one product, this order is the log's.
    pub(crate) id: i64,
    pub(crate) event: EventRef,
    pub(crate) major: u32,
    pub(crate) event_type: String,
    /// Set only if the original is of the revision's own owner.
    pub(crate) revises: Option<EventRef>,
    pub(crate) sequence: Option<u64>,
    pub(crate) occurred_at: DateTime<Utc>,
    pub(crate) recorded_at: DateTime<Utc>,
    pub(crate) archived_at: DateTime<Utc>,
    /// Where it was read, which may have been a replica.
    pub(crate) position: Position,
    /// On its product's declared topic, which a deployment has yet to map.
    pub(crate) record: Record,
}

/// A statement whose rows [`Kept::read`] reads. It goes on from a `WHERE` over the entry `a` and
/// its body `b`, so `$rest` starts with `AND`.
macro_rules! select_kept {
    ($($rest:tt)+) => {
        sql!(
            "SELECT a.id, a.source, a.event_id, a.major, a.event_type, r.source, r.event_id, b.sequence,"
            "b.occurred_at, a.recorded_at, a.archived_at, a.record_partition, a.record_offset,"
            "a.topic, b.key, b.headers, b.value"
            "FROM esp_archive a JOIN esp_archive_bodies b ON b.entry = a.id"
            "LEFT JOIN esp_archive_links r ON r.entry = a.id AND r.relation = 'revises'"
            "WHERE a.kind = 'event'" $($rest)+
        )
    };
}
pub(crate) use select_kept;

impl Kept {
    pub(crate) fn read<Db: Database>(mut row: Row<Db>) -> Result<Self, Error> {
        Ok(Self {
            id: row.get()?,
            event: EventRef::new(row.get::<String>()?, row.get::<String>()?),
            major: row.parse(|major: i64| major.try_into().ok())?,
            event_type: row.get()?,
            revises: row.event()?,
            sequence: row.nullable::<String>()?.and_then(|text| text.parse().ok()),
            occurred_at: row.get()?,
            recorded_at: row.get()?,
            archived_at: row.get()?,
            position: row.position()?,
            record: row.record()?,
        })
    }
}

/// The events of one subject that are of one type or revise it, as they were known at a moment.
pub(crate) struct About<'a> {
    pub(crate) source: &'a str,
    pub(crate) subject: &'a str,
    pub(crate) event_type: &'a str,
    pub(crate) as_of: DateTime<Utc>,
}

impl About<'_> {
    /// Up to `limit` of them, newest first, from below the entry `before`.
    pub(crate) async fn newest<Db: Database>(
        &self,
        conn: &mut Db::Connection,
        before: i64,
        limit: usize,
    ) -> Result<Vec<Kept>, Error> {
        const NEWEST: Sql = select_kept!(
            "AND a.source = $1 AND b.subject = $2 AND $3 IN (a.event_type, a.revised_type)"
            "AND a.archived_at <= $4 AND a.recorded_at <= $4 AND b.entry < $5 ORDER BY b.entry DESC LIMIT $6"
        );
        let args = [
            self.source.into(),
            self.subject.into(),
            self.event_type.into(),
            self.as_of.into(),
            before.into(),
            limit.into(),
        ];
        let rows = NEWEST.rows::<Db>(conn, &args).await?;
        rows.into_iter().map(Kept::read).collect()
    }

    /// When the latest erased event of this type was recorded, whatever its subject was. To answer
    /// for one subject, the archive would have to confirm a guess at whom it has forgotten.
    pub(crate) async fn last_erased<Db: Database>(
        &self,
        conn: &mut Db::Connection,
    ) -> Result<Option<DateTime<Utc>>, Error> {
        const LAST: Sql = sql!(
            "SELECT max(recorded_at) FROM esp_archive WHERE erased_by IS NOT NULL"
            "AND source = $1 AND event_type = $2 AND recorded_at <= $3"
        );
        let args = [
            self.source.into(),
            self.event_type.into(),
            self.as_of.into(),
        ];
        LAST.one::<Db>(conn, &args).await?.nullable()
    }
}
