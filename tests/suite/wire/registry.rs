//! What a consumer does when the registry fails, or a record names the wrong schema.

use std::time::Duration;

use esp_outbox::{HandlerError, Projection};

use super::desk::*;
use super::versions::*;
use crate::contracts::*;
use crate::log::{deliver, record_of};
use crate::records::RecordExt;
use crate::sqlite::store::world::*;

const FEE_FIRST: &str = r#"{"type": "record", "name": "test.sent", "fields": [
    {"name": "account", "type": "string"},
    {"name": "fee", "type": "long"},
    {"name": "cents", "type": "long"}]}"#;

async fn journal_sent(
    event: &Envelope<SentV1>,
    mut cx: Projection<'_, Db>,
) -> Result<(), HandlerError> {
    let SentV1 {
        account,
        cents,
        fee,
    } = event.data();
    Ok(note(cx.db(), &format!("{account} {cents} fee {fee}")).await?)
}

#[tokio::test]
async fn a_swapped_schema_id_is_refused_and_not_read_as_another_amount() {
    let world = World::new().await;
    let swapped = world
        .stack
        .test_registry()
        .unwrap()
        .plant("other", FEE_FIRST);
    let good = record_of(draft(&world.deployment, v1("a", 1000, 1)).await).await;
    let consumer = world.consumer("c").project(journal_sent).build().unwrap();

    let forged = with_schema_id(&good, swapped);
    let by_header = with_id_header(&good, 0, &swapped.to_be_bytes());
    deliver(&consumer, [forged, by_header, good]).await;

    assert_eq!(world.reasons("c").await, [Reason::WrongSchema; 2]);
    assert_eq!(world.journal().await, ["a 1000 fee 1"]);
}

#[tokio::test]
async fn two_guids_in_headers_are_each_decoded_with_their_own_schema() {
    let world = World::new().await;
    let registry = world.stack.test_registry().unwrap();
    let first = record_of(draft(&world.deployment, v1("a", 1000, 1)).await).await;
    let second = first.with("ce_id", "2").without("ce_dataschema");
    let third = first.with("ce_id", "3");
    let (ours, theirs) = (schema_id(&first), registry.plant("other", FEE_FIRST));
    let records = [(first, ours), (second, theirs), (third, ours)]
        .map(|(record, id)| with_id_header(&record, 1, registry.guid(id).unwrap().as_bytes()));
    let consumer = world.consumer("c").project(journal_sent).build().unwrap();

    deliver(&consumer, records).await;

    assert_eq!(
        world.journal().await,
        ["a 1000 fee 1", "a 1 fee 1000", "a 1000 fee 1"]
    );
}

#[tokio::test]
async fn a_registry_that_fails_once_is_waited_for_and_nothing_is_dead_lettered() {
    for status in [500, 429, 401, 404] {
        let world = World::new().await;
        let registry = world.stack.test_registry().unwrap();
        let records = world.sealed([deposited("a", 1), deposited("a", 2)]).await;
        let fetch = format!("GET /schemas/ids/{}", schema_id(&records[0]));
        // With no patience at all, an outage that was taken for a missing schema would show.
        let consumer = world
            .consumer("c")
            .schema_wait(Duration::ZERO)
            .retries(1, SOON);
        let consumer = consumer.project(journal_deposit).build().unwrap();

        registry.fail_next(status);
        deliver(&consumer, records).await;

        assert_eq!(world.journal().await, ["a 1", "a 2"], "after {status}");
        assert_eq!(world.reasons("c").await, []);
        assert_eq!(
            registry.requests().iter().filter(|r| **r == fetch).count(),
            2
        );
    }
}

#[tokio::test]
async fn a_schema_id_that_never_exists_is_refused_and_the_partition_moves_on() {
    let world = World::new().await;
    let good = world.sealed([deposited("a", 1)]).await.remove(0);
    world
        .send([
            with_schema_id(&good, 4040),
            with_schema_id(&good, u32::MAX),
            good,
        ])
        .await;
    let consumer = world.consumer("c").schema_wait(Duration::from_millis(100));
    let running = world.consume(&consumer.project(journal_deposit).build().unwrap());

    let (group, topic) = (world.name("c"), world.name("movements"));
    crate::wait::until("the offset", async || {
        let committed = world.stack.committed(&group, &topic).await.unwrap();
        committed.values().sum::<i64>() == 3
    })
    .await;
    running.stop().await;

    assert_eq!(world.journal().await, ["a 1"]);
    assert_eq!(world.reasons("c").await, [Reason::UnknownSchema; 2]);
}

#[tokio::test]
async fn a_schema_that_turns_up_late_is_used() {
    let world = World::new().await;
    let records = world.sealed([deposited("a", 1)]).await;
    let consumer = world.consumer("c").schema_wait(Duration::from_secs(600));
    let consumer = consumer.project(journal_deposit).build().unwrap();

    let not_yet = r#"{"error_code": 40403, "message": "Schema not found"}"#;
    world
        .stack
        .test_registry()
        .unwrap()
        .answer_next(404, not_yet);
    deliver(&consumer, records).await;

    assert_eq!(world.journal().await, ["a 1"]);
}
