//! Reading executions.

use std::collections::HashMap;
use std::time::Duration;

use esp_core::{Action, Classification, Error, EventRef};
use sqlx::Pool;

use super::{lock, scoped};
use crate::govern::gate::execution::{About, idempotency_key, try_key};
use crate::govern::gate::{Execution, ExecutionState};
use crate::publish::outbox::Outbox;
use crate::store::database::{Arg, Column, Database, Planning, Row, Sql, fragment, sql};
use crate::store::page::Page;

fragment!(EXECUTION_COLUMNS =
    "id, executor, action, business_key, state, deadline <=" NOW ", subject, proposal_source, proposal_id,"
    "ruling_source, ruling_id, topic, key, headers, value, detail, settled_by, started_at,"
    "deadline, classification, correlation_id, is_forgotten, is_reserved," FAILURES_BEFORE
);

pub(super) fn read<Db: Database>(mut row: Row<Db>) -> Result<Execution, Error> {
    let id = row.get()?;
    let [executor, action, business_key]: [String; 3] = [row.get()?, row.get()?, row.get()?];
    let stored = row.parse(|state: String| ExecutionState::from_label(&state))?;
    let (awaits_its_answer, is_overdue) = (stored == ExecutionState::Running, row.get()?);
    let mut execution = Execution {
        id,
        try_key: String::new(),
        idempotency_key: idempotency_key(&executor, &action, &business_key),
        executor,
        action,
        business_key,
        // A crash leaves nobody to write that it is in doubt.
        state: if awaits_its_answer && is_overdue {
            ExecutionState::InDoubt
        } else {
            stored
        },
        awaits_its_answer,
        is_overdue,
        subject: row.get()?,
        proposal: EventRef::new(row.get::<String>()?, row.get::<String>()?),
        ruling: EventRef::new(row.get::<String>()?, row.get::<String>()?),
        ruling_record: row.record()?,
        detail: row.get()?,
        settled_by: row.nullable()?,
        started_at: row.get()?,
        deadline: row.get()?,
        classification: row.parse(|label: String| Classification::from_label(&label))?,
        correlation_id: row.get()?,
        is_forgotten: row.get::<bool>()? && stored == ExecutionState::InDoubt,
        is_reserved: row.get()?,
        failures_before: row.get()?,
    };
    execution.try_key = try_key(&execution.idempotency_key, execution.failures_before);
    Ok(execution)
}

/// The executions under one business key.
pub(in crate::govern::gate) struct OfKey(Vec<Execution>);

impl OfKey {
    /// Reads them, once no other transaction is at that key.
    pub(in crate::govern::gate) async fn lock<A: Action, Db: Database>(
        conn: &mut Db::Connection,
        key: &str,
    ) -> Result<Self, Error> {
        lock::<A, Db>(conn, [&About::key(key)]).await?;
        Self::read::<A, Db>(conn, key).await
    }

    /// For a transaction that has the key's lock.
    pub(in crate::govern::gate) async fn read<A: Action, Db: Database>(
        conn: &mut Db::Connection,
        key: &str,
    ) -> Result<Self, Error> {
        let rows = OF_KEY.rows(conn, &scoped::<A>([key.into()])).await?;
        rows.into_iter()
            .map(read::<Db>)
            .collect::<Result<_, _>>()
            .map(Self)
    }

    pub(in crate::govern::gate) fn under(&self, ruling: &EventRef) -> Option<&Execution> {
        self.0.iter().find(|execution| execution.ruling == *ruling)
    }

    /// The one that has the key.
    pub(in crate::govern::gate) fn holder(&self) -> Option<&Execution> {
        (self.0.iter()).find(|execution| execution.state != ExecutionState::Failed)
    }
}

