//! The ledger's statements. In each, `$1` is the executor and `$2` the action.

use std::collections::HashMap;
use std::time::Duration;

use esp_core::__private::stable_id;
use esp_core::transport::Record;
use esp_core::{Action, Classification, Error, ErrorKind, EventRef};
use sqlx::Pool;

use super::case::About;
use super::execution::Intent;
use super::rules::LedgerFacts;
use super::{Execution, ExecutionState, Outcome};
use crate::publish::outbox::Outbox;
use crate::store::database::{Arg, Column, Database, Planning, Row, Sql, advisory_lock, sql};
use crate::store::page::Page;

/// `args`, behind the executor and the action.
pub(super) fn scoped<'a, A: Action>(args: impl IntoIterator<Item = Arg<'a>>) -> Vec<Arg<'a>> {
    let scope = [A::CONTRACT.executor().name(), A::CONTRACT.name()];
    scope.into_iter().map(Into::into).chain(args).collect()
}

pub(super) fn reference(event: Option<&EventRef>) -> [Arg<'_>; 2] {
    [
        event.map(EventRef::source).into(),
        event.map(EventRef::id).into(),
    ]
}

/// Waits for any other transaction on this proposal or this business key, in that order, and then
/// reads where they stand.
pub(super) async fn lock<A: Action, Db: Database>(
    conn: &mut Db::Connection,
    about: &About,
) -> Result<LedgerFacts, Error> {
    const STANDING: Sql = sql!(
        "SELECT EXISTS (SELECT 1 FROM esp_used_up"
            "WHERE executor = $1 AND action = $2 AND source = $3 AND event_id = $4),"
        "EXISTS (SELECT 1 FROM esp_executions WHERE executor = $1 AND action = $2"
            "AND proposal_source = $3 AND proposal_id = $4 AND state <> 'failed'),"
        "EXISTS (SELECT 1 FROM esp_used_up"
            "WHERE executor = $1 AND action = $2 AND source = $5 AND event_id = $6),"
        "EXISTS (SELECT 1 FROM esp_executions"
            "WHERE executor = $1 AND action = $2 AND business_key = $7 AND state <> 'failed')"
    );
    if let Some(proposal) = &about.proposal {
        advisory_lock::<Db>(conn, &format!("proposal {proposal}")).await?;
    }
    if let Some(key) = &about.business_key {
        lock_key::<A, Db>(conn, key).await?;
    }
    let events = [about.proposal.as_ref(), about.ruling.as_ref()]
        .into_iter()
        .flat_map(reference);
    let args = scoped::<A>(events.chain([about.business_key.as_deref().into()]));
    let mut row = STANDING.one::<Db>(conn, &args).await?;
    Ok(LedgerFacts {
        proposal_closed: row.get()?,
        proposal_executed: row.get()?,
        ruling_spent: row.get()?,
        key_taken: row.get()?,
    })
}

async fn lock_key<A: Action, Db: Database>(
    conn: &mut Db::Connection,
    key: &str,
) -> Result<(), Error> {
    advisory_lock::<Db>(conn, &format!("action {} {key}", A::CONTRACT.name())).await
}

/// Fails if the ledger's business keys were made from other fields, and so would not be recognised.
pub(super) async fn check_key_fields<A: Action, Db: Database>(
    conn: &mut Db::Connection,
) -> Result<(), Error> {
    const NOTE: Sql = sql!(
        "INSERT INTO esp_actions (executor, action, key_fields) VALUES ($1, $2, $3) ON CONFLICT DO NOTHING"
    );
    const READ: Sql =
        sql!("SELECT key_fields FROM esp_actions WHERE executor = $1 AND action = $2");
    let declared = A::CONTRACT.key_fields();
    NOTE.run::<Db>(conn, &scoped::<A>([declared.into()]))
        .await?;
    let stored: String = READ.one::<Db>(conn, &scoped::<A>([])).await?.get()?;
    if stored == declared {
        return Ok(());
    }
    let message = format!(
        "the ledger's business keys are made of `{stored}`, and this build's of `{declared}`, so an \
         action could run again: restore the key, or rewrite `esp_executions` and `esp_actions`"
    );
    Err(Error::new(ErrorKind::Config, message))
}

/// Closes a proposal, or spends a ruling. Says whether it was open until now.
pub(super) async fn use_up<A: Action, Db: Database>(
    conn: &mut Db::Connection,
    event: &EventRef,
) -> Result<bool, Error> {
    const INSERT: Sql = sql!(
        "INSERT INTO esp_used_up (executor, action, source, event_id) VALUES ($1, $2, $3, $4)"
        "ON CONFLICT DO NOTHING RETURNING event_id"
    );
    let args = scoped::<A>(reference(Some(event)));
    Ok(INSERT.row::<Db>(conn, &args).await?.is_some())
}

fragment!(EXECUTION_COLUMNS =
    "id, executor, action, business_key, state, deadline <=" NOW ", subject, proposal_source, proposal_id,"
    "ruling_source, ruling_id, topic, key, headers, value, detail, settled_by, started_at,"
    "deadline, classification, correlation_id, is_forgotten"
);

fn read<Db: Database>(mut row: Row<Db>) -> Result<Execution, Error> {
    let id = row.get()?;
    let [executor, action, business_key]: [String; 3] = [row.get()?, row.get()?, row.get()?];
    let stored = row.parse(|state: String| ExecutionState::from_label(&state))?;
    let (awaits_its_answer, is_overdue) = (stored == ExecutionState::Running, row.get()?);
    Ok(Execution {
        id,
        idempotency_key: stable_id(&["action", &executor, &action, &business_key]),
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
    })
}

