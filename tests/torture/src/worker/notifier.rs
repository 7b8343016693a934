//! An effect: it tells the provider of each receipt.

use anyhow::Result;
use esp_core::Envelope;
use esp_outbox::{Effect, HandlerError};
use esp_torture::history::Emission;

use super::{Role, Worker};
use crate::contracts::Receipted;
use crate::provider::Client;

pub(super) async fn run(worker: &Worker) -> Result<()> {
    let provider = Client::new(&worker.assignment.setting.provider_url)?;
    let consumer = worker.consumer(Role::Notifier).state(provider);
    worker.consume(consumer.effect(notify).build()?).await
}

async fn notify(receipt: &Envelope<Receipted>, cx: Effect<'_, Client>) -> Result<(), HandlerError> {
    let notice = Emission {
        cause: receipt.data().number,
        account: receipt.data().account,
        id: cx.idempotency_key().to_owned(),
    };
    let sent = cx.state().notify(&notice).await;
    sent.map_err(HandlerError::pause)
}
