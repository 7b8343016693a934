//! Reading a product in sequence.

use esp_core::ErrorKind;
use esp_core::transport::{Range, Record};
use esp_outbox::{Consumer, Effect, HandlerError, OnGap, Reaction};

use super::world::*;
use crate::contracts::*;
use crate::log::{deliver, record_of};
use crate::records::RecordExt;
use crate::wait::until;

/// Deposits of as many cents as their numbers.
async fn numbered(world: &World, account: &str, numbers: &[u64]) -> Vec<Record> {
    let mut records = Vec::new();
    for number in numbers {
        let draft = world.accounts.event(deposited(account, *number as i64));
        records.push(record_of(draft.sequence(*number)).await);
    }
    records
}

fn following(world: &World, name: &str, on_gap: OnGap) -> Consumer<Db> {
    let consumer = world.consumer(name).project(journal_deposit);
    consumer.in_sequence::<Movements>(on_gap).build().unwrap()
}

tests![
    an_older_state_never_follows_a_newer_one_and_a_gap_is_reported,
    two_replicas_that_race_on_one_subject_never_go_backwards,
    a_gap_holds_its_subject_until_the_missing_events_arrive,
    an_operator_can_accept_a_gap_and_is_asked_about_what_comes_late,
    replays_follow_the_sequence_too,
    several_gaps_close_in_whatever_order_their_events_come,
    a_rebuild_leaves_the_live_consumer_its_reactions_and_no_gap,
    what_cannot_be_read_in_sequence_is_refused,
];

async fn an_older_state_never_follows_a_newer_one_and_a_gap_is_reported(world: World) {
    let consumer = following(&world, "c", OnGap::Report);
    let mut records = numbered(&world, "a", &[3, 4, 4, 2]).await;
    let frozen = world.accounts.event(Frozen {
        account: "a".into(),
    });
    records.push(record_of(frozen.sequence(5)).await);
    records.extend(numbered(&world, "a", &[6, 9]).await);
    deliver(&consumer, records).await;
    deliver(&consumer, numbered(&world, "a", &[8]).await).await;
    deliver(&consumer, numbered(&world, "b", &[1]).await).await;

    assert_eq!(
        world.journal().await,
        ["a 3", "a 4", "a 4", "a 6", "a 9", "b 1"]
    );
    let counts = consumer.counts();
    assert_eq!((counts.stale, counts.gaps, counts.skipped), (2, 1, 1));

    let sparse = following(&world, "sparse", OnGap::Ignore);
    deliver(&sparse, numbered(&world, "c", &[10, 90, 50]).await).await;
    let counts = sparse.counts();
    assert_eq!((counts.handled, counts.stale, counts.gaps), (2, 1, 0));
}

async fn two_replicas_that_race_on_one_subject_never_go_backwards(world: World) {
    let replica = |first: u64| {
        let consumer = world.consumer("c").max_events_per_transaction(1);
        let consumer = consumer.project(journal_deposit);
        let consumer = consumer.in_sequence::<Movements>(OnGap::Ignore);
        let (world, numbers) = (&world, Vec::from_iter((first..120).step_by(2)));
        async move {
            deliver(
                &consumer.build().unwrap(),
                numbered(world, "a", &numbers).await,
            )
            .await
        }
    };
    tokio::join!(replica(0), replica(1));

    let journal = world.journal().await;
    let numbers = journal
        .iter()
        .map(|entry| entry[2..].parse::<u64>().unwrap());
    assert!(numbers.is_sorted(), "{journal:?}");
    assert_eq!(journal.last().unwrap(), "a 119");
}

async fn a_gap_holds_its_subject_until_the_missing_events_arrive(world: World) {
    let consumer = following(&world, "c", OnGap::Hold);
    let _consuming = world.consume(&consumer);
    world.send(numbered(&world, "a", &[1, 4, 5]).await).await;
    until("both letters", async || world.letters("c").await.len() == 2).await;
    assert_eq!(
        world.reasons("c").await,
        [Reason::OutOfSequence, Reason::Held]
    );

    world.send(numbered(&world, "a", &[2]).await).await;
    let still_waits = async || {
        let letters = world.letters("c").await;
        !letters[0].waiting && letters[0].refusal.detail().contains("is at 2")
    };
    until("another try", still_waits).await;
    world.send(numbered(&world, "a", &[3]).await).await;
    assert_eq!(
        world.journal_reaches(5).await,
        ["a 1", "a 2", "a 3", "a 4", "a 5"]
    );

    // These share a transaction.
    deliver(&consumer, numbered(&world, "b", &[1, 3, 2]).await).await;
    assert_eq!(world.journal_reaches(8).await[5..], ["b 1", "b 2", "b 3"]);
    assert_eq!(world.reasons("c").await, []);
}

