use std::time::Duration;

use chrono::{TimeDelta, Utc};
use esp_core::transport::Record;
use esp_core::{ErrorKind, EventRef};
use esp_outbox::{Effect, HandlerError, Projection};

use super::super::backend::AGE_THE_INBOX;
use super::world::*;
use crate::contracts::*;
use crate::log::deliver;
use crate::records::RecordExt;
use crate::wait::until;

tests![
    a_service_that_was_down_for_longer_than_the_inbox_remembers_has_no_second_effect,
    a_consumer_that_works_through_an_old_backlog_forgets_none_of_it,
    a_receipt_says_where_an_event_went_and_can_send_it_again,
    receipts_are_optional_and_expire,
];

/// The product keeps events for 30 days, so the inbox remembers them for 44.
async fn recorded(world: &World, account: &str, days_ago: i64) -> Record {
    let time = (Utc::now() - TimeDelta::days(days_ago)).to_rfc3339();
    world.sealed([deposited(account, days_ago)]).await[0].with("ce_recordedtime", &time)
}

async fn marks(world: &World) -> i64 {
    world.count("SELECT count(*) FROM esp_inbox").await
}

async fn a_service_that_was_down_for_longer_than_the_inbox_remembers_has_no_second_effect(
    world: World,
) {
    let records = [
        recorded(&world, "old", 45).await,
        recorded(&world, "recent", 43).await,
        recorded(&world, "bad", 60).await,
    ];
    let picky =
        async |event: &Envelope<Deposited>, cx: Projection<'_, Db>| match &*event.data().account {
            "bad" => Err(HandlerError::reject("no")),
            _ => journal_deposit(event, cx).await,
        };
    let consumer = world.consumer("c").project(picky).build().unwrap();
    deliver(&consumer, records.clone()).await;
    sqlx::query(AGE_THE_INBOX)
        .execute(&world.pool)
        .await
        .unwrap();

    let running = world.idle(&consumer);
    until(
        "the purge, which spares the dead letter's mark",
        async || marks(&world).await == 2,
    )
    .await;
    running.stop().await;
    deliver(&consumer, records).await;

    assert_eq!(world.journal().await, ["old 45", "recent 43"]);
    assert_eq!(world.reasons("c").await, [Reason::Rejected, Reason::TooOld]);

    let called =
        async |_: &Envelope<Deposited>, _: Effect<'_>| Err(HandlerError::reject("it was called"));
    deliver(
        &world.consumer("c").effect(called).build().unwrap(),
        [recorded(&world, "late", 50).await],
    )
    .await;
    let late = world.letters("c").await.pop().unwrap();
    assert_eq!(late.refusal.reason(), Reason::TooOld);
    world
        .outbox
        .redrive_dead_letter(&world.name("c"), late.id, &operator())
        .await
        .unwrap();
    let _running = world.idle(&consumer);
    assert_eq!(world.journal_reaches(3).await[0], "late 50");
}

async fn a_consumer_that_works_through_an_old_backlog_forgets_none_of_it(world: World) {
    let consumer = world
        .consumer("c")
        .project(journal_deposit)
        .build()
        .unwrap();
    deliver(&consumer, [recorded(&world, "a", 300).await]).await;
    sqlx::query(AGE_THE_INBOX)
        .execute(&world.pool)
        .await
        .unwrap();
    // Only the first was handled long ago, so only it may go.
    deliver(&consumer, [recorded(&world, "a", 100).await]).await;
    let _running = world.idle(&consumer);
    until("the purge", async || marks(&world).await == 1).await;

    deliver(&consumer, [recorded(&world, "b", 200).await]).await;

    assert_eq!(world.journal().await, ["a 300", "a 100", "b 200"]);
}

fn relay_keeping(world: &World, time: Duration) -> Running {
    let relay = world.outbox.relay(world.stack.kafka().publisher().unwrap());
    Running::spawn(|stop| relay.keep_receipts(time).run(stop))
}

async fn published(world: &World) -> EventRef {
    let mut tx = world.pool.begin().await.unwrap();
    let event = world
        .outbox
        .enqueue(&mut tx, world.accounts.event(deposited("a", 1)))
        .await
        .unwrap();
    tx.commit().await.unwrap();
    world.drained().await;
    event
}

async fn a_receipt_says_where_an_event_went_and_can_send_it_again(world: World) {
    let _relay = relay_keeping(&world, Duration::from_secs(3600));
    let event = published(&world).await;
    for _ in 0..2 {
        world.outbox.resend(&event, &operator()).await.unwrap();
        world.drained().await;
    }

    let receipts = world.outbox.receipts(&event).await.unwrap();
    let receipts: Vec<_> = receipts
        .into_iter()
        .map(|receipt| (receipt.position, receipt.record))
        .collect();
    assert_eq!(
        receipts,
        world.stack.records(&world.name("movements")).await.unwrap()
    );
    assert!(receipts.len() == 3 && receipts.iter().all(|receipt| receipt.1 == receipts[0].1));
    assert_eq!(
        world
            .count("SELECT count(*) FROM esp_interventions WHERE operation = 'resend'")
            .await,
        2
    );
}

async fn receipts_are_optional_and_expire(world: World) {
    let relay = relay_keeping(&world, Duration::ZERO);
    let expired = published(&world).await;
    relay.stop().await;
    assert_eq!(world.outbox.receipts(&expired).await.unwrap().len(), 1);

    let _relay = world.relay();
    let unkept = published(&world).await;
    until("the purge", async || {
        world.count("SELECT count(*) FROM esp_receipts").await == 0
    })
    .await;

    for event in [expired, unkept] {
        assert_eq!(
            world
                .outbox
                .resend(&event, &operator())
                .await
                .unwrap_err()
                .kind(),
            ErrorKind::NotFound
        );
    }
}
