//! Events that are scheduled for a time.

use std::time::Duration;

use chrono::{DateTime, Utc};
use esp_core::{Actor, ActorKind, ErrorKind, EventRef, Producer};
use esp_outbox::{Page, SetsTimers};
use futures_util::future::join_all;

use super::gate::desk::*;
use crate::wait::{REGISTRY, until};

tests![
    a_timer_follows_its_transaction_and_is_cancelled_moved_or_replaced_by_key,
    a_timer_fires_once_among_relays_and_does_not_hold_up_its_subject,
    a_timer_is_stamped_and_signed_when_due_and_only_by_its_own_signer,
    an_unusable_timer_is_refused_and_the_transaction_goes_on,
];

async fn schedule(world: &World, key: &str, due: DateTime<Utc>, cents: i64) -> EventRef {
    let (mut tx, draft) = (
        world.pool.begin().await.unwrap(),
        world.accounts.event(deposited("a", cents)),
    );
    let event = world
        .outbox
        .schedule(&mut tx, key, due, draft)
        .await
        .unwrap();
    tx.commit().await.map(|()| event).unwrap()
}

async fn a_timer_follows_its_transaction_and_is_cancelled_moved_or_replaced_by_key(world: World) {
    let bank = Bank::open(world).await;
    let (world, outbox, soon) = (&bank.world, &bank.world.outbox, Utc::now() + HOUR);
    for (key, cents) in [
        ("kept", 1),
        ("cancelled", 2),
        ("replaced", 3),
        ("replaced", 4),
    ] {
        schedule(world, key, soon + HOUR / 60 * cents, cents.into()).await;
    }
    let unmoved = schedule(world, "moved", soon, 5).await;
    let mut tx = world.pool.begin().await.unwrap();
    assert!(outbox.cancel_timer(&mut tx, "kept").await.unwrap());
    outbox
        .schedule(
            &mut tx,
            "rolled back",
            soon,
            world.accounts.event(deposited("a", 6)),
        )
        .await
        .unwrap();
    tx.rollback().await.unwrap();
    let mut tx = world.pool.begin().await.unwrap();
    assert!(outbox.cancel_timer(&mut tx, "cancelled").await.unwrap());
    let moved = outbox
        .move_timer(&mut tx, "moved", soon + 2 * HOUR)
        .await
        .unwrap()
        .unwrap();
    tx.commit().await.unwrap();
    let fired = async || {
        Vec::from_iter(
            bank.enqueued::<Deposited>()
                .await
                .iter()
                .map(|it| read_deposit(it).cents),
        )
    };

    assert!(!bank.after(HOUR / 2, &world.accounts).await);
    bank.after(HOUR, &world.accounts).await;
    assert_eq!(fired().await, [1, 4]);
    bank.after(2 * HOUR, &world.accounts).await;
    assert_eq!(fired().await, [1, 4, 5]);

    assert!(moved != unmoved && identity(&bank.enqueued::<Deposited>().await[2]) == moved);
    let mut tx = world.pool.begin().await.unwrap();
    assert!(!outbox.cancel_timer(&mut tx, "kept").await.unwrap());
    assert_eq!(
        outbox.move_timer(&mut tx, "kept", soon).await.unwrap(),
        None
    );
}

async fn a_timer_fires_once_among_relays_and_does_not_hold_up_its_subject(world: World) {
    for cents in 1..=250 {
        schedule(&world, &cents.to_string(), Utc::now() + HOUR, cents).await;
    }
    world.commit([deposited("a", 0)]).await;
    let relay = || {
        let relay = world.outbox.relay(world.stack.kafka().publisher().unwrap());
        Running::spawn(|stop| relay.timers(&world.accounts).run(stop))
    };
    let relays = [relay(), relay(), relay()];
    world.drained().await;
    assert_eq!(world.published().await.first().unwrap(), "a 0");

    world.deployment.clock().advance(HOUR);
    until("the timers", async || {
        world
            .outbox
            .timers(Page::first(1))
            .await
            .unwrap()
            .is_empty()
    })
    .await;
    world.drained().await;
    join_all(relays.map(Running::stop)).await;

    // Relays that hand a shard over may send a row twice, but no row is enqueued twice.
    let ids = Vec::from_iter(
        world
            .records("movements")
            .await
            .iter()
            .map(|it| (identity(it), it.headers().as_packed().to_vec())),
    );
    assert_eq!(std::collections::HashSet::<_>::from_iter(ids).len(), 251);
}

async fn a_timer_is_stamped_and_signed_when_due_and_only_by_its_own_signer(world: World) {
    let bank = Bank::open(world).await;
    let (world, due) = (&bank.world, Utc::now() - Duration::from_secs(120));
    let other = Producer::<Support>::builder(&world.deployment, Actor::ai_agent("other"))
        .signer(world.keys.issue("other", "support", [ActorKind::AiAgent]));
    let other = (
        REGISTRY.lock().await,
        other.publishes::<CreditProposed>().start().await,
    )
        .1
        .unwrap();
    let mut tx = world.pool.begin().await.unwrap();
    let draft = world.support.event(proposed("a", "case", 50));
    let scheduled = world
        .outbox
        .schedule(&mut tx, "case", due, draft)
        .await
        .unwrap();
    tx.commit().await.unwrap();

    assert!(!other.timer_jobs(&world.outbox).fire_due().await.unwrap());
    let overdue = world.outbox.status().await.unwrap().overdue_timers;
    assert_eq!(overdue[0].name, "test.credit-proposed by helper");
    assert!(bank.after(HOUR, &world.support).await);

    let proposal = bank
        .read::<CreditProposed>(&bank.enqueued::<CreditProposed>().await[0])
        .await;
    let event = proposal.metadata();
    assert_eq!(
        (event.identity(), event.signed_by().unwrap().principal()),
        (&scheduled, "helper")
    );
    assert_eq!(
        event.occurred_at().timestamp_micros(),
        due.timestamp_micros()
    );
    assert!(event.recorded_at() > due + HOUR);
}

async fn an_unusable_timer_is_refused_and_the_transaction_goes_on(world: World) {
    let (mut tx, now) = (world.pool.begin().await.unwrap(), Utc::now());
    let draft = |account| world.accounts.event(deposited(account, 1));

    for (key, due, draft, words) in [
        ("", now, draft("a"), "key"),
        ("a\0b", now, draft("a"), "key"),
        ("esp:mine", now, draft("a"), "library's own"),
        ("far", DateTime::<Utc>::MAX_UTC, draft("a"), "cannot be due"),
        ("stale", now + HOUR, draft("a").expires_at(now), "expires"),
        ("invalid", now, draft(""), "subject"),
    ] {
        let error = world
            .outbox
            .schedule(&mut tx, key, due, draft)
            .await
            .unwrap_err();
        assert!(
            error.kind() == ErrorKind::Invalid && error.to_string().contains(words),
            "{error}"
        );
    }

    world
        .outbox
        .schedule(&mut tx, "'; --", now, draft("a"))
        .await
        .unwrap();
    tx.commit().await.unwrap();
    assert_eq!(
        world.outbox.timers(Page::first(9)).await.unwrap()[0].key,
        "'; --"
    );
}
