//! The risk service: small refunds are admitted, and large ones need two officers.

use std::time::Duration;

use esp_core::{Envelope, Quorum, Ruling};
use esp_outbox::{Evaluator, HandlerError};
use sqlx::{Sqlite, SqliteConnection};

use crate::contracts::{Refund, RefundProposed};

pub(crate) const HOUR: Duration = Duration::from_secs(3600);

pub(crate) fn two_officers() -> Quorum {
    Quorum::new(2, "refund-officer")
}

pub(crate) fn is_large(refund: &Refund) -> bool {
    refund.euros > 900
}

pub(crate) struct RefundPolicy;

impl Evaluator<RefundProposed, Sqlite> for RefundPolicy {
    async fn evaluate(
        &self,
        proposal: &Envelope<RefundProposed>,
        _: &mut SqliteConnection,
    ) -> Result<Ruling, HandlerError> {
        let policy = "refund-policy/1";
        Ok(match is_large(proposal.data().0.action()) {
            true => Ruling::admissible(policy, "It is a large refund.", HOUR)
                .once_approved(two_officers())
                .decide_within(8 * HOUR),
            false => Ruling::admissible(policy, "It is a small refund.", HOUR),
        })
    }
}
