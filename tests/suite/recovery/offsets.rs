//! Where a group resumes after its offsets were moved with Kafka's own tools.

use super::stage::*;

on_real_kafka![
    a_reset_to_the_earliest_never_reaches_before_where_the_group_started,
    a_reset_forward_is_undone,
    a_group_that_the_database_never_knew_starts_from_kafkas_offsets,
];

going_back![
    with_groups:
    a_restore_and_a_reset_to_the_earliest_never_reach_before_where_the_group_started,
    a_backup_from_before_a_group_started_at_the_end_takes_it_back_only_to_that_start,
];

fn consume_from_the_end(world: &World) -> Running {
    let kafka = world.stack.kafka().start_new_group_at_end();
    consume_on(&kafka, bookkeeper(world))
}

/// The group skips round 1, and handles round 2.
async fn start_after_round_one(world: &World) -> (Group, Running) {
    let group = Group::of(world, "c", "movements").await;
    send_round(world, 1).await;
    let consuming = consume_from_the_end(world);
    group.caught_up().await;
    send_round(world, 2).await;
    group.caught_up().await;
    (group, consuming)
}

async fn a_reset_to_the_earliest_never_reaches_before_where_the_group_started(mut world: World) {
    let (group, consuming) = start_after_round_one(&world).await;
    consuming.stop().await;

    group.reset_to_earliest().await;
    reopen(&mut world).await;
    let _consuming = consume_from_the_end(&world);
    send_round(&world, 3).await;

    assert_eq!(journal_through(&world, 3).await, rounds(&[2, 3]));
}

async fn a_restore_and_a_reset_to_the_earliest_never_reach_before_where_the_group_started(
    mut world: World,
    mut server: Server,
) {
    let (group, consuming) = start_after_round_one(&world).await;
    let backup = server.backup();
    send_round(&world, 3).await;
    group.caught_up().await;
    consuming.stop().await;

    server.go_back(backup);
    group.reset_to_earliest().await;
    reopen(&mut world).await;
    let _consuming = consume_from_the_end(&world);
    send_round(&world, 4).await;

    assert_eq!(journal_through(&world, 4).await, rounds(&[2, 3, 4]));
}

async fn a_backup_from_before_a_group_started_at_the_end_takes_it_back_only_to_that_start(
    mut world: World,
    mut server: Server,
) {
    let backup = server.backup();
    let (_, consuming) = start_after_round_one(&world).await;
    consuming.stop().await;

    server.go_back(backup);
    reopen(&mut world).await;
    let _consuming = consume_from_the_end(&world);
    send_round(&world, 3).await;

    assert_eq!(journal_through(&world, 3).await, rounds(&[2, 3]));
}

async fn a_reset_forward_is_undone(mut world: World) {
    let group = Group::of(&world, "c", "movements").await;
    let consuming = world.consume(&bookkeeper(&world));
    send_round(&world, 1).await;
    group.caught_up().await;
    consuming.stop().await;
    send_round(&world, 2).await;

    group.reset_to_latest().await;
    reopen(&mut world).await;
    let _consuming = world.consume(&bookkeeper(&world));
    send_round(&world, 3).await;

    assert_eq!(journal_through(&world, 3).await, rounds(&[1, 2, 3]));
}

async fn a_group_that_the_database_never_knew_starts_from_kafkas_offsets(world: World) {
    let group = Group::of(&world, "c", "movements").await;
    send_round(&world, 1).await;
    group.reset_to_latest().await;

    let _consuming = world.consume(&bookkeeper(&world));
    send_round(&world, 2).await;

    assert_eq!(journal_through(&world, 2).await, rounds(&[2]));
}
