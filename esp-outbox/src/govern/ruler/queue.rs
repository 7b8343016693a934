//! The table of proposals that wait for people.

use std::collections::BTreeMap;
use std::time::Duration;

use chrono::{DateTime, Utc};
use esp_core::__private::{ApprovalTerms, Person, avro, one_line, stable_id};
use esp_core::transport::Record;
use esp_core::{Envelope, Error, ErrorKind, EventRef, Evidence, Proposes, Ruling};

use super::Ruler;
use crate::publish::outbox::Outbox;
use crate::store::database::{Arg, Database, Row, Sql, advisory_lock, fragment, sql};
use crate::store::page::Page;

/// How long a proposal waits for people or for information, if nothing says otherwise.
pub(super) const LONGEST_WAIT: Duration = Duration::from_secs(30 * 24 * 3600);

/// A row of the queue.
pub struct Entry {
    pub id: i64,
    pub proposal_type: String,
    pub proposal: EventRef,
    pub record: Record,
    pub reason: String,
    pub escalated_at: DateTime<Utc>,
    pub deadline: DateTime<Utc>,
    pub terms: Option<ApprovalTerms>,
    pub grounds: (BTreeMap<String, String>, Vec<Evidence>),
}

pub(super) enum Queued {
    Until(DateTime<Utc>),
    /// This proposal asks for the same, and is in the queue.
    Already(EventRef),
}

fragment!(
    ENTRY_COLUMNS = "id, proposal_type, proposal_source, proposal_id, topic, key, headers, value, reason, escalated_at, deadline, terms, grounds"
);
fragment!(OF_RULER = "ruling_type = $1 AND proposal_type = $2");

fn read<Db: Database>(mut row: Row<Db>) -> Result<Entry, Error> {
    let (id, proposal_type) = (row.get()?, row.get()?);
    let proposal = EventRef::new(row.get::<String>()?, row.get::<String>()?);
    let (record, reason, escalated_at) = (row.record()?, row.get()?, row.get::<DateTime<Utc>>()?);
    let deadline = row.nullable()?.unwrap_or(escalated_at + LONGEST_WAIT);
    let terms = row
        .nullable::<String>()?
        .map(|json| serde_json::from_str(&json));
    let terms = terms.transpose().map_err(unusable_terms)?;
    let grounds = row
        .nullable::<String>()?
        .map(|json| serde_json::from_str(&json))
        .transpose()
        .map_err(unusable_terms)?;
    Ok(Entry {
        grounds: grounds.unwrap_or_default(),
        id,
        proposal_type,
        proposal,
        record,
        reason,
        escalated_at,
        deadline,
        terms,
    })
}

fn unusable_terms(cause: serde_json::Error) -> Error {
    Error::new(ErrorKind::Database, "an escalation's terms are unusable").caused_by(cause)
}

/// The same for two proposals of the same action, by the same agent for the same person.
fn request<P: Proposes>(proposal: &Envelope<P>) -> Result<String, Error> {
    let (event, mut action) = (proposal.metadata(), Vec::new());
    let encoded = avro::encode(
        proposal.data().content().action(),
        &mut action,
        usize::MAX,
        &Default::default(),
    );
    encoded.map_err(|cause| {
        Error::new(ErrorKind::Invalid, "its action cannot be written").caused_by(cause)
    })?;
    let signer = event.signed_by().map_or("", |key| key.principal());
    let person = event
        .on_behalf_of()
        .map(|it| it.to_string())
        .unwrap_or_default();
    Ok(stable_id(&[
        signer,
        &event.actor().to_string(),
        &person,
        &hex::encode(action),
    ]))
}

