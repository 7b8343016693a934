//! The billing service: it pays what its gate permits. Nothing here looks out for duplicates.

use esp_core::signing::PrivateKey;
use esp_core::{Actor, Deployment, Producer};
use esp_outbox::gate::{Check, Gate, Outcome, OutsidePermit};
use esp_outbox::{HandlerError, Outbox};

use super::Db;
use crate::contracts::*;
use crate::provider::Payment;

pub(super) async fn gate(
    outbox: &Outbox<Db>,
    deployment: &Deployment,
    key: PrivateKey,
    provider_url: String,
) -> anyhow::Result<Gate<IssueCredit, Db>> {
    let billing = Producer::<Billing>::builder(deployment, Actor::service("billing"))
        .signer(key)
        .publishes::<CreditSettled>()
        .start()
        .await?;
    let payments = Payments {
        http: reqwest::Client::builder().no_proxy().build()?,
        url: provider_url,
    };
    Ok(Gate::builder::<CreditSettled>(outbox, &billing)
        .proposals::<CreditProposed>()
        .rulings::<CreditRuled>(["risk-service"])
        .condition(owes_at_most)
        .recheck(account_is_open)
        // The checks only read, so it does no harm if they run again.
        .share_transactions()
        .outside(async move |permit: OutsidePermit<'_, IssueCredit>| payments.pay(permit).await)?)
}

/// A ruling may ask for this. One that asks for a condition that the gate lacks is refused.
async fn owes_at_most(
    limit: &OwesAtMost,
    mut cx: Check<'_, IssueCredit, Db>,
) -> Result<(), HandlerError> {
    let debt = sqlx::query_scalar("SELECT owes FROM accounts WHERE id = $1");
    let owes: Option<i64> = debt
        .bind(&cx.action().account)
        .fetch_optional(cx.db())
        .await?;
    if owes.is_some_and(|owes| owes > limit.cents) {
        return Err(HandlerError::reject("the account owes too much"));
    }
    Ok(())
}

/// Billing's own last look, whatever the ruling says: things may have changed since it was made.
async fn account_is_open(
    credit: &IssueCredit,
    mut cx: Check<'_, IssueCredit, Db>,
) -> Result<(), HandlerError> {
    let account = sqlx::query("SELECT id FROM accounts WHERE id = $1").bind(&credit.account);
    match account.fetch_optional(cx.db()).await? {
        Some(_) => Ok(()),
        None => Err(HandlerError::reject("the account is closed")),
    }
}

/// The only code that knows the way to the provider.
#[derive(Clone)]
struct Payments {
    http: reqwest::Client,
    url: String,
}

impl Payments {
    /// Takes a permit in place of an account and an amount, so only the gate can have it called.
    ///
    /// An error leaves the payment in doubt, and the gate never calls again.
    async fn pay(&self, permit: OutsidePermit<'_, IssueCredit>) -> Result<Outcome, HandlerError> {
        let payment = Payment {
            account: permit.action().account.clone(),
            cents: permit.action().cents,
        };
        let request = self.http.post(&self.url).json(&payment);
        let request = request.header("Idempotency-Key", permit.idempotency_key());
        let receipt = request.send().await?.error_for_status()?.text().await?;
        Ok(Outcome::committed(receipt))
    }
}
