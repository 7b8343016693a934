//! Removing a subject's bytes that were never encrypted.

use chrono::{TimeDelta, Utc};
use esp_core::{End, ErrorKind};
use esp_outbox::Page;
use esp_outbox::gate::{Denial, Ending};
use esp_outbox::proposer::{Caller, ProposalRequest, Proposed, Proposer, State};

use super::*;
use crate::contracts::{Deposited, deposited};
use crate::log::{Fate, Tampering, deliver};
use crate::wait::until;

tests![
    a_gates_rows_are_emptied_and_still_stop_a_second_execution,
    a_waiting_proposal_is_dismissed_and_ends,
    dead_letters_parked_rows_and_timers_go_and_other_subjects_keep_theirs,
    what_is_still_to_be_published_handled_or_settled_stops_the_whole_erasure,
];

const SECRET: &str = "lives at 4 Quay Street";

async fn with_memo(office: &Office, claim: &str, euros: i64) -> Payout {
    Payout {
        memo: SECRET.into(),
        ..payout(&office.keys, claim, "ana", euros).await
    }
}

async fn a_gates_rows_are_emptied_and_still_stop_a_second_execution(world: World) {
    let office = Office::open(world).await;
    let (world, running) = (&office.world, office.run());
    office.propose(with_memo(&office, "paid", 5).await).await;
    office
        .propose(with_memo(&office, "refused", -5).await)
        .await;
    until("both ends", async || {
        world.records("payouts").await.len() == 3
    })
    .await;
    world.drained().await;
    for it in running {
        it.stop().await;
    }
    let ruling = office
        .gate
        .executions("paid")
        .await
        .unwrap()
        .remove(0)
        .ruling_record;
    let (erasure, no_keys) = (
        ErasureRequest::of("ana").subject("paid").subject("refused"),
        Eraser::new(&world.outbox, None),
    );
    let elsewhere = no_keys
        .preview(&erasure.clone().topic("another"))
        .await
        .unwrap();
    assert!(elsewhere.removed.is_empty(), "{elsewhere}");
    let preview = no_keys.preview(&erasure).await.unwrap();
    assert!(has(&dump(&world.pool).await, SECRET));

    let report = no_keys.erase(&erasure, &operator()).await.unwrap();

    assert_eq!(report, preview);
    assert!(
        [
            "esp_attempts",
            "esp_executions",
            "esp_receipts",
            "esp_withdrawals"
        ]
        .iter()
        .all(|it| report.removed.contains_key(it)),
        "{report}"
    );
    assert!(!has(&dump(&world.pool).await, SECRET));
    assert!(
        no_keys
            .erase(&erasure, &operator())
            .await
            .unwrap()
            .removed
            .is_empty()
    );
    let Ending::Denied(again) = office.gate.submit(&ruling).await.unwrap() else {
        panic!("it was executed again")
    };
    assert_eq!(again.denial, Denial::AlreadyExecuted);
    let again = office.eraser().erase_again(&operator()).await.unwrap();
    assert_eq!(again.keys, 0, "that erasure left the key store alone");
    let _running = office.run();
    office
        .propose(payout(&office.keys, "paid", "ana", 6).await)
        .await;
    until("its end", async || {
        world.records("payouts").await.len() == 4
    })
    .await;
    assert_eq!(office.gate.executions("paid").await.unwrap().len(), 1);
}

async fn a_waiting_proposal_is_dismissed_and_ends(world: World) {
    let office = Office::open(world).await;
    let (world, caller) = (&office.world, Caller::new(Actor::service("agent"), None));
    let proposer =
        Proposer::new::<PayoutProposed, PayoutRuled, PayoutEnded>(&world.outbox, &office.agent)
            .unwrap()
            .keys(&office.keys);
    let _running = (
        office.run(),
        world.consume(&world.consumer("agent").follow(&proposer).build().unwrap()),
    );
    proposer
        .propose(
            &caller,
            ProposalRequest::new(with_memo(&office, "large", LARGE).await, "It is owed."),
        )
        .await
        .unwrap();
    let id: String = sqlx::query_scalar("SELECT id FROM esp_proposals")
        .fetch_one(&world.pool)
        .await
        .unwrap();
    let state = async || proposer.find(&caller, &id).await.unwrap().unwrap().state;
    until("the escalation", async || state().await == State::Escalated).await;
    world.drained().await;

    let elsewhere = ErasureRequest::of("ana").subject("large").topic("another");
    assert!(
        office
            .eraser()
            .preview(&elsewhere)
            .await
            .unwrap()
            .removed
            .is_empty()
    );
    let same_call = with_memo(&office, "large", LARGE).await;
    let report = office
        .erase(ErasureRequest::of("ana").subject("large"))
        .await
        .unwrap();

    assert_eq!(
        (
            report.removed["esp_escalations"],
            report.removed["esp_proposals"]
        ),
        (1, 1)
    );
    assert!(report.out_of_reach[0].contains("dismissed"), "{report}");
    until("the end", async || {
        state().await == State::Ended(End::Dismissed)
    })
    .await;
    world.drained().await;
    office
        .erase(ErasureRequest::of("ana").subject("large"))
        .await
        .unwrap();
    assert!(!has(&dump(&world.pool).await, SECRET));
    assert_eq!(world.count("SELECT count(*) FROM esp_timers").await, 0);
    let repeated = proposer
        .propose(&caller, ProposalRequest::new(same_call, "It is owed."))
        .await
        .unwrap();
    assert!(matches!(repeated, Proposed::Repeat(_)));
}

