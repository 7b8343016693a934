//! Moving a consumer on purpose.

use esp_core::ErrorKind;
use esp_core::transport::Position;
use esp_outbox::{Page, StoredPosition};

use super::stage::*;

on_real_kafka![
    a_skip_holds_and_a_running_consumer_follows_a_rewind_with_no_alarm,
    a_rewind_to_before_the_groups_start_is_refused,
];

/// Sends deposits of one account, so that all are in one partition.
async fn deposit(world: &World, cents: impl IntoIterator<Item = i64>) {
    let deposits = cents.into_iter().map(|cents| deposited("a", cents));
    world.send(world.sealed(deposits).await).await;
}

async fn position_at(world: &World, next: i64) -> StoredPosition {
    let find = async || {
        let positions = world.outbox.positions().await.unwrap();
        positions.into_iter().find(|it| it.next == next)
    };
    until("the position", async || find().await.is_some()).await;
    find().await.unwrap()
}

async fn move_to(world: &World, from: &StoredPosition, offset: i64) -> Result<(), esp_core::Error> {
    let (to, by) = (Position::new(from.partition, offset), operator());
    (world
        .outbox
        .move_position(&from.consumer, &from.topic, to, &by))
    .await
}

async fn a_skip_holds_and_a_running_consumer_follows_a_rewind_with_no_alarm(world: World) {
    let consuming = world.consume(&bookkeeper(&world));
    deposit(&world, [0]).await;
    let position = position_at(&world, 1).await;
    consuming.stop().await;
    deposit(&world, [1, 2, 3]).await;

    move_to(&world, &position, 3).await.unwrap();
    let _consuming = world.consume(&bookkeeper(&world));
    assert_eq!(world.journal_reaches(2).await, ["a 0", "a 3"]);
    let group = Group::of(&world, "c", "movements").await;
    group.caught_up().await;

    move_to(&world, &position, 2).await.unwrap();
    position_at(&world, 4).await;
    assert_eq!(world.journal().await, ["a 0", "a 3", "a 2"]);
    group.caught_up().await;
    assert_eq!(world.outbox.status().await.unwrap().recoveries, []);
    let done = world.outbox.interventions(Page::first(9)).await.unwrap();
    let done = Vec::from_iter(done.iter().map(|it| &*it.operation));
    assert_eq!(done, ["skip-offsets", "rewind-offsets"]);
}

async fn a_rewind_to_before_the_groups_start_is_refused(world: World) {
    deposit(&world, [0, 1]).await;
    let kafka = world.stack.kafka().start_new_group_at_end();
    let _consuming = consume_on(&kafka, bookkeeper(&world));
    let position = position_at(&world, 2).await;

    let refused = move_to(&world, &position, 1).await.unwrap_err();

    assert_eq!(refused.kind(), ErrorKind::Invalid);
    assert!(refused.to_string().contains("live replay"), "{refused}");
    assert_eq!(
        world.outbox.interventions(Page::first(9)).await.unwrap(),
        []
    );
}
