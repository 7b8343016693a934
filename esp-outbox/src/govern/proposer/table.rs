//! The table of a proposer's proposals.

use std::time::Duration;

use esp_core::__private::avro::{self, JsonForm};
use esp_core::__private::{Sealed, one_line, stable_id};
use esp_core::transport::Record;
use esp_core::{Action, Error, EventRef, ProposalEnd};
use sqlx::Pool;

use super::{Caller, Proposal, State};
use crate::govern::gate::{ExecutionState, detail_for_caller};
use crate::store::database::{Database, Row, Sql, fragment, lock_for_index_scans, sql};

/// How long a proposal is remembered after its end. The gate's ledger never forgets.
const KEPT_FOR: Duration = Duration::from_secs(30 * 24 * 3600);

fragment!(
    COLUMNS = "id, business_key, data, state, execution, denial, detail, proposed_at, updated_at, request"
);

fn read<A: Action, Db: Database>(
    form: &JsonForm<A>,
    mut row: Row<Db>,
) -> Result<Proposal<A>, Error> {
    let (id, business_key, data) = (row.get()?, row.get()?, row.get::<String>()?);
    Ok(Proposal {
        id,
        business_key,
        action: form.read(&data).ok(),
        is_erased: data.is_empty(),
        state: row.parse(|label: String| State::from_label(&label))?,
        execution: row
            .nullable::<String>()?
            .and_then(|it| ExecutionState::from_label(&it)),
        denial: row.nullable()?,
        detail: row.get()?,
        proposed_at: row.get()?,
        updated_at: row.get()?,
        is_replaced: row.nullable::<String>()?.is_none(),
    })
}

/// One caller's wish for one business key.
pub(super) struct Request<'a, A> {
    form: &'a JsonForm<A>,
    caller: [String; 2],
    business_key: String,
    subject: String,
    id: String,
    /// The action, as JSON.
    data: String,
}

impl<'a, A: Action> Request<'a, A> {
    pub(super) fn new(
        form: &'a JsonForm<A>,
        caller: &Caller,
        action: &A,
    ) -> Result<Self, avro::Error> {
        let (caller, business_key) = (caller.as_stored(), action.key());
        let id = stable_id(&[A::CONTRACT.name(), &caller[0], &caller[1], &business_key]);
        Ok(Self {
            form,
            caller,
            business_key,
            subject: action.subject(),
            id,
            data: form.write(action)?,
        })
    }

    /// Makes the actor's other requests wait for this transaction, and finds the latest proposal for this one.
    pub(super) async fn lock<Db: Database>(
        &self,
        conn: &mut Db::Connection,
    ) -> Result<Option<Proposal<A>>, Error> {
        const LATEST: Sql = sql!("SELECT" COLUMNS "FROM esp_proposals WHERE request = $1");
        let scope = format!("proposals of {} by {}", A::CONTRACT.name(), self.caller[0]);
        lock_for_index_scans::<Db>(conn, vec![&scope]).await?;
        let latest = LATEST.row::<Db>(conn, &[self.id.as_str().into()]).await?;
        latest.map(|row| read(self.form, row)).transpose()
    }

    pub(super) async fn retire_latest<Db: Database>(
        &self,
        conn: &mut Db::Connection,
    ) -> Result<(), Error> {
        const RETIRE: Sql = sql!("UPDATE esp_proposals SET request = NULL WHERE request = $1");
        RETIRE.run::<Db>(conn, &[self.id.as_str().into()]).await
    }

    /// Gives `None` if the actor has `max_open` open proposals.
    pub(super) async fn insert<Db: Database>(
        &self,
        conn: &mut Db::Connection,
        sealed: &Sealed,
        max_open: usize,
    ) -> Result<Option<Proposal<A>>, Error> {
        const INSERT: Sql = sql!(
            "INSERT INTO esp_proposals (id, source, action, actor, person, business_key, request, data,"
            "subject, topic, state, proposed_at, updated_at) SELECT $1, $2, $3, $4, $5, $6, $7, $8, $9, $10, 'pending'," NOW "," NOW
            "WHERE (SELECT count(*) FROM esp_proposals WHERE action = $3 AND actor = $4 AND ended_at IS NULL) < $11"
            "RETURNING" COLUMNS
        );
        let [actor, person] = &self.caller;
        let texts = [
            sealed.identity.id(),
            sealed.identity.source(),
            A::CONTRACT.name(),
            actor,
            person,
            &self.business_key,
            &self.id,
            &self.data,
            &self.subject,
            sealed.records.first().map_or("", Record::topic),
        ];
        let args = Vec::from_iter(texts.into_iter().map(Into::into).chain([max_open.into()]));
        INSERT
            .row::<Db>(conn, &args)
            .await?
            .map(|row| read(self.form, row))
            .transpose()
    }
}

pub(super) async fn find<A: Action, Db: Database>(
    pool: &Pool<Db>,
    form: &JsonForm<A>,
    caller: &Caller,
    id: &str,
) -> Result<Option<Proposal<A>>, Error> {
    const FIND: Sql = sql!("SELECT" COLUMNS "FROM esp_proposals WHERE id = $1 AND action = $2 AND actor = $3 AND person = $4");
    let [actor, person] = &caller.as_stored();
    let args = [id, A::CONTRACT.name(), actor, person].map(Into::into);
    Ok(FIND.list(pool, &args, |row| read(form, row)).await?.pop())
}

/// Rulings and ends are on different topics, so a ruling may come after the end that it led to.
pub(super) async fn note_ruling<Db: Database>(
    conn: &mut Db::Connection,
    proposal: &EventRef,
    state: State,
    reason: &str,
) -> Result<(), Error> {
    const NOTE: Sql = sql!(
        "UPDATE esp_proposals SET state = $3, detail = $4, updated_at =" NOW
        "WHERE id = $1 AND source = $2 AND ended_at IS NULL AND (state <> 'pending' OR $3 <> 'pending')"
    );
    let reason = one_line(reason);
    NOTE.run::<Db>(
        conn,
        &[proposal.id(), proposal.source(), state.as_str(), &reason].map(Into::into),
    )
    .await
}

pub(super) async fn note_end<A: Action, Db: Database>(
    conn: &mut Db::Connection,
    end: &ProposalEnd<A>,
) -> Result<(), Error> {
    const NOTE: Sql = sql!(
        "UPDATE esp_proposals SET state = $3, execution = $4, denial = $5, detail = $6,"
        "updated_at =" NOW ", ended_at =" NOW "WHERE id = $1 AND source = $2"
    );
    let (denial, detail) = (end.denial().map(one_line), one_line(detail_for_caller(end)));
    let args = [
        end.proposal().id().into(),
        end.proposal().source().into(),
        end.end().as_str().into(),
        end.status()
            .map(|it| ExecutionState::told_by(it).as_str())
            .into(),
        denial.as_deref().into(),
        detail.as_str().into(),
    ];
    NOTE.run::<Db>(conn, &args).await
}

pub(super) async fn forget_old<Db: Database>(pool: &Pool<Db>, action: &str) -> Result<(), Error> {
    const DELETE: Sql = sql!(
        "DELETE FROM esp_proposals WHERE id IN (SELECT id FROM esp_proposals"
        "WHERE action = $1 AND ended_at < (SELECT" NOW "-" (DURATION "$2") ") LIMIT 5000) RETURNING 1"
    );
    while !DELETE
        .list(pool, &[action.into(), KEPT_FOR.into()], |_| Ok(()))
        .await?
        .is_empty()
    {}
    Ok(())
}
