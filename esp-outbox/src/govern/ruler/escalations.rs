//! Proposals that wait for a person.

use chrono::{DateTime, Utc};
use esp_core::__private::one_line;
use esp_core::transport::Record;
use esp_core::{Actor, Envelope, Error, ErrorKind, Event, Proposes, Refusal, Ruling, Verdict};

use super::{Ruler, not_genuine};
use crate::store::database::{Arg, Database, Session, Sql, sql};
use crate::store::intervention::Authorisation;
use crate::store::page::Page;

/// A proposal that was ruled `ESCALATE`, and has not been decided since.
#[derive(Debug)]
#[non_exhaustive]
pub struct Escalation<P: Event> {
    /// Its id among the escalations.
    pub id: i64,
    /// The proposal, verified afresh, or why it no longer verifies.
    pub proposal: Result<Envelope<P>, Refusal>,
    /// Why it was escalated.
    pub reason: String,
    /// When.
    pub escalated_at: DateTime<Utc>,
}

impl<P: Proposes, Db: Database> Ruler<P, Db> {
    /// `$1` is the type of ruling, and `$2` the type of proposal.
    fn scoped<'a>(&self, args: impl IntoIterator<Item = Arg<'a>>) -> Vec<Arg<'a>> {
        [self.shared.ruling_type, P::CONTRACT.name()]
            .map(Into::into)
            .into_iter()
            .chain(args)
            .collect()
    }

    pub(super) async fn escalate(
        &self,
        conn: &mut Db::Connection,
        proposal: &Envelope<P>,
        reason: &str,
    ) -> Result<(), Error> {
        // A person decides by id, perhaps hours after reading it. So it comes from the clock, which
        // does not go back with the database, as a sequence would.
        const INSERT: Sql = sql!(
            "INSERT INTO esp_escalations (id, ruling_type, proposal_type, proposal_source, proposal_id,"
            "reason, topic, key, headers, value) VALUES ("
            ["greatest(CAST(date_part('epoch', clock_timestamp()) * 1e6 AS bigint)"
                | "max(CAST(unixepoch('subsec') * 1e6 AS INTEGER)"]
            ", (SELECT coalesce(max(id), 0) + 1 FROM esp_escalations)), $1, $2, $3, $4, $5, $6, $7, $8, $9)"
            "ON CONFLICT (ruling_type, proposal_source, proposal_id) DO NOTHING"
        );
        let (event, reason) = (proposal.metadata().identity(), one_line(reason));
        let texts = [event.source(), event.id(), &reason].map(Into::into);
        INSERT
            .run::<Db>(
                conn,
                &self.scoped(texts.into_iter().chain(Arg::record(proposal.record()))),
            )
            .await
    }

    /// Lists the proposals that wait for a person.
    ///
    /// # Errors
    ///
    /// If the database, the registry or the keyring is unavailable.
    pub async fn escalations(&self, page: Page) -> Result<Vec<Escalation<P>>, Error> {
        let mut escalations = Vec::new();
        for (id, record, reason, escalated_at) in self.stored(page).await? {
            escalations.push(Escalation {
                id,
                proposal: self.open(&record).await?,
                reason,
                escalated_at,
            });
        }
        Ok(escalations)
    }

    async fn stored(&self, page: Page) -> Result<Vec<(i64, Record, String, DateTime<Utc>)>, Error> {
        const LIST: Sql = sql!(
            "SELECT id, topic, key, headers, value, reason, escalated_at FROM esp_escalations"
            "WHERE ruling_type = $1 AND proposal_type = $2 AND id > $3 ORDER BY id LIMIT $4"
        );
        let args = self.scoped([page.after.into(), page.size.into()]);
        let pool = self.shared.outbox.pool();
        LIST.list(pool, &args, |mut row| {
            Ok((row.get()?, row.record()?, row.get()?, row.get()?))
        })
        .await
    }

    /// Publishes `by`'s ruling on an escalated proposal, and returns its record. Your application
    /// must have made sure who `by` is, and that they may decide.
    ///
    /// Unless the ruling escalates it again, the proposal leaves the list.
    ///
    /// # Errors
    ///
    /// [`NotFound`](ErrorKind::NotFound) if somebody else was first,
    /// [`Invalid`](ErrorKind::Invalid) if the proposal has expired or no longer verifies, and
    /// [`Forbidden`](ErrorKind::Forbidden) if `by` made the proposal, or the signing key may not
    /// speak for them.
    pub async fn decide(&self, id: i64, ruling: Ruling, by: &Actor) -> Result<Record, Error> {
        let stored = self
            .stored(Page::first(1).after(id.saturating_sub(1)))
            .await?
            .pop();
        let (_, record, ..) = stored
            .filter(|stored| stored.0 == id)
            .ok_or_else(|| absent(id))?;
        let proposal = self.open(&record).await?.map_err(not_genuine)?;
        if proposal.metadata().actor() == by {
            return Err(Error::new(
                ErrorKind::Forbidden,
                format!("{by} made this proposal, and cannot rule on it"),
            ));
        }
        if proposal
            .metadata()
            .expires_at()
            .is_some_and(|expiry| expiry <= self.shared.opener.clock.at(Utc::now()))
        {
            return Err(Error::new(
                ErrorKind::Invalid,
                "the proposal has expired, so no ruling can admit it: dismiss it",
            ));
        }
        let mut session = Session::open(self.shared.outbox.pool()).await?;
        let mut tx = session.begin().await?;
        let (verdict, authorisation) = (
            ruling.verdict(),
            Authorisation::new(by.clone(), ruling.reason()),
        );
        let how = format!("ruled {verdict}");
        // An earlier release's ids can be given out again.
        if self.remove(&mut tx, id, &how, &authorisation).await?
            != proposal.metadata().identity().id()
        {
            return Err(absent(id));
        }
        if verdict == Verdict::Escalate {
            self.escalate(&mut tx, &proposal, ruling.reason()).await?;
        }
        self.publish(tx, (self.shared.draft)(&proposal, ruling).actor(by.clone()))
            .await
    }

    /// Takes a proposal off the list with no ruling, as when it no longer verifies.
    ///
    /// # Errors
    ///
    /// [`NotFound`](ErrorKind::NotFound) if somebody else was first.
    pub async fn dismiss(&self, id: i64, by: &Authorisation) -> Result<(), Error> {
        let mut session = Session::open(self.shared.outbox.pool()).await?;
        let mut tx = session.begin().await?;
        self.remove(&mut tx, id, "dismissed", by).await?;
        tx.commit().await
    }

    /// Gives the id of its proposal.
    async fn remove(
        &self,
        conn: &mut Db::Connection,
        id: i64,
        how: &str,
        by: &Authorisation,
    ) -> Result<String, Error> {
        const DELETE: Sql = sql!(
            "DELETE FROM esp_escalations WHERE ruling_type = $1 AND proposal_type = $2 AND id = $3"
            "RETURNING proposal_id"
        );
        let mut row = DELETE
            .row::<Db>(conn, &self.scoped([id.into()]))
            .await?
            .ok_or_else(|| absent(id))?;
        let proposal: String = row.get()?;
        let target = format!("escalation {id} of proposal {proposal}: {how}");
        by.record::<Db>(conn, "decide-escalation", &target).await?;
        Ok(proposal)
    }
}

fn absent(id: i64) -> Error {
    Error::new(
        ErrorKind::NotFound,
        format!("escalation {id} is not waiting for a decision"),
    )
}
