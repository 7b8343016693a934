//! A PostgreSQL server that stays up as a read-only standby, while another takes its address.

use super::recovery::stage::*;

with_server!(
    run,
    Server::with_standbys(),
    Stack::real(),
    ignored: all(),
    a_relay_leaves_its_connections_to_a_demoted_server,
    a_consumer_leaves_its_connections_to_a_demoted_server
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
