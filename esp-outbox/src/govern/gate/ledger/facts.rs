//! Locking proposals and business keys, and reading where they stand.

use std::collections::BTreeSet;
use std::time::Instant;

use chrono::{DateTime, Utc};
use esp_core::{Action, Error};

use super::scope::{references, scoped};
use crate::govern::gate::denial::{Denied, Withdrawal};
use crate::govern::gate::execution::About;
use crate::govern::gate::rules::LedgerFacts;
use crate::store::database::{Arg, Column, Database, Sql, fragment, lock_for_index_scans, sql};

/// Waits for any other transaction on these proposals or business keys. Every release takes
/// proposals before keys, and this takes each kind in order, so no two can deadlock.
pub(in crate::govern::gate) async fn lock<'a, A: Action, Db: Database>(
    conn: &mut Db::Connection,
    abouts: impl IntoIterator<Item = &'a About>,
) -> Result<(), Error> {
    let (mut proposals, mut keys, action) = (BTreeSet::new(), BTreeSet::new(), A::CONTRACT.name());
    for about in abouts {
        proposals.extend(about.proposal.iter().map(|it| format!("proposal {it}")));
        keys.extend(
            about
                .business_key
                .iter()
                .map(|it| format!("action {action} {it}")),
        );
    }
    let scopes = proposals.iter().chain(&keys).map(String::as_str);
    lock_for_index_scans::<Db>(conn, scopes.collect()).await
}

/// The ledger at one moment.
pub(in crate::govern::gate) struct Snapshot {
    pub(in crate::govern::gate) server_start: i64,
    /// The start of the database under which the ledger was last compared with Kafka.
    pub(in crate::govern::gate) checked_start: Option<i64>,
    pub(super) key_fields: Option<String>,
    /// The database's clock, and ours just before it was read.
    clocks: (DateTime<Utc>, Instant),
    /// For each case that was asked about.
    pub(in crate::govern::gate) facts: Vec<LedgerFacts>,
    /// For each, what [`LedgerFacts::withdrawn`] stands for.
    pub(in crate::govern::gate) withdrawals: Vec<Option<Denied>>,
}

impl Snapshot {
    /// The database's clock, or a little later.
    pub(in crate::govern::gate) fn now(&self) -> DateTime<Utc> {
        self.clocks.0 + self.clocks.1.elapsed()
    }
}

// With these tests in the `WHERE` clause, a planner that has no statistics picks an index that
// begins with the executor, and reads all of the action's executions.
fragment!(HOLDS_ITS_KEY = "FILTER (WHERE executor = $1 AND action = $2 AND state <> 'failed'");
fragment!(
    IS_KEPT_FOR_RERUN = "coalesce($3 AND is_forgotten AND state = 'in-doubt' AND ruling_source = c.r_source AND ruling_id = c.r_id, false)"
);

/// Reads where cases stand whose locks this transaction has. If `may_rerun`, a row that only keeps
/// the key for a forgotten action does not count against that action's own ruling.
pub(in crate::govern::gate) async fn read_facts<A: Action, Db: Database>(
    conn: &mut Db::Connection,
    abouts: &[&About],
    may_rerun: bool,
) -> Result<Snapshot, Error> {
    const READ: Sql = sql!(
        "SELECT (SELECT" SERVER_START "), (SELECT server_start FROM esp_gates WHERE executor = $1 AND action = $2),"
        "(SELECT key_fields FROM esp_actions WHERE executor = $1 AND action = $2)," NOW ","
        "(SELECT 1 FROM esp_used_up WHERE executor = $1 AND action = $2"
            "AND source = c.p_source AND event_id = c.p_id) IS NOT NULL,"
        "(SELECT count(*)" HOLDS_ITS_KEY "AND proposal_source = c.p_source AND NOT" IS_KEPT_FOR_RERUN ")"
            "FROM esp_executions WHERE proposal_id = c.p_id) > 0,"
        "(SELECT 1 FROM esp_used_up WHERE executor = $1 AND action = $2"
            "AND source = c.r_source AND event_id = c.r_id) IS NOT NULL,"
        "(SELECT sum(CASE WHEN" IS_KEPT_FOR_RERUN "THEN id WHEN state = 'running' AND deadline >" NOW "THEN -1 ELSE 0 END)" HOLDS_ITS_KEY ")" ["::bigint" | ""]
            "FROM esp_executions WHERE business_key = c.b_key),"
        "(SELECT ground FROM esp_withdrawals WHERE executor = $1 AND action = $2 AND source = c.p_source AND event_id = c.p_id),"
        "(SELECT ground FROM esp_withdrawals WHERE executor = $1 AND action = $2 AND source = 'key' AND event_id = c.b_key),"
        "CASE WHEN $3 THEN 0 ELSE (SELECT count(*) FILTER (WHERE executor = $1 AND action = $2 AND state = 'failed')"
            "FROM esp_executions WHERE business_key = c.b_key) END FROM"
        ["unnest((SELECT $4::text[]), (SELECT $5::text[]), (SELECT $6::text[]), (SELECT $7::text[]), (SELECT $8::text[]))
            WITH ORDINALITY c (p_source, p_id, r_source, r_id, b_key, place)"
         | "(SELECT value ->> 0 AS p_source, value ->> 1 AS p_id, value ->> 2 AS r_source,
            value ->> 3 AS r_id, value ->> 4 AS b_key, key AS place FROM json_each($4)) c"]
        "ORDER BY place"
    );
    let mut columns = Vec::from(references(abouts.iter().map(|it| it.proposal.as_ref())));
    columns.extend(references(abouts.iter().map(|it| it.ruling.as_ref())));
    columns.push(Column::NullableText(
        abouts.iter().map(|it| it.business_key.as_deref()).collect(),
    ));
    let args = scoped::<A>([may_rerun.into(), Arg::Table(columns)]);
    let mut snapshot = Snapshot {
        server_start: 0,
        checked_start: None,
        key_fields: None,
        clocks: (DateTime::default(), Instant::now()),
        facts: Vec::with_capacity(abouts.len()),
        withdrawals: Vec::with_capacity(abouts.len()),
    };
    for (mut row, about) in READ.rows::<Db>(conn, &args).await?.into_iter().zip(abouts) {
        (snapshot.server_start, snapshot.checked_start) = (row.get()?, row.nullable()?);
        (snapshot.key_fields, snapshot.clocks.0) = (row.nullable()?, row.get()?);
        let (proposal_closed, proposal_executed, ruling_spent) =
            (row.get()?, row.get()?, row.get()?);
        // At most one row has the key: this is its id if it is kept for a rerun, -1 during its call, or 0.
        let holder = row.nullable::<i64>()?;
        let of_proposal = row.nullable()?.and_then(|ground| {
            Some(Withdrawal {
                of: about.proposal.clone()?,
                ground,
            })
        });
        let of_key = row.nullable()?.and_then(|ground| {
            Some(Withdrawal {
                of: Withdrawal::key(about.business_key.as_ref()?),
                ground,
            })
        });
        let withdrawn = of_proposal.or(of_key).as_ref().map(Withdrawal::denied);
        snapshot.facts.push(LedgerFacts {
            withdrawn: withdrawn.as_ref().map(|it| it.denial),
            failures: row.get()?,
            proposal_closed,
            proposal_executed,
            ruling_spent,
            key_taken: holder.is_some_and(|id| id <= 0),
            is_calling: holder == Some(-1),
            kept_for_rerun: holder.filter(|id| *id > 0),
        });
        snapshot.withdrawals.push(withdrawn);
    }
    Ok(snapshot)
}
