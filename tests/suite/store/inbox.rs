use std::sync::Arc;

use esp_outbox::{HandlerError, Projection};
use tokio::sync::Notify;

use super::world::*;
use crate::contracts::*;
use crate::log::deliver;
use crate::wait::{until, within};

tests![
    copies_in_kafka_have_one_effect_and_the_offset_moves,
    copies_within_one_transaction_have_one_effect,
    consumers_with_different_names_each_handle_the_event,
    replicas_that_both_get_every_event_have_one_effect_in_order,
    a_crash_in_mid_handler_leaves_one_effect,
];

async fn copies_in_kafka_have_one_effect_and_the_offset_moves(world: World) {
    let [first, second] = world
        .sealed([deposited("a", 1), deposited("a", 2)])
        .await
        .try_into()
        .unwrap();
    world
        .send([first.clone(), first.clone(), second, first])
        .await;
    let consumer = world
        .consumer("c")
        .project(journal_deposit)
        .build()
        .unwrap();

    let running = world.consume(&consumer);
    until("both copies", async || consumer.counts().duplicates == 2).await;
    running.stop().await;

    assert_eq!(world.journal().await, ["a 1", "a 2"]);
    let offsets = world
        .stack
        .committed(&world.name("c"), &world.name("movements"))
        .await
        .unwrap();
    assert_eq!(offsets.values().sum::<i64>(), 4);
}

async fn copies_within_one_transaction_have_one_effect(world: World) {
    let records = world.sealed([deposited("a", 1), deposited("b", 1)]).await;
    let consumer = world
        .consumer("c")
        .max_transactions(1)
        .project(journal_deposit)
        .build()
        .unwrap();

    deliver(&consumer, [records.clone(), records].concat()).await;

    assert_eq!(world.journal().await, ["a 1", "b 1"]);
    assert_eq!(
        (consumer.counts().handled, consumer.counts().duplicates),
        (2, 2)
    );
}

async fn consumers_with_different_names_each_handle_the_event(world: World) {
    let records = world.sealed([deposited("a", 1)]).await;
    for name in ["one", "other", "one"] {
        deliver(
            &world
                .consumer(name)
                .project(journal_deposit)
                .build()
                .unwrap(),
            records.clone(),
        )
        .await;
    }
    assert_eq!(world.journal().await, ["a 1", "a 1"]);
}

async fn replicas_that_both_get_every_event_have_one_effect_in_order(world: World) {
    let records = world
        .sealed((0..400).map(|n| deposited(&format!("s{}", n % 8), n / 8)))
        .await;
    let replica = |size| {
        world
            .consumer("c")
            .max_events_per_transaction(size)
            .project(journal_deposit)
    };
    let (one, other) = (replica(3).build().unwrap(), replica(7).build().unwrap());

    tokio::join!(deliver(&one, records.clone()), deliver(&other, records));

    let expected: Vec<_> = (0..400)
        .map(|n| format!("s{} {}", n / 50, n % 50))
        .collect();
    assert_eq!(world.journal().await, expected);
}

async fn a_crash_in_mid_handler_leaves_one_effect(world: World) {
    world.send(world.sealed([deposited("a", 1)]).await).await;
    let written = Arc::new(Notify::new());
    let hang = async |event: &Envelope<Deposited>, mut cx: Projection<'_, Db, Arc<Notify>>| {
        note(cx.db(), &line(event.data())).await?;
        cx.state().notify_one();
        std::future::pending::<Result<(), HandlerError>>().await
    };
    let doomed = world.consume(
        &world
            .consumer("c")
            .state(written.clone())
            .project(hang)
            .build()
            .unwrap(),
    );
    within("the write", written.notified()).await;
    doomed.kill().await;

    let successor = world
        .consumer("c")
        .project(journal_deposit)
        .build()
        .unwrap();
    let _running = world.consume(&successor);
    until("the redelivery", async || successor.counts().handled == 1).await;

    assert_eq!(world.journal().await, ["a 1"]);
}
