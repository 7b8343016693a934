//! What a consumer does with records that it cannot take as they are.

use esp_cdc::{Change, Row, Table};
use esp_core::transport::Record;
use esp_core::{Error, Foreign};
use esp_outbox::{HandlerError, Projection};

use crate::log::deliver;
use crate::records::{RecordExt, bare};
use crate::sqlite::store::world::*;

struct Limit;

impl Table for Limit {
    type Key = i64;
    const TOPIC: &str = "limits";
    const REPLICA_IDENTITY_FULL: bool = true;

    fn key(key: &Row<'_>) -> Result<i64, Error> {
        key.get("id")
    }

    fn read(row: &Row<'_>) -> Result<Self, Error> {
        row.get::<i64>("cents").map(|_| Self)
    }
}

fn change(world: &World, lsn: u32, op: &str, id: Option<u32>, cents: &str) -> Record {
    let source = format!(r#"{{"connector": "postgresql", "ts_ms": 1, "lsn": {lsn}}}"#);
    let value = format!(r#"{{"op": "{op}", "source": {source}, "after": {{"cents": {cents}}}}}"#);
    let key = id.map(|id| format!(r#"{{"id": {id}}}"#).into());
    bare(&world.name("limits"), value).rebuilt(|parts| parts.key = key)
}

async fn details(world: &World, records: Vec<Record>) -> Vec<String> {
    let journal = async |change: &Foreign<Change<Limit>>, mut cx: Projection<'_, Db>| {
        let entry = format!("{} {}", change.subject(), change.identity().id());
        Ok::<_, HandlerError>(note(cx.db(), &entry).await?)
    };
    deliver(
        &world.consumer("c").project(journal).build().unwrap(),
        records,
    )
    .await;
    let mut letters = world.letters("c").await;
    letters.sort_by_key(|it| it.position.offset());
    letters.iter().map(|it| it.refusal.to_string()).collect()
}

#[tokio::test]
async fn a_row_that_cannot_be_read_holds_back_its_own_later_changes_only() {
    let world = World::new().await;
    let records = vec![
        change(&world, 1, "c", Some(1), r#""secret""#),
        change(&world, 2, "r", Some(1), "5"),
        change(&world, 3, "c", Some(2), "5"),
    ];
    let [unread, held] = details(&world, records).await.try_into().unwrap();
    assert_eq!(
        unread,
        "incompatible-schema: in `after`: column `cents` is not an integer of 64 bits"
    );
    assert!(held.starts_with("held"), "{held}");
    // Translated events take their ids from this one, so no release may work it out in another way.
    assert_eq!(
        world.journal().await,
        ["2 3-c-25af8dca-caa1-82a0-ac5b-816b1b9b1117"]
    );
}

#[tokio::test]
async fn a_connector_that_does_not_match_its_table_is_explained() {
    let world = World::new().await;
    let records = vec![
        change(&world, 1, "u", Some(1), "5"),
        change(&world, 2, "c", None, "5"),
        change(&world, 3, "t", None, "5"),
        change(&world, 4, "m", Some(2), "5"),
        bare(&world.name("limits"), r#"{"id": 1, "cents": 5}"#),
    ];
    let advice = [
        "REPLICA IDENTITY FULL",
        "primary key",
        "Table::TRUNCATES",
        "unknown `op`",
        "unwrapped",
    ];
    let details = details(&world, records).await;
    assert_eq!(details.len(), advice.len());
    for (detail, advice) in details.iter().zip(advice) {
        assert!(detail.contains(advice), "{detail}");
    }
}
