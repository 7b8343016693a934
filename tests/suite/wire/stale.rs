//! What a consumer says of an event that it drops for its sequence number.

use esp_outbox::{HandlerError, OnGap, Projection};

use super::captured::log_of;
use crate::contracts::*;
use crate::log::{deliver, record_of};
use crate::records::RecordExt;
use crate::sqlite::store::world::*;

#[tokio::test]
async fn a_stale_drop_is_logged_once_with_both_numbers() {
    let world = World::new().await;
    // The last event spoils the transaction that it shares, so the drop is planned more than once.
    let handler =
        async |event: &Envelope<Deposited>, cx: Projection<'_, Db>| match event.data().cents {
            9 => Err(HandlerError::reject("nine")),
            _ => journal_deposit(event, cx).await,
        };
    let consumer = world.consumer("c").project(handler);
    let consumer = consumer.in_sequence::<Movements>(OnGap::Ignore);
    let consumer = consumer.build().unwrap();
    let mut records = Vec::new();
    for number in [7_u32, 3, 8, 9] {
        let draft = world.accounts.event(deposited("a", number.into()));
        records.push(record_of(draft.sequence(number.into())).await);
    }
    let dropped = records[1].header("ce_id").unwrap().to_owned();

    let log = log_of(deliver(&consumer, records)).await;

    let lines = Vec::from_iter(log.lines().filter(|line| line.contains("stale")));
    assert_eq!(lines.len(), 1, "{lines:#?}");
    let numbers = "is number 3, and its subject is at 7";
    for part in ["WARN", &world.name("c"), &dropped, numbers] {
        assert!(lines[0].contains(part), "{part} in {}", lines[0]);
    }
}
