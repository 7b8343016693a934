//! Gathering a quorum's approvals.

use chrono::SubsecRound;
use esp_core::__private::{Person, one_line};
use esp_core::transport::Record;
use esp_core::{Action, Actor, ActorKind, Approval, Error, ErrorKind, Proposes};

use super::Ruler;
use super::escalations::{forbidden, record_answer};
use super::handle::not_genuine;
use crate::store::database::{Database, Session};
use crate::store::intervention::Authorisation;

/// A person whom your application has identified, with the roles that it knows them to have.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Approver {
    person: Actor,
    roles: Vec<String>,
}

impl Approver {
    /// Give each person one id, such as the subject of their token. Case is ignored.
    pub fn new(person: Actor, roles: impl IntoIterator<Item = impl Into<String>>) -> Self {
        let roles = roles.into_iter().map(Into::into).collect();
        Self { person, roles }
    }
}

impl<P: Proposes, Db: Database> Ruler<P, Db> {
    /// Adds `by`'s approval to an escalation that [asks for a quorum](esp_core::Ruling::once_approved).
    /// If that completes the quorum, it publishes the admissible ruling and returns its record.
    ///
    /// # Errors
    ///
    /// [`Forbidden`](ErrorKind::Forbidden) if `by` is no person, lacks the role, has approved already,
    /// made the proposal or is whom it is for. [`Invalid`](ErrorKind::Invalid) if it asks for no quorum,
    /// no longer verifies, has expired or its key is closed. [`NotFound`](ErrorKind::NotFound) if it has
    /// been decided.
    pub async fn approve(
        &self,
        id: i64,
        by: &Approver,
        reason: &str,
    ) -> Result<Option<Record>, Error> {
        let seen = self.entry(id).await?;
        let proposal = self.open(&seen.record).await?.map_err(not_genuine)?;
        let mut session = Session::open(self.shared.outbox.pool()).await?;
        let mut tx = session.begin().await?;
        let mut entry = self.lock_entry(&mut tx, &seen).await?;
        let no_quorum = || {
            Error::new(
                ErrorKind::Invalid,
                format!("escalation {id} asks for no quorum: `decide` it"),
            )
        };
        let mut terms = entry.terms.take().ok_or_else(no_quorum)?;
        self.check_open(&mut tx, &entry, &proposal).await?;

        let (person, role) = (&by.person, terms.quorum.role());
        let interested = Person::behind(proposal.metadata());
        let missing_before = terms.quorum.missing(&terms.approvals, &interested);
        let approval = Approval::new(person, role, &one_line(reason), self.now().trunc_subsecs(6));
        terms.approvals.push(approval);
        let missing = terms.quorum.missing(&terms.approvals, &interested);
        let obstacle = match () {
            () if person.kind() != ActorKind::Human => Some("is no person".into()),
            () if person.id().trim().is_empty() => Some("has no id".into()),
            () if !by.roles.iter().any(|it| it == role) => Some(format!("lacks the role {role:?}")),
            () if interested.contains(&Person::of(person)) => {
                Some("made this proposal or is whom it is for".into())
            }
            () => (missing == missing_before).then(|| String::from("has approved it already")),
        };
        if let Some(obstacle) = obstacle {
            return Err(forbidden(format!(
                "{person} {obstacle}, and cannot approve escalation {id}"
            )));
        }
        record_answer::<Db>(
            &mut tx,
            &entry,
            &format!("approved {}", proposal.data().content().action().key()),
            &Authorisation::new(person.clone(), reason),
        )
        .await?;
        if missing > 0 {
            self.store_terms(&mut tx, id, &terms).await?;
            return tx.commit().await.map(|()| None);
        }
        self.stop_waiting(&mut tx, &entry.proposal).await?;
        let draft = self
            .follow_up(&mut tx, &proposal, terms.into_ruling(&entry.record))
            .await?;
        self.publish(tx, draft).await.map(Some)
    }
}
