use std::sync::Arc;

use esp_core::{Actor, ErrorKind};
use esp_outbox::{Authorisation, Consumer, Effect, HandlerError, Page, Projection};
use tokio::sync::Semaphore;

use super::super::backend::AGE_THE_LEASES;
use super::world::*;
use crate::contracts::*;
use crate::log::deliver;
use crate::wait::until;

tests![
    a_failed_event_holds_back_its_subject_until_it_is_redriven,
    events_that_arrive_during_a_redrive_follow_it_in_order,
    discarding_lets_the_rest_go_and_is_recorded,
    a_redrive_that_fails_again_keeps_its_place,
    effects_wait_behind_a_dead_letter_too,
    a_late_failure_of_an_event_that_was_applied_is_a_duplicate,
    a_long_queue_drains_around_a_second_failure,
    a_rebuild_waits_for_the_dead_letters,
    replicas_do_not_repeat_each_others_redriven_effects,
    a_crowd_behind_a_retry_waits_in_the_database_and_then_runs_in_order,
    diagnostics_are_capped_and_made_safe,
    the_offset_stays_while_a_dead_letter_cannot_be_stored,
];

/// Rejects deposits of one cent.
fn picky(world: &World) -> Consumer<Db> {
    let handler =
        async |event: &Envelope<Deposited>, cx: Projection<'_, Db>| match event.data().cents {
            1 => Err(HandlerError::reject("too small")),
            _ => journal_deposit(event, cx).await,
        };
    world.consumer("c").project(handler).build().unwrap()
}

fn mended(world: &World) -> Consumer<Db> {
    world
        .consumer("c")
        .project(journal_deposit)
        .build()
        .unwrap()
}

async fn redrive_first(world: &World) {
    let id = world.letters("c").await[0].id;
    world
        .outbox
        .redrive_dead_letter(&world.name("c"), id, &operator())
        .await
        .unwrap();
}

async fn a_failed_event_holds_back_its_subject_until_it_is_redriven(world: World) {
    let records = world
        .sealed([deposited("a", 1), deposited("a", 2), deposited("b", 2)])
        .await;
    deliver(&picky(&world), records.clone()).await;
    deliver(
        &mended(&world),
        [records, world.sealed([deposited("a", 3)]).await].concat(),
    )
    .await;
    assert_eq!(world.journal().await, ["b 2"]);
    assert_eq!(
        world.reasons("c").await,
        [Reason::Rejected, Reason::Held, Reason::Held]
    );

    redrive_first(&world).await;
    let _running = world.idle(&mended(&world));

    assert_eq!(world.journal_reaches(4).await, ["a 1", "a 2", "a 3", "b 2"]);
    assert_eq!(world.reasons("c").await, []);
}

async fn events_that_arrive_during_a_redrive_follow_it_in_order(world: World) {
    deliver(&picky(&world), world.sealed([deposited("a", 1)]).await).await;
    redrive_first(&world).await;

    let _replicas = [world.idle(&mended(&world)), world.idle(&mended(&world))];
    let owner = mended(&world);
    for cents in 2..=40 {
        deliver(&owner, world.sealed([deposited("a", cents)]).await).await;
    }

    let expected: Vec<_> = (1..=40).map(|cents| format!("a {cents}")).collect();
    assert_eq!(world.journal_reaches(40).await, expected);
}

async fn discarding_lets_the_rest_go_and_is_recorded(world: World) {
    let records = world.sealed([deposited("a", 1), deposited("a", 2)]).await;
    deliver(&picky(&world), records.clone()).await;
    let (name, letter) = (world.name("c"), world.letters("c").await.remove(0));

    let unexplained = Authorisation::new(Actor::human("on-call"), " ");
    let refused = world
        .outbox
        .discard_dead_letter(&name, letter.id, &unexplained)
        .await;
    assert_eq!(refused.unwrap_err().kind(), ErrorKind::Invalid);
    let elsewhere = world
        .outbox
        .discard_dead_letter("other", letter.id, &operator())
        .await;
    assert_eq!(elsewhere.unwrap_err().kind(), ErrorKind::NotFound);
    world
        .outbox
        .discard_dead_letter(&name, letter.id, &operator())
        .await
        .unwrap();

    let _running = world.idle(&mended(&world));
    world.journal_reaches(1).await;
    deliver(&mended(&world), records).await;
    assert_eq!(world.journal().await, ["a 2"]);
    let [done] = world
        .outbox
        .interventions(Page::first(10))
        .await
        .unwrap()
        .try_into()
        .unwrap();
    assert_eq!(
        (&*done.actor, &*done.reason),
        ("human:on-call", "the cause is mended")
    );
    assert!(done.target.contains(letter.event.unwrap().id()), "{done:?}");
}

