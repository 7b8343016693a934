//! A compacted topic keeps one record of a subject, so it cannot hold an event in two majors.

use esp_core::{Actor, Event, Producer, Product};

use super::captured::log_of;
use super::versions::*;
use crate::contracts::Accounts;
use crate::sqlite::store::world::*;

/// Each account's overdraft.
#[derive(Product)]
#[product(owner = Accounts, topic = "overdrafts", ordered_by = "account")]
#[product(retention = "compacted", classification = internal)]
struct Overdrafts;

/// An account has an overdraft.
#[derive(Event)]
#[event(product = Overdrafts, class = StateChange, name = "test.allowed", version = "1.0")]
struct AllowedV1 {
    #[event(subject)]
    account: String,
}

/// An account has an overdraft of this size.
#[derive(Event)]
#[event(product = Overdrafts, class = StateChange, name = "test.allowed", version = "2.0")]
struct AllowedV2 {
    #[event(subject)]
    account: String,
    cents: i64,
}

#[tokio::test]
async fn a_producer_warns_as_it_starts_if_compaction_will_keep_only_the_older_major() {
    let world = World::new().await;
    let producer = Producer::<Accounts>::builder(&world.deployment, Actor::service("accounts"))
        .publishes::<SentV2>()
        .also_as(v2_as_v1)
        .publishes::<AllowedV2>()
        .also_as(|new: &AllowedV2| AllowedV1 {
            account: new.account.clone(),
        });

    let log = log_of(async { drop(producer.start().await.unwrap()) }).await;

    let warnings = Vec::from_iter(log.lines().filter(|line| line.contains("compact")));
    assert_eq!(warnings.len(), 1, "{warnings:#?}");
    for part in ["WARN", "overdrafts", "test.allowed", "also_as"] {
        assert!(warnings[0].contains(part), "{part} in {}", warnings[0]);
    }
}
