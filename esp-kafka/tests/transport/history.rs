//! Reading a bounded part of the log again.

use std::ops::Range;
use std::time::Duration;

use chrono::{DateTime, TimeDelta, Utc};
use esp_core::transport::{Bounds, Excerpt, History, Publish};
use esp_core::{Error, ErrorKind};
use esp_kafka::Kafka;
use futures_util::{StreamExt, TryStreamExt};
use rdkafka::mocking::MockCluster;
use rdkafka::producer::{FutureProducer, FutureRecord};
use rdkafka::types::{RDKafkaApiKey, RDKafkaRespErr};

use crate::fixtures::{KEYS, Scene, on_both_clusters, record, soon, unique, until};

fn spans(scene: &Scene, spans: &[(i32, i64, i64)]) -> Bounds {
    let spans = (spans.iter()).map(|&(id, start, end)| (scene.topic.clone(), id, start..end));
    Bounds::Offsets(spans.collect())
}

async fn read_with(kafka: &Kafka, scene: &Scene, bounds: &Bounds) -> Result<Excerpt, Error> {
    soon(kafka.read(std::slice::from_ref(&scene.topic), bounds)).await
}

async fn read(scene: &Scene, bounds: &Bounds) -> Result<Excerpt, Error> {
    read_with(&scene.kafka(), scene, bounds).await
}

async fn drain(excerpt: Excerpt) -> Result<Vec<i64>, Error> {
    soon((excerpt.records.map_ok(|(at, _)| at.offset())).try_collect()).await
}

async fn offsets(scene: &Scene, bounds: &Bounds) -> Vec<i64> {
    drain(read(scene, bounds).await.unwrap()).await.unwrap()
}

/// Forty records, a batch each, and a client that can hold only a few of them.
async fn too_much_to_prefetch(scene: &Scene) -> Kafka {
    let publisher = scene.kafka().publisher().unwrap();
    let record = record(&scene.topic, "key", vec![0; 2000]);
    for _ in 0..40 {
        publisher.publish(&record).await.unwrap();
    }
    (scene.kafka().max_in_flight(1, 1))
        .set("queued.min.messages", "1")
        .set("max.partition.fetch.bytes", "1000")
}

on_both_clusters! {
    every_partition_is_read_up_to_where_it_ended_at_the_call(3),
    offsets_are_read_exactly_and_clamped_to_the_log(2),
    empty_and_backward_ranges_end_at_once(1),
    topics_with_the_same_partition_numbers_are_each_read_once(1),
    what_does_not_exist_is_not_found(1),
    a_reader_that_holds_up_the_fetching_loses_nothing(1),
}

async fn every_partition_is_read_up_to_where_it_ended_at_the_call(scene: Scene) {
    for key in KEYS {
        scene.publish(key, 3).await;
    }
    let excerpt = read(&scene, &Bounds::All).await.unwrap();
    scene.publish(KEYS[0], 2).await;

    assert_eq!((excerpt.offsets, excerpt.cut_short.len()), (6, 0));
    assert_eq!(drain(excerpt).await.unwrap().len(), 6);
    let committed = scene.stack.committed("esp-history", &scene.topic).await;
    assert!(committed.unwrap().is_empty());
}

async fn offsets_are_read_exactly_and_clamped_to_the_log(scene: Scene) {
    scene.publish(KEYS[0], 3000).await;
    scene.publish(KEYS[1], 1).await;
    let bounds = spans(
        &scene,
        &[(0, 2998, i64::MAX), (0, 1, 3), (0, 3, 4), (0, 7, 8)],
    );
    let excerpt = read(&scene, &bounds).await.unwrap();
    assert_eq!(excerpt.offsets, 6);
    assert_eq!(drain(excerpt).await.unwrap(), [1, 2, 3, 7, 2998, 2999]);
}

async fn empty_and_backward_ranges_end_at_once(scene: Scene) {
    assert!(offsets(&scene, &Bounds::All).await.is_empty());
    scene.publish("key", 3).await;
    let nothing = spans(&scene, &[(0, 1, 1), (0, 2, 0), (0, 50, 60)]);
    let backward = Bounds::Times(Utc::now()..DateTime::UNIX_EPOCH);
    for bounds in [nothing, spans(&scene, &[]), backward] {
        assert!(offsets(&scene, &bounds).await.is_empty(), "{bounds:?}");
    }
}

async fn topics_with_the_same_partition_numbers_are_each_read_once(scene: Scene) {
    let (one, other) = (scene.topic.clone(), unique("other"));
    scene.stack.create_topic(&other, 1).await.unwrap();
    scene.publish("key", 2).await;
    let publisher = scene.kafka().publisher().unwrap();
    publisher.publish(&record(&other, "key", "")).await.unwrap();

    let topics = [other.clone(), one.clone(), other.clone()];
    let excerpt = scene.kafka().read(&topics, &Bounds::All).await.unwrap();
    let names = (excerpt.records).map_ok(|(_, record)| record.topic().to_owned());
    let names: Vec<_> = soon(names.try_collect()).await.unwrap();
    assert_eq!(names, [other, one.clone(), one]);
}

