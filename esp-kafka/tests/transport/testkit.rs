//! The testkit's own promises.

use esp_core::ErrorKind;
use esp_testkit::{Stack, TestCluster, TestRegistry};

use crate::fixtures::{Scene, on_both_clusters, unique};
use crate::running::Running;

#[test]
fn the_servers_can_be_shared_between_tasks() {
    fn shareable<T: Send + Sync>() {}
    shareable::<(Stack, TestCluster, TestRegistry)>();
}

async fn check_topics(scene: Scene) {
    scene.publish("key", 1).await;
    scene.stack.create_topic(&scene.topic, 3).await.unwrap();
    assert_eq!(scene.stack.records(&scene.topic).await.unwrap().len(), 1);
    assert!(
        scene
            .stack
            .committed(&scene.group, &scene.topic)
            .await
            .unwrap()
            .is_empty()
    );
    let missing = scene.stack.records(&unique("missing")).await.unwrap_err();
    assert_eq!(missing.kind(), ErrorKind::NotFound);
}

#[tokio::test]
async fn creating_an_embedded_topic_again_changes_nothing() {
    check_topics(Scene::embedded(3).await).await;
}

#[tokio::test]
#[ignore = "needs real servers: run scripts/test"]
async fn creating_a_real_topic_again_changes_nothing() {
    check_topics(Scene::real(3).await).await;
}

on_both_clusters! {
    a_group_that_is_reset_is_given_its_history_again(1),
}

async fn a_group_that_is_reset_is_given_its_history_again(scene: Scene) {
    scene.publish("key", 2).await;
    let mut consumer = Running::on(&scene, &scene.kafka());
    for delivery in consumer.take(2).await {
        delivery.finish();
    }
    scene.until_committed(0, 2).await;
    consumer.stop().await;

    let reset = scene.stack.reset_offsets(&scene.group, &scene.topic);
    reset.await.unwrap();

    assert_eq!(scene.committed(0).await, Some(0));
    let mut consumer = Running::on(&scene, &scene.kafka());
    assert_eq!(consumer.next().await.position().offset(), 0);
    consumer.stop().await;
}
