//! The consumer of entries and fees, in two releases. No handler looks out for duplicates.

use std::fs;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use esp_core::{Envelope, Producer};
use esp_outbox::{Consumer, HandlerError, Health, Projection, Reaction};
use esp_torture::history::Number;
use sqlx::{PgConnection, Postgres};

use super::{READY, Role, Worker, sabotage};
use crate::contracts::*;
use crate::options::Sabotage;

/// Why one entry in a thousand is rejected, until the operator has mended it.
pub(crate) const FAULTY: &str = "the entry is faulty";
const INBOX_MARGIN: Duration = Duration::from_secs(5);
/// The fees' retention and that margin.
pub(crate) const FEE_MEMORY: Duration = Duration::from_secs(10);

pub(super) async fn run(worker: &Worker) -> Result<()> {
    let consumer = build(worker).await?;
    let health = consumer.health();
    let consuming = async {
        match worker.assignment.setting.options.sabotage {
            Some(Sabotage::EarlyOffsets) => worker.consume(sabotage::EarlyOffsets(consumer)).await,
            Some(Sabotage::NoPosition) => worker.consume(sabotage::NoPosition(consumer)).await,
            _ => worker.consume(consumer).await,
        }
    };
    tokio::select! {
        ended = consuming => ended,
        Err(error) = announce(worker, health) => Err(error),
    }
}

async fn build(worker: &Worker) -> Result<Consumer<Postgres>> {
    let billing = worker.producer::<Billing>("billing", |it| it.publishes::<Receipted>());
    let mut consumer = worker.consumer(Role::Consumer).inbox_margin(INBOX_MARGIN);
    consumer = match worker.assignment.setting.options.batches {
        true => consumer.project_batch(post_batch),
        false => consumer.project(post),
    };
    if worker.assignment.role != Role::OldConsumer {
        consumer = consumer.project(adjust);
    }
    let consumer = consumer.project(charge).state(billing.await?).react(bill);
    Ok(consumer.build()?)
}

async fn announce(worker: &Worker, health: Health) -> Result<()> {
    while !health.is_ready() {
        tokio::time::sleep(Duration::from_millis(100)).await;
    }
    let assignment = &worker.assignment;
    let file = assignment.setting.directory.join(assignment.name());
    Ok(fs::write(file.with_extension(READY), "")?)
}

pub(super) async fn leave_effect(
    db: &mut PgConnection,
    number: Number,
    account: i32,
) -> sqlx::Result<()> {
    let insert = sqlx::query("INSERT INTO effects (number, account) VALUES ($1, $2)");
    insert
        .bind(number)
        .bind(account)
        .execute(db)
        .await
        .map(drop)
}

async fn check_sound(db: &mut PgConnection, number: Number) -> Result<(), HandlerError> {
    let mended = sqlx::query("SELECT 1 FROM mended WHERE number = $1").bind(number);
    if number % 1_000 == 499 && mended.fetch_optional(db).await?.is_none() {
        return Err(HandlerError::reject(FAULTY));
    }
    Ok(())
}

async fn post(
    posted: &Envelope<Posted>,
    mut cx: Projection<'_, Postgres>,
) -> Result<(), HandlerError> {
    let Posted { number, account } = *posted.data();
    // First, so that a rejection has something to undo.
    leave_effect(cx.db(), number, account).await?;
    check_sound(cx.db(), number).await
}

async fn post_batch(
    batch: &[Arc<Envelope<Posted>>],
    mut cx: Projection<'_, Postgres>,
) -> Result<(), HandlerError> {
    const INSERT: &str = "INSERT INTO effects (number, account) SELECT * FROM unnest($1, $2)";
    let entries = batch.iter().map(|posted| posted.data());
    let (numbers, accounts): (Vec<_>, Vec<_>) = entries.map(|it| (it.number, it.account)).unzip();
    let insert = sqlx::query(INSERT).bind(&numbers).bind(accounts);
    insert.execute(cx.db()).await?;
    for number in numbers {
        check_sound(cx.db(), number).await?;
    }
    Ok(())
}

async fn adjust(
    adjusted: &Envelope<Adjusted>,
    mut cx: Projection<'_, Postgres>,
) -> Result<(), HandlerError> {
    let Adjusted { number, account } = *adjusted.data();
    Ok(leave_effect(cx.db(), number, account).await?)
}

async fn charge(
    charged: &Envelope<Charged>,
    mut cx: Projection<'_, Postgres>,
) -> Result<(), HandlerError> {
    let Charged { number, account } = *charged.data();
    Ok(leave_effect(cx.db(), number, account).await?)
}

async fn bill(
    billed: &Envelope<Billed>,
    mut cx: Reaction<'_, Postgres, Producer<Billing>>,
) -> Result<(), HandlerError> {
    let Billed { number, account } = *billed.data();
    leave_effect(cx.db(), number, account).await?;
    cx.emit(cx.state().event(Receipted { account, number }));
    Ok(())
}
