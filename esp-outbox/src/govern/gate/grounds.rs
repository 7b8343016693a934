//! What an execution rested on.

use std::fmt;

use esp_core::{Action, AdmissibilityOutcome, Classification, Error, Metadata, ProposedAction};

use super::input::{Proposal, Received, Ruling};
use super::{Execution, Gate};
use crate::store::database::Database;

/// The proposal and the ruling of an execution, which were verified when it began.
pub struct Grounds<A: Action> {
    proposal: Proposal<A>,
    ruling: Ruling<A>,
}

impl<A: Action> Grounds<A> {
    /// What was asked for.
    pub fn proposal(&self) -> &ProposedAction<A> {
        self.proposal.content()
    }

    /// Who asked, and when.
    pub fn proposal_metadata(&self) -> &Metadata {
        self.proposal.metadata()
    }

    /// What admitted it.
    pub fn ruling(&self) -> &AdmissibilityOutcome<A> {
        self.ruling.content()
    }

    /// Who ruled, and when.
    pub fn ruling_metadata(&self) -> &Metadata {
        self.ruling.metadata()
    }
}

impl<A: Action, Db: Database> Gate<A, Db> {
    /// Decodes what one of its executions rested on. `None` means that the ledger lacks the ruling, as after a
    /// restore, or that this build cannot read it.
    ///
    /// # Errors
    ///
    /// If the registry is unavailable.
    pub async fn grounds(&self, execution: &Execution) -> Result<Option<Grounds<A>>, Error> {
        let Some(Received::Ruling(ruling)) = self.shared.peek(&execution.ruling_record).await?
        else {
            return Ok(None);
        };
        let proposal = self.shared.carried_proposal(&ruling).await?;
        Ok(proposal.map(|proposal| Grounds { proposal, ruling }))
    }

    /// How closely the most closely held of the products that it reads is held.
    pub fn classification(&self) -> Classification {
        let of_inputs = self
            .shared
            .inputs
            .iter()
            .map(|it| it.contract.product().classification());
        of_inputs.fold(Classification::Public, Ord::max)
    }
}

impl<A: Action> fmt::Debug for Grounds<A> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Grounds")
            .field("ruling", self.ruling.metadata().identity())
            .finish_non_exhaustive()
    }
}
