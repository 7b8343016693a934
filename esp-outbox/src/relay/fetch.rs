//! Reading the outbox. Either way of reading starts each subject at its first pending row.
//!
//! Oldest first is the quick way, but it must pass over the rows that it may not take. So it looks
//! only so far, and when a backlog fills all that it sees, the subjects are visited by index.

use std::collections::HashMap;

use esp_core::Error;
use esp_core::transport::Record;
use sqlx::Pool;

use super::chain::Chain;
use super::leases::Shards;
use super::window::Scan;
use crate::database::{Column, Database, Row, Sql, sql};

/// Gives the first `$1` rows that the parts select, cut off after about `$2` bytes, and whether
/// each is behind a parked row. The cut takes a suffix, and never the first row.
macro_rules! rows_of {
    ([$($select:tt)+] $($after:tt)*) => {
        sql!(
            "SELECT id, lane, EXISTS (SELECT 1 FROM esp_parked p WHERE p.lane = o.lane AND p.id < o.id),"
            "topic, key, headers, value FROM (SELECT *, sum(length(value) + length(headers))"
            "OVER (ORDER BY id ROWS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING) AS bytes_before FROM ("
            $($select)+ "ORDER BY o.id LIMIT $1) oldest) o WHERE coalesce(bytes_before, 0) < $2" $($after)*
        )
    };
}

/// A last row of nulls says that there may be rows beyond those that it looked at. The inner limit
/// keeps PostgreSQL on the primary key when its statistics are from an empty table.
const OLDEST: Sql = rows_of!(
    ["SELECT id, lane, topic, key, headers, value FROM"
     ["(SELECT * FROM esp_outbox ORDER BY id LIMIT 30000) o WHERE"
      | "esp_outbox o WHERE id < (SELECT min(id) FROM esp_outbox) + 30000 AND"]
     "($3 >> CAST(lane & 63 AS integer)) & 1 = 1"
     "AND lane NOT" (IN "$4") "AND topic NOT" (IN "$5")]
    "UNION ALL SELECT NULL, NULL, NULL, NULL, NULL, NULL, NULL"
    "WHERE (SELECT max(id) FROM esp_outbox) >= (SELECT min(id) FROM esp_outbox) + 30000"
);

const TOPICS: Sql = sql!(
    "WITH RECURSIVE topics (topic) AS (SELECT min(topic) FROM esp_outbox UNION ALL"
    "SELECT (SELECT min(topic) FROM esp_outbox o WHERE o.topic > t.topic) FROM topics t WHERE t.topic IS NOT NULL)"
    "SELECT topic FROM topics WHERE topic IS NOT NULL"
);

const LANES_PER_VISIT: usize = 1000;
const LANES: Sql = sql!(
    "WITH RECURSIVE lanes (lane, n) AS (SELECT min(lane), 1 FROM esp_outbox WHERE topic = $1 AND lane >= $2"
    "UNION ALL SELECT (SELECT min(lane) FROM esp_outbox o WHERE o.topic = $1 AND o.lane > l.lane), n + 1"
    "FROM lanes l WHERE l.lane IS NOT NULL AND n < $3) SELECT lane FROM lanes WHERE lane IS NOT NULL ORDER BY lane"
);

/// With `=` for `BETWEEN`, PostgreSQL may walk the primary key in search of one lane.
const OF_LANES: Sql = rows_of!([
    "SELECT o.id, o.lane, o.topic, o.key, o.headers, o.value FROM"
        ["unnest($5::bigint[]) asked (lane), LATERAL (SELECT * FROM esp_outbox
        WHERE topic = $3 AND lane BETWEEN asked.lane AND asked.lane ORDER BY lane, id LIMIT $4) o"
            | "json_each($5) asked CROSS JOIN esp_outbox o ON o.id IN (SELECT id FROM esp_outbox
        WHERE topic = $3 AND lane = asked.value ->> 0 ORDER BY id LIMIT $4)"]
]);

/// So that a few busy subjects cannot fill their topic's room, and a crash repeats little.
const LONGEST_CHAIN: usize = 100;

