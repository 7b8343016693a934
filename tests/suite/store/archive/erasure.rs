//! Erasures and legal holds.

use chrono::{TimeDelta, Utc};
use esp_core::ErrorKind;
use esp_outbox::archive::Erasure;
use esp_outbox::{Authorisation, Page};

use super::*;

tests![
    erasing_a_subject_leaves_nothing_of_it_and_the_chain_whole,
    an_erased_event_does_not_come_back,
    erasing_by_age_goes_through_every_batch_and_spares_the_young_and_the_held,
    a_hold_bars_erasure_until_each_is_released,
    to_undo_an_erasure_or_a_hold_off_the_record_is_damage,
    an_act_that_is_unclear_or_unauthorised_changes_nothing,
];

fn counts(erasure: Result<Erasure, esp_core::Error>) -> (u64, u64) {
    erasure.map(|it| (it.erased, it.held)).unwrap()
}

async fn subjects(world: &World) -> Vec<String> {
    let query = "SELECT subject FROM esp_archive_bodies WHERE value IS NOT NULL ORDER BY subject";
    listed(world, query).await
}

async fn erasing_a_subject_leaves_nothing_of_it_and_the_chain_whole(world: World) {
    let [first, other] = deposits(&world, [("ann", 1), ("bob", 1)]).await;
    let revision = revise(&world, &first, Some(2)).await;
    let score = record_of(world.accounts.event(scored("ann", 0.5))).await;
    let archive = keep(&world, [&first, &other, &revision, &score]).await;
    let (before, by) = (archive.seal().await.unwrap(), operator());
    let links = "SELECT count(*) FROM esp_archive_links";
    assert_eq!(world.count(links).await, 1);

    assert_eq!(
        counts(archive.erase_subject(MOVEMENTS, "ann", &by).await),
        (2, 0)
    );
    assert_eq!(
        subjects(&world).await,
        ["ann", "bob"],
        "the other product's stays"
    );
    assert_eq!(
        counts(archive.erase_subject(SIGNALS, "ann", &by).await),
        (1, 0)
    );
    assert_eq!(subjects(&world).await, ["bob"]);
    assert_eq!(world.count(links).await, 0);

    let after = archive.seal().await.unwrap();
    let report = archive.verify(&[before, after]).await.unwrap();
    assert_eq!(
        (after.length(), report.erased, report.findings),
        (6, 3, vec![])
    );
    let acts = "SELECT actor || ' ' || covers FROM esp_archive WHERE kind = 'erasure' ORDER BY id";
    assert_eq!(
        listed(&world, acts).await,
        ["human:on-call 1,3", "human:on-call 4"]
    );
    let done = world.outbox.interventions(Page::first(9)).await.unwrap();
    assert_eq!(
        (&*done[0].operation, &*done[0].target),
        ("archive-erasure", MOVEMENTS)
    );
}

async fn an_erased_event_does_not_come_back(world: World) {
    let [erased, later] = deposits(&world, [("a", 1), ("a", 2)]).await;
    let archive = keep(&world, [&erased]).await;
    counts(archive.erase_subject(MOVEMENTS, "a", &operator()).await);
    deliver(&archivist(&world, "renamed"), [erased, later.clone()]).await;
    let kept = "SELECT event_id FROM esp_archive JOIN esp_archive_bodies ON entry = id";
    assert_eq!(listed(&world, kept).await, [identity(&later).id()]);
}

async fn erasing_by_age_goes_through_every_batch_and_spares_the_young_and_the_held(world: World) {
    let accounts = ["old", "held", "many"].into_iter().cycle().take(3 * 510);
    let old = world.sealed(accounts.map(|it| deposited(it, 1))).await;
    // At one instant, so that only their ids tell where a batch ended.
    let old = old
        .iter()
        .map(|it| it.with("ce_recordedtime", "2020-01-01T00:00:00Z"));
    let young = deposits(&world, [("old", 2)]).await;
    deliver(&archivist(&world, "archive"), old.chain(young)).await;
    let (archive, by) = (Archive::new(&world.outbox), operator());
    let head = archive.seal().await.unwrap();
    archive.hold(MOVEMENTS, Some("held"), &by).await.unwrap();

    assert_eq!(
        counts(archive.erase_subject(MOVEMENTS, "many", &by).await),
        (510, 0)
    );
    let instant = "2020-01-01T00:00:00Z".parse().unwrap();
    assert_eq!(
        counts(archive.erase_before(MOVEMENTS, instant, &by).await),
        (0, 0)
    );
    let cutoff = instant + TimeDelta::microseconds(1);
    assert_eq!(
        counts(archive.erase_before(MOVEMENTS, cutoff, &by).await),
        (510, 510)
    );
    assert_eq!(subjects(&world).await[509..], ["held", "old"]);
    let report = archive.verify(&[head]).await.unwrap();
    assert_eq!((report.erased, report.findings), (1020, vec![]));
}

