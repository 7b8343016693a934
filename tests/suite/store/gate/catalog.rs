//! What a gate adds to its service's catalog.

use esp_catalog::Catalog;
use serde_json::{Value, json};

use super::bank::*;

tests![a_consumer_lists_the_action_of_its_gate_and_the_topics_that_feed_it];

async fn a_consumer_lists_the_action_of_its_gate_and_the_topics_that_feed_it(world: World) {
    let bank = Bank::open(world).await;
    let consumer = bank.world.consumer("executor").execute(bank.gate.clone());

    let catalog = Catalog::of::<Accounts>("accounts", &[&consumer]).unwrap();

    let consumer = &json!(catalog)["consumers"][0];
    assert_eq!(consumer["executes"], json!(["test.credit"]));
    let reads = consumer["reads"].as_array().unwrap().iter();
    let topics: Value = reads.map(|read| read["topic"].clone()).collect();
    assert_eq!(topics, json!(["rulings", "retractions"]));
}
