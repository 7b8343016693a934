//! What gets into the archive.

use esp_core::transport::Headers;

use super::*;
use crate::wait::until;

tests![
    several_products_are_kept_as_they_were_written_with_schema_and_verification,
    a_policy_picks_events_and_their_revisions_follow_them,
    an_event_is_kept_once_however_often_it_comes,
    a_forgery_is_a_dead_letter_and_does_not_take_the_real_events_place,
];

async fn several_products_are_kept_as_they_were_written_with_schema_and_verification(world: World) {
    for topic in ["signals", "proposals"] {
        world.create_topic(topic).await;
    }
    let records = [
        record_of(world.accounts.event(deposited("a", 1))).await,
        (world.support.event(proposed("a", "case", 2)).sign().await).unwrap(),
        record_of(world.accounts.event(scored("a", 0.5))).await,
    ];
    world.send(records.clone()).await;
    let consumer = (world.consumer("archive"))
        .archive::<Movements>(Policy::all())
        .archive::<Signals>(Policy::all())
        .archive::<Proposals>(Policy::all());
    let consumer = consumer.build().unwrap();
    let _running = world.consume(&consumer);
    until("all three", async || consumer.counts().handled == 3).await;

    type Kept = (
        Vec<u8>,
        Vec<u8>,
        Vec<u8>,
        String,
        Option<String>,
        Option<String>,
    );
    let query = "SELECT key, headers, value, verification, signer, definition
        FROM esp_archive a JOIN esp_archive_bodies b ON b.entry = a.id
        LEFT JOIN esp_archive_schemas s ON s.digest = a.schema_digest ORDER BY topic";
    let rows: Vec<Kept> = sqlx::query_as(query).fetch_all(&world.pool).await.unwrap();
    let expected = [
        ("unsigned", None, true),
        ("verified", Some("helper"), true),
        ("unsigned", None, false),
    ];
    assert_eq!(rows.len(), 3);
    for ((row, record), expected) in rows.into_iter().zip(&records).zip(expected) {
        let (key, headers, value, verification, signer, schema) = row;
        assert_eq!((Some(&*key), Some(&*value)), (record.key(), record.value()));
        assert_eq!(&Headers::from_packed(headers).unwrap(), record.headers());
        let field = schema.map(|it| it.contains(r#""cents""#));
        assert_eq!(
            (&*verification, signer.as_deref(), field),
            (expected.0, expected.1, expected.2.then_some(true))
        );
    }
}

async fn a_policy_picks_events_and_their_revisions_follow_them(world: World) {
    let [kept, passed_over, later] = deposits(&world, [("a", 1), ("b", 1), ("a", 2)]).await;
    let policy = Policy::only(|it| it.event_type() == "test.deposited" && it.subject() == "a");
    let consumer = world.consumer("archive").archive::<Movements>(policy);
    let consumer = consumer.build().unwrap();
    let frozen = world.accounts.event(Frozen {
        account: "a".into(),
    });
    let corrected = revise(&world, &kept, Some(5)).await;
    let retracted = revise(&world, &kept, None).await;
    let batch = [
        record_of(frozen).await,
        kept.clone(),
        corrected.clone(),
        passed_over.clone(),
        revise(&world, &passed_over, None).await,
    ];
    deliver(&consumer, batch).await;
    deliver(&consumer, [retracted.clone(), later.clone()]).await;

    let ids = listed(&world, "SELECT event_id FROM esp_archive ORDER BY id").await;
    let expected = [&kept, &corrected, &retracted, &later];
    assert_eq!(ids, expected.map(|it| it.header("ce_id").unwrap()));
    let archive = Archive::new(&world.outbox);
    let history = archive.trace(&ids[0]).run().await.unwrap().steps;
    let history: Vec<_> = history.iter().map(|step| step.event.id()).collect();
    assert_eq!(history, ids[..3]);
}

async fn an_event_is_kept_once_however_often_it_comes(world: World) {
    let [record] = deposits(&world, [("a", 1)]).await;
    for name in ["archive", "archive", "renamed"] {
        deliver(&archivist(&world, name), [record.clone(), record.clone()]).await;
        assert_eq!(world.reasons(name).await, []);
    }
    let report = Archive::new(&world.outbox).verify(&[]).await.unwrap();
    assert_eq!((report.entries, report.findings), (1, vec![]));
}

async fn a_forgery_is_a_dead_letter_and_does_not_take_the_real_events_place(world: World) {
    let real = world.support.event(proposed("a", "case", 2)).sign().await;
    let real = real.unwrap();
    let records = [
        real.with("ce_espactor", "ai-agent:another"),
        real.without("ce_dssematerial"),
        real.clone(),
    ];
    deliver(&archivist(&world, "archive"), records).await;
    assert_eq!(
        world.reasons("archive").await,
        [Reason::BadSignature, Reason::Unsigned]
    );
    let (archive, id) = (Archive::new(&world.outbox), identity(&real));
    let story = archive.trace(id.id()).run().await.unwrap();
    let content = story.steps[0].content.as_ref().unwrap();
    assert_eq!(content.attributes["espactor"], "ai-agent:helper");
}
