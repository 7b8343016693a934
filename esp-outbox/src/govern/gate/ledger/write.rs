//! Changing the ledger, for many executions at once. The transaction has their keys' locks.

use std::collections::HashMap;
use std::time::Duration;

use chrono::{DateTime, Utc};
use esp_core::transport::Record;
use esp_core::{Action, Error, EventRef};

use super::scope::{references, scoped};
use crate::govern::gate::denial::Withdrawal;
use crate::govern::gate::execution::{Intent, idempotency_key, try_key};
use crate::govern::gate::{Execution, ExecutionState, Outcome};
use crate::store::database::{Arg, Column, Database, Sql, fault, sql};

/// Closes proposals and spends rulings. Says whether any was open until now.
pub(in crate::govern::gate) async fn use_up<A: Action, Db: Database>(
    conn: &mut Db::Connection,
    events: &[&EventRef],
) -> Result<bool, Error> {
    const INSERT: Sql = sql!(
        "INSERT INTO esp_used_up (executor, action, source, event_id) SELECT $1, $2,"
        ["* FROM unnest((SELECT $3::text[]), (SELECT $4::text[]))" | "value ->> 0, value ->> 1 FROM json_each($3)"]
        "WHERE true ON CONFLICT DO NOTHING RETURNING true"
    );
    if events.is_empty() {
        return Ok(false);
    }
    let table = Arg::Table(references(events.iter().copied().map(Some)).into());
    Ok(INSERT
        .row::<Db>(conn, &scoped::<A>([table]))
        .await?
        .is_some())
}

/// Notes retractions, refusals and closed keys.
pub(in crate::govern::gate) async fn withdraw<A: Action, Db: Database>(
    conn: &mut Db::Connection,
    withdrawals: &[Withdrawal],
) -> Result<(), Error> {
    // In one order, so that two replicas which have read the same cannot deadlock.
    const INSERT: Sql = sql!(
        "INSERT INTO esp_withdrawals (executor, action, source, event_id, ground) SELECT $1, $2,"
        ["* FROM unnest($3::text[], $4::text[], $5::text[])" | "value ->> 0, value ->> 1, value ->> 2 FROM json_each($3)"]
        "WHERE true ORDER BY 3, 4 ON CONFLICT DO NOTHING"
    );
    if withdrawals.is_empty() {
        return Ok(());
    }
    let mut columns = Vec::from(references(withdrawals.iter().map(|it| Some(&it.of))));
    columns.push(Column::Text(
        withdrawals.iter().map(|it| &*it.ground).collect(),
    ));
    INSERT
        .run::<Db>(conn, &scoped::<A>([Arg::Table(columns)]))
        .await
}

