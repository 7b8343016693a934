//! Offsets that are no longer in the log.

use esp_core::ErrorKind;
use esp_core::transport::{Delivery, Publish};
use esp_kafka::Kafka;
use rdkafka::admin::{AdminClient, AdminOptions, NewPartitions};
use rdkafka::consumer::{BaseConsumer, CommitMode, Consumer};
use rdkafka::mocking::MockCluster;
use rdkafka::producer::{FutureProducer, FutureRecord};
use rdkafka::types::{RDKafkaApiKey, RDKafkaRespErr};
use rdkafka::{Offset, TopicPartitionList};

use crate::fixtures::{Scene, record, soon, until};
use crate::logs;
use crate::running::Running;

/// Ten records, and a stopped group at `offset`.
async fn stopped_at(offset: i64) -> Scene {
    let scene = Scene::real(1).await;
    scene.publish("key", 10).await;
    let mut config = scene.config();
    let client: BaseConsumer = config.set("group.id", &scene.group).create().unwrap();
    let mut at = TopicPartitionList::new();
    (at.add_partition_offset(&scene.topic, 0, Offset::Offset(offset))).unwrap();
    until(async || client.commit(&at, CommitMode::Sync).is_ok()).await;
    scene
}

async fn assert_reports(mut consumer: Running, scene: &Scene, what: &str) {
    let delivered = soon(consumer.deliveries.recv()).await;
    assert!(delivered.is_none(), "{delivered:?}");
    let error = consumer.failure().await;
    assert_eq!(error.kind(), ErrorKind::NotFound);
    for part in [
        what,
        &scene.topic,
        "partition 0",
        "danger_skip_lost_offsets",
    ] {
        assert!(error.to_string().contains(part), "{error}");
    }
}

async fn first_offset(scene: &Scene) -> i64 {
    let mut consumer = Running::on(scene, &scene.kafka());
    let offset = consumer.next().await.position().offset();
    consumer.stop().await;
    offset
}

#[tokio::test]
#[ignore = "needs real servers: run scripts/test"]
async fn a_committed_offset_lost_to_retention_ends_the_consumer_and_stays() {
    let scene = stopped_at(3).await;
    // The second time, no record is left to show the gap.
    for (start, lost) in [(7, "offsets 3 to 6"), (10, "offsets 3 to 9")] {
        scene.delete_before(start).await;
        let quiet = scene.kafka().set("log_level", "0");
        assert_reports(Running::on(&scene, &quiet), &scene, lost).await;
        assert_eq!(scene.committed(0).await, Some(3));
    }
}

#[tokio::test]
#[ignore = "needs real servers: run scripts/test"]
async fn a_running_consumer_that_retention_overtakes_ends() {
    logs::capture();
    let scene = Scene::real(1).await;
    scene.publish("key", 1).await;
    let mut consumer = Running::on(&scene, &scene.kafka().max_in_flight(1, usize::MAX));
    let slow = consumer.next().await;
    logs::wait_for(&["paused", &scene.topic]).await;
    scene.until_committed(0, 0).await;

    scene.publish("key", 9).await;
    scene.delete_before(7).await;
    slow.finish();

    assert_reports(consumer, &scene, "offsets 1 to 6").await;
    assert_eq!(scene.committed(0).await, Some(1));
}

#[tokio::test]
#[ignore = "needs real servers: run scripts/test"]
async fn lost_offsets_are_skipped_on_request_and_logged_as_an_error() {
    logs::capture();
    let scene = stopped_at(3).await;
    scene.delete_before(7).await;

    let mut consumer = Running::on(&scene, &scene.kafka().danger_skip_lost_offsets());
    let rest = consumer.take(3).await;

    assert_eq!(rest[0].position().offset(), 7);
    logs::wait_for(&["ERROR", "offsets 3 to 6", &scene.topic]).await;
    rest.into_iter().for_each(Delivery::finish);
    scene.until_committed(0, 10).await;
    consumer.stop().await;
}

#[tokio::test]
#[ignore = "needs real servers: run scripts/test"]
async fn a_new_group_and_a_reset_to_the_start_lose_nothing() {
    let scene = Scene::real(1).await;
    scene.publish("key", 10).await;
    scene.delete_before(4).await;
    assert_eq!(first_offset(&scene).await, 4);

    scene.delete_before(7).await;
    let reset = scene.stack.reset_offsets(&scene.group, &scene.topic);
    reset.await.unwrap();
    assert_eq!(first_offset(&scene).await, 7);
}

