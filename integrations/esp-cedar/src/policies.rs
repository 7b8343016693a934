//! The evaluator.

use std::fmt;
use std::path::PathBuf;
use std::sync::Arc;

use cedar_policy::Validator;
use esp_core::{Action, Data, Envelope, Error, ErrorKind, Proposes, Ruling};
use esp_outbox::{Database, Evaluator, HandlerError};

use crate::schema::Model;
use crate::watch::{Health, Watched};

/// The facts of policies that need only the proposal.
#[derive(Debug, Default, Data)]
#[data(name = "esp.cedar.NoFacts")]
#[non_exhaustive]
pub struct NoFacts {}

/// The Cedar policies on action `A`, which can also read the facts `F` that the service looks up.
///
/// With no facts it is an [`Evaluator`]. With some, call [`rule`](Self::rule) from an evaluator of your own.
/// It is cheap to clone.
pub struct Policies<A, F = NoFacts> {
    model: Arc<Model<A, F>>,
    watched: Arc<Watched>,
}

impl<A: Action, F: Data> Policies<A, F> {
    /// Loads and validates one file, or each `*.cedar` of a folder. A later change is taken up once it has stood
    /// for a second, unless it has a mistake.
    ///
    /// # Errors
    ///
    /// [`Config`](ErrorKind::Config), with the file and the line of the first mistake, and as for [`schema`](Self::schema).
    pub async fn load(path: impl Into<PathBuf>) -> Result<Self, Error> {
        let model = Self::model()?;
        let watched = Watched::load(
            A::CONTRACT.name(),
            path.into(),
            Validator::new(model.schema.clone()),
        )
        .await?;
        Ok(Self {
            model: Arc::new(model),
            watched,
        })
    }

    /// The schema that policies are validated against, as a `.cedarschema` file for editors and Cedar's own tools.
    ///
    /// # Errors
    ///
    /// [`Config`](ErrorKind::Config) if a type holds itself, or has a collection of optional items.
    pub fn schema() -> Result<String, Error> {
        Ok(Self::model()?.text)
    }

    fn model() -> Result<Model<A, F>, Error> {
        Model::new().map_err(|why| {
            Error::new(
                ErrorKind::Config,
                format!("cannot make a schema for {}: {why}", A::CONTRACT.name()),
            )
        })
    }

    /// Rules on a proposal. It is refused unless a `permit` holds and no `forbid` does.
    ///
    /// # Errors
    ///
    /// There is no verdict if a policy cannot be evaluated, two roles are asked for, or Cedar cannot hold a number
    /// exactly. That is a [dismissal](HandlerError::dismiss) if the number is the action's, and else a
    /// [rejection](HandlerError::reject).
    pub fn rule<P: Proposes<Action = A>>(
        &self,
        proposal: &Envelope<P>,
        facts: &F,
    ) -> Result<Ruling, HandlerError> {
        let (request, entities) = self.model.request(
            proposal.metadata(),
            proposal.data().content().action(),
            facts,
        )?;
        self.watched
            .now()
            .set
            .rule(&request, &entities)
            .map_err(HandlerError::reject)
    }

    /// Which set is in use just now, and whether the files hold it.
    pub fn health(&self) -> Health {
        self.watched.now()
    }
}

impl<P: Proposes, Db: Database> Evaluator<P, Db> for Policies<P::Action> {
    async fn evaluate(
        &self,
        proposal: &Envelope<P>,
        _: &mut Db::Connection,
    ) -> Result<Ruling, HandlerError> {
        self.rule(proposal, &NoFacts {})
    }
}

impl<A, F> Clone for Policies<A, F> {
    fn clone(&self) -> Self {
        Self {
            model: Arc::clone(&self.model),
            watched: Arc::clone(&self.watched),
        }
    }
}

impl<A, F> fmt::Debug for Policies<A, F> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Policies")
            .field(&self.watched.now())
            .finish()
    }
}