/// Spends the ruling and takes the business key.
pub(super) async fn take<A: Action, Db: Database>(
    conn: &mut Db::Connection,
    intent: &Intent,
    time_allowed: Duration,
) -> Result<Execution, Error> {
    use_up::<A, Db>(conn, &intent.ruling).await?;
    insert::<A, Db>(conn, intent, &Outcome::running(""), time_allowed, false).await
}

pub(super) async fn insert<A: Action, Db: Database>(
    conn: &mut Db::Connection,
    intent: &Intent,
    outcome: &Outcome,
    time_allowed: Duration,
    is_forgotten: bool,
) -> Result<Execution, Error> {
    const INSERT: Sql = sql!(
        "INSERT INTO esp_executions (executor, action, business_key, subject, proposal_source,"
        "proposal_id, ruling_source, ruling_id, classification, correlation_id, state, detail,"
        "topic, key, headers, value, is_forgotten, started_at, deadline)"
        "VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12, $13, $14, $15, $16, $17,"
        "coalesce($18," NOW ")," NOW "+" (DURATION "$19") ")" "RETURNING" EXECUTION_COLUMNS);
    let texts = [
        &intent.business_key,
        &intent.subject,
        intent.proposal.source(),
        intent.proposal.id(),
        intent.ruling.source(),
        intent.ruling.id(),
        intent.classification.as_str(),
        &intent.correlation_id,
        outcome.state.as_str(),
        &outcome.detail,
    ];
    let args = texts
        .map(Into::into)
        .into_iter()
        .chain(Arg::record(&intent.ruling_record))
        .chain([
            is_forgotten.into(),
            intent.started_at.into(),
            time_allowed.into(),
        ]);
    read::<Db>(INSERT.one(conn, &scoped::<A>(args)).await?)
}

/// The executions under one business key.
pub(super) struct OfKey(Vec<Execution>);

impl OfKey {
    /// Reads them, once no other transaction is at that key.
    pub(super) async fn lock<A: Action, Db: Database>(
        conn: &mut Db::Connection,
        key: &str,
    ) -> Result<Self, Error> {
        lock_key::<A, Db>(conn, key).await?;
        let rows = OF_KEY.rows(conn, &scoped::<A>([key.into()])).await?;
        rows.into_iter()
            .map(read::<Db>)
            .collect::<Result<_, _>>()
            .map(Self)
    }

    pub(super) fn under(&self, ruling: &EventRef) -> Option<&Execution> {
        self.0.iter().find(|execution| execution.ruling == *ruling)
    }

    /// The one that has the key.
    pub(super) fn holder(&self) -> Option<&Execution> {
        (self.0.iter()).find(|execution| execution.state != ExecutionState::Failed)
    }
}

/// The stored state of each execution under these keys, by its ruling.
pub(super) async fn states<A: Action, Db: Database>(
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

/// Removes an execution that this transaction has read.
pub(super) async fn remove<Db: Database>(conn: &mut Db::Connection, id: i64) -> Result<(), Error> {
    const DELETE: Sql = sql!("DELETE FROM esp_executions WHERE id = $1");
    DELETE.run::<Db>(conn, &[id.into()]).await
}

/// Gives its ruling's record to an execution that this transaction has read.
pub(super) async fn attach_ruling<Db: Database>(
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

/// Changes an execution that this transaction has read.
pub(super) async fn update<A: Action, Db: Database>(
    conn: &mut Db::Connection,
    id: i64,
    outcome: &Outcome,
    settled_by: Option<&str>,
) -> Result<Execution, Error> {
    const UPDATE: Sql = sql!(
        "UPDATE esp_executions SET state = $4, detail = $5, settled_by = $6, is_forgotten = false"
        "WHERE executor = $1 AND action = $2 AND id = $3 RETURNING" EXECUTION_COLUMNS);
    let args = [
        id.into(),
        outcome.state.as_str().into(),
        outcome.detail.as_str().into(),
        settled_by.into(),
    ];
    read::<Db>(UPDATE.one(conn, &scoped::<A>(args)).await?)
}

pub(super) async fn unsettled<A: Action, Db: Database>(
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

pub(super) async fn of_key<A: Action, Db: Database>(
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

    /// Lists the executions of every gate, for a tool that has none of their types.
    #[doc(hidden)]
    pub async fn ledger(
        &self,
        action: Option<&str>,
        business_key: Option<&str>,
        only_unsettled: bool,
        page: Page,
    ) -> Result<Vec<Execution>, Error> {
        const LIST: Sql = sql!(
            "SELECT" EXECUTION_COLUMNS "FROM esp_executions WHERE ($1 IS NULL OR action = $1)"
            "AND ($2 IS NULL OR business_key = $2)"
            "AND (NOT $3 OR state IN ('running', 'in-doubt', 'pending'))"
            "AND id > $4 ORDER BY id LIMIT $5"
        );
        let (after, size) = (page.after.into(), page.size.into());
        let args = [
            action.into(),
            business_key.into(),
            only_unsettled.into(),
            after,
            size,
        ];
        LIST.list_with(Planning::Afresh, self.pool(), &args, read::<Db>)
            .await
    }
}
