//! What the archive has of one subject and one type, and what has not reached it.

use chrono::{DateTime, Utc};
use esp_core::__private::attributes;
use esp_core::{Error, EventContract};

use crate::evidence::archive::Archive;
use crate::evidence::archive::anchor::Anchor;
use crate::evidence::archive::entry::read_sequence;
use crate::store::database::{Database, Sql, sql};

/// An archived copy of an event or of a revision. Its record is read only if it is chosen.
pub(super) struct Listed {
    pub(super) entry: Anchor,
    pub(super) event_id: String,
    pub(super) is_revision: bool,
    /// The id of its original.
    pub(super) revises: Option<String>,
    /// Its epoch and its number.
    pub(super) sequence: Option<(u32, u64)>,
    pub(super) recorded_at: Option<DateTime<Utc>>,
}

/// Newest first. A revision follows its original in the log, so none of a listed event is cut off.
///
/// Either time will do, so that neither an owner's fast clock nor a late start hides an event.
pub(super) async fn list<Db: Database>(
    archive: &Archive<Db>,
    contract: EventContract,
    subject: &str,
    as_of: DateTime<Utc>,
) -> Result<Vec<Listed>, Error> {
    const LIST: Sql = sql!(
        "SELECT a.id, a.digest, a.event_id, a.event_type <> $3, r.event_id, b.sequence, a.recorded_at"
        "FROM esp_archive_bodies b JOIN esp_archive a ON a.id = b.entry"
        "LEFT JOIN esp_archive_links r ON r.entry = a.id AND r.relation = 'revises'"
        "WHERE a.source = $1 AND b.subject = $2 AND $3 IN (a.event_type, a.revised_type)"
        "AND (a.recorded_at <= $4 OR a.archived_at <= $4) ORDER BY b.entry DESC LIMIT 1000"
    );
    let source = contract.product().source();
    let [source, subject, event_type] = [&source, subject, contract.name()].map(Into::into);
    let args = [source, subject, event_type, as_of.into()];
    let listing = LIST.list(&archive.pool, &args, |mut row| {
        Ok(Listed {
            entry: Anchor::read(&mut row)?,
            event_id: row.get()?,
            is_revision: row.get()?,
            revises: row.nullable()?,
            sequence: row
                .nullable::<String>()?
                .and_then(|text| read_sequence(&text)),
            // If it cannot be read it was altered, which shows when the entry is checked.
            recorded_at: row.nullable().unwrap_or_default(),
        })
    });
    listing.await
}

/// Whether a consumer in the archive's database has a genuine event of this type, or a revision of
/// one, among its dead letters, and the archive does not have it.
pub(super) async fn is_held_up<Db: Database>(
    archive: &Archive<Db>,
    contract: EventContract,
    subject: &str,
    as_of: DateTime<Utc>,
) -> Result<bool, Error> {
    const MOST: usize = 100;
    const LETTERS: Sql = sql!(
        "SELECT topic, key, headers, value FROM esp_dead_letters d"
        "WHERE source = $1 AND subject = $2 AND stored_at <= $3 AND NOT EXISTS"
        "(SELECT 1 FROM esp_archive a WHERE a.event_id = d.event_id AND a.source = d.source) LIMIT $4"
    );
    let source = contract.product().source();
    let args = [
        source.as_str().into(),
        subject.into(),
        as_of.into(),
        MOST.into(),
    ];
    let matter = LETTERS.list(&archive.pool, &args, |mut row| {
        let attributes = attributes(&row.record()?).unwrap_or_default();
        let mut types = ["type", "esprevises"]
            .iter()
            .filter_map(|it| attributes.get(*it));
        Ok(types.any(|it| it == contract.name()))
    });
    let matter = matter.await?;
    Ok(matter.len() == MOST || matter.contains(&true))
}
