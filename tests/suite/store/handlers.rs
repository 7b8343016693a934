use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use esp_core::Producer;
use esp_outbox::{Assessment, Effect, Handler, HandlerError, Projection, Reaction};

use super::world::*;
use crate::contracts::*;
use crate::log::{deliver, record_of};
use crate::records::RecordExt;
use crate::wait::until;

tests![
    every_kind_and_form_of_handler_runs_over_many_topics_and_types,
    emitted_events_commit_with_the_handler_and_name_their_cause,
    an_invalid_emitted_event_rolls_everything_back,
    a_failed_event_is_handled_later_and_not_taken_for_a_duplicate,
    a_pause_never_makes_a_dead_letter,
    a_panic_and_a_hang_are_contained,
    an_effect_repeats_under_one_key_and_not_after_it_succeeds,
];

struct Freezer;

impl Handler<Envelope<Frozen>, Projection<'_, Db>> for Freezer {
    async fn handle(
        &self,
        event: &Envelope<Frozen>,
        mut cx: Projection<'_, Db>,
    ) -> Result<(), HandlerError> {
        Ok(note(cx.db(), &format!("frozen {}", event.data().account)).await?)
    }
}

async fn every_kind_and_form_of_handler_runs_over_many_topics_and_types(world: World) {
    world.create_topic("signals").await;
    world.create_topic("proposals").await;
    let scores = Arc::new(Mutex::new(Vec::new()));
    let captured = scores.clone();
    let consumer = (world.consumer("c"))
        .project(journal_deposit)
        .project(Freezer)
        .effect(async move |event: &Envelope<Scored>, _: Effect<'_>| {
            captured.lock().unwrap().push(event.data().score);
            Ok(())
        })
        .state("assessed")
        .assess(
            async |event: &Envelope<CreditProposed>, mut cx: Assessment<'_, Db, &'static str>| {
                let entry = format!("{} {}", cx.state(), event.data().0.action().cents);
                Ok(note(cx.db(), &entry).await?)
            },
        )
        .build()
        .unwrap();

    world
        .send([
            record_of(world.accounts.event(deposited("a", 1))).await,
            record_of(world.accounts.event(Frozen {
                account: "a".into(),
            }))
            .await,
            record_of(world.accounts.event(scored("a", 0.25))).await,
            record_of(world.support.event(proposed("a", "case", 7))).await,
        ])
        .await;
    let _running = world.consume(&consumer);
    until("all four", async || consumer.counts().handled == 4).await;

    assert_eq!(world.journal().await, ["a 1", "assessed 7", "frozen a"]);
    assert_eq!(*scores.lock().unwrap(), [0.25]);
}

async fn score(
    event: &Envelope<Deposited>,
    mut cx: Reaction<'_, Db, Producer<Accounts>>,
) -> Result<(), HandlerError> {
    let Deposited { account, cents, .. } = event.data();
    note(cx.db(), &line(event.data())).await?;
    cx.emit(cx.state().event(scored(account, 1.0 / *cents as f64)));
    if *cents < 0 {
        Err(HandlerError::reject("negative"))
    } else {
        Ok(())
    }
}

async fn emitted_events_commit_with_the_handler_and_name_their_cause(world: World) {
    const TRACE: &str = "00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-01";
    world.create_topic("signals").await;
    let first = record_of(world.accounts.event(deposited("a", 1))).await;
    let linked = world
        .accounts
        .event(deposited("a", 2))
        .correlation_id("flow")
        .trace(TRACE, None);
    let linked = record_of(linked).await;
    let rejected = record_of(world.accounts.event(deposited("b", -1))).await;
    let consumer = world
        .consumer("c")
        .state(world.accounts.clone())
        .react(score)
        .build()
        .unwrap();

    deliver(
        &consumer,
        [first.clone(), linked.clone(), first.clone(), rejected],
    )
    .await;
    let _relay = world.relay();
    world.drained().await;

    let [one, two] = world.records("signals").await.try_into().unwrap();
    assert_eq!(one.header("ce_causationid"), first.header("ce_id"));
    assert_eq!(one.header("ce_correlationid"), first.header("ce_id"));
    assert_eq!(two.header("ce_causationid"), linked.header("ce_id"));
    assert_eq!(two.header("ce_correlationid"), Some("flow"));
    assert_eq!(two.header("traceparent"), Some(TRACE));
}

