//! What the archive has to do with a person's erasure, which leaves the archive as it is.

use esp_core::{Error, ErrorKind};

use super::acts;
use crate::store::database::{Column, Database, Sql, fragment, sql};

fragment!(
    EVENTS =
        "FROM esp_archive e JOIN esp_archive_bodies b ON b.entry = e.id WHERE e.kind = 'event'"
);

/// Fails if a hold names one of these subjects, or covers an event that has one or that the key `key_id` encrypts.
/// No hold can then be placed until the transaction ends.
pub(crate) async fn refuse_if_held<Db: Database>(
    conn: &mut Db::Connection,
    subjects: &[&str],
    key_id: Option<&str>,
) -> Result<(), Error> {
    const NEXT_HOLD: Sql = sql!(
        "SELECT a.id, a.source, b.subject FROM esp_archive a LEFT JOIN esp_archive_bodies b ON b.entry = a.id"
        "WHERE a.kind = 'hold' AND a.erased_by IS NULL AND a.id > $1 ORDER BY a.id LIMIT 1"
    );
    acts::advisory_lock::<Db>(conn).await?;
    let mut hold = 0_i64;
    while let Some(mut row) = NEXT_HOLD.row::<Db>(conn, &[hold.into()]).await? {
        hold = row.get()?;
        let (source, held) = (row.get::<String>()?, row.nullable::<String>()?);
        if held.as_deref().is_some_and(|it| subjects.contains(&it))
            || covers::<Db>(conn, (&source, held.as_deref()), subjects, key_id).await?
        {
            let message = format!(
                "nothing was erased, because the archive's legal hold {hold} covers the person's events"
            );
            return Err(Error::new(ErrorKind::Forbidden, message));
        }
    }
    Ok(())
}

/// A hold on a whole product is read in parts, so that no statement runs out of time.
async fn covers<Db: Database>(
    conn: &mut Db::Connection,
    (source, held): (&str, Option<&str>),
    subjects: &[&str],
    key_id: Option<&str>,
) -> Result<bool, Error> {
    fragment!(SEARCH = "SELECT max(id), count(*) FILTER (WHERE is_theirs) FROM (SELECT e.id, b.subject" (IN "$3") "OR"
        ["position($4 IN b.value)" | "instr(b.value, $4)"] "> 0 AS is_theirs" EVENTS "AND e.source = $1 AND e.id > $2");
    const OF_PRODUCT: Sql = sql!(SEARCH "ORDER BY e.id LIMIT 5000) part");
    const OF_SUBJECT: Sql = sql!(SEARCH "AND b.subject = $5 ORDER BY e.id LIMIT 5000) part");
    let (search, mut after) = (
        if held.is_some() {
            &OF_SUBJECT
        } else {
            &OF_PRODUCT
        },
        0_i64,
    );
    loop {
        let args = [
            source.into(),
            after.into(),
            Column::Text(subjects.into()).into(),
            key_id.map(str::as_bytes).into(),
            held.into(),
        ];
        let mut row = search.one::<Db>(conn, &args).await?;
        match (row.nullable()?, row.get::<i64>()?) {
            (Some(last), 0) => after = last,
            (_, theirs) => return Ok(theirs > 0),
        }
    }
}

/// How many events about these subjects have their bodies, in each source.
pub(crate) async fn count_bodies<Db: Database>(
    conn: &mut Db::Connection,
    subjects: &[&str],
) -> Result<Vec<(String, i64)>, Error> {
    const COUNT: Sql =
        sql!("SELECT e.source, count(*)" EVENTS "AND b.subject" (IN "$1") "GROUP BY 1 ORDER BY 1");
    let rows = COUNT
        .rows::<Db>(conn, &[Column::Text(subjects.into()).into()])
        .await?;
    rows.into_iter()
        .map(|mut row| Ok((row.get()?, row.get()?)))
        .collect()
}