/// Adds an execution for each intent, in order. No two may have the same business key.
pub(in crate::govern::gate) async fn insert<A: Action, Db: Database>(
    conn: &mut Db::Connection,
    intents: Vec<Intent>,
    outcome: &Outcome,
    time_allowed: Duration,
    is_forgotten: bool,
) -> Result<Vec<Execution>, Error> {
    const INSERT: Sql = sql!(
        "INSERT INTO esp_executions (executor, action, state, detail, is_forgotten, deadline, business_key,"
        "subject, classification, correlation_id, proposal_source, proposal_id, ruling_source, ruling_id,"
        "topic, key, headers, value, failures_before, started_at) SELECT $1, $2, $3, $4, $5," NOW "+" (DURATION "$6") ","
        ["a, b, c, d, e, f, g, h, topic, key, headers, value, failures, coalesce(started_at,"
         | "value ->> 0, value ->> 1, value ->> 2, value ->> 3, value ->> 4, value ->> 5, value ->> 6, value ->> 7,
            value ->> 8, unhex(value ->> 9), unhex(value ->> 10), unhex(value ->> 11), value ->> 12, coalesce(value ->> 13,"]
        NOW ") FROM"
        ["(SELECT unnest((SELECT $7::text[])) a, unnest((SELECT $8::text[])) b, unnest((SELECT $9::text[])) c,
            unnest((SELECT $10::text[])) d, unnest((SELECT $11::text[])) e, unnest((SELECT $12::text[])) f,
            unnest((SELECT $13::text[])) g, unnest((SELECT $14::text[])) h, unnest((SELECT $15::text[])) topic,
            unnest((SELECT $16::bytea[])) AS key, unnest((SELECT $17::bytea[])) headers,
            unnest((SELECT $18::bytea[])) AS value, unnest((SELECT $19::bigint[])) failures,
            unnest((SELECT $20::timestamptz[])) started_at) given"
         | "json_each($7)"]
        "RETURNING business_key, id, started_at, deadline," FAILURES_BEFORE
    );
    if intents.is_empty() {
        return Ok(Vec::new());
    }
    let text = |cell: fn(&Intent) -> &str| Column::Text(intents.iter().map(cell).collect());
    let bytes = |cell: fn(&Record) -> Option<&[u8]>| {
        Column::NullableBytes(intents.iter().map(|it| cell(&it.ruling_record)).collect())
    };
    let args = scoped::<A>([
        outcome.state.as_str().into(),
        outcome.detail.as_str().into(),
        is_forgotten.into(),
        time_allowed.into(),
        Arg::Table(vec![
            text(|it| &it.business_key),
            text(|it| &it.subject),
            text(|it| it.classification.as_str()),
            text(|it| &it.correlation_id),
            text(|it| it.proposal.source()),
            text(|it| it.proposal.id()),
            text(|it| it.ruling.source()),
            text(|it| it.ruling.id()),
            text(|it| it.ruling_record.topic()),
            bytes(Record::key),
            bytes(|record| Some(record.headers().as_packed())),
            bytes(Record::value),
            Column::NullableInt(intents.iter().map(|it| it.failures_before).collect()),
            Column::Time(intents.iter().map(|it| it.started_at).collect()),
        ]),
    ]);
    let mut rows = HashMap::new();
    for mut row in INSERT.rows::<Db>(conn, &args).await? {
        rows.insert(
            row.get::<String>()?,
            (row.get()?, row.get()?, row.get()?, row.get()?),
        );
    }
    let (executor, action) = (A::CONTRACT.executor().name(), A::CONTRACT.name());
    let execution = |intent: Intent| {
        let (id, started_at, deadline, failures_before) = *rows.get(&intent.business_key)?;
        let idempotency_key = idempotency_key(executor, action, &intent.business_key);
        Some(Execution {
            id,
            executor: executor.into(),
            action: action.into(),
            try_key: try_key(&idempotency_key, failures_before),
            idempotency_key,
            business_key: intent.business_key,
            subject: intent.subject,
            proposal: intent.proposal,
            ruling: intent.ruling,
            ruling_record: intent.ruling_record,
            state: outcome.state,
            detail: outcome.detail.clone(),
            settled_by: None,
            started_at,
            deadline,
            is_overdue: time_allowed.is_zero(),
            awaits_its_answer: outcome.state == ExecutionState::Running,
            is_forgotten,
            is_reserved: false,
            failures_before,
            classification: intent.classification,
            correlation_id: intent.correlation_id,
        })
    };
    let executions: Option<_> = intents.into_iter().map(execution).collect();
    executions.ok_or_else(|| fault(sqlx::Error::RowNotFound))
}

/// An execution's next state.
pub(in crate::govern::gate) struct Change<'a, A> {
    pub(in crate::govern::gate) execution: &'a Execution,
    pub(in crate::govern::gate) outcome: &'a Outcome,
    pub(in crate::govern::gate) settled_by: Option<&'a str>,
    /// Moves its deadline to this long from now.
    pub(in crate::govern::gate) time_allowed: Option<Duration>,
    /// If it is at hand, which saves decoding the execution's ruling.
    pub(in crate::govern::gate) action: Option<&'a A>,
}

impl<'a, A> Change<'a, A> {
    pub(in crate::govern::gate) fn new(execution: &'a Execution, outcome: &'a Outcome) -> Self {
        Self {
            execution,
            outcome,
            settled_by: None,
            time_allowed: None,
            action: None,
        }
    }
}

