//! Two replicas in one group, of which only the new one handles `Frozen`.

use std::sync::{Arc, Mutex};

use esp_core::{Foreign, ForeignEvent, ForeignId, ForeignRecord, Json};
use esp_outbox::{ConsumerBuilder, HandlerError, OnGap, Projection};

use super::stage::*;
use crate::log::record_of;
use crate::records::{RecordExt, bare};

on_real_kafka![
    a_type_that_one_replica_handles_is_applied_in_order_whichever_receives_it,
    a_type_that_one_replica_handles_keeps_its_place_in_a_sequence,
    what_waited_for_a_replica_that_is_gone_is_listed_among_the_dead_letters,
    a_foreign_record_that_only_another_replica_handles_is_waited_at_and_not_skipped,
];

struct Deploy {
    _old: Running,
    new: Running,
    /// An account of the partition that the old replica has kept.
    at_the_old: &'static str,
}

impl Deploy {
    /// Returns once each replica has one partition, and round 1 is handled.
    async fn halfway(
        world: &World,
        common: fn(ConsumerBuilder<Db>) -> ConsumerBuilder<Db>,
        add_handler: fn(ConsumerBuilder<Db>) -> ConsumerBuilder<Db>,
    ) -> Self {
        let kafka = world.stack.kafka().set("heartbeat.interval.ms", "200");
        let seen = Arc::new(Mutex::new(Vec::new()));
        let seen_by_the_old = seen.clone();
        let journal = async move |event: &Envelope<Deposited>, cx: Projection<'_, Db>| {
            let account = event.data().account.clone();
            seen_by_the_old.lock().unwrap().push(account);
            journal_deposit(event, cx).await
        };
        let old = common(world.consumer("c").project(journal))
            .build()
            .unwrap();
        let new = common(world.consumer("c").project(journal_deposit));
        let new = add_handler(new).build().unwrap();

        let mut running = Vec::new();
        for replica in [old, new] {
            running.push(consume_on(&kafka, replica.clone()));
            until("a partition for the replica", async || {
                deposit(world, &format!("probe-{}", fastrand::u64(..)), 1).await;
                replica.counts().handled > 0
            })
            .await;
        }
        for account in ACCOUNTS {
            deposit(world, account, 1).await;
        }
        journal_through(world, 1).await;

        let seen = seen.lock().unwrap();
        let was_seen = |account: &&str| seen.iter().any(|it| it == account);
        Self {
            new: running.pop().unwrap(),
            _old: running.pop().unwrap(),
            at_the_old: ACCOUNTS.into_iter().find(was_seen).unwrap(),
        }
    }
}

/// Of as many cents as its number.
async fn deposit(world: &World, account: &str, number: u64) {
    let draft = world.accounts.event(deposited(account, number as i64));
    world.send([record_of(draft.sequence(number)).await]).await;
}

async fn freeze_then_deposit(world: &World, account: &str) {
    let frozen = world.accounts.event(Frozen {
        account: account.into(),
    });
    world.send([record_of(frozen.sequence(2)).await]).await;
    deposit(world, account, 3).await;
}

async fn journal_freeze(
    event: &Envelope<Frozen>,
    mut cx: Projection<'_, Db>,
) -> Result<(), HandlerError> {
    Ok(note(cx.db(), &format!("{} 2", event.data().account)).await?)
}

async fn applies_all(world: World, common: fn(ConsumerBuilder<Db>) -> ConsumerBuilder<Db>) {
    let _deploy = Deploy::halfway(&world, common, |new| new.project(journal_freeze)).await;

    for account in ACCOUNTS {
        freeze_then_deposit(&world, account).await;
    }

    let mut journal = journal_through(&world, 3).await;
    journal.retain(|entry| !entry.starts_with("probe"));
    assert_eq!(journal, rounds(&[1, 2, 3]));
    assert_eq!(world.reasons("c").await, []);
}

async fn a_type_that_one_replica_handles_is_applied_in_order_whichever_receives_it(world: World) {
    applies_all(world, |replica| replica).await;
}

async fn a_type_that_one_replica_handles_keeps_its_place_in_a_sequence(world: World) {
    applies_all(world, |replica| {
        replica.in_sequence::<Movements>(OnGap::Hold)
    })
    .await;
}

async fn what_waited_for_a_replica_that_is_gone_is_listed_among_the_dead_letters(world: World) {
    async fn never(_: &Envelope<Frozen>, _: Projection<'_, Db>) -> Result<(), HandlerError> {
        Err(HandlerError::pause("the release does not work"))
    }
    let deploy = Deploy::halfway(&world, |replica| replica, |new| new.project(never)).await;
    freeze_then_deposit(&world, deploy.at_the_old).await;
    Group::of(&world, "c", "movements").await.caught_up().await;
    let overtaking = format!("{} 3", deploy.at_the_old);
    let journal = world.journal().await;
    assert!(!journal.contains(&overtaking), "{overtaking} did not wait");

    deploy.new.stop().await;

    until("the dead letters", async || {
        let letters = world.letters("c").await;
        let types = letters
            .iter()
            .map(|it| it.record.header("ce_type").unwrap());
        let tallies = world.outbox.status().await.unwrap().dead_letters;
        types.eq(["test.frozen", "test.deposited"])
            && (tallies.iter().map(|it| (&it.name, it.count))).eq([(&world.name("c"), 2)])
    })
    .await;
}

/// The types `legacy.0` and `legacy.1` of one foreign topic.
#[derive(serde::Deserialize)]
struct Legacy<const KIND: usize> {}

impl<const KIND: usize> ForeignEvent for Legacy<KIND> {
    type Format = Json;
    const TOPIC: &'static str = "legacy";
    const TYPE: Option<&'static str> = Some(["legacy.0", "legacy.1"][KIND]);

    fn identify(&self, record: &ForeignRecord<'_>) -> Option<ForeignId> {
        Some(ForeignId::new(record.attribute("id")?, "a"))
    }
}

async fn journal_legacy<const KIND: usize>(
    event: &Foreign<Legacy<KIND>>,
    mut cx: Projection<'_, Db>,
) -> Result<(), HandlerError> {
    Ok(note(cx.db(), &format!("a {}", event.identity().id())).await?)
}

async fn a_foreign_record_that_only_another_replica_handles_is_waited_at_and_not_skipped(
    world: World,
) {
    let topic = world.create_topic("legacy").await;
    let common = || world.consumer("c").project(journal_legacy::<0>);
    let old = common().build().unwrap();
    let new = common().project(journal_legacy::<1>).build().unwrap();
    let not_yet_assigned = world.idle(&new);
    until("the new replica", async || new.health().is_ready()).await;
    let consuming = world.consume(&old);

    let records = [
        ("1", "legacy.2"),
        ("2", "legacy.0"),
        ("3", "legacy.1"),
        ("4", "legacy.0"),
    ];
    let record = |(id, kind)| bare(&topic, "{}").with("ce_id", id).with("ce_type", kind);
    world.send(records.map(record)).await;
    until("the pause", async || {
        !world.outbox.status().await.unwrap().paused.is_empty()
    })
    .await;
    assert_eq!(world.journal_reaches(1).await, ["a 2"]);
    until("its health", async || {
        old.health().to_string().contains("foreign")
    })
    .await;
    assert!(old.health().is_ready());

    consuming.stop().await;
    let _consuming = world.consume(&new);
    assert_eq!(world.journal_reaches(3).await, ["a 2", "a 3", "a 4"]);
    not_yet_assigned.stop().await;
}