#[tokio::test]
#[ignore = "needs real servers: run scripts/test"]
async fn a_new_partition_loses_nothing() {
    let scene = stopped_at(10).await;
    let admin: AdminClient<_> = scene.config().create().unwrap();
    let two = NewPartitions::new(&scene.topic, 2);
    let added = admin.create_partitions([&two], &AdminOptions::new()).await;
    added.unwrap().remove(0).unwrap();
    let producer: FutureProducer = scene.config().create().unwrap();
    let record = FutureRecord::to(&scene.topic).partition(1);
    producer
        .send(record.key("").payload(""), None)
        .await
        .unwrap();

    assert_eq!(first_offset(&scene).await, 0);
}

#[tokio::test]
#[ignore = "needs real servers: run scripts/test"]
async fn a_transaction_marker_that_retention_removes_is_no_loss() {
    let scene = Scene::real(1).await;
    scene.begin_transaction("key").commit();
    let mut consumer = Running::on(&scene, &scene.kafka());
    consumer.next().await.finish();
    scene.until_committed(0, 2).await;
    consumer.stop().await;

    scene.delete_before(2).await;
    scene.publish("key", 1).await;

    assert_eq!(first_offset(&scene).await, 2);
}

#[tokio::test]
#[ignore = "needs real servers: run scripts/test"]
async fn an_offset_beyond_the_end_is_reported_and_skipping_moves_it_back() {
    logs::capture();
    let scene = stopped_at(50).await;
    let consumer = Running::on(&scene, &scene.kafka());
    assert_reports(consumer, &scene, "ends at 10").await;

    let mut consumer = Running::on(&scene, &scene.kafka().danger_skip_lost_offsets());
    (consumer.take(10).await.into_iter()).for_each(Delivery::finish);

    logs::wait_for(&["ERROR", "offset 50", &scene.topic]).await;
    until(async || scene.committed(0).await == Some(10)).await;
    consumer.stop().await;
}

#[tokio::test]
#[ignore = "needs real servers: run scripts/test"]
async fn a_topic_created_again_under_a_running_consumer_is_reported_or_read_from_its_start() {
    let scene = stopped_at(9).await;
    let mut consumer = Running::on(&scene, &scene.kafka());
    consumer.next().await.finish();
    scene.until_committed(0, 10).await;

    let admin: AdminClient<_> = scene.config().create().unwrap();
    let (topics, options) = ([&*scene.topic], AdminOptions::new());
    let deleted = admin.delete_topics(&topics, &options).await;
    deleted.unwrap().remove(0).unwrap();
    scene.stack.create_topic(&scene.topic, 1).await.unwrap();
    scene.publish("key", 1).await;

    // If the group saw the topic go, it has no offset on the new one, and skips nothing of it.
    match soon(consumer.deliveries.recv()).await {
        Some(delivery) => assert_eq!(delivery.position().offset(), 0),
        None => assert_reports(consumer, &scene, "created again").await,
    }
}

#[tokio::test]
async fn a_record_that_cannot_yet_be_checked_is_fetched_again() {
    logs::capture();
    let cluster = MockCluster::new(1).unwrap();
    cluster.create_topic("t", 1, 1).unwrap();
    let kafka = Kafka::new(cluster.bootstrap_servers());
    let publisher = kafka.publisher().unwrap();
    for _ in 0..3 {
        publisher.publish(&record("t", "key", "")).await.unwrap();
    }
    // The first look-up is librdkafka's, and the second is ours.
    let answers = [
        RDKafkaRespErr::RD_KAFKA_RESP_ERR_NO_ERROR,
        RDKafkaRespErr::RD_KAFKA_RESP_ERR_GROUP_AUTHORIZATION_FAILED,
    ];
    cluster.request_errors(RDKafkaApiKey::OffsetFetch, &answers);

    let mut consumer = Running::start(&kafka, "unanswered", "t");
    let deliveries = consumer.take(3).await;

    assert!(deliveries.iter().map(|it| it.position().offset()).eq(0..3));
    logs::wait_for(&["unanswered", "cannot yet tell"]).await;
    consumer.stop().await;
}