impl<P: Proposes, Db: Database> Ruler<P, Db> {
    /// `$1` is the type of ruling, and `$2` the type of proposal.
    fn scoped<'a>(&self, args: impl IntoIterator<Item = Arg<'a>>) -> Vec<Arg<'a>> {
        let scope = [self.shared.ruling_type, P::CONTRACT.name()];
        scope.into_iter().map(Into::into).chain(args).collect()
    }

    /// A proposal that is in the queue keeps its deadline, and its terms unless `ruling` has others.
    pub(super) async fn escalate(
        &self,
        conn: &mut Db::Connection,
        proposal: &Envelope<P>,
        ruling: &Ruling,
        deadline: DateTime<Utc>,
    ) -> Result<Queued, Error> {
        const SAME: Sql = sql!(
            "SELECT proposal_source, proposal_id FROM esp_escalations WHERE" OF_RULER "AND request = $3 AND deadline > $4"
        );
        // A person decides by id, perhaps hours after reading it. So it comes from the clock, which
        // does not go back with the database, as a sequence would.
        const INSERT: Sql = sql!(
            "INSERT INTO esp_escalations (id, ruling_type, proposal_type, proposal_source, proposal_id,"
            "reason, request, deadline, grounds, topic, key, headers, value) VALUES ("
            ["greatest(CAST(date_part('epoch', clock_timestamp()) * 1e6 AS bigint)"
                | "max(CAST(unixepoch('subsec') * 1e6 AS INTEGER)"]
            ", (SELECT coalesce(max(id), 0) + 1 FROM esp_escalations)), $1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12)"
            "ON CONFLICT (ruling_type, proposal_source, proposal_id) DO UPDATE"
            "SET reason = $5, grounds = $8 RETURNING" ENTRY_COLUMNS
        );
        let (event, request) = (proposal.metadata().identity(), request(proposal)?);
        advisory_lock::<Db>(conn, &request).await?;
        let same = SAME
            .row::<Db>(
                conn,
                &self.scoped([request.as_str().into(), self.now().into()]),
            )
            .await?;
        if let Some(first) = same
            .map(|mut row| row.event())
            .transpose()?
            .flatten()
            .filter(|it| it != event)
        {
            return Ok(Queued::Already(first));
        }
        let reason = one_line(ruling.reason());
        let texts = [event.source(), event.id(), &reason, &request].map(Into::into);
        let grounds = serde_json::to_string(&ruling.grounds()).map_err(unusable_terms)?;
        let rest = [deadline.into(), grounds.as_str().into()];
        let args = self.scoped(
            texts
                .into_iter()
                .chain(rest)
                .chain(Arg::record(proposal.record())),
        );
        let entry = read(INSERT.one::<Db>(conn, &args).await?)?;
        if let Some(mut terms) = ApprovalTerms::of(ruling) {
            // Only an approval publishes the ruling, so one must still be missing.
            if let Some(old) = entry.terms
                && old.quorum.role() == terms.quorum.role()
                && terms
                    .quorum
                    .missing(&old.approvals, &Person::behind(proposal.metadata()))
                    > 0
            {
                terms.approvals = old.approvals;
            }
            self.store_terms(conn, entry.id, &terms).await?;
        }
        Ok(Queued::Until(entry.deadline))
    }

    /// Takes some of the entries that release 0.1.0 has made, which have no timer.
    pub(super) async fn take_untimed(
        &self,
        conn: &mut Db::Connection,
    ) -> Result<Vec<Entry>, Error> {
        const TAKE: Sql = sql!(
            "UPDATE esp_escalations SET request = '' WHERE id IN (SELECT id FROM esp_escalations WHERE" OF_RULER
            "AND request IS NULL LIMIT 500" ["FOR UPDATE SKIP LOCKED)" | ")"] "RETURNING" ENTRY_COLUMNS
        );
        let rows = TAKE.rows::<Db>(conn, &self.scoped([])).await?;
        rows.into_iter().map(read).collect()
    }

    pub(super) async fn entries(&self, page: Page) -> Result<Vec<Entry>, Error> {
        const LIST: Sql = sql!("SELECT" ENTRY_COLUMNS "FROM esp_escalations WHERE" OF_RULER "AND id > $3 ORDER BY id LIMIT $4");
        let args = self.scoped([page.after.into(), page.size.into()]);
        LIST.list(self.shared.outbox.pool(), &args, read).await
    }

    pub(super) async fn entry(&self, id: i64) -> Result<Entry, Error> {
        let found = self
            .entries(Page::first(1).after(id.saturating_sub(1)))
            .await?
            .pop();
        found
            .filter(|entry| entry.id == id)
            .ok_or_else(|| absent(id))
    }

    /// Reads an entry afresh, and keeps others from it until the transaction ends.
    pub(super) async fn lock_entry(
        &self,
        conn: &mut Db::Connection,
        seen: &Entry,
    ) -> Result<Entry, Error> {
        // An earlier release's ids can be given out again.
        const LOCK: Sql = sql!(
            "SELECT" ENTRY_COLUMNS "FROM esp_escalations WHERE" OF_RULER "AND id = $3 AND proposal_id = $4" ["FOR UPDATE" | ""]
        );
        let args = self.scoped([seen.id.into(), seen.proposal.id().into()]);
        read(
            LOCK.row::<Db>(conn, &args)
                .await?
                .ok_or_else(|| absent(seen.id))?,
        )
    }

    pub(super) async fn store_terms(
        &self,
        conn: &mut Db::Connection,
        id: i64,
        terms: &ApprovalTerms,
    ) -> Result<(), Error> {
        const STORE: Sql = sql!("UPDATE esp_escalations SET terms = $2 WHERE id = $1");
        let terms = serde_json::to_string(terms).map_err(unusable_terms)?;
        STORE
            .run::<Db>(conn, &[id.into(), terms.as_str().into()])
            .await
    }

    /// Says whether the proposal was in the queue.
    pub(super) async fn dequeue(
        &self,
        conn: &mut Db::Connection,
        proposal: &EventRef,
    ) -> Result<bool, Error> {
        const DELETE: Sql = sql!(
            "DELETE FROM esp_escalations WHERE" OF_RULER "AND proposal_source = $3 AND proposal_id = $4 RETURNING true"
        );
        let args = self.scoped([proposal.source().into(), proposal.id().into()]);
        Ok(DELETE.row::<Db>(conn, &args).await?.is_some())
    }
}

impl<Db: Database> Outbox<Db> {
    /// Lists the escalations of every ruler, for a tool that has none of their types.
    #[doc(hidden)]
    pub async fn escalation_queue(&self, page: Page) -> Result<Vec<Entry>, Error> {
        const LIST: Sql =
            sql!("SELECT" ENTRY_COLUMNS "FROM esp_escalations WHERE id > $1 ORDER BY id LIMIT $2");
        LIST.list(self.pool(), &[page.after.into(), page.size.into()], read)
            .await
    }
}

fn absent(id: i64) -> Error {
    Error::new(
        ErrorKind::NotFound,
        format!("escalation {id} is not waiting for a decision"),
    )
}