async fn what_does_not_exist_is_not_found(scene: Scene) {
    let partition = read(&scene, &spans(&scene, &[(1, 0, 0)])).await;
    assert_eq!(partition.unwrap_err().kind(), ErrorKind::NotFound);
    let kafka = scene.kafka().set("allow.auto.create.topics", "true");
    let topic = kafka.read(&[unique("missing")], &Bounds::All).await;
    assert_eq!(topic.unwrap_err().kind(), ErrorKind::NotFound);
}

async fn a_reader_that_holds_up_the_fetching_loses_nothing(scene: Scene) {
    let kafka = too_much_to_prefetch(&scene).await;
    let held_up = read_with(&kafka, &scene, &Bounds::All).await.unwrap();
    let whole = offsets(&scene, &Bounds::All).await;
    assert_eq!(whole, Vec::from_iter(0..40));
    assert_eq!(drain(held_up).await.unwrap(), whole);
}

#[tokio::test]
async fn offsets_that_make_no_sense_are_refused() {
    let scene = Scene::embedded(1).await;
    for (bounds, reason) in [
        (spans(&scene, &[(0, 4, 9), (0, 0, 5)]), "overlap"),
        (spans(&scene, &[(0, -2, 5)]), "below zero"),
        (Bounds::Offsets(vec![("stray".into(), 0, 0..1)]), "stray"),
    ] {
        let error = read(&scene, &bounds).await.unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Invalid);
        assert!(error.to_string().contains(reason), "{error}");
    }
}

#[tokio::test]
async fn a_cluster_that_cannot_search_by_time_does_not_pass_for_empty() {
    let scene = Scene::embedded(1).await;
    scene.publish("key", 1).await;
    let ever = Bounds::Times(DateTime::<Utc>::MIN_UTC..DateTime::<Utc>::MAX_UTC);
    let error = drain(read(&scene, &ever).await.unwrap()).await.unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Invalid);
}

#[tokio::test]
async fn a_broker_that_stays_away_is_unavailable() {
    let scene = Scene::embedded(1).await;
    let kafka = (too_much_to_prefetch(&scene).await).history_timeout(Duration::from_secs(3));
    let started = read_with(&kafka, &scene, &Bounds::All).await.unwrap();
    scene.stack.test_cluster().unwrap().go_down().unwrap();

    let (during, before) = tokio::join!(drain(started), read_with(&kafka, &scene, &Bounds::All));
    assert_eq!(during.unwrap_err().kind(), ErrorKind::Unavailable);
    assert_eq!(before.unwrap_err().kind(), ErrorKind::Unavailable);
}

#[tokio::test]
async fn an_outage_that_ends_loses_nothing() {
    let scene = Scene::embedded(1).await;
    let kafka = too_much_to_prefetch(&scene).await;
    let mut excerpt = read_with(&kafka, &scene, &Bounds::All).await.unwrap();
    soon(excerpt.records.next()).await.unwrap().unwrap();
    let cluster = scene.stack.test_cluster().unwrap();
    cluster.go_down().unwrap();
    cluster.come_up().unwrap();
    assert_eq!(drain(excerpt).await.unwrap(), Vec::from_iter(1..40));
}

#[tokio::test]
async fn a_client_that_may_use_no_group_can_read() {
    let (cluster, topics) = (MockCluster::new(1).unwrap(), ["topic".to_owned()]);
    cluster.create_topic("topic", 1, 1).unwrap();
    let refusals = [RDKafkaRespErr::RD_KAFKA_RESP_ERR_GROUP_AUTHORIZATION_FAILED; 1000];
    cluster.request_errors(RDKafkaApiKey::FindCoordinator, &refusals);
    let kafka = Kafka::new(cluster.bootstrap_servers());
    let publisher = kafka.publisher().unwrap();
    publisher.publish(&record("topic", "", "")).await.unwrap();

    let excerpt = kafka.read(&topics, &Bounds::All).await.unwrap();
    assert_eq!(drain(excerpt).await.unwrap(), [0]);
}

#[cfg(feature = "tls")]
#[tokio::test]
async fn dropping_the_excerpt_ends_its_thread_and_clients() {
    let scene = Scene::embedded(1).await;
    // The thread and each client hold the token provider, so its end shows theirs.
    let held = std::sync::Arc::new("unused");
    let witness = std::sync::Arc::downgrade(&held);
    let kafka = (too_much_to_prefetch(&scene).await)
        .oauth_bearer(move || std::future::ready(Err(held.to_string())))
        .set("security.protocol", "plaintext");
    let mut excerpt = read_with(&kafka, &scene, &Bounds::All).await.unwrap();
    soon(excerpt.records.next()).await.unwrap().unwrap();
    drop(kafka);
    assert_ne!(witness.strong_count(), 0);

    drop(excerpt);
    until(async || witness.strong_count() == 0).await;
}

async fn until_spanning(scene: &Scene, offsets: u64) {
    until(async || read(scene, &Bounds::All).await.unwrap().offsets == offsets).await;
}