async fn a_hold_bars_erasure_until_each_is_released(world: World) {
    let [other, later] = deposits(&world, [("b", 1), ("a", 1)]).await;
    let (archive, by) = (keep(&world, [&other]).await, operator());
    let of_a = archive.hold(MOVEMENTS, Some("a"), &by).await.unwrap();
    let of_all = archive.hold(MOVEMENTS, None, &by).await.unwrap();
    keep(&world, [&later]).await;
    let erase = async |subject| archive.erase_subject(MOVEMENTS, subject, &by).await;
    let holds = async || {
        let holds = archive.holds(Page::first(9)).await.unwrap();
        Vec::from_iter(holds.into_iter().map(|it| (it.id, it.subject)))
    };
    assert_eq!(holds().await, [(of_a, Some("a".into())), (of_all, None)]);
    assert_eq!(erase("b").await.unwrap_err().kind(), ErrorKind::Forbidden);
    assert_eq!(
        counts(archive.erase_before(MOVEMENTS, Utc::now(), &by).await),
        (0, 2)
    );

    archive.release(of_all, &by).await.unwrap();
    assert_eq!(counts(erase("b").await), (1, 0));
    assert_eq!(erase("a").await.unwrap_err().kind(), ErrorKind::Forbidden);
    archive.release(of_a, &by).await.unwrap();
    assert_eq!(counts(erase("a").await), (1, 0));

    let again = archive.release(of_a, &by).await;
    assert_eq!(
        (again.unwrap_err().kind(), holds().await),
        (ErrorKind::NotFound, vec![])
    );
    assert_eq!(
        world.count("SELECT count(*) FROM esp_archive_bodies").await,
        0
    );
    assert_eq!(damage(&archive, &[archive.seal().await.unwrap()]).await, []);
}

async fn to_undo_an_erasure_or_a_hold_off_the_record_is_damage(world: World) {
    let records = deposits(&world, [("a", 1), ("b", 1)]).await;
    let (archive, by) = (keep(&world, &records).await, operator());
    tamper(
        &world,
        "CREATE TABLE saved AS SELECT * FROM esp_archive_bodies WHERE entry = 1",
    )
    .await;
    counts(archive.erase_subject(MOVEMENTS, "a", &by).await);
    archive.hold(MOVEMENTS, Some("b"), &by).await.unwrap();
    archive.seal().await.unwrap();

    tamper(&world, "INSERT INTO esp_archive_bodies SELECT * FROM saved").await;
    assert_eq!(damage(&archive, &[]).await, [(Damage::BodyRestored, 1)]);
    tamper(
        &world,
        "UPDATE esp_archive SET erased_by = NULL WHERE id = 1",
    )
    .await;
    tamper(
        &world,
        "UPDATE esp_archive SET erased_by = 3 WHERE kind = 'hold'",
    )
    .await;
    assert_eq!(
        damage(&archive, &[]).await,
        [(Damage::BodyRestored, 1), (Damage::BodyRemoved, 4)]
    );
}

async fn an_act_that_is_unclear_or_unauthorised_changes_nothing(world: World) {
    use ErrorKind::{Invalid, NotFound};
    let archive = keep(&world, &deposits(&world, [("a", 1)]).await).await;
    let (by, blank) = (operator(), Authorisation::new(Actor::human("on-call"), " "));
    let (misspelt, tomorrow) = ("urn:esp:accounts:movement", Utc::now() + TimeDelta::days(1));
    for (error, kind) in [
        (
            archive.erase_subject(MOVEMENTS, "a", &blank).await.err(),
            Invalid,
        ),
        (
            archive.erase_subject(MOVEMENTS, "", &by).await.err(),
            Invalid,
        ),
        (
            archive.erase_subject("movements", "a", &by).await.err(),
            Invalid,
        ),
        (
            archive.erase_subject(misspelt, "a", &by).await.err(),
            NotFound,
        ),
        (
            archive.erase_before(MOVEMENTS, tomorrow, &by).await.err(),
            Invalid,
        ),
        (archive.hold(MOVEMENTS, None, &blank).await.err(), Invalid),
        (archive.hold(misspelt, None, &by).await.err(), NotFound),
        (archive.release(1, &by).await.err(), NotFound),
        (
            archive.export(MOVEMENTS, Vec::new(), &blank).await.err(),
            Invalid,
        ),
    ] {
        assert_eq!(error.as_ref().map(|it| it.kind()), Some(kind), "{error:?}");
    }
    assert_eq!(archive.verify(&[]).await.unwrap().entries, 1);
    assert_eq!(subjects(&world).await, ["a"]);
    assert_eq!(
        world.outbox.interventions(Page::first(9)).await.unwrap(),
        []
    );
}
