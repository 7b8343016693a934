//! Finding out which rows are pending. A listing starts each of its subjects at the first.
//!
//! Oldest first is the quick way, but it looks only so far. When a backlog fills all that it sees,
//! the other subjects are visited by index.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use chrono::{DateTime, Utc};
use esp_core::Error;
use sqlx::Pool;

use super::floor::Mark;
use super::leases::Shards;
use super::reader::Reader;
use crate::publish::outbox::by_id::RowKey;
use crate::store::database::{
    Column, Database, Planning, Row, Sql, SqlBySize, fragment, sql, sql_by_size,
};

/// How many of the oldest rows a listing looks at. Each listing passes over the index entries of
/// the rows above the [floor](super::floor) that were deleted, so a drain should need few.
const OLDEST_ROWS: usize = 60_000;
const LANES_PER_VISIT: usize = 1000;
const ROWS_PER_VISIT: usize = 10_000;

// A listing gives one row of arrays, because a row for each event costs more than finding it. It
// describes the rows of the shards in `$2`, with topic `$1` left blank.
fragment!(EACH = ["array_agg" | "group_concat"]);
fragment!(OWN = "FILTER (WHERE is_own)");
fragment!(ARRAYS =
    EACH "(id)" OWN "," EACH "(enqueued_at)" OWN "," EACH "(lane)" OWN "," EACH "(size)" OWN ","
    ["string_agg" | "group_concat"] "(CASE WHEN topic = $1 THEN '' ELSE topic END, '\n')" OWN
);
fragment!(ROWS =
    "SELECT o.id, o.enqueued_at, o.lane, o.topic, CAST(length(o.value) + length(o.headers) AS bigint) AS size,"
    "(CAST($2 AS bigint) >> CAST(o.lane & 63 AS int)) & 1 = 1 AS is_own"
);
// The ids of those that are behind a parked row.
fragment!(HELD =
    EACH "(id) FILTER (WHERE EXISTS (SELECT 1 FROM esp_parked p WHERE p.lane = o.lane AND p.id < o.id))"
);
// What `Survey::read` takes. `$5` is the newest id that was seen before.
fragment!(SURVEY =
    "count(*), max(id)," ["bit_or(1::bigint << (lane & 63)::int) FILTER (WHERE NOT is_own AND id > $5)" | "NULL"]
    ", (SELECT" ID_EPOCH ")," ["pg_relation_size('esp_outbox') > 2097152" | "false"]
);
fragment!(FROM_FLOOR = "FROM esp_outbox o WHERE id >= (SELECT CASE WHEN $4 =" ID_EPOCH "THEN $3 ELSE 0 END)");
// With a limit that it can read, PostgreSQL would scan and sort a table that it takes to be small.
fragment!(OLDEST_FIRST = "ORDER BY id LIMIT (SELECT 60000)");

/// Says whether anything is parked, and then lists nothing. The test of each row would be priced
/// so high that PostgreSQL compiled it, for every run.
const OLDEST_IF_NONE_PARKED: SqlBySize = sql_by_size!(
    "SELECT (SELECT min(id) FROM esp_parked) IS NOT NULL," SURVEY "," ARRAYS
    "FROM (" ROWS FROM_FLOOR "AND (SELECT min(id) FROM esp_parked) IS NULL" OLDEST_FIRST ") o"
);
const OLDEST: Sql =
    sql!("SELECT" SURVEY "," HELD "," ARRAYS "FROM (" ROWS FROM_FLOOR OLDEST_FIRST ") o");

/// With `=` for `BETWEEN`, PostgreSQL may walk the primary key in search of one lane.
const OF_LANES: Sql = sql!("SELECT" HELD "," ARRAYS "FROM (" ROWS [
    "FROM unnest($4::bigint[]) asked (lane), LATERAL (SELECT * FROM esp_outbox
        WHERE topic = $1 AND lane BETWEEN asked.lane AND asked.lane ORDER BY lane, id LIMIT $3) o"
        | "FROM json_each($4) asked CROSS JOIN esp_outbox o ON o.id IN (SELECT id FROM esp_outbox
        WHERE topic = $1 AND lane = asked.value ->> 0 ORDER BY id LIMIT $3)"
] ") o");

