//! How a recovery and a pause show in health and in status.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use esp_outbox::{HandlerError, Projection, Status};

use super::stage::*;

going_back![
    with_groups:
    a_consumer_shows_its_recovery_and_its_pause_and_is_ready_only_when_it_has_caught_up,
    a_relay_reports_a_database_that_went_back_and_not_one_that_restarted,
];

async fn status_with(world: &World, what: &str, has: impl Fn(&Status) -> bool) -> Status {
    until(what, async || {
        world.outbox.status().await.is_ok_and(|it| has(&it))
    })
    .await;
    world.outbox.status().await.unwrap()
}

async fn a_consumer_shows_its_recovery_and_its_pause_and_is_ready_only_when_it_has_caught_up(
    world: World,
    mut server: Server,
) {
    let is_down = Arc::new(AtomicBool::new(false));
    let finds_it_down = is_down.clone();
    let handler = async move |event: &Envelope<Deposited>, cx: Projection<'_, Db>| {
        if finds_it_down.load(SeqCst) {
            return Err(HandlerError::pause("the rates are down"));
        }
        journal_deposit(event, cx).await
    };
    let consumer = world.consumer("c").project(handler).build().unwrap();
    let (health, group) = (consumer.health(), Group::of(&world, "c", "movements").await);
    let _consuming = world.consume(&consumer);
    send_round(&world, 1).await;
    group.caught_up().await;
    let backup = server.backup();
    send_round(&world, 2).await;
    group.caught_up().await;
    assert_eq!(health.last_recovery(), None);

    is_down.store(true, SeqCst);
    server.go_back(backup);

    let forgotten = |status: &Status| status.recovering.iter().map(|it| it.count).sum::<i64>();
    let status = status_with(&world, "the pause", |it| {
        !it.paused.is_empty() && forgotten(it) == 4
    })
    .await;
    assert_eq!(status.paused[0].consumer, world.name("c"));
    for part in [&world.name("movements"), "the rates are down"] {
        assert!(
            status.paused[0].detail.contains(part),
            "{:?}",
            status.paused
        );
    }
    let recoveries = Vec::from_iter(status.recoveries.iter().map(|it| (&*it.part, &it.name)));
    assert_eq!(recoveries, [("consumer", &world.name("c")); 2]);
    assert!(!health.is_ready() && health.last_recovery().is_some());

    is_down.store(false, SeqCst);
    assert_eq!(journal_through(&world, 2).await, rounds(&[1, 2]));
    status_with(&world, "its end", |it| {
        it.paused.is_empty() && forgotten(it) == 0
    })
    .await;
    until("readiness", async || health.is_ready()).await;
}

async fn a_relay_reports_a_database_that_went_back_and_not_one_that_restarted(
    world: World,
    mut server: Server,
) {
    let relay = world.outbox.relay(world.stack.kafka().publisher().unwrap());
    let (health, relay) = (
        relay.health(),
        relay.lease(std::time::Duration::from_secs(1)),
    );
    let _relaying = Running::spawn(|stop| relay.run(stop));
    let beats_twice = async || {
        let beat = || {
            sqlx::query_scalar::<_, i64>("SELECT beat FROM esp_heartbeat").fetch_one(&world.pool)
        };
        let mut first = None;
        until("two heartbeats", async || {
            beat()
                .await
                .is_ok_and(|beat| beat >= *first.get_or_insert(beat) + 2)
        })
        .await;
    };
    beats_twice().await;
    server.restart();
    beats_twice().await;
    assert_eq!(health.last_recovery(), None);
    let backup = server.backup();
    beats_twice().await;

    server.go_back(backup);

    let status = status_with(&world, "the recovery", |it| !it.recoveries.is_empty()).await;
    assert_eq!(status.recoveries[0].part, "relay");
    assert!(health.to_string().contains("recovery"), "{health}");
}
