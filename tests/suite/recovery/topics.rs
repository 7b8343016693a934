//! A log that is not the one in which the consumer's position was taken.

use std::ops::Range;
use std::sync::{Arc, Mutex};

use esp_core::ErrorKind;
use esp_core::transport::Publish;
use esp_outbox::{Effect, HandlerError};
use tokio_util::sync::CancellationToken;

use super::stage::*;

on_real_kafka![
    a_topic_that_is_made_again_under_a_running_consumer_is_read_from_its_start,
    a_topic_that_is_made_again_under_a_busy_consumer_is_read_from_its_start,
    a_topic_that_is_made_again_under_a_stopped_consumer_is_read_from_its_start,
    a_log_that_was_rewritten_past_the_consumers_position_ends_it_and_nothing_is_skipped,
];

const OLD: Range<i64> = 0..10;
/// More than the old log ever held.
const NEW: Range<i64> = 100..130;

/// Through a new client, which knows nothing of an earlier topic.
async fn send(world: &World, cents: Range<i64>) {
    let publisher = world.stack.kafka().publisher().unwrap();
    for record in world.sealed(cents.map(|it| deposited("a", it))).await {
        publisher.publish(&record).await.unwrap();
    }
}

fn lines(cents: impl Iterator<Item = i64>) -> Vec<String> {
    cents.map(|cents| format!("a {cents}")).collect()
}

async fn through_the_old_log(world: &World) -> (Group, Running) {
    let group = Group::of(world, "c", "movements").await;
    let consuming = world.consume(&bookkeeper(world));
    send(world, OLD).await;
    group.caught_up().await;
    (group, consuming)
}

async fn assert_both_logs_are_applied(world: &World) {
    let all = lines(OLD.chain(NEW));
    until("the last event", async || {
        world.journal().await.last() == all.last()
    })
    .await;
    assert_eq!(world.journal().await, all);
}

async fn a_topic_that_is_made_again_under_a_running_consumer_is_read_from_its_start(world: World) {
    let (group, _consuming) = through_the_old_log(&world).await;

    group.make_topic_again().await;
    send(&world, NEW).await;

    assert_both_logs_are_applied(&world).await;
}

/// Its room is full, so it first looks at the new topic once that has grown past its position.
async fn a_topic_that_is_made_again_under_a_busy_consumer_is_read_from_its_start(world: World) {
    let group = Group::of(&world, "c", "movements").await;
    let (mailed, released) = (Arc::new(Mutex::new(Vec::new())), CancellationToken::new());
    let shared = (mailed.clone(), released.clone());
    let mail = async move |event: &Envelope<Deposited>, _: Effect<'_>| {
        let cents = event.data().cents;
        shared.0.lock().unwrap().push(cents);
        if cents == OLD.end {
            shared.1.cancelled().await;
        }
        Ok::<_, HandlerError>(())
    };
    let consumer = world.consumer("c").handler_deadline(HOUR).effect(mail);
    let kafka = world.stack.kafka().max_in_flight(1, usize::MAX);
    let _consuming = consume_on(&kafka, consumer.build().unwrap());
    send(&world, OLD).await;
    group.caught_up().await;
    send(&world, OLD.end..OLD.end + 3).await;
    let has_mailed = |cents| mailed.lock().unwrap().contains(&cents);
    until("the slow effect", async || has_mailed(OLD.end)).await;

    group.make_topic_again().await;
    send(&world, NEW).await;
    released.cancel();

    until("the last event", async || has_mailed(NEW.end - 1)).await;
    let mut mailed = mailed.lock().unwrap().clone();
    mailed.retain(|cents| NEW.contains(cents));
    assert_eq!(mailed, Vec::from_iter(NEW));
}

async fn a_topic_that_is_made_again_under_a_stopped_consumer_is_read_from_its_start(
    mut world: World,
) {
    let (group, consuming) = through_the_old_log(&world).await;
    consuming.stop().await;

    group.make_topic_again().await;
    send(&world, NEW).await;
    reopen(&mut world).await;
    let _consuming = world.consume(&bookkeeper(&world));

    assert_both_logs_are_applied(&world).await;
}

/// One broker cannot be made to truncate. What an unclean election leaves is staged instead: the
/// group's commit as it was, and other records below it.
async fn a_log_that_was_rewritten_past_the_consumers_position_ends_it_and_nothing_is_skipped(
    mut world: World,
) {
    let (group, consuming) = through_the_old_log(&world).await;
    consuming.stop().await;
    let committed = group.committed();

    group.make_topic_again().await;
    group.forgotten().await;
    send(&world, NEW).await;
    group.commit(&committed).await;
    reopen(&mut world).await;

    let applied = OLD.count();
    let error = tokio::select! {
        error = consume_to_failure(&world, bookkeeper(&world)) => error,
        journal = world.journal_reaches(applied + 1) => panic!("it went on to {}", journal[applied]),
    };
    assert_eq!(error.kind(), ErrorKind::NotFound, "{error:#}");
    assert_eq!(world.journal().await, lines(OLD));
}
