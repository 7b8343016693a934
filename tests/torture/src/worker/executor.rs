//! Two gates: credits in the database, and payouts through the provider.

use std::time::Duration;

use anyhow::Result;
use esp_core::{Action, Actor};
use esp_outbox::HandlerError;
use esp_outbox::gate::{self, Check, Gate, Outcome, OutsidePermit, Permit, Resolver};
use esp_torture::history::Execution;
use sqlx::Postgres;

use super::Worker;
use crate::contracts::*;
use crate::provider::{CALL_OFF, PAY};

/// Shorter than the longer freezes, so that an executor can wake to find its call settled.
const CALL_DEADLINE: Duration = Duration::from_secs(5);

pub(super) async fn run(worker: &Worker) -> Result<()> {
    let treasury = worker.producer::<Treasury>("treasury", |treasury| {
        treasury
            .publishes::<CreditSettled>()
            .publishes::<PayoutSettled>()
    });
    let treasury = treasury.await?;
    let provider = Provider {
        http: reqwest::Client::builder().no_proxy().build()?,
        url: worker.assignment.setting.provider_url.clone(),
    };
    let payer = provider.clone();
    let credits = Gate::builder::<CreditSettled>(&worker.outbox, &treasury)
        .proposals::<CreditProposed>()
        .rulings::<CreditRuled>(["risk"])
        .recheck(nothing_changed::<Credit>)
        .in_database(credit)?;
    let payouts = Gate::builder::<PayoutSettled>(&worker.outbox, &treasury)
        .proposals::<PayoutProposed>()
        .rulings::<PayoutRuled>(["risk"])
        .recheck(nothing_changed::<Payout>)
        .deadline(CALL_DEADLINE)
        .outside(async move |permit: OutsidePermit<'_, Payout>| payer.pay(permit).await)?;

    let consumer = worker.consumer().execute(credits).execute(payouts.clone());
    let resolving = async {
        loop {
            if let Err(error) = payouts
                .resolve(&provider, &Actor::service("resolver"))
                .await
            {
                tracing::warn!("cannot resolve: {error}");
            }
            tokio::time::sleep(Duration::from_secs(1)).await;
        }
    };
    tokio::select! {
        ended = worker.kafka.consume(consumer.build()?, worker.stop.clone()) => Ok(ended?),
        never = resolving => never,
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

#[derive(Clone)]
struct Provider {
    http: reqwest::Client,
    url: String,
}

impl Provider {
    async fn call(&self, route: &str, key: &str, ruling: &str) -> Result<Outcome, HandlerError> {
        let (key, ruling) = (key.to_owned(), ruling.to_owned());
        let request = self.http.post(format!("{}{route}", self.url));
        let response = request.json(&Execution { key, ruling }).send().await?;
        Ok(match response.error_for_status()?.json().await? {
            true => Outcome::committed("paid"),
            false => Outcome::failed("called off"),
        })
    }

    async fn pay(&self, permit: OutsidePermit<'_, Payout>) -> Result<Outcome, HandlerError> {
        let ruling = permit.ruling().identity().id();
        self.call(PAY, &permit.action().key, ruling).await
    }
}

impl Resolver for Provider {
    async fn resolve(&self, doubt: &gate::Execution) -> Result<Option<Outcome>, HandlerError> {
        let answer = self.call(CALL_OFF, &doubt.business_key, doubt.ruling.id());
        answer.await.map(Some)
    }
}
