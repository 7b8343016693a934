//! One person is erased from everywhere at once.

use esp_core::transport::Range;
use esp_core::{End, ErrorKind};
use esp_outbox::Page;
use esp_outbox::archive::{self, Archive};
use esp_outbox::gate::Denial;

use super::*;
use crate::log::deliver;
use crate::wait::until;
use crate::wire::captured::log_of;

tests![
    a_hold_in_the_archive_refuses_the_erasure_of_whoever_it_covers,
    a_gate_does_not_execute_what_it_cannot_read_whole,
];

mod whole {
    use super::*;

    /// On one thread, so that all that is logged is captured.
    #[tokio::test]
    #[ignore = "needs real servers: run scripts/test"]
    async fn one_of_two_people_is_erased_and_all_else_still_works() {
        let stack = esp_testkit::Stack::real().await.unwrap();
        let office = Office::open(World::on(stack, backend::empty_database().await).await).await;
        let log = log_of(Box::pin(super::one_of_two_people_is_erased(&office))).await;
        assert!(
            log.contains("the gate lent no permit"),
            "nothing was captured"
        );
        for secret in ["ana", "bo"]
            .into_iter()
            .flat_map(|it| [email_of(it), iban_of(it)])
        {
            assert!(!log.contains(&secret), "{secret} was logged");
        }
    }
}

fn archivist(world: &World) -> esp_outbox::Consumer<Db> {
    let all = archive::Policy::all;
    let archiving = world
        .consumer("archive")
        .archive::<Customers>(all())
        .archive::<PayoutProposals>(all());
    archiving
        .archive::<PayoutRulings>(all())
        .archive::<Payouts>(all())
        .build()
        .unwrap()
}

async fn one_of_two_people_is_erased(office: &Office) {
    let (world, archive) = (&office.world, Archive::new(&office.world.outbox));
    let rejecting = world.consumer("rejecting").project(
        async |event: &Envelope<Registered>, _: Projection<'_, Db>| {
            Err(HandlerError::reject(format!(
                "no use for {:?}",
                event.data()
            )))
        },
    );
    let readers = [
        archivist(world),
        rejecting.build().unwrap(),
        office
            .mailer("mailer", &office.other_keys())
            .build()
            .unwrap(),
    ];
    let _running = (office.run(), readers.each_ref().map(|it| world.consume(it)));
    let mut emails = Vec::new();
    for person in ["ana", "bo"] {
        let event = registered(&office.keys, person).await;
        emails.push(event.email.clone());
        world
            .send([record_of(office.profile.event(event)).await])
            .await;
        office
            .propose(payout(&office.keys, &format!("small-{person}"), person, 5).await)
            .await;
        office
            .propose(payout(&office.keys, &format!("large-{person}"), person, LARGE).await)
            .await;
    }
    let archived = async |count| {
        until("the archive", async || {
            world.count("SELECT count(*) FROM esp_archive").await == count
        })
        .await
    };
    // For each: a registration, two proposals, two rulings, an outcome and an end.
    archived(14).await;
    until("the dead letters", async || {
        world.letters("rejecting").await.len() == 2
    })
    .await;
    assert_eq!(
        world.journal_reaches(2).await,
        ["ana ana@mail.example", "bo bo@mail.example"]
    );
    let head = archive.seal().await.unwrap();

    office.erase(ErasureRequest::of("ana")).await.unwrap();

    until("the projection", async || {
        world.journal().await[0] == "ana erased"
    })
    .await;
    for waiting in office.ruler.escalations(Page::first(9)).await.unwrap() {
        let admitted = Ruling::admissible("officer", "fine", Duration::from_secs(3600));
        office
            .ruler
            .decide(waiting.id, admitted, &Actor::human("officer"))
            .await
            .unwrap();
    }
    archived(19).await;
    assert_eq!(office.gate.executions("large-bo").await.unwrap().len(), 1);
    assert!(
        office
            .gate
            .executions("large-ana")
            .await
            .unwrap()
            .is_empty()
    );
    let denials = office.gate.attempts(Page::first(9)).await.unwrap();
    let erased = denials
        .iter()
        .find(|it| it.denial == Denial::Erased)
        .unwrap();
    assert_eq!(erased.business_key.as_deref(), Some("large-ana"));

    let mut everywhere = [dump(&world.pool).await, dump(&office.key_pool).await].concat();
    assert!(
        has(&everywhere, email_of("bo")),
        "the dump has the projection"
    );
    for topic in ["customers", "payout-proposals", "payout-rulings", "payouts"] {
        for record in world.records(topic).await {
            everywhere.extend(
                [
                    record.key().unwrap(),
                    record.headers().as_packed(),
                    record.value().unwrap(),
                ]
                .concat(),
            );
        }
        let source = format!("urn:esp:profile:{topic}");
        let mut export = Vec::new();
        assert!(
            archive
                .export(&source, &mut export, &operator())
                .await
                .unwrap()
                > 0
        );
        let events = apache_avro::Reader::new(&export[..]).unwrap();
        events.for_each(|it| collect_bytes(&it.unwrap(), &mut everywhere));
    }
    assert!(!has(&everywhere, email_of("ana")) && !has(&everywhere, iban_of("ana")));

    // Every ciphertext in all of those places, whoever's it is.
    let (text, keys, mut opened) = (
        String::from_utf8_lossy(&everywhere),
        office.other_keys(),
        std::collections::BTreeSet::new(),
    );
    for (at, _) in text.match_indices("esp1.") {
        let ciphertext = text[at..]
            .split(|it: char| !it.is_ascii_alphanumeric() && !"._-".contains(it))
            .next()
            .unwrap();
        opened.insert(keys.open_as_json(ciphertext).await.unwrap().value());
    }
    let of_bo = [email_of("bo"), iban_of("bo")].map(|it| Some(format!("{it:?}")));
    assert_eq!(opened, [None].into_iter().chain(of_bo).collect());
    assert_eq!(keys.open(&emails[0]).await.unwrap(), Erasable::Erased);

    let verified = archive.verify(&[head]).await.unwrap();
    assert_eq!((verified.findings.len(), verified.erased), (0, 0));
    let ruling = office
        .gate
        .executions("small-ana")
        .await
        .unwrap()
        .remove(0)
        .ruling;
    let story = archive.trace(ruling.id()).run().await.unwrap();
    assert!(
        story.is_complete()
            && story.steps.iter().any(|it| it
                .content
                .as_ref()
                .unwrap()
                .data
                .contains("<personal>"))
    );
    let ends = sqlx::query_scalar::<_, String>(
        "SELECT event_id FROM esp_archive WHERE event_type = 'test.payout.ended' ORDER BY id",
    );
    let mut ends_of_ana = String::new();
    for id in ends.fetch_all(&world.pool).await.unwrap() {
        let story = archive.trace(&id).run().await.unwrap();
        let data = story
            .steps
            .iter()
            .filter(|it| it.event.id() == id)
            .map(|it| &*it.content.as_ref().unwrap().data);
        ends_of_ana.extend(data.filter(|it| it.contains("large-ana")));
    }
    assert!(
        ends_of_ana.to_lowercase().contains(End::Denied.as_str()),
        "{ends_of_ana}"
    );

    let (kafka, history) = (world.stack.kafka(), archive.history(&world.deployment));
    for name in ["from-kafka", "from-the-archive"] {
        sqlx::query("DELETE FROM journal")
            .execute(&world.pool)
            .await
            .unwrap();
        let mailer = office.mailer(name, &keys).build().unwrap();
        let replayed = match name {
            "from-kafka" => mailer.replay(&kafka, Range::all()).rebuild(name).await,
            _ => mailer.replay(&history, Range::all()).rebuild(name).await,
        };
        assert_eq!(replayed.unwrap().counts.dead_letters, 0);
        assert_eq!(world.journal().await, ["ana erased", "bo bo@mail.example"]);
    }
}

