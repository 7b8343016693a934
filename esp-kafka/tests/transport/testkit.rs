//! The testkit's own promises.

use esp_core::ErrorKind;
use esp_testkit::{Stack, TestCluster, TestRegistry};

use crate::fixtures::{Scene, unique};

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
