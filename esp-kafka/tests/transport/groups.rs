//! Consumers in a group: where it starts, and what rebalances do.

use esp_core::ErrorKind;
use esp_core::transport::Delivery;

use crate::fixtures::{KEYS, Scene, until};
use crate::running::Running;

#[tokio::test]
#[ignore = "needs real servers: run scripts/test"]
async fn a_partition_moves_with_its_finished_work_and_the_other_stays() {
    let scene = Scene::real(2).await;
    for key in KEYS {
        scene.publish(key, 3).await;
    }
    // With no timer, only the handover can commit.
    let kafka = scene.kafka().set("auto.commit.interval.ms", "3600000");
    let mut first = Running::on(&scene, &kafka);
    let (finished, held): (Vec<_>, Vec<_>) =
        (first.take(6).await.into_iter()).partition(|it| it.position().offset() != 1);
    finished.into_iter().for_each(Delivery::finish);

    let mut second = Running::on(&scene, &kafka);
    let taken_over = second.take(2).await;
    let moved = taken_over[0].position().partition();
    assert_eq!(taken_over[0].position().offset(), 1);
    for delivery in &held {
        assert_eq!(
            delivery.is_revoked(),
            delivery.position().partition() == moved
        );
    }

    // The partition comes back further on, and only then does its old work end.
    taken_over.into_iter().for_each(Delivery::finish);
    second.stop().await;
    scene.publish(KEYS[moved as usize], 1).await;
    let regained = first.next().await;
    assert_eq!(regained.position().offset(), 3);
    held.into_iter().for_each(Delivery::finish);
    first.stop().await;
    assert_eq!(
        [scene.committed(0).await, scene.committed(1).await],
        [Some(3); 2]
    );
}

#[tokio::test]
async fn a_handler_may_outlast_the_poll_interval() {
    let scene = Scene::embedded(1).await;
    scene.publish("key", 2).await;
    let kafka = (scene.kafka().set("max.poll.interval.ms", "3000")).max_in_flight(1, usize::MAX);
    let mut consumer = Running::on(&scene, &kafka);
    let slow = consumer.next().await;

    scene
        .stack
        .await_eviction(&scene.topic, 3000)
        .await
        .unwrap();

    assert!(!slow.is_revoked() && consumer.deliveries.is_empty());
    slow.finish();
    assert_eq!(consumer.next().await.position().offset(), 1);
    consumer.stop().await;
}

#[tokio::test]
#[ignore = "needs real servers: run scripts/test"]
async fn only_a_new_group_starts_at_the_end() {
    let scene = Scene::real(1).await;
    scene.publish("old", 3).await;
    let kafka = scene.kafka().start_new_group_at_end();
    let consumer = Running::on(&scene, &kafka);
    until(async || scene.committed(0).await == Some(3)).await;
    consumer.stop().await;

    scene.publish("while it was down", 1).await;
    let mut consumer = Running::on(&scene, &kafka);
    assert_eq!(consumer.next().await.position().offset(), 3);
    consumer.stop().await;
}

#[tokio::test]
async fn a_missing_offset_ends_the_consumer_if_the_user_asks() {
    let scene = Scene::embedded(1).await;
    let kafka = scene.kafka().set("auto.offset.reset", "error");
    let error = Running::on(&scene, &kafka).failure().await;
    assert!(error.to_string().contains("auto.offset.reset"), "{error}");
}

#[tokio::test]
#[ignore = "needs real servers: run scripts/test"]
async fn a_consumer_whose_instance_id_is_taken_ends_with_an_error() {
    let scene = Scene::real(1).await;
    scene.publish("key", 1).await;
    let kafka = scene.kafka().set("group.instance.id", "replica-1");
    let mut first = Running::on(&scene, &kafka);
    first.next().await;

    let second = Running::on(&scene, &kafka);
    assert_eq!(first.failure().await.kind(), ErrorKind::Config);
    second.stop().await;
}

#[tokio::test]
#[ignore = "needs real servers: run scripts/test"]
async fn the_newer_group_protocol_works() {
    let scene = Scene::real(1).await;
    scene.publish("key", 1).await;
    let mut consumer = Running::on(
        &scene,
        &scene.stack.kafka().set("group.protocol", "consumer"),
    );
    consumer.next().await.finish();
    consumer.stop().await;
    assert_eq!(scene.committed(0).await, Some(1));
}