fn collect_bytes(value: &apache_avro::types::Value, all: &mut Vec<u8>) {
    use apache_avro::types::Value;
    match value {
        Value::Bytes(bytes) => all.extend(bytes),
        Value::String(text) => all.extend(text.as_bytes()),
        Value::Union(_, inner) => collect_bytes(inner, all),
        Value::Array(items) => items.iter().for_each(|it| collect_bytes(it, all)),
        Value::Record(fields) => fields.iter().for_each(|it| collect_bytes(&it.1, all)),
        _ => {}
    }
}

async fn a_hold_in_the_archive_refuses_the_erasure_of_whoever_it_covers(world: World) {
    let office = Office::open(world).await;
    let (world, archive) = (&office.world, Archive::new(&office.world.outbox));
    let proposal = PayoutProposed(ProposedAction::new(
        payout(&office.keys, "claim", "ana", 5).await,
        "It is owed.",
    ));
    let records = [
        record_of(office.agent.event(proposal)).await,
        office.registration("bo").await,
        office.registration("cy").await,
    ];
    deliver(&archivist(world), records).await;

    // The hold does not name her, but covers an event that her key encrypts.
    for subject in [Some("claim"), None] {
        let hold = archive
            .hold("urn:esp:profile:payout-proposals", subject, &operator())
            .await
            .unwrap();
        assert_eq!(
            office
                .erase(ErasureRequest::of("ana"))
                .await
                .unwrap_err()
                .kind(),
            ErrorKind::Forbidden
        );
        assert_eq!(
            office
                .erase(ErasureRequest::of("other").subject("claim"))
                .await
                .unwrap_err()
                .kind(),
            ErrorKind::Forbidden
        );
        office
            .eraser()
            .preview(&ErasureRequest::of("bo"))
            .await
            .unwrap();
        archive.release(hold, &operator()).await.unwrap();
    }
    archive
        .hold("urn:esp:profile:customers", Some("bo"), &operator())
        .await
        .unwrap();
    assert_eq!(
        office
            .erase(ErasureRequest::of("bo"))
            .await
            .unwrap_err()
            .kind(),
        ErrorKind::Forbidden
    );
    let report = office
        .erase(ErasureRequest::of("ana").subject("claim"))
        .await
        .unwrap();
    assert!(
        report
            .to_string()
            .contains("urn:esp:profile:payout-proposals (1)"),
        "{report}"
    );
}

async fn a_gate_does_not_execute_what_it_cannot_read_whole(world: World) {
    #[derive(esp_core::Data)]
    #[data(name = "test.Address")]
    struct Later {
        street: String,
        floor: u8,
        flat: String,
    }
    let office = Office::open(world).await;
    let later = encrypted(
        &office.keys,
        "ana",
        "post_to",
        Later {
            street: "Quay".into(),
            floor: 2,
            flat: "B".into(),
        },
    )
    .await;
    let post_to = serde_json::from_value(serde_json::json!(later)).unwrap();
    let _running = office.run();
    office
        .propose(Payout {
            post_to,
            ..payout(&office.keys, "claim", "ana", 5).await
        })
        .await;

    until("the dead letter", async || {
        !office.world.letters("payments").await.is_empty()
    })
    .await;
    let refusal = office.world.letters("payments").await.remove(0).refusal;
    assert!(
        refusal.detail().contains("`post_to` has `flat`"),
        "{refusal}"
    );
    assert!(office.gate.executions("claim").await.unwrap().is_empty());
}
