//! The barrier of a gate that is given a log, and what it does when that log is slow or down.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::time::Duration;

use async_trait::async_trait;
use esp_core::transport::{Bounds, Excerpt, History, Position, Record};
use esp_core::{End, Error, ErrorKind};
use esp_outbox::gate::{Check, Denial};
use futures_util::{StreamExt, stream};
use tokio::sync::Notify;

use super::desk::*;
use crate::log::deliver;
use crate::wait::until;

tests![
    a_gate_that_never_gets_the_retraction_pays_nothing_and_its_successor_remembers,
    a_retraction_during_a_slow_check_stops_the_action,
    a_retraction_counts_once_its_key_has_arrived_also_after_a_restart,
    nothing_runs_while_the_log_cannot_be_read_and_health_and_status_say_so,
];

/// What the barrier may take to see a record.
const PROMISED: Duration = Duration::from_secs(1);

/// A log of one record, with only the method that every log must have.
struct Plain(Record, Arc<AtomicBool>);

#[async_trait]
impl History for Plain {
    async fn read(&self, topics: &[String], _: &Bounds) -> Result<Excerpt, Error> {
        if self.1.load(SeqCst) {
            return Err(Error::new(ErrorKind::Unavailable, "the log is down"));
        }
        let record = topics
            .contains(&self.0.topic().into())
            .then(|| Ok((Position::new(0, 0), self.0.clone())));
        Ok(Excerpt::new(stream::iter(record).boxed(), 1, Vec::new()))
    }
}

async fn a_gate_that_never_gets_the_retraction_pays_nothing_and_its_successor_remembers(
    world: World,
) {
    let mut bank = desk(world, |gate| gate.in_database(pay).unwrap()).await;
    let (first, second) = (
        bank.propose("first", 1).await,
        bank.propose("second", 2).await,
    );
    bank.world
        .send([bank.retract(&first).await, bank.retract(&second).await])
        .await;
    bank.gate.recover(bank.world.stack.kafka()).await.unwrap();

    assert_eq!(
        bank.submit(&bank.rule(&first, admissible()).await).await,
        Some(Denial::Retracted)
    );
    bank.submit(&bank.retract(&first).await).await;
    bank.gate = bank.builder().in_database(pay).unwrap();
    assert_eq!(
        bank.submit(&bank.rule(&second, admissible()).await).await,
        Some(Denial::Retracted)
    );

    let retracted = |cents| (End::Retracted, Some(Denial::Retracted), Some(cents));
    assert_eq!(bank.ends().await, [retracted(1), retracted(2)]);
}

async fn a_retraction_during_a_slow_check_stops_the_action(world: World) {
    let signals = Arc::new([Notify::new(), Notify::new()]);
    let [is_checking, go_on] = &*signals.clone();
    let slow = async move |_: &Credit, _: Check<'_, Credit, Db>| {
        signals[0].notify_one();
        signals[1].notified().await;
        Ok(())
    };
    let bank = desk(world, |gate| {
        gate.deadline(HOUR).recheck(slow).in_database(pay).unwrap()
    })
    .await;
    bank.gate.recover(bank.world.stack.kafka()).await.unwrap();
    let proposal = bank.propose("case", 50).await;
    let ruling = bank.rule(&proposal, admissible()).await;

    let retract = async {
        is_checking.notified().await;
        bank.world.send([bank.retract(&proposal).await]).await;
        tokio::time::sleep(PROMISED).await;
        go_on.notify_one();
    };
    let (denial, ()) = tokio::join!(bank.submit(&ruling), retract);

    assert_eq!(
        (denial, bank.paid().await.len()),
        (Some(Denial::Retracted), 0)
    );
}

async fn nothing_runs_while_the_log_cannot_be_read_and_health_and_status_say_so(world: World) {
    let (bank, is_down) = (
        desk(world, |gate| gate.in_database(pay).unwrap()).await,
        Arc::new(AtomicBool::new(true)),
    );
    let withdrawn = bank.propose("withdrawn", 1).await;
    let rulings = [
        bank.rule(&withdrawn, admissible()).await,
        bank.admitted("sound", 2).await,
    ];
    let log: Arc<dyn History> = Arc::new(Plain(bank.retract(&withdrawn).await, is_down.clone()));
    bank.consumer.read_ahead_in(&log);

    let refused = bank.gate.submit(&rulings[0]).await.unwrap_err();
    assert!(refused.to_string().contains("read ahead"), "{refused}");
    let mend = async {
        until("the pause", async || {
            let paused = bank.world.outbox.status().await.unwrap().paused;
            paused.iter().any(|it| it.detail.contains("read ahead"))
                && !bank.consumer.health().is_ready()
        })
        .await;
        assert_eq!(bank.paid().await.len(), 0);
        is_down.store(false, SeqCst);
    };
    tokio::join!(deliver(&bank.consumer, rulings), mend);

    assert_eq!(bank.paid().await, ["paid sound 2"]);
}

async fn a_retraction_counts_once_its_key_has_arrived_also_after_a_restart(world: World) {
    let bank = desk(world, |gate| gate.in_database(pay).unwrap()).await;
    let proposal = bank.propose("case", 50).await;
    bank.world.send([bank.retract(&proposal).await]).await;
    let list_the_key = bank.world.keys.withhold("support-desk");
    bank.gate.recover(bank.world.stack.kafka()).await.unwrap();
    assert_eq!(bank.attempt("meanwhile", 1).await, None);
    let passed = "SELECT count(*) FROM esp_read_ahead WHERE next_offset > 0";
    assert_eq!(
        bank.world.count(passed).await,
        0,
        "a new process reads it too"
    );

    list_the_key();
    tokio::time::sleep(PROMISED).await;

    let ruling = bank.rule(&proposal, admissible()).await;
    assert_eq!(bank.submit(&ruling).await, Some(Denial::Retracted));
}
