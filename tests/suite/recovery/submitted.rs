//! A gate that is fed by `submit`.

use async_trait::async_trait;
use esp_core::__private::positions::NotAuthorised;
use esp_core::transport::{Bounds, Excerpt, History};
use esp_core::{Error, ErrorKind};
use esp_outbox::gate::ExecutionState::{Committed, Failed, Pending};
use esp_outbox::gate::{Denial, Outcome};
use futures_util::{StreamExt, stream};

use super::provider::*;
use super::stage::*;

going_back![
    a_gate_that_was_given_the_log_recovers_by_itself_from_the_outcomes_of_other_replicas,
    a_gate_with_no_log_still_writes_back_its_own_calls,
    a_replica_with_no_log_executes_nothing_until_another_has_recovered,
    a_gate_that_may_not_read_its_outcomes_recovers_without_them,
    a_gate_recovers_from_a_backup_from_before_its_first_check,
    an_old_failure_in_kafka_does_not_free_a_key_that_a_late_answer_took_back,
];

async fn execute(bank: &Bank, case: &str) -> Option<Denial> {
    bank.submit(&bank.admitted(case, 50).await).await
}

async fn a_gate_that_was_given_the_log_recovers_by_itself_from_the_outcomes_of_other_replicas(
    world: World,
    mut server: Server,
) {
    let (mut bank, provider) = Provider::behind(world).await;
    let survivor = provider.gate(gate_of(&bank.world, &bank.executor));
    survivor.recover(bank.world.stack.kafka()).await.unwrap();
    let backup = server.backup();
    for case in ["paid", "declined"] {
        assert_eq!(execute(&bank, case).await, None);
    }
    assert_eq!(bank.outcomes().await.len(), 2);

    server.go_back(backup);
    bank.gate = survivor;
    for case in ["paid", "new"] {
        submit(&bank, bank.admitted(case, 50).await).await.unwrap();
    }

    assert_eq!(provider.calls(), ["paid", "declined", "new"]);
    assert_answered(&bank, "paid", Committed).await;
    assert_answered(&bank, "declined", Failed).await;
    let recoveries = bank.world.outbox.status().await.unwrap().recoveries;
    let [recovery] = recoveries.try_into().unwrap();
    assert_eq!((&*recovery.part, &*recovery.name), ("gate", "test.credit"));
    assert!(recovery.detail.contains("2 outcomes"), "{recovery:?}");
}

async fn a_gate_with_no_log_still_writes_back_its_own_calls(world: World, mut server: Server) {
    let (bank, provider) = Provider::behind(world).await;
    let backup = server.backup();
    assert_eq!(execute(&bank, "paid").await, None);

    server.go_back(backup);
    submit(&bank, bank.admitted("paid", 50).await)
        .await
        .unwrap();

    assert_eq!(provider.calls(), ["paid"]);
    assert_answered(&bank, "paid", Committed).await;
}

async fn a_replica_with_no_log_executes_nothing_until_another_has_recovered(
    world: World,
    mut server: Server,
) {
    let (mut bank, provider) = Provider::behind(world).await;
    // While it lives, a gate that has the log may be first to recover.
    let first = provider.gate(gate_of(&bank.world, &bank.executor));
    first.recover(bank.world.stack.kafka()).await.unwrap();
    drop(first);
    let backup = server.backup();
    assert_eq!(execute(&bank, "paid").await, None);
    assert_eq!(bank.outcomes().await.len(), 1);
    server.go_back(backup);
    reopen_bank(&mut bank, |gate| provider.gate(gate)).await;

    let again = bank.admitted("paid", 50).await;
    let refused = bank.gate.submit(&again).await.unwrap_err();
    assert_eq!(refused.kind(), ErrorKind::Unavailable);
    assert!(refused.to_string().contains("Gate::recover"), "{refused}");

    let other = provider.gate(gate_of(&bank.world, &bank.executor));
    other.recover(bank.world.stack.kafka()).await.unwrap();
    assert_eq!(bank.submit(&again).await, Some(Denial::AlreadyExecuted));
    assert_eq!(provider.calls(), ["paid"]);
}

/// A log whose outcomes cannot be read, and whose other topics are empty.
struct Failing(Error);

#[async_trait]
impl History for Failing {
    async fn read(&self, topics: &[String], _: &Bounds) -> Result<Excerpt, Error> {
        match topics.iter().any(|it| it.ends_with("movements")) {
            true => Err(self.0.clone()),
            false => Ok(Excerpt::new(stream::empty().boxed(), 0, Vec::new())),
        }
    }
}

async fn a_gate_that_may_not_read_its_outcomes_recovers_without_them(
    world: World,
    mut server: Server,
) {
    let (bank, provider) = Provider::behind(world).await;
    let down = Error::new(ErrorKind::Unavailable, "no answer");
    bank.gate.recover(Failing(down.clone())).await.unwrap_err();
    bank.gate
        .recover(Failing(down.caused_by(NotAuthorised)))
        .await
        .unwrap();

    server.go_back(server.backup());
    submit(&bank, bank.admitted("new", 50).await).await.unwrap();

    assert_eq!(provider.calls(), ["new"]);
}

async fn a_gate_recovers_from_a_backup_from_before_its_first_check(
    world: World,
    mut server: Server,
) {
    let (mut bank, provider) = Provider::behind(world).await;
    let backup = server.backup();
    let survivor = provider.gate(gate_of(&bank.world, &bank.executor));
    survivor.recover(bank.world.stack.kafka()).await.unwrap();
    assert_eq!(execute(&bank, "paid").await, None);
    assert_eq!(bank.outcomes().await.len(), 1);

    server.go_back(backup);
    bank.gate = survivor;
    submit(&bank, bank.admitted("paid", 50).await)
        .await
        .unwrap();

    assert_eq!(provider.calls(), ["paid"]);
}

async fn an_old_failure_in_kafka_does_not_free_a_key_that_a_late_answer_took_back(
    world: World,
    _: Server,
) {
    let (bank, provider) = Provider::behind(world).await;
    let held = provider.hold("queued");
    let submitting = submit(&bank, bank.admitted("queued", 50).await);
    provider.is_called_for("queued").await;
    bank.world.outbox.age_executions(2 * HOUR).await.unwrap();
    let settle = async |outcome| {
        let seen = bank.gate.executions("queued").await.unwrap().remove(0);
        bank.gate.settle(&seen, outcome, &operator()).await.unwrap();
    };
    settle(Outcome::failed("no trace of it")).await;
    assert_eq!(bank.outcomes().await.len(), 1);
    drop(held);
    submitting.await.unwrap();
    settle(Outcome::pending("it is queued after all")).await;

    bank.gate.recover(bank.world.stack.kafka()).await.unwrap();

    assert_eq!(states(&bank, "queued").await, [Pending]);
    assert_eq!(bank.world.outbox.status().await.unwrap().recoveries, []);
}