async fn reject(_: &Envelope<Deposited>, _: Projection<'_, Db>) -> Result<(), HandlerError> {
    Err(HandlerError::reject("no"))
}

async fn park_all(world: &World) {
    let refuse = |_: &Record| Fate::Fail(Error::new(ErrorKind::Invalid, "too large"));
    let relay = world.relay_to(Tampering(world.stack.kafka().publisher().unwrap(), refuse));
    world.drained().await;
    relay.stop().await;
}

async fn dead_letters_parked_rows_and_timers_go_and_other_subjects_keep_theirs(world: World) {
    let (events, rejecting) = (
        || ["7", "77"].map(|it| deposited(it, 1)),
        world.consumer("rejecting").project(reject).build().unwrap(),
    );
    let records = world.sealed(events()).await;
    deliver(&rejecting, records.clone()).await;
    world.commit(events()).await;
    park_all(&world).await;
    let mut tx = world.pool.begin().await.unwrap();
    for event in events() {
        let (key, due) = (
            format!("timer-{}", event.account),
            Utc::now() + TimeDelta::days(1),
        );
        world
            .outbox
            .schedule(&mut tx, &key, due, world.accounts.event(event))
            .await
            .unwrap();
    }
    tx.commit().await.unwrap();
    let erase = async |erasure| {
        Eraser::new(&world.outbox, None)
            .erase(&erasure, &operator())
            .await
            .unwrap()
            .removed
    };

    assert!(
        erase(ErasureRequest::of("ana").subject("7").topic("another"))
            .await
            .is_empty()
    );
    let removed = erase(
        ErasureRequest::of("ana")
            .subject("7")
            .topic(world.name("movements")),
    )
    .await;

    assert_eq!(
        removed,
        [
            ("esp_dead_letters", 1),
            ("esp_parked", 1),
            ("esp_timers", 1)
        ]
        .into()
    );
    assert_eq!(
        world.outbox.timers(Page::first(9)).await.unwrap()[0].key,
        "timer-77"
    );
    assert_eq!(
        world.outbox.parked(Page::first(9)).await.unwrap()[0]
            .record
            .key(),
        Some(&b"77"[..])
    );
    deliver(&rejecting, records).await;
    let letters = world.letters("rejecting").await;
    assert_eq!(
        Vec::from_iter(letters.iter().map(|it| it.subject.as_deref())),
        [Some("77")],
        "a redelivery is a duplicate"
    );
}

async fn what_is_still_to_be_published_handled_or_settled_stops_the_whole_erasure(world: World) {
    let office = Office::open(world).await;
    let world = &office.world;
    let refused = async |subject: &str, why: &str| {
        let before = dump(&world.pool).await.len();
        let error = office
            .erase(ErasureRequest::of("ana").subject("0").subject(subject))
            .await
            .unwrap_err();
        assert!(
            error.kind() == ErrorKind::Conflict && error.to_string().contains(why),
            "{error:#}"
        );
        assert_eq!(dump(&world.pool).await.len(), before);
    };
    let rejecting = world.consumer("rejecting").project(reject).build().unwrap();
    deliver(
        &rejecting,
        world
            .sealed(["0", "held", "held"].map(|it| deposited(it, 1)))
            .await,
    )
    .await;
    refused("held", "behind a dead letter").await;

    world.commit([deposited("7", 1), deposited("7", 2)]).await;
    refused("7", "still to be published").await;
    park_all(world).await;
    refused("7", "behind a parked one").await;

    let running = office.run();
    office
        .propose(payout(&office.keys, "pending", "ana", UNANSWERED).await)
        .await;
    until("the call", async || {
        !office
            .gate
            .unsettled(Page::first(1))
            .await
            .unwrap()
            .is_empty()
    })
    .await;
    world.drained().await;
    for it in running {
        it.stop().await;
    }
    refused("pending", "still to be settled").await;
    registered(&office.other_keys(), "ana").await;
}
