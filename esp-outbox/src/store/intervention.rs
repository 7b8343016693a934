//! The record of what operators do by hand.

use esp_core::__private::refuse_in_replay;
use esp_core::{Actor, Error, ErrorKind};

use crate::store::database::{Database, Sql, sql};

/// Who is stepping in, and why. It is recorded in the transaction that makes their change.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Authorisation {
    pub(crate) actor: Actor,
    pub(crate) reason: String,
}

/// What an operator does about a dead letter or a parked event.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Remedy {
    /// Have it tried again, and then what waits behind it.
    Redrive,
    /// Give it up for good, and let what waits behind it go.
    Discard,
}

impl Authorisation {
    /// `actor` takes responsibility, for `reason`, which cannot be blank.
    pub fn new(actor: Actor, reason: impl Into<String>) -> Self {
        Self {
            actor,
            reason: reason.into(),
        }
    }

    /// Who takes responsibility.
    pub fn actor(&self) -> &Actor {
        &self.actor
    }

    /// Why.
    pub fn reason(&self) -> &str {
        &self.reason
    }

    pub(crate) fn check(&self) -> Result<(), Error> {
        refuse_in_replay()?;
        let unusable = |text: &str| text.trim().is_empty() || text.contains('\0');
        if unusable(self.actor.id()) || unusable(&self.reason) {
            let message = "an authorisation needs an actor and a reason, with no NUL in either";
            return Err(Error::new(ErrorKind::Invalid, message));
        }
        Ok(())
    }

    pub(crate) async fn record<Db: Database>(
        &self,
        conn: &mut Db::Connection,
        operation: &str,
        target: &str,
    ) -> Result<(), Error> {
        self.record_on::<Db>(conn, operation, target, None).await
    }

    pub(crate) async fn record_on<Db: Database>(
        &self,
        conn: &mut Db::Connection,
        operation: &str,
        target: &str,
        proposal: Option<&str>,
    ) -> Result<(), Error> {
        const INSERT: Sql = sql!(
            "INSERT INTO esp_interventions (operation, target, actor, reason, proposal_id) VALUES ($1, $2, $3, $4, $5)"
        );
        self.check()?;
        let actor = self.actor.to_string();
        INSERT
            .run::<Db>(
                conn,
                &[
                    Some(operation),
                    Some(target),
                    Some(&actor),
                    Some(&self.reason),
                    proposal,
                ]
                .map(Into::into),
            )
            .await
    }
}
