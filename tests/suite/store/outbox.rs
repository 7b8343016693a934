use esp_core::{Actor, ErrorKind, Producer};

use super::world::*;
use crate::contracts::*;
use crate::records::RecordExt;

tests![
    a_commit_is_published_and_a_rollback_is_not,
    a_bulk_enqueue_keeps_order_across_types_and_statements,
    a_bad_event_names_its_fault_and_leaves_the_transaction_usable,
    one_transaction_enqueues_for_fifty_thousand_subjects,
    a_subject_that_looks_like_sql_stays_text,
    an_observation_is_published_with_no_transaction,
];

async fn a_commit_is_published_and_a_rollback_is_not(world: World) {
    let _relay = world.relay();
    let mut tx = world.pool.begin().await.unwrap();
    world
        .outbox
        .enqueue(&mut tx, world.accounts.event(deposited("a", 1)))
        .await
        .unwrap();
    tx.rollback().await.unwrap();

    let mut tx = world.pool.begin().await.unwrap();
    let unlocked = world.outbox.danger_without_subject_locks();
    let event = unlocked
        .enqueue(&mut tx, world.accounts.event(deposited("a", 2)))
        .await
        .unwrap();
    tx.commit().await.unwrap();

    world.drained().await;
    assert_eq!(world.published().await, ["a 2"]);
    assert_eq!(
        world.records("movements").await[0].header("ce_id"),
        Some(event.id())
    );
}

async fn a_bulk_enqueue_keeps_order_across_types_and_statements(world: World) {
    let large = |cents| Deposited {
        memo: "x".repeat(900_000),
        ..deposited("a", cents)
    };
    let mut drafts: Vec<_> = (0..12)
        .map(|n| world.accounts.event(large(n)).erase())
        .collect();
    drafts.insert(
        7,
        world
            .accounts
            .event(Frozen {
                account: "a".into(),
            })
            .erase(),
    );

    let mut tx = world.pool.begin().await.unwrap();
    let events = world.outbox.enqueue_all(&mut tx, drafts).await.unwrap();
    tx.commit().await.unwrap();

    let stored = sqlx::query_scalar::<_, Vec<u8>>("SELECT headers FROM esp_outbox ORDER BY id");
    let stored = stored.fetch_all(&world.pool).await.unwrap();
    assert_eq!(stored.len(), 13);
    for (headers, event) in stored.into_iter().zip(events) {
        let headers = esp_core::transport::Headers::from_packed(headers).unwrap();
        assert_eq!(headers.get("ce_id"), Some(event.id().as_bytes()));
    }
}

async fn a_bad_event_names_its_fault_and_leaves_the_transaction_usable(world: World) {
    let sized = |bytes: usize| {
        world.accounts.event(Deposited {
            memo: "s3cret".repeat(bytes / 6),
            ..deposited("a", 1)
        })
    };
    let idle = Producer::<Accounts>::builder(&world.deployment, Actor::service("idle"));
    let good = || world.accounts.event(deposited("a", 1));
    let cases = [
        (
            sized(1_200_000),
            ErrorKind::Invalid,
            &["memo", "999000"][..],
        ),
        (sized(998_800), ErrorKind::Invalid, &["memo", "999000"]),
        (
            world.accounts.event(deposited("", 1)),
            ErrorKind::Invalid,
            &["subject", "empty"],
        ),
        (
            world.accounts.event(deposited("a\0", 1)),
            ErrorKind::Invalid,
            &["subject", "control"],
        ),
        (
            world.accounts.event(deposited(&"a".repeat(1025), 1)),
            ErrorKind::Invalid,
            &["subject", "1024"],
        ),
        (
            good().extension("espclass", "decision"),
            ErrorKind::Invalid,
            &["espclass", "reserved"],
        ),
        (
            idle.start().await.unwrap().event(deposited("a", 1)),
            ErrorKind::Config,
            &[".publishes::<"],
        ),
    ];

    let mut tx = world.pool.begin().await.unwrap();
    for (draft, kind, words) in cases {
        let error = world
            .outbox
            .enqueue_all(&mut tx, [good(), draft])
            .await
            .unwrap_err();
        let text = format!("{error:?}");
        assert_eq!(error.kind(), kind, "{text}");
        assert!(
            words.iter().all(|word| text.contains(word)) && !text.contains("s3cret"),
            "{text}"
        );
    }
    note(&mut tx, "still usable").await.unwrap();
    world.outbox.enqueue(&mut tx, good()).await.unwrap();
    tx.commit().await.unwrap();

    assert_eq!(world.journal().await, ["still usable"]);
    assert_eq!(world.pending().await, 1);
}

async fn one_transaction_enqueues_for_fifty_thousand_subjects(world: World) {
    world
        .commit((0..50_000).map(|n| deposited(&n.to_string(), n)))
        .await;
    assert_eq!(world.pending().await, 50_000);
}

async fn a_subject_that_looks_like_sql_stays_text(world: World) {
    let subject = r#"'");DROP/**/TABLE/**/esp_inbox;--\{ü🦀}$1"#;
    world
        .commit([deposited(subject, 1), deposited(subject, 2)])
        .await;
    let consumer = world
        .consumer("c")
        .project(journal_deposit)
        .build()
        .unwrap();
    let _running = (world.relay(), world.consume(&consumer));

    assert_eq!(
        world.journal_reaches(2).await,
        [format!("{subject} 1"), format!("{subject} 2")]
    );
}

async fn an_observation_is_published_with_no_transaction(world: World) {
    world.create_topic("signals").await;
    let publisher = world.stack.kafka().publisher().unwrap();

    let event = world
        .accounts
        .event(scored("a", 0.5))
        .publish(&publisher)
        .await
        .unwrap();

    let [record] = world.records("signals").await.try_into().unwrap();
    assert_eq!(record.header("ce_id"), Some(event.id()));
    assert_eq!(record.value().unwrap(), br#"{"account":"a","score":0.5}"#);
}