async fn an_invalid_emitted_event_rolls_everything_back(world: World) {
    let consumer = world
        .consumer("c")
        .state(world.accounts.clone())
        .react(score)
        .build()
        .unwrap();

    // JSON has no infinity.
    deliver(&consumer, world.sealed([deposited("a", 0)]).await).await;

    assert_eq!((world.journal().await.len(), world.pending().await), (0, 0));
    let [letter] = world.letters("c").await.try_into().unwrap();
    assert!(letter.refusal.detail().contains("`score`"), "{letter:?}");
}

/// Fails on "a 1" this many times, after it has written.
fn flaky(
    times: u32,
    fail: fn(&'static str) -> HandlerError,
) -> impl for<'a> Handler<Envelope<Deposited>, Projection<'a, Db>> {
    let runs = Arc::new(AtomicU32::new(0));
    async move |event: &Envelope<Deposited>, mut cx: Projection<'_, Db>| {
        note(cx.db(), &line(event.data())).await?;
        let fails = line(event.data()) == "a 1" && runs.fetch_add(1, Relaxed) < times;
        if fails { Err(fail("not now")) } else { Ok(()) }
    }
}

async fn a_failed_event_is_handled_later_and_not_taken_for_a_duplicate(world: World) {
    let builder = world.consumer("c").max_transactions(1).retries(4, SOON);
    let consumer = builder
        .project(flaky(3, HandlerError::retry))
        .build()
        .unwrap();

    deliver(
        &consumer,
        world
            .sealed([deposited("b", 1), deposited("a", 1), deposited("a", 2)])
            .await,
    )
    .await;

    assert_eq!(world.journal().await, ["a 1", "a 2", "b 1"]);
}

async fn a_pause_never_makes_a_dead_letter(world: World) {
    let consumer = world
        .consumer("c")
        .retries(1, SOON)
        .project(flaky(4, HandlerError::pause));
    let consumer = consumer.build().unwrap();

    deliver(
        &consumer,
        world.sealed([deposited("a", 1), deposited("a", 2)]).await,
    )
    .await;

    assert_eq!(world.journal().await, ["a 1", "a 2"]);
}

async fn a_panic_and_a_hang_are_contained(world: World) {
    let handler = async |event: &Envelope<Deposited>, cx: Projection<'_, Db>| {
        journal_deposit(event, cx).await?;
        match &*event.data().account {
            "panics" => panic!("on purpose"),
            "hangs" => std::future::pending().await,
            _ => Ok(()),
        }
    };
    let builder = world
        .consumer("c")
        .retries(1, SOON)
        .max_events_per_transaction(1);
    let consumer = builder
        .handler_deadline(Duration::from_secs(3))
        .project(handler)
        .build()
        .unwrap();

    deliver(
        &consumer,
        world
            .sealed(["panics", "hangs", "works"].map(|a| deposited(a, 1)))
            .await,
    )
    .await;

    assert_eq!(world.journal().await, ["works 1"]);
    let mut details: Vec<_> = world
        .letters("c")
        .await
        .iter()
        .map(|l| l.refusal.to_string())
        .collect();
    details.sort();
    assert_eq!(
        details,
        [
            "exhausted: attempt 1 failed: the handler outlasted its deadline of 3s",
            "exhausted: attempt 1 failed: the handler panicked",
        ]
    );
}

async fn an_effect_repeats_under_one_key_and_not_after_it_succeeds(world: World) {
    type Calls = Arc<Mutex<Vec<(i64, String)>>>;
    async fn send(event: &Envelope<Deposited>, cx: Effect<'_, Calls>) -> Result<(), HandlerError> {
        let mut calls = cx.state().lock().unwrap();
        calls.push((event.data().cents, cx.idempotency_key().into()));
        if calls.len() == 1 {
            Err("the mail server hung up".into())
        } else {
            Ok(())
        }
    }
    let calls = Calls::default();
    let consumer = world
        .consumer("c")
        .retries(2, SOON)
        .state(calls.clone())
        .effect(send)
        .build()
        .unwrap();
    let records = world.sealed([deposited("a", 1), deposited("a", 2)]).await;

    deliver(&consumer, [records.clone(), records].concat()).await;

    let [failed, repeated, next] = calls.lock().unwrap().clone().try_into().unwrap();
    assert_eq!(failed, repeated);
    assert!(next.0 == 2 && next.1 != failed.1);
}