async fn a_redrive_that_fails_again_keeps_its_place(world: World) {
    deliver(
        &picky(&world),
        world.sealed([deposited("a", 1), deposited("a", 2)]).await,
    )
    .await;
    let before = world.letters("c").await;

    redrive_first(&world).await;
    let _running = world.idle(&picky(&world));
    until("the second failure", async || {
        !world.letters("c").await[0].waiting
    })
    .await;

    let after = world.letters("c").await;
    assert!(after.iter().map(|l| l.id).eq(before.iter().map(|l| l.id)));
    assert_eq!(world.journal().await.len(), 0);
}

async fn effects_wait_behind_a_dead_letter_too(world: World) {
    let sender = |floor: i64| {
        let pool = world.pool.clone();
        let send = async move |event: &Envelope<Deposited>, _: Effect<'_>| {
            if event.data().cents < floor {
                return Err(HandlerError::reject("too small"));
            }
            Ok(note(&mut *pool.acquire().await?, &line(event.data())).await?)
        };
        world.consumer("c").effect(send).build().unwrap()
    };
    deliver(
        &sender(2),
        world.sealed([deposited("a", 1), deposited("a", 2)]).await,
    )
    .await;
    assert_eq!(world.reasons("c").await, [Reason::Rejected, Reason::Held]);

    redrive_first(&world).await;
    let _running = world.idle(&sender(0));
    until("the queue to empty", async || {
        world.letters("c").await.is_empty()
    })
    .await;

    assert_eq!(world.journal().await, ["a 1", "a 2"]);
}

async fn a_late_failure_of_an_event_that_was_applied_is_a_duplicate(world: World) {
    let records = world.sealed([deposited("a", 1)]).await;
    let successor = (mended(&world), records.clone());
    // While this one is frozen in its handler, its successor applies the event.
    let frozen = async move |_: &Envelope<Deposited>, _: Effect<'_>| {
        deliver(&successor.0, successor.1.clone()).await;
        Err(HandlerError::reject("woke up confused"))
    };

    deliver(
        &world.consumer("c").effect(frozen).build().unwrap(),
        records,
    )
    .await;

    assert_eq!(
        (world.journal().await.len(), world.reasons("c").await),
        (1, vec![])
    );
}

async fn diagnostics_are_capped_and_made_safe(world: World) {
    let verbose =
        async |_: &Envelope<Deposited>, _: Projection<'_, Db>| Err("é\0\n".repeat(500_000).into());
    let large = Deposited {
        memo: "x".repeat(990_000),
        ..deposited("a", 1)
    };
    let records = world.sealed([large]).await;

    deliver(
        &world
            .consumer("c")
            .retries(3, SOON)
            .project(verbose)
            .build()
            .unwrap(),
        records.clone(),
    )
    .await;

    let [letter] = world.letters("c").await.try_into().unwrap();
    assert_eq!(letter.record, records[0]);
    assert!(
        letter
            .refusal
            .detail()
            .starts_with("attempt 3 failed: é  é")
    );
    assert!(letter.refusal.detail().len() < 2010);
}

async fn the_offset_stays_while_a_dead_letter_cannot_be_stored(world: World) {
    let rename = async |sql: &'static str| sqlx::query(sql).execute(&world.pool).await.unwrap();
    let offset = async || {
        let offsets = world
            .stack
            .committed(&world.name("c"), &world.name("movements"))
            .await;
        offsets.unwrap().values().sum::<i64>()
    };
    let consumer = picky(&world);
    let running = world.consume(&consumer);
    world.send(world.sealed([deposited("a", 2)]).await).await;
    world.journal_reaches(1).await;

    rename("ALTER TABLE esp_dead_letters RENAME COLUMN detail TO gone").await;
    world
        .send(
            world
                .sealed([deposited("a", 1), deposited("c", 2), deposited("d", 2)])
                .await,
        )
        .await;
    world.journal_reaches(3).await;
    running.stop().await;
    assert!(offset().await < 4 && consumer.counts().dead_letters == 0);

    rename("ALTER TABLE esp_dead_letters RENAME COLUMN gone TO detail").await;
    let _running = world.consume(&consumer);
    until("the offset", async || offset().await == 4).await;
    assert_eq!(world.reasons("c").await, [Reason::Rejected]);
}

