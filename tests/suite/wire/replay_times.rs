//! Replay by time, which the embedded cluster cannot search by.

use chrono::{DateTime, SubsecRound, Utc};
use esp_core::transport::Range;

use crate::contracts::deposited;
use crate::postgres::store::world::{World, journal_deposit};
use crate::wait::until;

/// A time after all that has been sent, and not after anything that will be.
async fn boundary() -> DateTime<Utc> {
    let now = || Utc::now().trunc_subsecs(3);
    let sent_by = now();
    until("the next millisecond", async || now() > sent_by).await;
    now()
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
#[ignore = "needs real servers: run scripts/test"]
async fn a_range_of_times_takes_what_was_published_in_it() {
    let world = World::new().await;
    let mut after = Vec::new();
    for cents in 1..=3 {
        let deposits = [deposited("a", cents), deposited("b", cents)];
        world.send(world.sealed(deposits).await).await;
        after.push(boundary().await);
    }
    let consumer = world.consumer("c").project(journal_deposit);
    let (kafka, consumer) = (world.stack.kafka(), consumer.build().unwrap());

    let replay = consumer.replay(&kafka, Range::times(after[0]..after[1]));
    replay.reconstruct("then").await.unwrap();

    assert_eq!(world.journal().await, ["a 2", "b 2"]);
}