#[tokio::test]
#[ignore = "needs real servers: run scripts/test"]
async fn a_range_may_end_on_a_marker_or_an_aborted_record() {
    let scene = Scene::real(1).await;
    scene.begin_transaction("kept").commit();
    until_spanning(&scene, 2).await;
    assert_eq!(offsets(&scene, &Bounds::All).await, [0]);

    scene.begin_transaction("aborted").abort();
    until_spanning(&scene, 4).await;
    assert_eq!(offsets(&scene, &Bounds::All).await, [0]);
    assert_eq!(offsets(&scene, &spans(&scene, &[(0, 0, 3)])).await, [0]);
}

#[tokio::test]
#[ignore = "needs real servers: run scripts/test"]
async fn a_partition_ends_before_its_open_transaction() {
    let scene = Scene::real(1).await;
    scene.publish("before", 1).await;
    // Its marker lands behind the open transaction, so nothing readable marks the end.
    let aborted = scene.begin_transaction("aborted");
    let open = scene.begin_transaction("open");
    aborted.abort();
    scene.publish("behind", 1).await;
    until_spanning(&scene, 2).await;

    assert_eq!(offsets(&scene, &Bounds::All).await, [0]);
    let excerpt = read(&scene, &spans(&scene, &[(0, 0, 99)])).await.unwrap();
    open.commit();
    assert_eq!(drain(excerpt).await.unwrap(), [0]);
}

#[tokio::test]
#[ignore = "needs real servers: run scripts/test"]
async fn a_range_may_end_on_an_offset_that_was_compacted_away() {
    let scene = Scene::real_with_all(&[
        ("cleanup.policy", "compact"),
        ("segment.ms", "1000"),
        ("min.cleanable.dirty.ratio", "0"),
    ])
    .await;
    scene.publish("kept", 1).await;
    scene.publish("replaced", 3).await;
    until(async || {
        // Only a write closes a segment, and only closed segments are compacted.
        scene.publish("later", 1).await;
        offsets(&scene, &spans(&scene, &[(0, 0, 3)])).await == [0]
    })
    .await;
}

/// Stamps offset `n` with second `n` of a recent minute, and returns bounds for some seconds of it.
async fn five_seconds(scene: &Scene) -> impl Fn(Range<f64>) -> Bounds + use<> {
    let producer: FutureProducer = scene.config().create().unwrap();
    let zero = Utc::now().timestamp_millis() - 60_000;
    for second in 0..5 {
        let record = FutureRecord::to(&scene.topic).key("key").payload("");
        let sent = producer.send(record.timestamp(zero + second * 1000), None);
        sent.await.unwrap();
    }
    let zero = DateTime::from_timestamp_millis(zero).unwrap();
    let at = move |second: f64| zero + TimeDelta::microseconds((second * 1e6) as i64);
    move |seconds| Bounds::Times(at(seconds.start)..at(seconds.end))
}

#[tokio::test]
#[ignore = "needs real servers: run scripts/test"]
async fn times_include_their_start_and_not_their_end() {
    let scene = Scene::real(1).await;
    let seconds = five_seconds(&scene).await;
    assert_eq!(offsets(&scene, &seconds(1.0..3.0)).await, [1, 2]);
    assert_eq!(offsets(&scene, &seconds(1.0001..3.0001)).await, [2, 3]);
    assert_eq!(offsets(&scene, &seconds(-1e10..1e10)).await.len(), 5);
    assert!(offsets(&scene, &seconds(5.0..9.0)).await.is_empty());
}

#[tokio::test]
#[ignore = "needs real servers: run scripts/test"]
async fn what_retention_took_before_the_call_is_reported() {
    let scene = Scene::real(1).await;
    let seconds = five_seconds(&scene).await;
    scene.delete_before(2).await;

    let error = read(&scene, &spans(&scene, &[(0, 1, 4)]))
        .await
        .unwrap_err();
    assert_eq!(error.kind(), ErrorKind::NotFound);
    for (bounds, cut, left) in [
        (Bounds::All, true, &[2, 3, 4][..]),
        (seconds(0.0..4.0), true, &[2, 3]),
        (seconds(0.0..1.0), true, &[]),
        (seconds(3.0..4.0), false, &[3]),
        (spans(&scene, &[(0, 2, 4)]), false, &[2, 3]),
    ] {
        let excerpt = read(&scene, &bounds).await.unwrap();
        let expected = Vec::from_iter(cut.then(|| (scene.topic.clone(), 0)));
        assert_eq!(excerpt.cut_short, expected, "{bounds:?}");
        assert_eq!(drain(excerpt).await.unwrap(), left, "{bounds:?}");
    }
}

#[tokio::test]
#[ignore = "needs real servers: run scripts/test"]
async fn what_retention_takes_during_the_read_is_an_error() {
    let scene = Scene::real(1).await;
    let kafka = too_much_to_prefetch(&scene).await;
    let excerpt = read_with(&kafka, &scene, &Bounds::All).await.unwrap();
    scene.delete_before(35).await;

    let error = drain(excerpt).await.unwrap_err();
    assert_eq!(error.kind(), ErrorKind::NotFound);
    assert!(error.to_string().contains("retention"), "{error}");
}
