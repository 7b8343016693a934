//! The same ruling, arriving again by every road.

use esp_core::transport::Range;
use esp_core::{ErrorKind, ExecutionStatus};
use esp_outbox::gate::Denial;
use esp_outbox::{Consumer, Projection, WouldHave};

use super::bank::*;
use crate::wait::until;

tests![
    of_executors_that_race_one_executes,
    an_offset_reset_a_new_group_and_a_purged_inbox_execute_nothing_again,
    only_a_live_replay_reaches_the_gate_and_it_executes_nothing_twice,
    a_replayed_projection_cannot_use_a_gate_that_it_captured,
];

async fn of_executors_that_race_one_executes(world: World) {
    let bank = Bank::open(world).await;
    let mut rulings = Vec::new();
    for case in 0..10 {
        for _ in 0..2 {
            rulings.push(bank.admitted(&format!("case{case}"), 50).await);
        }
    }
    bank.world.send(rulings.clone()).await;
    let rival = |name| {
        let gate = gate_of(&bank.world, &bank.executor)
            .in_database(pay)
            .unwrap();
        bank.world.consumer(name).execute(gate).build().unwrap()
    };
    let rivals = [rival("one"), rival("other")];

    let _running = rivals.each_ref().map(|rival| bank.world.consume(rival));
    for pair in rulings.rchunks(2) {
        tokio::join!(
            bank.submit(&pair[0]),
            bank.submit(&pair[1]),
            bank.submit(&pair[0])
        );
    }
    until("both rivals", async || {
        rivals.iter().all(|rival| rival.counts().handled == 20)
    })
    .await;

    let mut paid = bank.paid().await;
    paid.sort();
    assert_eq!(
        paid,
        (0..10)
            .map(|case| format!("paid case{case} 50"))
            .collect::<Vec<_>>()
    );
    let denials: Vec<_> = bank
        .attempts()
        .await
        .iter()
        .map(|attempt| attempt.denial)
        .collect();
    assert_eq!(denials, [Denial::AlreadyExecuted; 60]);
    assert_eq!(bank.statuses().await, [ExecutionStatus::Committed; 10]);
}

/// Runs a consumer until one more record has ended.
async fn read_once(bank: &Bank, consumer: &Consumer<Db>) {
    let ended = || consumer.counts().handled + consumer.counts().duplicates;
    let (before, running) = (ended(), bank.world.consume(consumer));
    until("the ruling", async || ended() > before).await;
    running.stop().await;
}

async fn an_offset_reset_a_new_group_and_a_purged_inbox_execute_nothing_again(world: World) {
    let bank = Bank::open(world).await;
    let (group, topic) = (bank.world.name("executor"), bank.world.name("rulings"));
    bank.world.send([bank.admitted("case", 50).await]).await;
    read_once(&bank, &bank.consumer).await;

    bank.world
        .stack
        .reset_offsets(&group, &topic)
        .await
        .unwrap();
    read_once(&bank, &bank.consumer).await;
    assert_eq!(bank.consumer.counts().duplicates, 1);

    read_once(
        &bank,
        &bank
            .world
            .consumer("renamed")
            .execute(bank.gate.clone())
            .build()
            .unwrap(),
    )
    .await;

    bank.sql("DELETE FROM esp_inbox").await;
    bank.world
        .stack
        .reset_offsets(&group, &topic)
        .await
        .unwrap();
    read_once(&bank, &bank.consumer).await;

    assert_eq!(bank.paid().await, ["paid case 50"]);
    let denials: Vec<_> = bank
        .attempts()
        .await
        .iter()
        .map(|attempt| attempt.denial)
        .collect();
    assert_eq!(denials, [Denial::AlreadyExecuted; 2]);
}

async fn only_a_live_replay_reaches_the_gate_and_it_executes_nothing_twice(world: World) {
    let bank = Bank::open(world).await;
    let (done, missed) = (
        bank.admitted("done", 1).await,
        bank.admitted("missed", 2).await,
    );
    assert_eq!(bank.submit(&done).await, None);
    bank.world.send([done, missed]).await;
    let kafka = bank.world.stack.kafka();
    let replay = || bank.consumer.replay(&kafka, Range::all());

    assert_eq!(replay().reconstruct("r").await.unwrap().counts.withheld, 2);
    assert_eq!(replay().analyse("r").await.unwrap().counts.withheld, 2);
    assert_eq!(replay().rebuild("r").await.unwrap().counts.withheld, 2);
    let simulation = replay().simulate().await.unwrap();
    assert!(
        matches!(&simulation.entries[..], [a, b] if [a, b].iter().all(|e| matches!(e.would_have, WouldHave::GoneToGate)))
    );
    assert_eq!(
        (bank.paid().await.len(), bank.attempts().await.len()),
        (1, 0)
    );

    for _ in 0..2 {
        replay().live(&operator()).await.unwrap();
    }
    assert_eq!(bank.paid().await, ["paid done 1", "paid missed 2"]);
}

async fn a_replayed_projection_cannot_use_a_gate_that_it_captured(world: World) {
    let bank = Bank::open(world).await;
    bank.world.send([bank.admitted("case", 50).await]).await;
    let gate = bank.gate.clone();
    let sly = async move |ruling: &Envelope<CreditRuled>, mut cx: Projection<'_, Db>| {
        let refused = gate.submit(ruling.record()).await.unwrap_err();
        assert_eq!(refused.kind(), ErrorKind::Forbidden);
        Ok(note(cx.db(), "turned away").await?)
    };
    let consumer = bank
        .world
        .consumer("sly")
        .retries(1, SOON)
        .project(sly)
        .build()
        .unwrap();

    consumer
        .replay(&bank.world.stack.kafka(), Range::all())
        .rebuild("r")
        .await
        .unwrap();

    assert_eq!(bank.world.journal().await, ["turned away"]);
}