async fn an_operator_can_accept_a_gap_and_is_asked_about_what_comes_late(world: World) {
    let consumer = following(&world, "c", OnGap::Hold);
    deliver(&consumer, numbered(&world, "a", &[1, 3, 4]).await).await;
    let (name, gap) = (world.name("c"), world.letters("c").await[0].id);
    (world
        .outbox
        .redrive_dead_letter(&name, gap, &operator())
        .await)
        .unwrap();
    let _idle = world.idle(&consumer);
    assert_eq!(world.journal_reaches(3).await, ["a 1", "a 3", "a 4"]);

    deliver(&consumer, numbered(&world, "a", &[2]).await).await;
    assert_eq!(world.reasons("c").await, [Reason::OutOfSequence]);
    assert_eq!(world.journal().await.len(), 3);
}

async fn replays_follow_the_sequence_too(world: World) {
    world.send(numbered(&world, "a", &[2, 1, 5]).await).await;
    let (consumer, kafka) = (following(&world, "c", OnGap::Report), world.stack.kafka());

    let counts = (consumer.replay(&kafka, Range::all()).simulate().await)
        .unwrap()
        .counts;
    assert_eq!((counts.handled, counts.stale, counts.gaps), (2, 1, 1));

    (consumer.replay(&kafka, Range::all()).rebuild("r").await).unwrap();
    deliver(&consumer, numbered(&world, "a", &[4, 6]).await).await;
    assert_eq!(world.journal().await, ["a 2", "a 5", "a 6"]);
}

async fn what_cannot_be_read_in_sequence_is_refused(world: World) {
    let mut records = world.sealed([deposited("a", 1), deposited("b", 1)]).await;
    records[1] = records[1].with("ce_espsequence", &u64::MAX.to_string());
    deliver(&following(&world, "c", OnGap::Ignore), records).await;
    assert_eq!(world.reasons("c").await, [Reason::BadAttribute; 2]);

    let mail = async |_: &Envelope<Deposited>, _: Effect<'_>| Ok::<_, HandlerError>(());
    let mailer = world.consumer("mailer").effect(mail);
    let unread = world.consumer("other").project(journal_deposit);
    for (builder, why) in [
        (
            mailer.in_sequence::<Movements>(OnGap::Hold),
            "runs in a transaction",
        ),
        (
            unread.in_sequence::<Signals>(OnGap::Hold),
            "signals has no handler",
        ),
    ] {
        let error = builder.build().unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Config);
        assert!(error.to_string().contains(why), "{error}");
    }
}

async fn several_gaps_close_in_whatever_order_their_events_come(world: World) {
    let consumer = following(&world, "c", OnGap::Hold);
    let _redriving = world.idle(&consumer);
    let mut expected = Vec::new();
    for seed in 0..6 {
        let (account, mut later) = (format!("s{seed}"), [3, 5, 6, 7, 2, 4]);
        if seed > 0 {
            fastrand::Rng::with_seed(seed).shuffle(&mut later);
        }
        let numbers = [&[1], &later[..]].concat();
        deliver(&consumer, numbered(&world, &account, &numbers).await).await;
        expected.extend((1..=7).map(|number| format!("{account} {number}")));
    }
    assert_eq!(world.journal_reaches(42).await, expected);
}

async fn a_rebuild_leaves_the_live_consumer_its_reactions_and_no_gap(world: World) {
    let account = "a".into();
    let mut records = numbered(&world, "a", &[1, 3, 4]).await;
    records.insert(
        1,
        record_of(world.accounts.event(Frozen { account }).sequence(2)).await,
    );
    world.send(records[..3].to_vec()).await;
    let react = async |_: &Envelope<Frozen>, mut cx: Reaction<'_, Db>| {
        Ok::<_, HandlerError>(note(cx.db(), "a frozen").await?)
    };
    for (name, on_gap, expected) in [
        ("passes", OnGap::Hold, &["a 1", "a 3", "a 4"][..]),
        ("holds", OnGap::Hold, &["a 1", "a 3", "a frozen", "a 4"]),
        ("reports", OnGap::Report, &["a 1", "a 3", "a frozen", "a 4"]),
    ] {
        let mut consumer = world.consumer(name).project(journal_deposit);
        if expected.contains(&"a frozen") {
            consumer = consumer.react(react);
        }
        let consumer = consumer.in_sequence::<Movements>(on_gap).build().unwrap();
        let kafka = world.stack.kafka();
        consumer
            .replay(&kafka, Range::all())
            .rebuild("r")
            .await
            .unwrap();
        assert_eq!(world.journal().await, ["a 1", "a 3"], "{name}");
        deliver(&consumer, records.clone()).await;
        assert_eq!(world.journal().await, expected, "{name}");
        assert_eq!(world.reasons(name).await, [], "{name}");
        sqlx::query("DELETE FROM journal")
            .execute(&world.pool)
            .await
            .unwrap();
    }
}
