//! Relays in several replicas wake each other.

use std::time::Duration;

use esp_outbox::Outbox;
use sqlx::postgres::PgListener;

use crate::contracts::*;
use crate::postgres::store::world::*;
use crate::wait::{until, within};

tests![a_row_of_another_relays_shard_does_not_wait_for_its_poll];

const LISTENING: &str = "SELECT count(*) FROM esp_relays WHERE listens
    AND (SELECT count(*) FROM esp_shards WHERE relay = esp_relays.relay) = 32";

async fn a_row_of_another_relays_shard_does_not_wait_for_its_poll(world: World) {
    let other_replica = Outbox::open(world.pool.clone()).await.unwrap();
    let _relays = [&world.outbox, &other_replica].map(|outbox| {
        let relay = outbox.relay(world.stack.kafka().publisher().unwrap());
        let relay = relay
            .lease(Duration::from_secs(3))
            .poll_interval(Duration::from_secs(3600));
        Running::spawn(|stop| relay.run(stop))
    });
    until("two listeners", async || world.count(LISTENING).await == 2).await;
    let listeners = "SELECT count(*) FROM pg_stat_activity
        WHERE application_name = current_schema AND query LIKE 'LISTEN%'";
    assert_eq!(world.count(listeners).await, 2);

    let mut calls = PgListener::connect_with(&world.pool).await.unwrap();
    let relays = sqlx::query_scalar("SELECT 'esp ' || relay FROM esp_relays");
    let channels: Vec<String> = relays.fetch_all(&world.pool).await.unwrap();
    calls
        .listen_all(channels.iter().map(String::as_str))
        .await
        .unwrap();

    for n in 0..40 {
        world.commit([deposited(&format!("s{n}"), n)]).await;
        world.drained().await;
    }

    within("a wake-up", calls.recv()).await.unwrap();
    assert_eq!(world.published().await.len(), 40);
}
