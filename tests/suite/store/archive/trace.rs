//! Why something happened.

use esp_core::{ErrorKind, EventRef};
use esp_outbox::archive::Relation::*;
use esp_outbox::archive::{Relation, Story, Target};

use super::*;

tests![
    a_gates_whole_flow_is_told_in_order_from_any_of_its_events,
    a_story_shows_its_gaps,
    sensitive_fields_are_masked_unless_asked_for,
    an_id_that_two_products_use_needs_its_source,
];

async fn story(archive: &Archive<Db>, record: &Record) -> Story {
    archive.trace(identity(record).id()).run().await.unwrap()
}

/// Each step's links, with the place in the story of the event that they lead to.
fn links(story: &Story) -> Vec<Vec<(Relation, usize)>> {
    let place = |id: &str| {
        story
            .steps
            .iter()
            .position(|it| it.event.id() == id)
            .unwrap()
    };
    let steps = story.steps.iter();
    steps
        .map(|step| {
            step.links
                .iter()
                .map(|it| (it.relation, place(&it.id)))
                .collect()
        })
        .collect()
}

async fn a_gates_whole_flow_is_told_in_order_from_any_of_its_events(world: World) {
    let bank = Bank::open(world).await;
    let world = &bank.world;
    let observation = record_of(world.accounts.event(scored("a", 0.1))).await;
    let proposal = world.support.event(proposed("a", "case", 50));
    let proposal = proposal
        .evidence(identity(&observation))
        .sign()
        .await
        .unwrap();
    let ruling = bank.rule(&proposal, admissible()).await;
    assert_eq!(bank.submit(&ruling).await, None);
    let execution = bank.outcomes().await[0].record().clone();
    let retraction = bank.retract(&proposal).await;
    let unrelated = bank.propose("another", 1).await;

    let flow = [&observation, &proposal, &ruling, &execution, &retraction];
    let archive = keep(world, flow.into_iter().rev().chain([&unrelated])).await;
    for start in flow {
        let story = story(&archive, start).await;
        let told: Vec<_> = story.steps.iter().map(|it| it.event.clone()).collect();
        assert_eq!(
            (told, story.is_complete()),
            (flow.map(identity).into(), true)
        );
        assert_eq!(
            links(&story),
            [
                vec![],
                vec![(RestsOn, 0)],
                vec![(RulesOn, 1)],
                vec![(AdmittedBy, 2), (Executes, 1)],
                vec![(Revises, 1)],
            ]
        );
        let ruled = story.steps[2].content.as_ref().unwrap();
        assert_eq!(ruled.signed_by.as_deref(), Some("risk"));
        assert!(ruled.data.contains("within the limit"), "{}", ruled.data);
    }
}

async fn a_story_shows_its_gaps(world: World) {
    let [erased, lost] = deposits(&world, [("gone", 1), ("b", 1)]).await;
    let score = world.accounts.event(scored("a", 0.5));
    let score = record_of(score.evidence(identity(&erased))).await;
    let caused = record_of(world.accounts.event(scored("a", 0.6))).await;
    let caused = caused.with("ce_causationid", identity(&lost).id());
    let archive = keep(&world, [&erased, &score, &caused]).await;

    let id = identity(&score);
    let short = archive.trace(id.id()).limit(1).run().await.unwrap();
    assert_eq!(
        (short.steps.len(), short.cut_short, short.is_complete()),
        (1, true, false)
    );
    assert!(story(&archive, &score).await.is_complete());
    archive
        .erase_subject(MOVEMENTS, "gone", &operator())
        .await
        .unwrap();
    let told = story(&archive, &score).await;
    assert!(told.steps[0].content.is_none() && !told.is_complete());
    assert_eq!(told.steps[1].links[0].target, Target::Erased);

    let told = story(&archive, &caused).await;
    assert_eq!(
        (told.steps[0].links[0].target, told.is_complete()),
        (Target::Missing, false)
    );
    let [formed] = deposits(&world, [("c", 1)]).await;
    let formed = formed.with(
        "ce_esplineage",
        r#"[{"source": "urn:esp-foreign:t", "id": "1"}]"#,
    );
    keep(&world, [&lost, &formed]).await;
    assert!(story(&archive, &formed).await.is_complete());
    assert_eq!(
        links(&story(&archive, &lost).await),
        [vec![], vec![(CausedBy, 0)]]
    );
}

async fn sensitive_fields_are_masked_unless_asked_for(world: World) {
    let memo = "for the clinic".into();
    let deposit = record_of(world.accounts.event(Deposited {
        memo,
        ..deposited("a", 1)
    }))
    .await;
    let (archive, id) = (keep(&world, [&deposit]).await, identity(&deposit));
    for (trace, memo) in [
        (archive.trace(id.id()), "<sensitive>"),
        (archive.trace(id.id()).show_sensitive(), "for the clinic"),
    ] {
        let content = trace.run().await.unwrap().steps.remove(0).content.unwrap();
        assert_eq!(
            content.data,
            format!(r#"{{"account":"a","cents":1,"memo":"{memo}"}}"#)
        );
    }
}

async fn an_id_that_two_products_use_needs_its_source(world: World) {
    let [deposit, caused] = deposits(&world, [("a", 1), ("a", 2)]).await;
    let score = record_of(world.accounts.event(scored("a", 0.5))).await;
    let caused = caused.with("ce_causationid", "7");
    let archive = keep(
        &world,
        [
            &deposit.with("ce_id", "7"),
            &score.with("ce_id", "7"),
            &caused,
        ],
    )
    .await;

    assert_eq!(
        archive.trace("7").run().await.unwrap_err().kind(),
        ErrorKind::Invalid
    );
    assert_eq!(
        archive.trace("8").run().await.unwrap_err().kind(),
        ErrorKind::NotFound
    );
    let named = archive.trace("7").source(SIGNALS).run().await.unwrap();
    assert_eq!(
        (named.event, named.steps.len()),
        (EventRef::new(SIGNALS, "7"), 1)
    );
    let told = story(&archive, &caused).await;
    assert_eq!(
        (told.steps.len(), told.steps[0].links[0].target),
        (1, Target::Ambiguous)
    );
}
