use esp_core::{Actor, Deployment, Event, Limits, Producer};
use esp_outbox::{Assessment, Consumer};

use super::world::*;
use crate::contracts::*;
use crate::log::{deliver, record_of};
use crate::records::{RecordExt, bare};
use crate::wait::until;

tests![
    a_record_that_contradicts_its_contract_is_stored_whole_and_consumption_goes_on,
    a_proposal_reaches_only_an_assessment_whatever_its_headers_claim,
    a_refused_record_that_is_delivered_again_is_stored_once,
    a_type_with_no_handler_is_skipped_and_counted,
    a_consumer_keeps_to_its_origins_and_limits,
];

async fn a_record_that_contradicts_its_contract_is_stored_whole_and_consumption_goes_on(
    world: World,
) {
    let signals = world.create_topic("signals").await;
    let good = record_of(world.accounts.event(deposited("a", 1))).await;
    let cases = [
        (good.with("ce_espclass", "decision"), Reason::WrongClass),
        (
            good.with("ce_source", "urn:esp:support:movements"),
            Reason::WrongSource,
        ),
        (good.on(&signals), Reason::WrongTopic),
        (good.with("ce_subject", "b"), Reason::WrongSubject),
        (good.plus(b"ce_id", Some(b"another")), Reason::BadAttribute),
        (good.with("ce_id", "nul\0"), Reason::BadAttribute),
        (good.with_value(None), Reason::NoData),
        (
            good.with_value(Some(&good.value().unwrap()[..6])),
            Reason::BadData,
        ),
        (bare(good.topic(), b"\xff\0"), Reason::NotACloudEvent),
    ];
    world.send(cases.iter().map(|case| case.0.clone())).await;
    // The forgeries all carried its id, and must not have used it up.
    world.send([good.plus(b"empty", None)]).await;

    let ignore = async |_: &Envelope<Scored>, _: esp_outbox::Effect<'_>| Ok(());
    let consumer = world
        .consumer("c")
        .project(journal_deposit)
        .effect(ignore)
        .build()
        .unwrap();
    let _running = world.consume(&consumer);
    until("the refusals", async || {
        world.letters("c").await.len() == cases.len()
    })
    .await;

    assert_eq!(world.journal_reaches(1).await, ["a 1"]);
    let letters = world.letters("c").await;
    for (record, reason) in cases {
        let letter = letters
            .iter()
            .find(|letter| letter.record == record)
            .expect("its exact bytes");
        assert_eq!(
            (letter.refusal.reason(), &letter.event),
            (reason, &None),
            "{letter:?}"
        );
    }
}

async fn a_proposal_reaches_only_an_assessment_whatever_its_headers_claim(world: World) {
    let proposal = record_of(world.support.event(proposed("a", "case", 100))).await;
    let retyped = proposal
        .with("ce_type", "test.deposited")
        .with("ce_espactor", "service:accounts");
    let resourced = retyped.with("ce_source", &Deposited::CONTRACT.product().source());
    let moved = resourced.on(&world.name("movements"));
    let relabelled = moved.with("ce_espclass", "state-change");
    let deposit = record_of(world.accounts.event(deposited("a", 1))).await;
    let as_json = (relabelled
        .on(&world.name("signals"))
        .without("content-type"))
    .with("ce_type", "test.scored")
    .with("ce_espclass", "observation")
    .with("ce_source", &Scored::CONTRACT.product().source());
    let cases = [
        (proposal.with("ce_espclass", "decision"), Reason::WrongClass),
        (retyped, Reason::WrongTopic),
        (moved, Reason::WrongClass),
        (relabelled.without("ce_dataschema"), Reason::WrongClass),
        (
            relabelled.with("ce_dataschema", deposit.header("ce_dataschema").unwrap()),
            Reason::WrongSchema,
        ),
        (relabelled, Reason::WrongClass),
        (as_json, Reason::BadData),
    ];
    let consumer = (world.consumer("c").project(journal_deposit))
        .project(
            async |_: &Envelope<Scored>, mut cx: esp_outbox::Projection<'_, Db>| {
                Ok(note(cx.db(), "scored").await?)
            },
        )
        .assess(
            async |_: &Envelope<CreditProposed>, mut cx: Assessment<'_, Db>| {
                Ok(note(cx.db(), "assessed").await?)
            },
        )
        .build()
        .unwrap();

    for (record, reason) in cases {
        deliver(&consumer, [record]).await;
        assert_eq!(world.reasons("c").await.last(), Some(&reason));
    }
    deliver(&consumer, [proposal]).await;

    assert_eq!(consumer.counts().dead_letters, 7);
    assert_eq!(world.journal().await, ["assessed"]);
}

async fn a_refused_record_that_is_delivered_again_is_stored_once(world: World) {
    let consumer = world
        .consumer("c")
        .project(journal_deposit)
        .build()
        .unwrap();
    let topic = world.name("movements");
    // The third has the same offset, as on a topic that was recreated.
    for value in ["junk", "junk", "other junk"] {
        deliver(&consumer, [bare(&topic, value)]).await;
    }
    assert_eq!(world.reasons("c").await, [Reason::NotACloudEvent; 2]);
}

async fn a_type_with_no_handler_is_skipped_and_counted(world: World) {
    let consumer = world
        .consumer("c")
        .project(journal_deposit)
        .build()
        .unwrap();
    deliver(
        &consumer,
        [record_of(world.accounts.event(Frozen {
            account: "a".into(),
        }))
        .await],
    )
    .await;
    assert_eq!(
        (consumer.counts().skipped, world.reasons("c").await),
        (1, vec![])
    );
}

async fn a_consumer_keeps_to_its_origins_and_limits(world: World) {
    let from = async |origin: &str, event: Deposited| {
        let deployment: Deployment = world.deployment.clone().origin(origin);
        let producer = Producer::<Accounts>::builder(&deployment, Actor::service("s"))
            .publishes::<Deposited>();
        record_of(producer.start().await.unwrap().event(event)).await
    };
    let large = Deposited {
        memo: "x".repeat(3000),
        ..deposited("a", 3)
    };
    let records = [
        from("staging", deposited("a", 1)).await,
        record_of(world.accounts.event(deposited("a", 2))).await,
        from("prod", large).await,
        from("prod", deposited("a", 4)).await,
    ];
    let small = world
        .deployment
        .clone()
        .limits(Limits::default().max_record_bytes(2000));
    let consumer = Consumer::builder(world.name("c"), &world.outbox, &small).accept_origin("prod");

    deliver(&consumer.project(journal_deposit).build().unwrap(), records).await;

    assert_eq!(world.journal().await, ["a 4"]);
    assert_eq!(
        world.reasons("c").await,
        [Reason::WrongOrigin, Reason::WrongOrigin, Reason::TooLarge]
    );
}
