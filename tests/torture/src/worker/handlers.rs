//! The consumer of entries and the ruler of proposals. Neither looks out for duplicates.

use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use esp_core::{Access, Envelope, Metadata, Ruling};
use esp_outbox::{Consumer, Evaluator, HandlerError, Projection, Ruler};
use esp_torture::history::Number;
use sqlx::{PgConnection, Postgres};

use super::Worker;
use crate::contracts::*;

const MOST_CENTS: i64 = 75;
const VALID_FOR: Duration = Duration::from_secs(24 * 60 * 60);

pub(super) fn consumer(worker: &Worker) -> Result<Consumer<Postgres>> {
    let consumer = if worker.assignment.setting.options.batches {
        worker.consumer().project_batch(project_batch)
    } else {
        worker.consumer().project(project)
    };
    Ok(consumer.build()?)
}

pub(super) async fn ruler(worker: &Worker) -> Result<Consumer<Postgres>> {
    let risk = worker.producer::<Risk>("risk", |risk| {
        risk.publishes::<CreditRuled>().publishes::<PayoutRuled>()
    });
    let (risk, outbox) = (risk.await?, &worker.outbox);
    let credits: Ruler<CreditProposed, _> =
        Ruler::new::<CreditRuled>(outbox, &risk, Access::default(), Policy)?;
    let payouts: Ruler<PayoutProposed, _> =
        Ruler::new::<PayoutRuled>(outbox, &risk, Access::default(), Policy)?;
    Ok(worker.consumer().assess(credits).assess(payouts).build()?)
}

async fn leave_effect(db: &mut PgConnection, number: Number, account: i32) -> sqlx::Result<()> {
    let insert = sqlx::query("INSERT INTO effects (number, account) VALUES ($1, $2)");
    insert
        .bind(number)
        .bind(account)
        .execute(db)
        .await
        .map(drop)
}

async fn project(
    posted: &Envelope<Posted>,
    mut cx: Projection<'_, Postgres>,
) -> Result<(), HandlerError> {
    let Posted { number, account } = *posted.data();
    Ok(leave_effect(cx.db(), number, account).await?)
}

async fn project_batch(
    batch: &[Arc<Envelope<Posted>>],
    mut cx: Projection<'_, Postgres>,
) -> Result<(), HandlerError> {
    const INSERT: &str = "INSERT INTO effects (number, account) SELECT * FROM unnest($1, $2)";
    let entries = batch.iter().map(|posted| posted.data());
    let (numbers, accounts): (Vec<_>, Vec<_>) = entries.map(|it| (it.number, it.account)).unzip();
    let insert = sqlx::query(INSERT).bind(numbers).bind(accounts);
    insert.execute(cx.db()).await?;
    Ok(())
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
