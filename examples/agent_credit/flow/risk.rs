//! The risk service: it rules on proposals, and can pay nothing.

use std::time::Duration;

use esp_core::signing::PrivateKey;
use esp_core::{Access, Actor, Deployment, Envelope, Error, Producer, Ruling};
use esp_outbox::{Evaluator, HandlerError, Outbox, Ruler};

use super::{Connection, Db};
use crate::contracts::*;

/// How long billing has to act on an approval.
pub(super) const VALID_FOR: Duration = Duration::from_secs(600);

struct CreditPolicy;

impl Evaluator<CreditProposed, Db> for CreditPolicy {
    async fn evaluate(
        &self,
        proposal: &Envelope<CreditProposed>,
        _: &mut Connection,
    ) -> Result<Ruling, HandlerError> {
        let policy = "credit-policy/3";
        Ok(match proposal.data().0.action().cents {
            1..=5_000 => Ruling::admissible(policy, "It is a small credit.", VALID_FOR)
                .on_condition(&OwesAtMost { cents: 10_000 }),
            5_001..=100_000 => Ruling::escalate(policy, "An officer decides above 50 euros."),
            _ => Ruling::not_admissible(policy, "A credit is from 1 cent to 1,000 euros."),
        })
    }
}

/// The ruler signs the policy's answers, and keeps what it escalates for a person.
pub(super) async fn ruler(
    outbox: &Outbox<Db>,
    deployment: &Deployment,
    key: PrivateKey,
) -> Result<Ruler<CreditProposed, Db>, Error> {
    let risk = Producer::<Risk>::builder(deployment, Actor::service("credit-policy"))
        .signer(key)
        .publishes::<CreditRuled>()
        .start()
        .await?;
    Ruler::new::<CreditRuled>(outbox, &risk, Access::default(), CreditPolicy)
}
