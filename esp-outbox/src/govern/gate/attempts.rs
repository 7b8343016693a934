//! The log of what the gate turned away.

use chrono::{DateTime, Utc};
use esp_core::{Action, Error, EventRef};

use super::denial::Denied;
use super::execution::About;
use super::ledger::{reference, scoped};
use super::{Denial, Gate, LedgerFilter};
use crate::publish::outbox::Outbox;
use crate::store::database::{Database, Planning, Row, Sql, fragment, sql};
use crate::store::page::Page;

/// Something that was put before the gate and got no permit. It names only what was verified.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Attempt {
    /// Its place in the log.
    pub id: i64,
    /// The action whose gate it was.
    pub action: String,
    /// Why it got no permit.
    pub denial: Denial,
    /// What exactly was wrong.
    pub detail: String,
    /// The action's business key.
    pub business_key: Option<String>,
    /// The proposal.
    pub proposal: Option<EventRef>,
    /// The ruling.
    pub ruling: Option<EventRef>,
    /// When.
    pub attempted_at: DateTime<Utc>,
}

fragment!(
    ATTEMPT_COLUMNS = "id, action, coalesce(exact_denial, denial), detail, business_key, proposal_source, proposal_id, ruling_source, ruling_id, attempted_at"
);

fn read<Db: Database>(mut row: Row<Db>) -> Result<Attempt, Error> {
    Ok(Attempt {
        id: row.get()?,
        action: row.get()?,
        denial: row.parse(|label: String| Denial::from_label(&label))?,
        detail: row.get()?,
        business_key: row.nullable()?,
        proposal: row.event()?,
        ruling: row.event()?,
        attempted_at: row.get()?,
    })
}

pub(super) async fn log<A: Action, Db: Database>(
    conn: &mut Db::Connection,
    about: &About,
    Denied { denial, detail, .. }: &Denied,
) -> Result<Attempt, Error> {
    const INSERT: Sql = sql!(
        "INSERT INTO esp_attempts (executor, action, denial, exact_denial, detail, business_key,"
        "proposal_source, proposal_id, ruling_source, ruling_id, subject, topic)"
        // A retraction has no business key of its own.
        "VALUES ($1, $2, $3, $4, $5, coalesce($6, CASE WHEN $4 = 'conflict' THEN"
        "(SELECT max(business_key) FILTER (WHERE executor = $1 AND action = $2 AND proposal_source = $7)"
        "FROM esp_executions WHERE proposal_id = $8) END), $7, $8, $9, $10, $11, $12) RETURNING" ATTEMPT_COLUMNS);
    let action = A::CONTRACT.name();
    // Like the log line, before the commit: one conflict too many is better than one that is missed.
    let labels = [("action", action), ("denial", denial.as_str())];
    metrics::counter!(crate::telemetry::names::DENIALS, &labels).increment(1);
    match denial {
        Denial::Conflict => tracing::error!(action, "the ledger has a conflict: {detail}"),
        _ if denial.needs_a_person() => {
            tracing::warn!(action, %denial, "the gate lent no permit: {detail}")
        }
        _ => tracing::info!(action, %denial, "the gate lent no permit: {detail}"),
    }
    let what = [
        Some(denial.as_first_released().as_str()),
        Some(denial.as_str()),
        Some(&**detail),
        about.business_key.as_deref(),
    ]
    .map(Into::into);
    let events = [about.proposal.as_ref(), about.ruling.as_ref()].map(reference);
    let (subject, topic) = about
        .subject
        .as_ref()
        .map(|(subject, topic)| (&**subject, &**topic))
        .unzip();
    if about.proposal.is_none() && about.ruling.is_none() {
        make_room::<A, Db>(conn).await?;
    }
    read(
        INSERT
            .one::<Db>(
                conn,
                &scoped::<A>(
                    what.into_iter()
                        .chain(events.into_iter().flatten())
                        .chain([subject.into(), topic.into()]),
                ),
            )
            .await?,
    )
}

pub(super) async fn has_conflict<A: Action, Db: Database>(
    conn: &mut Db::Connection,
    ruling: &EventRef,
) -> Result<bool, Error> {
    const FIND: Sql = sql!(
        "SELECT id FROM esp_attempts WHERE executor = $1 AND action = $2 AND denial = 'conflict'"
        "AND ruling_source = $3 AND ruling_id = $4 LIMIT 1"
    );
    let args = scoped::<A>(reference(Some(ruling)));
    Ok(FIND.row::<Db>(conn, &args).await?.is_some())
}

/// Anybody who can reach the gate can send it garbage, so it keeps only the newest thousand attempts
/// of which nothing was verified. The metric still counts them all.
async fn make_room<A: Action, Db: Database>(conn: &mut Db::Connection) -> Result<(), Error> {
    const TRIM: Sql = sql!(
        "DELETE FROM esp_attempts WHERE id IN (SELECT id FROM esp_attempts WHERE id IN"
        "(SELECT id FROM esp_attempts WHERE executor = $1 AND action = $2"
        "AND proposal_id IS NULL AND ruling_id IS NULL ORDER BY id DESC LIMIT 100 OFFSET 999)"
        ["FOR UPDATE SKIP LOCKED)" | ")"]
    );
    TRIM.run::<Db>(conn, &scoped::<A>([])).await
}

impl<A: Action, Db: Database> Gate<A, Db> {
    /// Lists what the gate has turned away, and its conflicts. Of records in which nothing could be
    /// verified, it has the newest thousand.
    ///
    /// # Errors
    ///
    /// If the database is unavailable.
    pub async fn attempts(&self, page: Page) -> Result<Vec<Attempt>, Error> {
        const LIST: Sql = sql!(
            "SELECT" ATTEMPT_COLUMNS "FROM esp_attempts WHERE executor = $1 AND action = $2 AND id > $3 ORDER BY id LIMIT $4"
        );
        let args = scoped::<A>([page.after.into(), page.size.into()]);
        LIST.list(self.shared.outbox.pool(), &args, read).await
    }
}

impl<Db: Database> Outbox<Db> {
    /// Searches what every gate has turned away.
    ///
    /// # Errors
    ///
    /// If the database is unavailable.
    pub async fn denials(&self, filter: &LedgerFilter, page: Page) -> Result<Vec<Attempt>, Error> {
        let ways: &[Sql; 2] = match filter {
            _ if filter.subject.is_some() || !filter.states.is_empty() => return Ok(Vec::new()),
            LedgerFilter { key: Some(_), .. } => {
                &both_ways!("SELECT" ATTEMPT_COLUMNS "FROM esp_attempts WHERE business_key = $4")
            }
            LedgerFilter {
                proposal: Some(_), ..
            } => &both_ways!("SELECT" ATTEMPT_COLUMNS "FROM esp_attempts WHERE proposal_id = $5"),
            _ => &both_ways!("SELECT" ATTEMPT_COLUMNS "FROM esp_attempts WHERE true"),
        };
        let (list, args) = filter.statement(ways, page);
        list.list_with(Planning::Afresh, self.pool(), &args, read)
            .await
    }
}
