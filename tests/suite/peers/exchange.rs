//! Events that cross between esp and a peer, through real Kafka and a real registry.

use std::collections::{BTreeMap, BTreeSet};

use esp_core::transport::{Position, Publish, Record};
use esp_testkit::Stack;
use futures_util::FutureExt;
use serde_json::{Value, json};
use uuid::Uuid;

use super::bank::Bank;
use super::payments::{Receipts, Screenings};
use super::program::{JAVA, PYTHON, Peer};
use super::verdict::{Accepted, Verdict};
use crate::records::RecordExt;
use crate::sqlite::store::world::Running;
use crate::wait::{REGISTRY, until};

/// Odd, so that every bit of the hash counts.
const PARTITIONS: i32 = 7;

#[tokio::test]
#[ignore = "needs real servers: run scripts/test"]
async fn java_reads_and_verifies_what_esp_writes() {
    reads_what_esp_writes(JAVA).await;
}

#[tokio::test]
#[ignore = "needs real servers: run scripts/test"]
async fn python_reads_and_verifies_what_esp_writes() {
    reads_what_esp_writes(PYTHON).await;
}

#[tokio::test]
#[ignore = "needs real servers: run scripts/test"]
async fn esp_reads_and_verifies_what_java_writes() {
    esp_reads_what_is_written_by(JAVA).await;
}

#[tokio::test]
#[ignore = "needs real servers: run scripts/test"]
async fn esp_reads_and_verifies_what_python_writes() {
    esp_reads_what_is_written_by(PYTHON).await;
}

#[tokio::test]
#[ignore = "needs real servers: run scripts/test"]
async fn a_subject_has_one_partition_whichever_language_writes_it() {
    let cluster = Cluster::new().await;
    let odd = ["a", "ab", "abc", "żółć", "注文-1", "🏦"].map(str::to_owned);
    let accounts = (0..100).map(|n| format!("account-{n}")).chain(odd);
    let events: Vec<_> = accounts.map(|account| screened(&account)).collect();

    cluster.esp_writes(&events).await;
    cluster.peer_writes(JAVA, &events).await;
    cluster.peer_writes(PYTHON, &events).await;

    let mut chosen = BTreeMap::<_, Vec<_>>::new();
    for (position, record) in cluster.records(&cluster.screenings).await {
        let key = String::from_utf8(record.key().unwrap().to_vec()).unwrap();
        chosen.entry(key).or_default().push(position.partition());
    }
    assert_eq!(chosen.len(), events.len());
    for (key, partitions) in &chosen {
        assert_eq!(*partitions, [partitions[0]; 3], "{key}");
    }
    let used: BTreeSet<_> = chosen.into_values().flatten().collect();
    assert_eq!(used, (0..PARTITIONS).collect());
}

async fn reads_what_esp_writes(peer: Peer) {
    let (cluster, mut events) = (Cluster::new().await, events());
    cluster.esp_writes(&events).await;
    let tampered = cluster.send_tampered_copies().await;

    // A known attribute is not among an event's extensions.
    let processed = screened("processed");
    let record = crate::log::record_of(cluster.bank.draft(&processed).await).await;
    let publisher = cluster.stack.kafka().publisher().unwrap();
    (publisher
        .publish(&record.with("ce_espprocessing", "3"))
        .await)
        .unwrap();
    events.push(processed);

    assert_verdicts(peer.read(&cluster.prefix), events, tampered);
}

async fn esp_reads_what_is_written_by(peer: Peer) {
    let (cluster, events) = (Cluster::new().await, events());
    cluster.peer_writes(peer, &events).await;
    let tampered = cluster.send_tampered_copies().await;

    let (bank, kafka) = (&cluster.bank, cluster.stack.kafka());
    let consumer = bank.consumer("c").build().unwrap();
    let running = Running::spawn(|stop| kafka.consume(consumer, stop).map(Result::unwrap));
    until("a verdict on each record", async || {
        bank.verdicts("c").await.len() >= events.len() + tampered
    })
    .await;
    running.stop().await;

    // The peer's schema has another text than ours, and must still have our fingerprint.
    let ours = crate::log::record_of(bank.draft(&events[0]).await).await;
    for (_, theirs) in cluster.records(&cluster.receipts).await {
        assert_eq!(theirs.header("ce_dataschema"), ours.header("ce_dataschema"));
    }
    assert_verdicts(bank.verdicts("c").await, events, tampered);
}