/// PostgreSQL never plans a statement afresh that has no parameter.
const TOPICS: Sql = sql!(
    "WITH RECURSIVE topics (topic) AS (SELECT min(topic) FROM esp_outbox WHERE topic >= $1 UNION ALL"
    "SELECT (SELECT min(topic) FROM esp_outbox o WHERE o.topic > t.topic) FROM topics t WHERE t.topic IS NOT NULL)"
    "SELECT topic FROM topics WHERE topic IS NOT NULL"
);

const LANES: Sql = sql!(
    "WITH RECURSIVE lanes (lane, n) AS (SELECT min(lane), 1 FROM esp_outbox WHERE topic = $1 AND lane >= $2"
    "UNION ALL SELECT (SELECT min(lane) FROM esp_outbox o WHERE o.topic = $1 AND o.lane > l.lane), n + 1"
    "FROM lanes l WHERE l.lane IS NOT NULL AND n < $3) SELECT lane FROM lanes WHERE lane IS NOT NULL ORDER BY lane"
);

/// A pending row, without its record.
#[derive(Debug, Clone)]
pub(super) struct Listed {
    pub(super) key: RowKey,
    pub(super) lane: i64,
    pub(super) topic: Arc<str>,
    pub(super) size: usize,
    /// Whether it is behind a parked row.
    pub(super) held: bool,
}

#[derive(Default)]
pub(super) struct Listing {
    /// In id order.
    pub(super) rows: Vec<Listed>,
    /// For a visit, where the next goes on.
    pub(super) visits: Option<Visits>,
    pub(super) survey: Survey,
}

/// What a listing of the oldest rows saw, whichever relay's they were.
#[derive(Default)]
pub(super) struct Survey {
    pub(super) rows: usize,
    pub(super) newest: Option<Mark>,
    /// The other relays' shards that have new rows.
    pub(super) of_others: Shards,
    /// Whether the table, with its deleted rows, is so large that a new plan would not scan it.
    pub(super) is_large: bool,
}

impl Survey {
    fn read<Db: Database>(row: &mut Row<Db>) -> Result<Self, Error> {
        let rows = row.parse(|count: i64| count.try_into().ok())?;
        let (newest, of_others, epoch) = (row.nullable()?, row.nullable::<i64>()?, row.get()?);
        Ok(Self {
            rows,
            newest: newest.map(|id| Mark { id, epoch }),
            of_others: Shards(of_others.unwrap_or_default().cast_unsigned()),
            is_large: row.get()?,
        })
    }

    /// Whether there may be more rows beyond those.
    pub(super) fn is_full(&self) -> bool {
        self.rows >= OLDEST_ROWS
    }
}

/// For each topic whose subjects have not all been visited, the next lane.
#[derive(Clone, Default)]
pub(super) struct Visits(HashMap<String, i64>);

impl Visits {
    pub(super) fn are_under_way(&self) -> bool {
        !self.0.is_empty()
    }
}

pub(super) struct Oldest {
    pub(super) plan: Planning,
    /// The topic that most rows are likely to have.
    pub(super) usual_topic: Arc<str>,
    pub(super) floor: Mark,
    pub(super) newest_seen: i64,
}

pub(super) enum Look {
    Oldest(Oldest),
    /// At the first rows of some subjects of every topic but these.
    Visit(Visits, Vec<Arc<str>>),
}

pub(super) async fn list<Db: Database>(
    reader: Arc<Reader<Db>>,
    shards: Shards,
    look: Look,
) -> Result<Listing, Error> {
    let mut listing = Listing::default();
    match look {
        Look::Oldest(look) => oldest(&mut listing, &reader, shards, &look).await?,
        Look::Visit(visits, skip) => {
            visit(&mut listing, &reader.pool, shards, &visits, &skip).await?
        }
    }
    listing.rows.sort_unstable_by_key(|row| row.key.id);
    Ok(listing)
}

