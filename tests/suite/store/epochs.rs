//! An owner that begins its sequence numbers again.

use std::time::Duration;

use chrono::{TimeDelta, Utc};
use esp_core::transport::{Range, Record};
use esp_outbox::archive::Need;
use esp_outbox::reconciliation::{Difference, LatestStates, State, reconcile};
use esp_outbox::{Consumer, HandlerError, OnGap, Projection};
use futures_util::stream;

use super::archive::*;

tests![
    a_higher_epoch_starts_a_subject_anew_and_a_lower_one_is_stale,
    gaps_close_within_an_epoch,
    a_new_epoch_waits_behind_a_gap_in_the_old_one,
    a_rebuild_leaves_the_live_consumer_in_the_new_epoch,
    latest_states_and_reconciliation_go_by_the_epoch_first,
    a_context_takes_the_newest_state_from_the_highest_epoch,
];

/// Events by epoch and number. Each deposits 100 cents for its epoch, and 1 for its number.
async fn numbered(world: &World, account: &str, places: &[(u32, u32)]) -> Vec<Record> {
    let mut records = Vec::new();
    for &(epoch, number) in places {
        let event = deposited(account, (100 * epoch + number).into());
        let draft = world.accounts.event(event).sequence(number.into());
        records.push(record_of(draft.sequence_epoch(epoch)).await);
    }
    records
}

fn following(world: &World, name: &str, on_gap: OnGap) -> Consumer<Db> {
    let consumer = world.consumer(name).project(journal_deposit);
    consumer.in_sequence::<Movements>(on_gap).build().unwrap()
}

async fn amounts(world: &World, account: &str) -> Vec<u32> {
    let journal = world.journal().await;
    let own = journal.iter().filter_map(|it| it.strip_prefix(account));
    own.map(|cents| cents.trim().parse().unwrap()).collect()
}

async fn a_higher_epoch_starts_a_subject_anew_and_a_lower_one_is_stale(world: World) {
    for (name, on_gap, stale, letters) in [
        ("ignore", OnGap::Ignore, 1, &[][..]),
        ("report", OnGap::Report, 1, &[]),
        ("hold", OnGap::Hold, 0, &[Reason::OutOfSequence]),
    ] {
        let consumer = following(&world, name, on_gap);
        for batch in [
            &[(0, 11), (0, 12)][..],
            &[(1, 4)],
            &[(1, 5), (3, 40), (3, 41)],
            &[(1, 42)],
        ] {
            deliver(&consumer, numbered(&world, name, batch).await).await;
        }
        assert_eq!(amounts(&world, name).await, [11, 12, 104, 105, 340, 341]);
        let counts = consumer.counts();
        assert_eq!((counts.stale, counts.gaps), (stale, 0), "{name}");
        assert_eq!(world.reasons(name).await, letters);
    }
}

async fn gaps_close_within_an_epoch(world: World) {
    let consumer = following(&world, "c", OnGap::Hold);
    let _redriving = world.idle(&consumer);
    for place in [(0, 12), (1, 1), (1, 4), (1, 3), (1, 2)] {
        deliver(&consumer, numbered(&world, "a", &[place]).await).await;
    }
    world.journal_reaches(5).await;
    assert_eq!(amounts(&world, "a").await, [12, 101, 102, 103, 104]);
}

async fn a_new_epoch_waits_behind_a_gap_in_the_old_one(world: World) {
    let consumer = following(&world, "c", OnGap::Hold);
    for place in [(0, 5), (0, 7), (1, 6)] {
        deliver(&consumer, numbered(&world, "a", &[place]).await).await;
    }
    let reasons = world.reasons("c").await;
    assert_eq!(reasons, [Reason::OutOfSequence, Reason::Held]);

    let _redriving = world.idle(&consumer);
    deliver(&consumer, numbered(&world, "a", &[(0, 6)]).await).await;
    world.journal_reaches(4).await;
    assert_eq!(amounts(&world, "a").await, [5, 6, 7, 106]);
}

async fn a_rebuild_leaves_the_live_consumer_in_the_new_epoch(world: World) {
    let (consumer, kafka) = (following(&world, "c", OnGap::Report), world.stack.kafka());
    deliver(&consumer, numbered(&world, "a", &[(0, 8)]).await).await;
    let log = numbered(&world, "a", &[(0, 9), (1, 2), (0, 10)]).await;
    world.send(log).await;

    let simulated = consumer.replay(&kafka, Range::all()).simulate().await;
    let counts = simulated.unwrap().counts;
    assert_eq!((counts.handled, counts.stale), (2, 1));

    (consumer.replay(&kafka, Range::all()).rebuild("r").await).unwrap();
    let later = numbered(&world, "a", &[(0, 11), (1, 1), (1, 3)]).await;
    deliver(&consumer, later).await;
    assert_eq!(amounts(&world, "a").await, [8, 9, 102, 103]);
}

async fn latest_states_and_reconciliation_go_by_the_epoch_first(world: World) {
    const COPY: LatestStates = LatestStates::named("copy");
    let keep_state = async |event: &Envelope<Deposited>, mut cx: Projection<'_, Db>| {
        let state = State::new(&event.data().account, event.data().cents);
        let state = state.as_of(event.metadata());
        Ok::<_, HandlerError>(COPY.record(cx.db(), state).await?)
    };
    let consumer = world.consumer("c").project(keep_state).build().unwrap();
    let mut records = numbered(&world, "a", &[(0, 9), (1, 2), (0, 10)]).await;
    // A state with no number replaces any other.
    records.extend(numbered(&world, "b", &[(1, 2)]).await);
    records.extend(deposits(&world, [("b", 7)]).await);
    records.extend(numbered(&world, "c", &[(1, 2)]).await);
    deliver(&consumer, records).await;

    // The copy of `c` is ahead of this listing, by a change that was made just now.
    let long_ago = Utc::now() - TimeDelta::days(1);
    let listed = [
        State::new("a", 102_i64).sequence(2).sequence_epoch(1),
        State::new("b", 7_i64),
        State::new("c", 9_i64).sequence(9).changed_at(long_ago),
    ];
    let authority = stream::iter(listed.map(Ok::<_, sqlx::Error>));
    let mut comparing = reconcile(authority, COPY.read(&world.pool), Duration::from_hours(1));
    let mut found = Vec::new();
    while let Some(finding) = comparing.next().await.unwrap() {
        found.push((finding.subject, finding.difference));
    }
    assert_eq!(found, [("c".to_owned(), Difference::InFlight)]);
}

async fn a_context_takes_the_newest_state_from_the_highest_epoch(world: World) {
    let records = numbered(&world, "a", &[(0, 9), (1, 2), (0, 10), (1, 1)]).await;
    let archive = keep(&world, &records).await;
    let intent = archive.intent("credit", &world.deployment);
    let intent = intent.needs::<Deposited>(Need::required().newest(9));

    let intent = intent.build().unwrap();
    let context = intent.assemble("a", Utc::now()).await.unwrap();

    let cents = context.events::<Deposited>().map(|it| it.data().cents);
    assert_eq!(Vec::from_iter(cents), [102, 101, 10, 9]);
    assert_eq!(archive.verify(&[]).await.unwrap().findings, []);
}
