//! The payments service: its gate keeps each payment from being overpaid, and the agent to a budget.

use std::time::Duration;

use esp_core::{Actor, Error, Producer};
use esp_outbox::gate::{
    Budget, Check, Execution, ExecutionState, Gate, Outcome, OutsidePermit, Resolver, Settling,
};
use esp_outbox::{HandlerError, Outbox};
use sqlx::{Sqlite, SqliteConnection};

use crate::contracts::*;
use crate::provider::{Provider, Reply};
use crate::risk::{HOUR, is_large, two_officers};

/// Nine payments of 1,000 euros each.
pub(crate) const TABLES: &str = "CREATE TABLE payments (id TEXT PRIMARY KEY, refundable INTEGER NOT NULL);
    INSERT INTO payments SELECT 'payment-' || value, 1000 FROM json_each('[1, 2, 3, 4, 5, 6, 7, 8, 9]')";

pub(crate) fn gate(
    outbox: &Outbox<Sqlite>,
    payments: &Producer<Payments>,
    provider: &Provider,
    resolve_every: Duration,
) -> Result<Gate<Refund, Sqlite>, Error> {
    let daily = Budget::amount("daily-refunds", [("EUR", 2000)], |refund: &Refund| {
        ("EUR", refund.euros)
    });
    let client = provider.clone();
    Gate::builder::<RefundSettled>(outbox, payments)
        .proposals::<RefundProposed>()
        .rulings::<RefundRuled>(["risk"])
        .retractions::<RefundRetracted, _>()
        .ends::<RefundEnded>()
        .quorum(two_officers(), is_large)
        .budget(daily.per_signer().sliding(24 * HOUR))
        .recheck(is_refundable)
        .reserve(reserve, release_if_failed)
        .resolver(
            provider.clone(),
            Actor::service("payments-resolver"),
            resolve_every,
        )
        .outside(async move |permit: OutsidePermit<'_, Refund>| send(&client, permit))
}

async fn is_refundable(
    refund: &Refund,
    mut cx: Check<'_, Refund, Sqlite>,
) -> Result<(), HandlerError> {
    let left =
        sqlx::query_scalar("SELECT refundable FROM payments WHERE id = $1").bind(&refund.payment);
    match left.fetch_optional(cx.db()).await? {
        Some(left) if refund.euros <= left => Ok(()),
        None::<i64> => Err(HandlerError::reject("there is no such payment")),
        Some(left) => Err(HandlerError::reject(format!(
            "only {left} euros of the payment are left"
        ))),
    }
}

async fn reserve(refund: &Refund, mut cx: Check<'_, Refund, Sqlite>) -> Result<(), HandlerError> {
    add_refundable(cx.db(), &refund.payment, -refund.euros).await
}

async fn release_if_failed(
    refund: &Refund,
    mut cx: Settling<'_, Sqlite>,
) -> Result<(), HandlerError> {
    match cx.state() {
        ExecutionState::Failed => add_refundable(cx.db(), &refund.payment, refund.euros).await,
        _ => Ok(()),
    }
}

async fn add_refundable(
    db: &mut SqliteConnection,
    payment: &str,
    euros: i64,
) -> Result<(), HandlerError> {
    let update = sqlx::query("UPDATE payments SET refundable = refundable + $1 WHERE id = $2");
    update.bind(euros).bind(payment).execute(db).await?;
    Ok(())
}

fn send(provider: &Provider, permit: OutsidePermit<'_, Refund>) -> Result<Outcome, HandlerError> {
    match provider.refund(permit.try_key(), permit.action().euros) {
        Reply::Paid => Ok(Outcome::committed("paid")),
        Reply::Declined => Ok(Outcome::failed("the card's issuer declined it")),
        Reply::ConnectionRefused => Ok(Outcome::not_sent("the connection was refused")),
        Reply::TimedOut => Err(HandlerError::retry("the provider did not answer")),
    }
}

impl Resolver for Provider {
    async fn resolve(&self, execution: &Execution) -> Result<Option<Outcome>, HandlerError> {
        Ok(Some(match self.books().answers.get(&execution.try_key) {
            Some(true) => Outcome::committed("the provider has it as paid"),
            Some(false) => Outcome::failed("the provider has it as declined"),
            None => Outcome::failed("the provider never saw it"),
        }))
    }
}