async fn visit<Db: Database>(
    listing: &mut Listing,
    pool: &Pool<Db>,
    shards: Shards,
    visits: &Visits,
    skip: &[Arc<str>],
) -> Result<(), Error> {
    let plan = Planning::Afresh;
    let from_the_first = ["".into()];
    let topics = TOPICS.list_with(plan, pool, &from_the_first, |mut row| row.get::<String>());
    let mut topics = topics.await?;
    topics.retain(|topic| skip.iter().all(|skipped| **skipped != **topic));
    let (mut next, rows) = (Visits::default(), ROWS_PER_VISIT / topics.len().max(1));
    for topic in topics {
        let from = visits.0.get(&topic).copied().unwrap_or(i64::MIN);
        let args = [topic.as_str().into(), from.into(), LANES_PER_VISIT.into()];
        let lanes = LANES.list_with(plan, pool, &args, |mut row| row.get::<i64>());
        let mut lanes = lanes.await?;
        let unvisited = lanes.get(LANES_PER_VISIT - 1).copied();
        lanes.retain(|lane| shards.covers(*lane));
        if let Some(each) = rows.checked_div(lanes.len()) {
            let args = [
                topic.as_str().into(),
                shards.into(),
                each.max(1).into(),
                Column::Int(lanes).into(),
            ];
            let add = |row| add_with_held(&mut listing.rows, row, &topic);
            OF_LANES.list_with(plan, pool, &args, add).await?;
        }
        next.0.extend(unvisited.map(|lane| (topic, lane)));
    }
    listing.visits = Some(next);
    Ok(())
}

async fn oldest<Db: Database>(
    listing: &mut Listing,
    reader: &Reader<Db>,
    shards: Shards,
    look: &Oldest,
) -> Result<(), Error> {
    let (usual, floor) = (&*look.usual_topic, look.floor);
    let args = [
        usual.into(),
        shards.into(),
        floor.id.into(),
        floor.epoch.into(),
        look.newest_seen.into(),
    ];
    let any_parked = reader.list(
        OLDEST_IF_NONE_PARKED.pick(look.plan),
        look.plan,
        &args,
        |mut row| {
            let any_parked = row.get()?;
            listing.survey = Survey::read(&mut row)?;
            add(&mut listing.rows, row, usual, &HashSet::new()).map(|()| any_parked)
        },
    );
    if any_parked.await?.contains(&true) {
        let listed = reader.list(&OLDEST, Planning::Afresh, &args, |mut row| {
            listing.survey = Survey::read(&mut row)?;
            add_with_held(&mut listing.rows, row, usual)
        });
        listed.await?;
    }
    Ok(())
}

fn add_with_held<Db: Database>(
    rows: &mut Vec<Listed>,
    mut row: Row<Db>,
    usual: &str,
) -> Result<(), Error> {
    let held = row.nullable::<Vec<i64>>()?.into_iter().flatten().collect();
    add(rows, row, usual, &held)
}

fn add<Db: Database>(
    rows: &mut Vec<Listed>,
    mut arrays: Row<Db>,
    usual: &str,
    held: &HashSet<i64>,
) -> Result<(), Error> {
    let Some(ids) = arrays.nullable::<Vec<i64>>()? else {
        return Ok(());
    };
    let times: Vec<DateTime<Utc>> = arrays.get()?;
    let (lanes, sizes): (Vec<i64>, Vec<i64>) = (arrays.get()?, arrays.get()?);
    let names =
        arrays.parse(|names: String| (names.split('\n').count() == ids.len()).then_some(names))?;
    let mut topic: Arc<str> = Arc::default();
    rows.reserve(ids.len());
    let keys = (ids.into_iter().zip(times)).map(|(id, enqueued_at)| RowKey { id, enqueued_at });
    for (((key, lane), size), name) in keys.zip(lanes).zip(sizes).zip(names.split('\n')) {
        let name = if name.is_empty() { usual } else { name };
        if *topic != *name {
            topic = name.into();
        }
        rows.push(Listed {
            key,
            lane,
            topic: Arc::clone(&topic),
            size: size.try_into().unwrap_or_default(),
            held: held.contains(&key.id),
        });
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_listing_is_full_at_the_statements_limit() {
        let limit = format!("LIMIT (SELECT {OLDEST_ROWS})");
        for sql in [OLDEST, OLDEST_IF_NONE_PARKED.0] {
            assert!(sql.postgres.contains(&limit) && sql.sqlite.contains(&limit));
        }
    }
}
