//! Ruling on assembled evidence.

use esp_core::{Envelope, Proposes, Ruling};

use super::{Assembled, Intent};
use crate::consume::handler::HandlerError;
use crate::govern::ruler::Evaluator;
use crate::store::database::{Database, Session, now};

/// Decides on proposals of type `P`, given all that an [`Intent`] needs.
pub trait ContextEvaluator<P, Db: Database>: Send + Sync + 'static {
    /// Rules as an [`Evaluator`] does. Nothing is missing from `context`.
    fn evaluate(
        &self,
        proposal: &Envelope<P>,
        context: &Assembled,
        db: &mut Db::Connection,
    ) -> impl Future<Output = Result<Ruling, HandlerError>> + Send;
}

impl<Db: Database> Intent<Db> {
    /// An evaluator for a [`Ruler`](crate::Ruler), which assembles the evidence for each proposal's
    /// subject as of now. If anything is missing it rules `INSUFFICIENT_INFORMATION`, and otherwise
    /// it asks `policy`. Either ruling records the evidence's digest and events.
    pub fn evaluator<P: Proposes, RulerDb: Database, E: ContextEvaluator<P, RulerDb>>(
        &self,
        policy: E,
    ) -> impl Evaluator<P, RulerDb> + use<P, Db, RulerDb, E> {
        Informed(self.clone(), policy)
    }
}

struct Informed<Db: Database, E>(Intent<Db>, E);

impl<P, Db, RulerDb, E> Evaluator<P, RulerDb> for Informed<Db, E>
where
    P: Proposes,
    Db: Database,
    RulerDb: Database,
    E: ContextEvaluator<P, RulerDb>,
{
    async fn evaluate(
        &self,
        proposal: &Envelope<P>,
        db: &mut RulerDb::Connection,
    ) -> Result<Ruling, HandlerError> {
        let Self(intent, policy) = self;
        // The archive's own clock, so that no row of it is in the future.
        let mut session = Session::open(&intent.shared.archive.pool).await?;
        let as_of = intent
            .shared
            .opener
            .clock
            .at(now::<Db>(session.conn()?).await?);
        session.finish();

        let context = intent
            .assemble(proposal.metadata().subject(), as_of)
            .await?;
        let ruling = match context.missing() {
            [] => policy.evaluate(proposal, &context, db).await?,
            missing => {
                let missing: Vec<_> = missing.iter().map(ToString::to_string).collect();
                Ruling::insufficient_information(&intent.shared.name, missing.join("; "))
            }
        };
        Ok(context.support(ruling))
    }
}