#[track_caller]
fn assert_verdicts(mut actual: Vec<Verdict>, events: Vec<Accepted>, tampered: usize) {
    let mut expected: Vec<_> = events.into_iter().map(Verdict::Accepted).collect();
    expected.extend(vec![Verdict::Refused("bad-signature".into()); tampered]);
    // Partitions are read in any order.
    for verdicts in [&mut actual, &mut expected] {
        verdicts.sort_by_cached_key(|verdict| format!("{verdict:?}"));
    }
    assert_eq!(actual, expected);
}

/// Both kinds of key and every branch of a union, and values that a float or ASCII would spoil.
fn events() -> Vec<Accepted> {
    let by_card = json!({
        "payment_id": "0197c3a4-5b6e-7f10-8a2b-3c4d5e6f7a8b",
        "account": "żółć 注文 100%",
        "amount": "12345678901234567890123456.78",
        "booked_at": "2026-05-13T09:49:12.000001Z",
        "method": { "Card": { "last_digits": "0042" } },
        "reference": "Grüße aus Zürich 🏦",
    });
    let by_transfer = json!({
        "payment_id": "ffffffff-ffff-4fff-bfff-ffffffffffff",
        "account": "a-2",
        "amount": "-1.28",
        "booked_at": "1969-12-31T23:59:59.999999Z",
        "method": { "Transfer": { "iban": "CH9300762011623852957" } },
        "reference": null,
    });
    vec![
        event(by_card, Some("test-only-ed25519")),
        event(by_transfer, Some("test-only-p256")),
        screened("żółć 注文 100%"),
    ]
}

fn screened(account: &str) -> Accepted {
    let data = json!({ "account": account, "amount": "0.10", "matches": ["Ñandú \"🏦\" S.A."] });
    event(data, None)
}

fn event(data: Value, key: Option<&str>) -> Accepted {
    Accepted {
        time: "2026-05-13T09:49:12.654321Z".parse().unwrap(),
        signed_by: key.map(Into::into),
        extensions: [("branch".into(), "Zürich".into())].into(),
        data: serde_json::from_value(data).unwrap(),
    }
}

/// A test's own topics on the real servers.
struct Cluster {
    stack: Stack,
    bank: Bank,
    prefix: String,
    receipts: String,
    screenings: String,
}

impl Cluster {
    async fn new() -> Self {
        let stack = Stack::real().await.unwrap();
        let prefix = format!("t{}.", Uuid::new_v4().simple());
        let bank = Bank::new(stack.registry(), &prefix).await;
        let receipts = bank.deployment.topic_of::<Receipts>();
        let screenings = bank.deployment.topic_of::<Screenings>();
        for topic in [&receipts, &screenings] {
            stack.create_topic(topic, PARTITIONS).await.unwrap();
        }
        Self {
            stack,
            bank,
            prefix,
            receipts,
            screenings,
        }
    }

    /// Through the outbox and its relay.
    async fn esp_writes(&self, events: &[Accepted]) {
        let world = &self.bank.world;
        let mut tx = world.pool.begin().await.unwrap();
        for event in events {
            let draft = self.bank.draft(event).await;
            world.outbox.enqueue(&mut tx, draft).await.unwrap();
        }
        tx.commit().await.unwrap();

        let relay = world.relay_to(self.stack.kafka().publisher().unwrap());
        world.drained().await;
        relay.stop().await;
    }

    async fn peer_writes(&self, peer: Peer, events: &[Accepted]) {
        let _turn = REGISTRY.lock().await;
        peer.write(&self.prefix, events);
    }

    /// Sends each signed record again with other data, and with another actor. Returns how many.
    async fn send_tampered_copies(&self) -> usize {
        let publisher = self.stack.kafka().publisher().unwrap();
        let signed = self.records(&self.receipts).await;
        assert_eq!(signed.len(), 2, "one for each kind of key");
        for (_, record) in &signed {
            // After the frame and a length, this is the payment id's first digit: it still decodes.
            let mut value = record.value().unwrap().to_vec();
            value[6] = b'1';
            let another_actor = record.with("ce_espactor", "service:another");
            for copy in [record.with_value(Some(&value)), another_actor] {
                publisher.publish(&copy).await.unwrap();
            }
        }
        2 * signed.len()
    }

    async fn records(&self, topic: &str) -> Vec<(Position, Record)> {
        self.stack.records(topic).await.unwrap()
    }
}
