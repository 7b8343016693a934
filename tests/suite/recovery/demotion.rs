//! A read-only PostgreSQL: a server that was demoted, or a standby that is yet to be promoted.

use super::recovery::stage::*;

with_server!(
    run,
    Server::with_standbys(),
    Stack::real(),
    ignored: all(),
    a_relay_leaves_its_connections_to_a_demoted_server,
    a_consumer_leaves_its_connections_to_a_demoted_server,
    a_consumer_says_that_it_cannot_write_to_a_standby_and_recovers_once_that_is_promoted
);

/// Leaves the service a pool that is full of connections to the demoted server, which is returned,
/// and the world a new pool.
async fn switch_over(world: &mut World, server: &mut Server) -> impl Sized + use<> {
    let standby = server.backup();
    server.demote();
    let mut connections = Vec::new();
    for _ in 0..world.pool.options().get_max_connections() {
        connections.push(world.pool.acquire().await.unwrap());
    }
    let demoted = server.switch_over(standby);
    drop(connections);
    reopen(world).await;
    demoted
}

async fn a_relay_leaves_its_connections_to_a_demoted_server(mut world: World, mut server: Server) {
    let _relay = world.relay();
    world.commit([deposited("a", 1)]).await;
    world.drained().await;

    let _demoted = switch_over(&mut world, &mut server).await;
    world.commit([deposited("a", 2)]).await;

    world.drained().await;
    assert_eq!(world.published().await, ["a 1", "a 2"]);
}

async fn a_consumer_leaves_its_connections_to_a_demoted_server(
    mut world: World,
    mut server: Server,
) {
    let _consuming = world.consume(&bookkeeper(&world));
    send_round(&world, 1).await;
    journal_through(&world, 1).await;

    let _demoted = switch_over(&mut world, &mut server).await;
    send_round(&world, 2).await;

    assert_eq!(journal_through(&world, 2).await, rounds(&[1, 2]));
}

async fn a_consumer_says_that_it_cannot_write_to_a_standby_and_recovers_once_that_is_promoted(
    world: World,
    mut server: Server,
) {
    let consumer = world.consumer("c").project(journal_deposit);
    let consumer = consumer.build().unwrap();
    let (health, group) = (consumer.health(), Group::of(&world, "c", "movements").await);
    let _consuming = world.consume(&consumer);
    send_round(&world, 1).await;
    group.caught_up().await;
    let standby = server.backup();
    send_round(&world, 2).await;
    group.caught_up().await;

    server.leave_only_a_standby(standby);

    until("its complaint", async || {
        world.outbox.positions().await.is_ok() && health.to_string().contains("read-only")
    })
    .await;
    assert!(!health.is_ready());
    assert_eq!(health.last_recovery(), None);
    server.promote();
    assert_eq!(journal_through(&world, 2).await, rounds(&[1, 2]));
    until("readiness", async || health.is_ready()).await;
    assert_eq!(world.outbox.status().await.unwrap().recoveries.len(), 2);
}