/// The stored state of each execution under these keys, by its ruling.
pub(in crate::govern::gate) async fn states<A: Action, Db: Database>(
    pool: &Pool<Db>,
    keys: Vec<&str>,
) -> Result<HashMap<EventRef, ExecutionState>, Error> {
    const LIST: Sql = sql!(
        "SELECT ruling_source, ruling_id, state FROM esp_executions"
        "WHERE executor = $1 AND action = $2 AND business_key" (IN "$3")
    );
    let args = scoped::<A>([Column::Text(keys).into()]);
    let states = LIST.list_with(Planning::Afresh, pool, &args, |mut row| {
        let ruling = EventRef::new(row.get::<String>()?, row.get::<String>()?);
        Ok((
            ruling,
            row.parse(|state: String| ExecutionState::from_label(&state))?,
        ))
    });
    Ok(states.await?.into_iter().collect())
}

/// For each ruling with its proposal: whether it is spent, and whether its execution lacks its record.
pub(in crate::govern::gate) async fn ruling_standings<A: Action, Db: Database>(
    pool: &Pool<Db>,
    rulings: &[[EventRef; 2]],
) -> Result<Vec<(bool, bool)>, Error> {
    const READ: Sql = sql!(
        "SELECT (SELECT 1 FROM esp_used_up WHERE executor = $1 AND action = $2 AND source = r_source AND event_id = r_id) IS NOT NULL,"
        "(SELECT count(*) FILTER (WHERE ruling_id = r_id AND e.value IS NULL) FROM esp_executions e WHERE proposal_id = p_id) > 0 FROM"
        ["unnest($3::text[], $4::text[], $5::text[]) WITH ORDINALITY c (r_source, r_id, p_id, place)"
         | "(SELECT value ->> 0 AS r_source, value ->> 1 AS r_id, value ->> 2 AS p_id, key AS place FROM json_each($3)) c"]
        "ORDER BY place"
    );
    let column =
        |cell: fn(&[EventRef; 2]) -> &str| Column::Text(rulings.iter().map(cell).collect());
    let table = Arg::Table(vec![
        column(|it| it[0].source()),
        column(|it| it[0].id()),
        column(|it| it[1].id()),
    ]);
    READ.list_with(Planning::Afresh, pool, &scoped::<A>([table]), |mut row| {
        Ok((row.get()?, row.get()?))
    })
    .await
}

pub(in crate::govern::gate) async fn unsettled<A: Action, Db: Database>(
    pool: &Pool<Db>,
    page: Page,
) -> Result<Vec<Execution>, Error> {
    const LIST: Sql = sql!(
        "SELECT" EXECUTION_COLUMNS "FROM esp_executions WHERE executor = $1 AND action = $2 AND id > $3"
        "AND state IN ('running', 'in-doubt', 'pending') AND (state <> 'running' OR deadline <=" NOW ")"
        "ORDER BY id LIMIT $4"
    );
    LIST.list(
        pool,
        &scoped::<A>([page.after.into(), page.size.into()]),
        read::<Db>,
    )
    .await
}

const OF_KEY: Sql = sql!(
    "SELECT" EXECUTION_COLUMNS "FROM esp_executions WHERE executor = $1 AND action = $2 AND business_key = $3 ORDER BY id"
);

pub(in crate::govern::gate) async fn of_key<A: Action, Db: Database>(
    pool: &Pool<Db>,
    key: &str,
) -> Result<Vec<Execution>, Error> {
    OF_KEY
        .list(pool, &scoped::<A>([key.into()]), read::<Db>)
        .await
}

impl<Db: Database> Outbox<Db> {
    /// For the testkit, whose clock the database does not follow.
    #[doc(hidden)]
    pub async fn age_executions(&self, time: Duration) -> Result<(), Error> {
        const AGE: Sql = sql!(
            "UPDATE esp_executions SET deadline = deadline -"
                (DURATION "$1")
        );
        let time = crate::backoff::bounded(time);
        AGE.list(self.pool(), &[time.into()], |_| Ok(()))
            .await
            .map(drop)
    }
}
