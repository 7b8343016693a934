//! The ruler of proposals. It does not look out for duplicates.

use std::time::Duration;

use anyhow::Result;
use esp_core::{Access, Envelope, Metadata, Ruling};
use esp_outbox::{Evaluator, HandlerError, Ruler};
use sqlx::{PgConnection, Postgres};

use super::consumer::leave_effect;
use super::{Role, Worker};
use crate::contracts::*;

const MOST_CENTS: i64 = 75;
const VALID_FOR: Duration = Duration::from_secs(24 * 60 * 60);

pub(super) async fn run(worker: &Worker) -> Result<()> {
    let risk = worker.producer::<Risk>("risk", |risk| {
        risk.publishes::<CreditRuled>().publishes::<PayoutRuled>()
    });
    let (risk, outbox) = (risk.await?, &worker.outbox);
    let credits: Ruler<CreditProposed, _> =
        Ruler::new::<CreditRuled>(outbox, &risk, Access::default(), Policy)?;
    let payouts: Ruler<PayoutProposed, _> =
        Ruler::new::<PayoutRuled>(outbox, &risk, Access::default(), Policy)?;
    let consumer = worker.consumer(Role::Ruler).assess(credits).assess(payouts);
    worker.consume(consumer.build()?).await
}

struct Policy;

async fn rule(
    db: &mut PgConnection,
    proposal: &Metadata,
    key: &str,
    cents: i64,
) -> Result<Ruling, HandlerError> {
    let number = proposal.correlation_id().unwrap_or_default().parse()?;
    leave_effect(db, number, proposal.subject().parse()?).await?;
    if cents > MOST_CENTS {
        return Ok(Ruling::not_admissible("limit", "It is too much."));
    }
    let insert = sqlx::query("INSERT INTO admitted VALUES ($1, $2)");
    insert.bind(number).bind(key).execute(db).await?;
    Ok(Ruling::admissible("limit", "It is little.", VALID_FOR))
}

impl Evaluator<CreditProposed, Postgres> for Policy {
    async fn evaluate(
        &self,
        proposal: &Envelope<CreditProposed>,
        db: &mut PgConnection,
    ) -> Result<Ruling, HandlerError> {
        let credit = proposal.data().0.action();
        rule(db, proposal.metadata(), &credit.key, credit.cents).await
    }
}

impl Evaluator<PayoutProposed, Postgres> for Policy {
    async fn evaluate(
        &self,
        proposal: &Envelope<PayoutProposed>,
        db: &mut PgConnection,
    ) -> Result<Ruling, HandlerError> {
        let payout = proposal.data().0.action();
        rule(db, proposal.metadata(), &payout.key, payout.cents).await
    }
}
