use std::sync::{Arc, Mutex};

use esp_outbox::{HandlerError, Projection};

use super::world::*;
use crate::contracts::*;
use crate::log::{deliver, record_of};

tests![a_batch_has_no_duplicates_keeps_order_among_types_and_is_split_on_a_failure];

type Sizes = Arc<Mutex<Vec<usize>>>;

async fn journal_all(
    events: &[Arc<Envelope<Deposited>>],
    mut cx: Projection<'_, Db, Sizes>,
) -> Result<(), HandlerError> {
    cx.state().lock().unwrap().push(events.len());
    for event in events {
        note(cx.db(), &line(event.data())).await?;
    }
    match events.iter().any(|event| event.data().cents < 0) {
        true => Err(HandlerError::reject("negative")),
        false => Ok(()),
    }
}

async fn a_batch_has_no_duplicates_keeps_order_among_types_and_is_split_on_a_failure(world: World) {
    let mut records = world
        .sealed((0..300).map(|n| deposited(["a", "b", "c"][n % 3], n as i64 / 3)))
        .await;
    records.insert(
        150,
        record_of(world.accounts.event(Frozen {
            account: "a".into(),
        }))
        .await,
    );
    records.insert(
        290,
        record_of(world.accounts.event(deposited("d", -1))).await,
    );
    let sizes = Sizes::default();
    let frozen = async |_: &Envelope<Frozen>, mut cx: Projection<'_, Db>| {
        Ok(note(cx.db(), "a frozen").await?)
    };
    let consumer = world
        .consumer("c")
        .project(frozen)
        .state(sizes.clone())
        .project_batch(journal_all);

    deliver(
        &consumer.build().unwrap(),
        records
            .iter()
            .flat_map(|record| [record.clone(), record.clone()]),
    )
    .await;

    let mut expected: Vec<_> = (0..300)
        .map(|n| format!("{} {}", ["a", "b", "c"][n / 100], n % 100))
        .collect();
    expected.insert(50, "a frozen".into());
    assert_eq!(world.journal().await, expected);
    assert_eq!(world.reasons("c").await, [Reason::Rejected]);
    assert!(sizes.lock().unwrap().iter().any(|size| *size > 1));
}