/// Makes each change whose row is still there, and still awaits its answer if it did. Gives the ids
/// of those rows, with their deadlines.
pub(in crate::govern::gate) async fn update<A: Action, Db: Database>(
    conn: &mut Db::Connection,
    changes: &[Change<'_, A>],
) -> Result<HashMap<i64, DateTime<Utc>>, Error> {
    // Without `ANY`, a plan from when the table was empty may read a whole index.
    const UPDATE: Sql = sql!(
        "UPDATE esp_executions SET state = c_state, detail = c_detail, settled_by = c_by, is_forgotten = false,"
        "deadline = coalesce(" NOW "+" (DURATION "c_time") ", deadline) FROM"
        ["unnest((SELECT $3::bigint[]), (SELECT $4::text[]), (SELECT $5::text[]), (SELECT $6::text[]),
            (SELECT $7::bigint[]), (SELECT $8::bigint[]), (SELECT $9::text[]), (SELECT $10::text[]))
            c (c_id, c_state, c_detail, c_by, c_time, c_was_running, c_source, c_ruling)
          WHERE id = ANY ((SELECT $3::bigint[])::bigint[]) AND"
         | "(SELECT value ->> 0 AS c_id, value ->> 1 AS c_state, value ->> 2 AS c_detail, value ->> 3 AS c_by,
            value ->> 4 AS c_time, value ->> 5 AS c_was_running, value ->> 6 AS c_source, value ->> 7 AS c_ruling
            FROM json_each($3)) c WHERE"]
        "id = c_id AND executor = $1 AND action = $2 AND ruling_source = c_source AND ruling_id = c_ruling"
        "AND (c_was_running = 0 OR state = 'running') RETURNING id, deadline"
    );
    if changes.is_empty() {
        return Ok(HashMap::new());
    }
    let micros = |time: Duration| i64::try_from(time.as_micros()).ok();
    let mut columns = vec![
        Column::Int(changes.iter().map(|it| it.execution.id).collect()),
        Column::Text(changes.iter().map(|it| it.outcome.state.as_str()).collect()),
        Column::Text(changes.iter().map(|it| &*it.outcome.detail).collect()),
        Column::NullableText(changes.iter().map(|it| it.settled_by).collect()),
        Column::NullableInt(
            changes
                .iter()
                .map(|it| it.time_allowed.and_then(micros))
                .collect(),
        ),
        Column::Int(
            changes
                .iter()
                .map(|it| it.execution.awaits_its_answer.into())
                .collect(),
        ),
    ];
    columns.extend(references(
        changes.iter().map(|it| Some(&it.execution.ruling)),
    ));
    let rows = UPDATE
        .rows::<Db>(conn, &scoped::<A>([Arg::Table(columns)]))
        .await?;
    rows.into_iter()
        .map(|mut row| Ok((row.get()?, row.get()?)))
        .collect()
}

/// Removes executions that this transaction has read or written.
pub(in crate::govern::gate) async fn remove<Db: Database>(
    conn: &mut Db::Connection,
    ids: Vec<i64>,
) -> Result<(), Error> {
    const DELETE: Sql = sql!(
        "DELETE FROM esp_executions WHERE id"["= ANY ((SELECT $1::bigint[])::bigint[])"
            | "IN (SELECT value ->> 0 FROM json_each($1))"]
    );
    if ids.is_empty() {
        return Ok(());
    }
    DELETE.run::<Db>(conn, &[Column::Int(ids).into()]).await
}

pub(in crate::govern::gate) async fn note_reserved<Db: Database>(
    conn: &mut Db::Connection,
    ids: Vec<i64>,
    is_reserved: bool,
) -> Result<(), Error> {
    const NOTE: Sql = sql!(
        "UPDATE esp_executions SET is_reserved = $1 WHERE id"["= ANY ((SELECT $2::bigint[])::bigint[])"
            | "IN (SELECT value ->> 0 FROM json_each($2))"]
    );
    if ids.is_empty() {
        return Ok(());
    }
    NOTE.run::<Db>(conn, &[is_reserved.into(), Column::Int(ids).into()])
        .await
}

/// Undoes the taking of a key and the spending of its ruling, for an action that never ran.
pub(in crate::govern::gate) async fn give_back<A: Action, Db: Database>(
    conn: &mut Db::Connection,
    execution: &Execution,
) -> Result<(), Error> {
    const UNSPEND: Sql = sql!(
        "DELETE FROM esp_used_up WHERE executor = $1 AND action = $2 AND source = $3 AND event_id = $4"
    );
    let ruling = [execution.ruling.source(), execution.ruling.id()].map(Arg::from);
    UNSPEND.run::<Db>(conn, &scoped::<A>(ruling)).await?;
    remove::<Db>(conn, vec![execution.id]).await
}

/// Whether the transaction that wrote this row has committed. Ask in a later one.
pub(in crate::govern::gate) async fn has_committed<Db: Database>(
    conn: &mut Db::Connection,
    execution: &Execution,
) -> Result<bool, Error> {
    const FIND: Sql =
        sql!("SELECT 1 FROM esp_executions WHERE id = $1 AND started_at = $2 AND ruling_id = $3");
    let args = [
        execution.id.into(),
        execution.started_at.into(),
        execution.ruling.id().into(),
    ];
    Ok(FIND.row::<Db>(conn, &args).await?.is_some())
}

/// Gives its ruling's record to an execution that this transaction has read.
pub(in crate::govern::gate) async fn attach_ruling<Db: Database>(
    conn: &mut Db::Connection,
    id: i64,
    ruling: &Record,
) -> Result<(), Error> {
    const UPDATE: Sql = sql!(
        "UPDATE esp_executions SET topic = $1, key = $2, headers = $3, value = $4 WHERE id = $5"
    );
    let args = Vec::from_iter(Arg::record(ruling).into_iter().chain([id.into()]));
    UPDATE.run::<Db>(conn, &args).await
}