type Pending = (i64, i64, bool, Record);

/// Where the visiting of each topic's subjects goes on.
#[derive(Clone, Default)]
pub(super) struct Visits(HashMap<String, i64>);

pub(super) struct Fetched {
    pub(super) chains: Vec<Chain>,
    pub(super) visits: Visits,
}

impl Visits {
    pub(super) fn are_under_way(&self) -> bool {
        !self.0.is_empty()
    }
}

pub(super) async fn fetch<Db: Database>(
    pool: &Pool<Db>,
    scan: Scan,
    shards: Shards,
    visits: Visits,
) -> Result<Fetched, Error> {
    let args = [
        scan.rows.into(),
        scan.bytes.into(),
        shards.0.cast_signed().into(),
        Column::Int(scan.skip_lanes.iter().copied().collect()).into(),
        Column::Text(scan.skip_topics.iter().map(String::as_str).collect()).into(),
    ];
    let oldest = OLDEST.list(pool, &args, read).await?;
    let crowded = oldest.len() < scan.rows / 4 && oldest.iter().any(Option::is_none);
    let mut rows: Vec<_> = oldest.into_iter().flatten().collect();
    let visits = match crowded {
        true => visit(pool, scan, shards, visits, &mut rows).await?,
        false => Visits::default(),
    };
    Ok(Fetched {
        chains: chains(rows),
        visits,
    })
}

/// Adds the first rows of subjects that `rows` has none of.
async fn visit<Db: Database>(
    pool: &Pool<Db>,
    mut scan: Scan,
    shards: Shards,
    visits: Visits,
    rows: &mut Vec<Pending>,
) -> Result<Visits, Error> {
    scan.skip_lanes.extend(rows.iter().map(|row| row.1));
    let mut topics = TOPICS
        .list(pool, &[], |mut row| row.get::<String>())
        .await?;
    topics.retain(|topic| !scan.skip_topics.contains(topic));
    let (mut next, bytes) = (Visits::default(), scan.bytes / topics.len().max(1));
    for topic in topics {
        let from = visits.0.get(&topic).copied().unwrap_or(i64::MIN);
        let args = [topic.as_str().into(), from.into(), LANES_PER_VISIT.into()];
        let mut lanes = LANES.list(pool, &args, |mut row| row.get::<i64>()).await?;
        let unvisited = lanes.get(LANES_PER_VISIT - 1).copied();
        lanes.retain(|lane| shards.covers(*lane) && !scan.skip_lanes.contains(lane));
        if let Some(each) = scan.rows.checked_div(lanes.len()) {
            let args = [
                scan.rows.into(),
                bytes.into(),
                topic.as_str().into(),
                each.into(),
                Column::Int(lanes).into(),
            ];
            rows.extend(
                OF_LANES
                    .list(pool, &args, read)
                    .await?
                    .into_iter()
                    .flatten(),
            );
        }
        next.0.extend(unvisited.map(|lane| (topic, lane)));
    }
    Ok(next)
}

fn read<Db: Database>(mut row: Row<Db>) -> Result<Option<Pending>, Error> {
    let id = row.nullable()?;
    id.map(|id| Ok((id, row.get()?, row.get()?, row.record()?)))
        .transpose()
}

fn chains(mut rows: Vec<Pending>) -> Vec<Chain> {
    rows.sort_by_key(|row| row.0);
    let (mut chains, mut places) = (Vec::<Chain>::new(), HashMap::new());
    for (id, lane, held, record) in rows {
        let place = *places.entry(lane).or_insert(chains.len());
        match chains.get_mut(place) {
            Some(chain) if chain.held == held && (held || chain.rows.len() < LONGEST_CHAIN) => {
                chain.rows.push((id, record))
            }
            // It is long enough, or another relay parked a row in the middle. The next read meets the rest.
            Some(_) => {}
            None => chains.push(Chain {
                lane,
                rows: vec![(id, record)],
                held,
            }),
        }
    }
    chains
}