async fn a_long_queue_drains_around_a_second_failure(world: World) {
    let cents = [1].into_iter().chain(2..700).chain([1]).chain(700..1200);
    deliver(
        &picky(&world),
        world.sealed(cents.map(|cents| deposited("a", cents))).await,
    )
    .await;
    let discard_first = async || {
        let id = world.letters("c").await[0].id;
        world
            .outbox
            .discard_dead_letter(&world.name("c"), id, &operator())
            .await
            .unwrap();
    };

    let _replicas = [world.idle(&picky(&world)), world.idle(&picky(&world))];
    discard_first().await;
    until("the second failure", async || {
        world.reasons("c").await[0] == Reason::Rejected
    })
    .await;
    assert_eq!(world.journal().await.len(), 698);
    discard_first().await;

    let expected: Vec<_> = (2..1200).map(|cents| format!("a {cents}")).collect();
    assert_eq!(world.journal_reaches(1198).await, expected);
}

async fn a_rebuild_waits_for_the_dead_letters(world: World) {
    deliver(&picky(&world), world.sealed([deposited("a", 1)]).await).await;
    let (consumer, kafka) = (mended(&world), world.stack.kafka());

    let error = consumer
        .replay(&kafka, esp_core::transport::Range::all())
        .rebuild("r")
        .await
        .unwrap_err();

    assert!(error.to_string().contains("redrive or discard"), "{error}");
}

async fn replicas_do_not_repeat_each_others_redriven_effects(world: World) {
    deliver(
        &picky(&world),
        world.sealed((1..=30).map(|n| deposited("a", n))).await,
    )
    .await;
    let replica = |halfway: Arc<Semaphore>| {
        let pool = world.pool.clone();
        let send = async move |event: &Envelope<Deposited>, _: Effect<'_>| {
            note(&mut *pool.acquire().await?, &line(event.data())).await?;
            if event.data().cents == 15 {
                let _ = halfway.acquire().await;
            }
            Ok(())
        };
        world.consumer("c").effect(send).build().unwrap()
    };
    let halfway = Arc::new(Semaphore::new(0));
    let _first = world.idle(&replica(halfway.clone()));
    redrive_first(&world).await;
    world.journal_reaches(15).await;

    // Its effect has taken several times as long as a replica waits between two looks for work.
    sqlx::query(AGE_THE_LEASES)
        .execute(&world.pool)
        .await
        .unwrap();
    let second = replica(Arc::new(Semaphore::new(1)));
    let _second = world.idle(&second);
    until("a look for work", async || second.health().is_ready()).await;
    halfway.close();
    until("the queue to empty", async || {
        world.letters("c").await.is_empty()
    })
    .await;

    assert_eq!(
        world.journal().await,
        (1..=30).map(|n| format!("a {n}")).collect::<Vec<_>>()
    );
}

async fn a_crowd_behind_a_retry_waits_in_the_database_and_then_runs_in_order(world: World) {
    let failing =
        async |event: &Envelope<Deposited>, cx: Projection<'_, Db>| match event.data().cents {
            1 => Err(HandlerError::retry("not yet")),
            _ => journal_deposit(event, cx).await,
        };
    let patient = world
        .consumer("c")
        .retries(2, std::time::Duration::from_secs(3600));
    let consumer = patient.project(failing).build().unwrap();
    let first = world.consume(&consumer);

    world
        .send(world.sealed((1..=100).map(|n| deposited("a", n))).await)
        .await;
    until("all to be out of memory", async || {
        consumer.counts().held == 100
    })
    .await;
    assert_eq!(world.reasons("c").await, [Reason::Held; 100]);
    first.stop().await;

    let _second = world.idle(&mended(&world));
    assert_eq!(
        world.journal_reaches(100).await,
        (1..=100).map(|n| format!("a {n}")).collect::<Vec<_>>()
    );
}
