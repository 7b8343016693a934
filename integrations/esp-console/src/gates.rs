//! Gates, with their types forgotten.

use std::any::Any;

use async_trait::async_trait;
use esp_core::{Action, Approval, Error, Metadata};
use esp_outbox::gate::{Execution, Gate, Outcome};
use esp_outbox::{Authorisation, Database};

use crate::view::proposal::{Describer, Proposal};

/// What an execution rested on.
pub(crate) struct Admitted {
    pub(crate) proposal: Proposal,
    pub(crate) ruling: Metadata,
    pub(crate) reason: String,
    pub(crate) approvals: Vec<Approval>,
}

#[async_trait]
pub(crate) trait AnyGate: Send + Sync {
    fn action(&self) -> &'static str;
    fn has_resolver(&self) -> bool;
    /// The [`Gate`] itself.
    fn as_any(&self) -> &(dyn Any + Send + Sync);
    async fn admitted(&self, execution: &Execution) -> Result<Option<Admitted>, Error>;
    async fn settle(
        &self,
        seen: &Execution,
        outcome: Outcome,
        by: &Authorisation,
    ) -> Result<Execution, Error>;
    async fn run_resolver(&self, by: &Authorisation) -> Result<usize, Error>;
}

pub(crate) struct MountedGate<A: Action, Db: Database>(Gate<A, Db>, Describer<A>);

impl<A: Action, Db: Database> MountedGate<A, Db> {
    pub(crate) fn new(gate: Gate<A, Db>) -> Result<Self, Error> {
        Ok(Self(gate, Describer::new()?))
    }
}

#[async_trait]
impl<A: Action, Db: Database> AnyGate for MountedGate<A, Db> {
    fn action(&self) -> &'static str {
        A::CONTRACT.name()
    }

    fn has_resolver(&self) -> bool {
        self.0.has_resolver()
    }

    fn as_any(&self) -> &(dyn Any + Send + Sync) {
        &self.0
    }

    async fn admitted(&self, execution: &Execution) -> Result<Option<Admitted>, Error> {
        let Some(grounds) = self.0.grounds(execution).await? else {
            return Ok(None);
        };
        let (ruling, event) = (grounds.ruling(), grounds.ruling_metadata());
        let proposal = self
            .1
            .describe(grounds.proposal(), grounds.proposal_metadata())?;
        Ok(Some(Admitted {
            proposal,
            ruling: event.clone(),
            reason: ruling.reason().into(),
            approvals: ruling.approvals(),
        }))
    }

    async fn settle(
        &self,
        seen: &Execution,
        outcome: Outcome,
        by: &Authorisation,
    ) -> Result<Execution, Error> {
        self.0.settle(seen, outcome, by).await
    }

    async fn run_resolver(&self, by: &Authorisation) -> Result<usize, Error> {
        self.0.run_resolver(by).await
    }
}
