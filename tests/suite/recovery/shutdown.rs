//! A consumer that is told to stop during an outside call.

use std::time::Duration;

use esp_outbox::gate::ExecutionState;

use super::provider::*;
use super::stage::*;

on_real_kafka![an_answer_that_comes_after_the_shutdown_deadline_is_still_recorded];

async fn an_answer_that_comes_after_the_shutdown_deadline_is_still_recorded(world: World) {
    /// Longer than `Kafka` gives a shutdown by default, and shorter than the gate's deadline.
    const SLOW_CALL: Duration = Duration::from_secs(22);
    let (provider, deadline) = (Provider::default(), Duration::from_secs(30));
    let bank = Bank::with(world, |gate| provider.gate(gate.deadline(deadline))).await;
    let held = provider.hold("slow");
    let consuming = bank.world.consume(&bank.consumer);
    bank.world.send([bank.admitted("slow", 50).await]).await;
    provider.is_called_for("slow").await;

    tokio::spawn(async {
        tokio::time::sleep(SLOW_CALL).await;
        drop(held);
    });
    consuming.stop().await;

    assert_answered(&bank, "slow", ExecutionState::Committed).await;
}
