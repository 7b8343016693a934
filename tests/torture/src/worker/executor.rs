//! Two gates: credits in the database, and payouts through the provider.

use std::time::Duration;

use anyhow::Result;
use esp_core::{Action, Actor};
use esp_outbox::HandlerError;
use esp_outbox::gate::{
    self, Budget, Check, Gate, GateBuilder, Outcome, OutsidePermit, Permit, Resolver,
};
use esp_torture::chronicle::{Time, now};
use esp_torture::history::{BUDGET, Execution, budget_of};
use sqlx::Postgres;

use super::{Role, Worker};
use crate::contracts::*;
use crate::provider::{Client, Payment};

/// Shorter than the longer freezes, so that an executor can wake to find its call settled.
const CALL_DEADLINE: Duration = Duration::from_secs(5);

pub(super) async fn run(worker: &Worker) -> Result<()> {
    let treasury = worker.producer::<Treasury>("treasury", |treasury| {
        treasury
            .publishes::<CreditSettled>()
            .publishes::<PayoutSettled>()
            .publishes::<CreditEnded>()
            .publishes::<PayoutEnded>()
    });
    let treasury = treasury.await?;
    let provider = Client::new(&worker.assignment.setting.provider_url)?;
    let (payer, name) = (provider.clone(), worker.assignment.name());
    // So that both kinds of transaction meet, in one replica and across them.
    let shares_credits = worker.assignment.incarnation.is_multiple_of(2);
    let credits = Gate::builder::<CreditSettled>(&worker.outbox, &treasury)
        .proposals::<CreditProposed>()
        .rulings::<CreditRuled>(["risk"])
        .ends::<CreditEnded>()
        .recheck(nothing_changed::<Credit>);
    let credits = sharing(credits, shares_credits).in_database(credit)?;
    let budget = Budget::amount("payouts", [("EUR", BUDGET)], |payout: &Payout| {
        ("EUR", payout.cents)
    })
    .per(|payout| budget_of(&payout.key).into())
    .sliding(Duration::from_secs(24 * 3600));
    let payouts = Gate::builder::<PayoutSettled>(&worker.outbox, &treasury)
        .proposals::<PayoutProposed>()
        .rulings::<PayoutRuled>(["risk"])
        .retractions::<PayoutRetracted, _>()
        .ends::<PayoutEnded>()
        .budget(budget)
        .resolver(provider, Actor::service("resolver"), Duration::from_secs(1))
        .recheck(nothing_changed::<Payout>)
        .deadline(CALL_DEADLINE);
    let payouts = sharing(payouts, !shares_credits)
        .outside(async move |permit: OutsidePermit<'_, Payout>| pay(&payer, &name, permit).await)?;

    let consumer = worker.consumer(Role::Executor).execute(credits);
    worker.consume(consumer.execute(payouts).build()?).await
}

fn sharing<A: Action>(gate: GateBuilder<A, Postgres>, shares: bool) -> GateBuilder<A, Postgres> {
    if shares {
        gate.share_transactions()
    } else {
        gate
    }
}

/// Always passes, so that only the ledger stands between a repeat and a second payment.
async fn nothing_changed<A: Action>(_: &A, _: Check<'_, A, Postgres>) -> Result<(), HandlerError> {
    Ok(())
}

async fn credit(mut permit: Permit<'_, Credit, Postgres>) -> Result<(), HandlerError> {
    let insert = sqlx::query("INSERT INTO credits VALUES ($1, $2)").bind(&permit.action().key);
    let insert = insert.bind(permit.ruling().identity().id());
    insert.execute(permit.db()).await?;
    Ok(())
}

async fn pay(
    provider: &Client,
    process: &str,
    permit: OutsidePermit<'_, Payout>,
) -> Result<Outcome, HandlerError> {
    let since_lent = (permit.deadline() - CALL_DEADLINE).elapsed();
    let payment = Payment {
        execution: Execution {
            key: permit.action().key.clone(),
            ruling: permit.ruling().identity().id().to_owned(),
        },
        cents: permit.action().cents,
        idempotency_key: permit.idempotency_key().to_owned(),
        process: process.to_owned(),
        lent: now() - Time::try_from(since_lent.as_micros())?,
    };
    Ok(outcome(provider.pay(&payment).await?))
}

impl Resolver for Client {
    async fn resolve(&self, doubt: &gate::Execution) -> Result<Option<Outcome>, HandlerError> {
        Ok(Some(outcome(self.call_off(&doubt.business_key).await?)))
    }
}

fn outcome(is_paid: bool) -> Outcome {
    match is_paid {
        true => Outcome::committed("paid"),
        false => Outcome::failed("not paid"),
    }
}
