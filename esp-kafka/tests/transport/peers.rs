//! Records that other people's clients write.

use std::io::{Read, Write};
use std::net::TcpStream;

use esp_core::transport::Headers;

use crate::fixtures::Scene;
use crate::running::Running;

const UNCOMPRESSED: u8 = 0;
const ZSTD: u8 = 4;

#[tokio::test]
#[ignore = "needs real servers: run scripts/test"]
async fn null_headers_and_names_that_are_not_utf8_are_delivered() {
    let scene = Scene::real(1).await;
    let written: [(&[u8], Option<&[u8]>); 3] = [
        (b"null", None),
        (b"\xff\xfe", Some(b"lost")),
        (b"after", Some(b"kept")),
    ];
    produce_by_hand(&scene, &batch(UNCOMPRESSED, &written));
    scene.publish("next", 1).await;

    let mut consumer = Running::on(&scene, &scene.kafka());
    let delivery = consumer.next().await;
    let expected = [written[0], ("\u{FFFD}".as_bytes(), None), written[2]];
    assert_eq!(delivery.record().headers(), &Headers::from_iter(expected));
    assert_eq!(delivery.record().value(), Some(&b"value"[..]));
    assert_eq!(consumer.next().await.record().key(), Some(&b"next"[..]));
    consumer.stop().await;
}

// On the embedded cluster, because a real broker would not store these.
#[tokio::test]
async fn a_batch_that_cannot_be_read_ends_the_consumer_and_is_not_skipped() {
    let mut damaged = batch(UNCOMPRESSED, &[]);
    *damaged.iter_mut().nth_back(1).unwrap() ^= 1;
    let undecodable = if cfg!(feature = "zstd") {
        "damaged"
    } else {
        "`zstd`"
    };
    for (batch, reason) in [(damaged, "damaged"), (batch(ZSTD, &[]), undecodable)] {
        let scene = Scene::embedded(1).await;
        produce_by_hand(&scene, &batch);
        scene.publish("next", 1).await;

        let error = Running::on(&scene, &scene.kafka()).failure().await;
        assert!(error.to_string().contains(reason), "{error:?}");
        assert_eq!(scene.committed(0).await, None);
    }
}

/// A version 3 Produce request for partition 0. Neither rdkafka nor Java can write such a name.
fn produce_by_hand(scene: &Scene, batch: &[u8]) {
    let (broker, topic) = (scene.stack.brokers(), &scene.topic);
    let with_length = |bytes: &[u8]| [&(bytes.len() as i32).to_be_bytes(), bytes].concat();
    let one = 1_i32.to_be_bytes();
    let request = [
        &[0, 0, 0, 3][..],         // Produce, version 3
        &one,                      // correlation id
        &[0xff; 6],                // no client id, no transaction, acks=all
        &30_000_i32.to_be_bytes(), // timeout
        &one,                      // topics
        &(topic.len() as i16).to_be_bytes(),
        topic.as_bytes(),
        &one,    // partitions
        &[0; 4], // partition 0
        &with_length(batch),
    ];
    let mut socket = TcpStream::connect(broker).unwrap();
    socket.write_all(&with_length(&request.concat())).unwrap();
    let mut reply = vec![0; 24 + topic.len()];
    socket.read_exact(&mut reply).unwrap();
    assert_eq!(reply[reply.len() - 2..], [0, 0], "the broker's error code");
}

fn batch(codec: u8, headers: &[(&[u8], Option<&[u8]>)]) -> Vec<u8> {
    // Every length here is under 64, so its zigzag varint is one byte.
    let part =
        |bytes: Option<&[u8]>| bytes.map_or(vec![1], |it| [&[it.len() as u8 * 2], it].concat());
    let mut record = [vec![0; 3], part(None), part(Some(b"value"))].concat();
    record.push(headers.len() as u8 * 2);
    for (name, value) in headers {
        record.extend([part(Some(name)), part(*value)].concat());
    }
    let now = std::time::UNIX_EPOCH.elapsed().unwrap().as_millis() as i64;
    let checked = [
        &[0, codec, 0, 0, 0, 0][..], // attributes, last offset delta
        &now.to_be_bytes(),
        &now.to_be_bytes(),
        &[0xff; 14], // no producer id, epoch or sequence
        &1_i32.to_be_bytes(),
        &part(Some(&record)),
    ]
    .concat();
    let crc32c = !checked.iter().fold(!0_u32, |crc, &byte| {
        (0..8).fold(crc ^ u32::from(byte), |crc, _| {
            (crc >> 1) ^ (0x82F6_3B78 * (crc & 1))
        })
    });
    let length = (checked.len() as i32 + 9).to_be_bytes();
    let (base_offset, epoch_and_magic) = ([0; 8], [0, 0, 0, 0, 2]);
    [
        &base_offset[..],
        &length,
        &epoch_and_magic,
        &crc32c.to_be_bytes(),
        &checked,
    ]
    .concat()
}
