//! Listing, deciding and dismissing the proposals that wait for a person.

use std::collections::BTreeMap;

use chrono::{DateTime, Utc};
use esp_core::__private::Person;
use esp_core::transport::Record;
use esp_core::{
    Action, Actor, ActorKind, Approval, Classification, End, Envelope, Error, ErrorKind, Event,
    Evidence, Proposes, Quorum, Refusal, Ruling, Verdict,
};

use super::Ruler;
use super::handle::not_genuine;
use super::queue::Entry;
use crate::store::database::{Database, Session};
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
    /// From when it can only be refused.
    pub deadline: DateTime<Utc>,
    /// Who must [approve](Ruler::approve) it. With none, one [decision](Ruler::decide) is enough.
    pub quorum: Option<Quorum>,
    /// Who has approved so far.
    pub approvals: Vec<Approval>,
    /// What the evaluator went by. Release 0.1.0 did not keep it.
    pub context: BTreeMap<String, String>,
    /// What it cited. Release 0.1.0 did not keep it.
    pub evidence: Vec<Evidence>,
    /// How closely all of this is held.
    pub classification: Classification,
}

impl<P: Proposes, Db: Database> Ruler<P, Db> {
    /// How closely its rulings are held, which carry their proposals.
    pub fn classification(&self) -> Classification {
        self.shared.classification
    }

    /// Lists the proposals that wait for a person.
    ///
    /// # Errors
    ///
    /// If the database, the registry or the keyring is unavailable.
    pub async fn escalations(&self, page: Page) -> Result<Vec<Escalation<P>>, Error> {
        let mut escalations = Vec::new();
        for entry in self.entries(page).await? {
            let (quorum, approvals) = entry.terms.map(|it| (it.quorum, it.approvals)).unzip();
            let (context, evidence) = entry.grounds;
            let claimed = Classification::claimed_by(entry.record.headers());
            escalations.push(Escalation {
                id: entry.id,
                proposal: self.open(&entry.record).await?,
                reason: entry.reason,
                escalated_at: entry.escalated_at,
                deadline: entry.deadline,
                quorum,
                approvals: approvals.unwrap_or_default(),
                context,
                evidence,
                classification: claimed.into_iter().fold(self.classification(), Ord::max),
            });
        }
        Ok(escalations)
    }

    /// Publishes `by`'s ruling on an escalated proposal, and returns its record. Your application
    /// must have made sure who `by` is, and that they may decide.
    ///
    /// Unless the ruling escalates it again, the proposal leaves the list. If it asks for a quorum,
    /// this can only be a person's refusal: [`approve`](Self::approve) admits it.
    ///
    /// # Errors
    ///
    /// [`NotFound`](ErrorKind::NotFound) if somebody else was first.
    /// [`Invalid`](ErrorKind::Invalid) if the proposal no longer verifies, or if this is no refusal and
    /// it has expired or its key is closed. [`Forbidden`](ErrorKind::Forbidden) if `by` made the
    /// proposal or would admit what was asked for them, or the signing key may not speak for them.
    pub async fn decide(&self, id: i64, ruling: Ruling, by: &Actor) -> Result<Record, Error> {
        let seen = self.entry(id).await?;
        let proposal = self.open(&seen.record).await?.map_err(not_genuine)?;
        let (verdict, event) = (ruling.verdict(), proposal.metadata());
        let is_refusal = verdict == Verdict::NotAdmissible;
        if event.actor() == by || (!is_refusal && Person::behind(event).contains(&Person::of(by))) {
            return Err(forbidden(format!(
                "{by} made this proposal or is whom it is for, and cannot rule on it"
            )));
        }
        let mut session = Session::open(self.shared.outbox.pool()).await?;
        let mut tx = session.begin().await?;
        let entry = self.lock_entry(&mut tx, &seen).await?;
        if let Some(terms) = entry
            .terms
            .as_ref()
            .filter(|_| !is_refusal || by.kind() != ActorKind::Human)
        {
            let quorum = &terms.quorum;
            return Err(forbidden(format!(
                "escalation {id} needs {quorum} to `approve` it, or a person to refuse it"
            )));
        }
        if !is_refusal {
            self.check_open(&mut tx, &entry, &proposal).await?;
        }
        let authorisation = Authorisation::new(by.clone(), ruling.reason());
        record_answer::<Db>(
            &mut tx,
            &entry,
            &format!(
                "ruled {verdict} on {}",
                proposal.data().content().action().key()
            ),
            &authorisation,
        )
        .await?;
        self.stop_waiting(&mut tx, &entry.proposal).await?;
        let draft = self.follow_up(&mut tx, &proposal, ruling).await?;
        self.publish(tx, draft.actor(by.clone())).await
    }

    /// Takes a proposal off the list with no decision, as when it no longer verifies. The ruler
    /// refuses it in its own name, so that it ends as dismissed.
    ///
    /// # Errors
    ///
    /// [`NotFound`](ErrorKind::NotFound) if somebody else was first.
    pub async fn dismiss(&self, id: i64, by: &Authorisation) -> Result<(), Error> {
        let seen = self.entry(id).await?;
        let proposal = self.open_to_end(&seen.record).await?;
        let mut session = Session::open(self.shared.outbox.pool()).await?;
        let mut tx = session.begin().await?;
        let entry = self.lock_entry(&mut tx, &seen).await?;
        record_answer::<Db>(&mut tx, &entry, "dismissed", by).await?;
        self.stop_waiting(&mut tx, &entry.proposal).await?;
        let Some(proposal) = proposal else {
            tracing::warn!(
                "{} can no longer be read, so its dismissal is not published",
                entry.proposal
            );
            return tx.commit().await;
        };
        let ruling = Ruling::undecided(
            End::Dismissed,
            format!("{} dismissed it: {}", by.actor, by.reason),
        );
        self.publish(tx, (self.shared.draft)(&proposal, ruling))
            .await
            .map(drop)
    }

    /// Fails if all that is left for the proposal is a refusal.
    pub(super) async fn check_open(
        &self,
        conn: &mut Db::Connection,
        entry: &Entry,
        proposal: &Envelope<P>,
    ) -> Result<(), Error> {
        let why = match self.foregone(conn, proposal).await? {
            Some(refusal) => refusal.reason().into(),
            None if entry.deadline <= self.now() => {
                format!("the escalation has expired, at {}", entry.deadline)
            }
            None => return self.check_reads_all(proposal).await,
        };
        Err(Error::new(
            ErrorKind::Invalid,
            format!("{why}, so it can only be refused or dismissed"),
        ))
    }
}

pub(super) async fn record_answer<Db: Database>(
    conn: &mut Db::Connection,
    entry: &Entry,
    how: &str,
    by: &Authorisation,
) -> Result<(), Error> {
    let target = format!(
        "escalation {} of proposal {}: {how}",
        entry.id,
        entry.proposal.id()
    );
    by.record_on::<Db>(
        conn,
        "decide-escalation",
        &target,
        Some(entry.proposal.id()),
    )
    .await
}

pub(super) fn forbidden(message: String) -> Error {
    Error::new(ErrorKind::Forbidden, message)
}
