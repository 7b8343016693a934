//! A consumer whose database has forgotten events that Kafka's offsets say it has finished.

use std::sync::{Arc, Mutex};

use esp_core::{Error, ErrorKind};
use esp_outbox::{Effect, HandlerError};

use super::stage::*;

going_back![
    with_groups:
    a_running_consumer_applies_forgotten_events_once_and_before_later_ones,
    a_stopped_consumer_applies_forgotten_events_once_and_before_later_ones,
    a_running_consumer_applies_everything_again_after_a_backup_from_before_its_start,
    a_stopped_consumer_applies_everything_again_after_a_backup_from_before_its_start,
    an_idle_consumer_applies_forgotten_events_without_waiting_for_another,
    a_running_consumer_applies_forgotten_events_whose_offsets_were_never_committed,
    a_running_consumer_ends_if_retention_has_removed_forgotten_events,
    a_stopped_consumer_ends_if_retention_has_removed_forgotten_events,
    an_ordinary_restart_repeats_nothing,
];

#[derive(PartialEq)]
enum Taken {
    BeforeItsStart,
    AfterRoundOne,
}

async fn applies_again(mut world: World, mut server: Server, service: Service, taken: Taken) {
    let group = Group::of(&world, "c", "movements").await;
    let early = (taken == Taken::BeforeItsStart).then(|| server.backup());
    let mut consuming = world.consume(&bookkeeper(&world));
    send_round(&world, 1).await;
    group.caught_up().await;
    let backup = early.unwrap_or_else(|| server.backup());
    send_round(&world, 2).await;
    send_round(&world, 3).await;
    group.caught_up().await;

    if service == Service::Stopped {
        consuming.stop().await;
        server.go_back(backup);
        reopen(&mut world).await;
        consuming = world.consume(&bookkeeper(&world));
    } else {
        server.go_back(backup);
    }
    send_round(&world, 4).await;

    assert_eq!(journal_through(&world, 4).await, rounds(&[1, 2, 3, 4]));
    assert_eq!(world.reasons("c").await, []);
    group.caught_up().await;
    consuming.stop().await;
}

async fn a_running_consumer_applies_forgotten_events_once_and_before_later_ones(
    world: World,
    server: Server,
) {
    applies_again(world, server, Service::KeptRunning, Taken::AfterRoundOne).await;
}

async fn a_stopped_consumer_applies_forgotten_events_once_and_before_later_ones(
    world: World,
    server: Server,
) {
    applies_again(world, server, Service::Stopped, Taken::AfterRoundOne).await;
}

async fn a_running_consumer_applies_everything_again_after_a_backup_from_before_its_start(
    world: World,
    server: Server,
) {
    applies_again(world, server, Service::KeptRunning, Taken::BeforeItsStart).await;
}

async fn a_stopped_consumer_applies_everything_again_after_a_backup_from_before_its_start(
    world: World,
    server: Server,
) {
    applies_again(world, server, Service::Stopped, Taken::BeforeItsStart).await;
}

async fn an_idle_consumer_applies_forgotten_events_without_waiting_for_another(
    world: World,
    mut server: Server,
) {
    let group = Group::of(&world, "c", "movements").await;
    let _consuming = world.consume(&bookkeeper(&world));
    send_round(&world, 1).await;
    group.caught_up().await;
    let backup = server.backup();
    send_round(&world, 2).await;
    group.caught_up().await;

    server.go_back(backup);

    assert_eq!(journal_through(&world, 2).await, rounds(&[1, 2]));
}

async fn a_running_consumer_applies_forgotten_events_whose_offsets_were_never_committed(
    world: World,
    mut server: Server,
) {
    let kafka = (world.stack.kafka()).set("auto.commit.interval.ms", "3600000");
    let _consuming = consume_on(&kafka, bookkeeper(&world));
    send_round(&world, 1).await;
    journal_through(&world, 1).await;
    let backup = server.backup();
    send_round(&world, 2).await;
    journal_through(&world, 2).await;

    server.go_back(backup);
    send_round(&world, 3).await;

    assert_eq!(journal_through(&world, 3).await, rounds(&[1, 2, 3]));
}

async fn assert_ends_before_round_three(world: &World, failure: impl Future<Output = Error>) {
    send_round(world, 3).await;
    let error = tokio::select! {
        error = failure => error,
        journal = journal_through(world, 3) => panic!("it went on to {journal:?}"),
    };
    assert_eq!(error.kind(), ErrorKind::NotFound, "{error:#}");
    let text = format!("{error:#}");
    assert!(text.contains(&world.name("movements")), "{text}");
    assert_eq!(world.journal().await, rounds(&[1]));
}

/// Handles two rounds and lets retention remove both. The backup has the first.
async fn expired_backup(world: &World, server: &Server) -> Backup {
    let group = Group::of(world, "c", "movements").await;
    send_round(world, 1).await;
    group.caught_up().await;
    let backup = server.backup();
    send_round(world, 2).await;
    group.caught_up().await;
    group.expire_records().await;
    backup
}

async fn a_running_consumer_ends_if_retention_has_removed_forgotten_events(
    world: World,
    mut server: Server,
) {
    let failure = consume_to_failure(&world, bookkeeper(&world));
    let backup = expired_backup(&world, &server).await;

    server.go_back(backup);

    assert_ends_before_round_three(&world, failure).await;
}

async fn a_stopped_consumer_ends_if_retention_has_removed_forgotten_events(
    mut world: World,
    mut server: Server,
) {
    let consuming = world.consume(&bookkeeper(&world));
    let backup = expired_backup(&world, &server).await;
    consuming.stop().await;

    server.go_back(backup);
    reopen(&mut world).await;

    let failure = consume_to_failure(&world, bookkeeper(&world));
    assert_ends_before_round_three(&world, failure).await;
}

async fn an_ordinary_restart_repeats_nothing(mut world: World, mut server: Server) {
    let group = Group::of(&world, "c", "movements").await;
    let mailed = Arc::new(Mutex::new(Vec::new()));
    let mailer = |world: &World| {
        let mailed = mailed.clone();
        let mail = async move |event: &Envelope<Deposited>, _: Effect<'_>| {
            mailed.lock().unwrap().push(line(event.data()));
            Ok::<_, HandlerError>(())
        };
        world.consumer("c").effect(mail).build().unwrap()
    };
    let consuming = world.consume(&mailer(&world));
    send_round(&world, 1).await;
    group.caught_up().await;

    server.restart();
    send_round(&world, 2).await;
    group.caught_up().await;

    consuming.stop().await;
    server.restart();
    reopen(&mut world).await;
    let successor = mailer(&world);
    let _consuming = world.consume(&successor);
    send_round(&world, 3).await;
    group.caught_up().await;

    let mut mailed = mailed.lock().unwrap().clone();
    mailed.sort();
    assert_eq!(mailed, rounds(&[1, 2, 3]));
    assert_eq!(successor.counts().duplicates, 0);
}
