//! Where a copy is accepted, and what it counts as.

use chrono::{TimeDelta, Utc};
use esp_core::transport::Receive;
use esp_core::{Actor, ErrorKind};
use esp_outbox::{HandlerError, OnGap, Projection};

use super::sites::*;
use super::transfers::*;
use crate::contracts::*;
use crate::log::{deliver, record_of};
use crate::postgres::store::gate::bank::identity;
use crate::records::RecordExt;
use crate::wait::until;

tests![
    a_copy_keeps_its_identity_origin_and_signature_on_a_cluster_that_has_only_the_replica,
    a_copy_is_accepted_only_where_its_topic_is_listed_for_its_product,
    an_event_is_handled_once_among_its_original_and_the_copiers_duplicates,
    a_copy_from_an_origin_that_is_not_accepted_is_refused,
    a_replica_that_lags_cannot_undo_a_newer_state_in_sequence,
    a_copy_that_comes_after_the_inbox_has_forgotten_its_original_is_a_dead_letter,
];

async fn a_copy_keeps_its_identity_origin_and_signature_on_a_cluster_that_has_only_the_replica(
    sites: Sites,
) {
    let mut mirror = sites.mirror::<Transfers>().await;
    let owner = Owner::new(&sites, &sites.remote).await;
    let original = owner.transfer("a", 500).await;
    let altered = original.with("ce_esporigin", "prod-us");
    sites.copy(&mut mirror, [&altered, &original]).await;

    let describe = async |event: &Envelope<Transferred>, mut cx: Projection<'_, Db>| {
        let (about, topic) = (event.metadata(), event.record().topic());
        let signer = about.signed_by().map(|key| key.principal());
        let found = (about.identity(), about.origin(), signer, topic);
        note(cx.db(), &format!("{} {found:?}", event.data().cents)).await?;
        Ok::<_, HandlerError>(())
    };
    let deployment =
        (sites.federated::<Transfers>(&mirror)).rename_topic("transfers", &mirror.replica);
    let consumer = sites.consumer("c", &deployment).project(describe);
    let consumer = consumer.build().unwrap();
    assert_eq!(consumer.topics(), [&*mirror.replica]);
    let _running = sites.home.consume(&consumer);
    ended(&consumer, 2).await;

    let (origin, signer) = (Some("prod-eu"), Some("ledger"));
    let kept = (identity(&original), origin, signer, &mirror.replica);
    assert_eq!(sites.home.journal().await, [format!("500 {kept:?}")]);
    assert_eq!(sites.home.reasons("c").await, [Reason::BadSignature]);
}

async fn a_copy_is_accepted_only_where_its_topic_is_listed_for_its_product(sites: Sites) {
    let (home, mut mirror) = (&sites.home, sites.mirror::<Transfers>().await);
    home.create_topic("transfers").await;
    let owner = Owner::new(&sites, &sites.remote).await;
    (sites.copy(&mut mirror, [&owner.transfer("a", 500).await])).await;
    let reader = |name, deployment| {
        let consumer = sites.consumer(name, &deployment).project(journal_transfer);
        consumer.project(journal_deposit).build()
    };

    let unlisted = reader("unlisted", home.deployment.clone()).unwrap();
    assert!(!unlisted.topics().contains(&mirror.replica));
    let copies = home.stack.records(&mirror.replica).await.unwrap();
    deliver(&unlisted, copies.into_iter().map(|(_, record)| record)).await;
    assert_eq!(home.reasons("unlisted").await, [Reason::WrongTopic]);

    let mistaken = reader("c", sites.federated::<Movements>(&mirror)).unwrap();
    let running = home.consume(&mistaken);
    ended(&mistaken, 1).await;
    running.stop().await;
    let [letter] = home.letters("c").await.try_into().unwrap();
    assert_eq!(letter.refusal.reason(), Reason::WrongTopic);
    assert_eq!(home.journal().await, [""; 0]);

    let listed = sites.federated::<Transfers>(&mirror);
    let twice = listed.clone().replica("movements", &mirror.replica);
    assert_eq!(reader("c", twice).unwrap_err().kind(), ErrorKind::Config);

    let _running = home.idle(&reader("c", listed).unwrap());
    let (name, by) = (home.name("c"), operator());
    (home.outbox.redrive_dead_letter(&name, letter.id, &by).await).unwrap();
    assert_eq!(home.journal_reaches(1).await, ["a 500+1"]);
}

async fn an_event_is_handled_once_among_its_original_and_the_copiers_duplicates(sites: Sites) {
    let (home, mut mirror) = (&sites.home, sites.mirror::<Transfers>().await);
    home.create_topic("transfers").await;
    let owner = Owner::new(&sites, &sites.remote).await;
    let mut originals = Vec::new();
    for (account, cents) in [("a", 10), ("d", 10), ("a", 20), ("d", 20), ("a", 30)] {
        originals.push(owner.transfer(account, cents).await);
    }
    let once = ["a 10+1", "a 20+1", "a 30+1", "d 10+1", "d 20+1"];
    let consumer = sites.consumer("c", &sites.federated::<Transfers>(&mirror));
    let consumer = consumer.project(journal_transfer).build().unwrap();

    // The consumer moves home with its database, having read the first two at their source.
    let remote = sites.consumer("c", &sites.remote).project(journal_transfer);
    let remote = remote.build().unwrap();
    sites.copy(&mut mirror, &originals[..2]).await;
    let running = sites.consume_remotely(&remote);
    ended(&remote, 2).await;
    running.stop().await;

    let _running = home.consume(&consumer);
    sites.copy(&mut mirror, &originals[2..]).await;
    mirror.restart().await;
    let counts = ended(&consumer, 10).await;
    assert_eq!((counts.handled, counts.duplicates), (3, 7));

    // The owner moves too, and sends them again to the product's own topic.
    home.send(originals).await;
    assert_eq!(ended(&consumer, 15).await.duplicates, 12);
    assert_eq!(home.journal().await, once);
}

async fn a_copy_from_an_origin_that_is_not_accepted_is_refused(sites: Sites) {
    let (home, mut mirror) = (&sites.home, sites.mirror::<Transfers>().await);
    home.create_topic("transfers").await;
    let origins = [
        sites.remote.clone().origin("staging"),
        home.deployment.clone(),
        sites.remote.clone(),
    ];
    let mut records = Vec::new();
    for (deployment, cents) in origins.iter().zip([10, 20, 30]) {
        let owner = Owner::new(&sites, deployment).await;
        records.push(owner.transfer("a", cents).await);
    }
    sites.copy(&mut mirror, &records).await;

    let consumer = sites.consumer("c", &sites.federated::<Transfers>(&mirror));
    let consumer = consumer.accept_origin("prod-eu").project(journal_transfer);
    let consumer = consumer.build().unwrap();
    let _running = home.consume(&consumer);
    ended(&consumer, 3).await;

    assert_eq!(home.journal().await, ["a 30+1"]);
    assert_eq!(home.reasons("c").await, [Reason::WrongOrigin; 2]);
}

async fn a_replica_that_lags_cannot_undo_a_newer_state_in_sequence(sites: Sites) {
    let (home, mut mirror) = (&sites.home, sites.mirror::<Transfers>().await);
    home.create_topic("transfers").await;
    let before = Owner::new(&sites, &sites.remote).await;
    let after = Owner::new(&sites, &home.deployment).await;
    let first = record_of(before.draft("a", 10).sequence(1)).await;
    let second = record_of(before.draft("a", 20).sequence(2)).await;
    let third = record_of(after.draft("a", 30).sequence(3)).await;
    let deployment = sites.federated::<Transfers>(&mirror);
    let reader = |name, on_gap| {
        let journal = async move |event: &Envelope<Transferred>, mut cx: Projection<'_, Db>| {
            note(cx.db(), &format!("{name} {}", event.data().cents)).await?;
            Ok::<_, HandlerError>(())
        };
        let consumer = sites.consumer(name, &deployment).project(journal);
        consumer.in_sequence::<Transfers>(on_gap).build().unwrap()
    };
    let readers = [reader("hold", OnGap::Hold), reader("report", OnGap::Report)];
    let _running = readers.each_ref().map(|it| home.consume(it));
    let all_ended = async |records| {
        for reader in &readers {
            ended(reader, records).await;
        }
    };

    // The owner moves home while its second event is still to be copied.
    sites.copy(&mut mirror, [&first]).await;
    all_ended(1).await;
    home.send([third]).await;
    all_ended(2).await;
    sites.copy(&mut mirror, [&second]).await;
    home.journal_reaches(5).await;
    // Duplicates are not judged by their numbers.
    mirror.restart().await;
    until("the duplicates", async || {
        readers[0].counts().duplicates == 2 && readers[1].counts().duplicates >= 1
    })
    .await;
    ended(&readers[1], 5).await;

    assert_eq!(
        home.journal().await,
        ["hold 10", "hold 20", "hold 30", "report 10", "report 30"]
    );
    assert_eq!(home.reasons("hold").await, []);
}

async fn a_copy_that_comes_after_the_inbox_has_forgotten_its_original_is_a_dead_letter(
    sites: Sites,
) {
    let (home, mut mirror) = (&sites.home, sites.mirror::<Movements>().await);
    let owner = sites.producer::<Accounts, Deposited>(&sites.remote, Actor::service("ledger"));
    // The product keeps events for 30 days, so the inbox remembers them for 44.
    let long_ago = (Utc::now() - TimeDelta::days(45)).to_rfc3339();
    let original = record_of(owner.await.event(deposited("a", 10))).await;
    let original = original.with("ce_recordedtime", &long_ago);
    let consumer = sites.consumer("c", &sites.federated::<Movements>(&mirror));
    let consumer = consumer.project(journal_deposit).build().unwrap();
    deliver(&consumer, [original.clone()]).await;
    let age = sqlx::query("UPDATE esp_inbox SET handled_at = now() - interval '45 days'");
    age.execute(&home.pool).await.unwrap();

    let _running = home.consume(&consumer);
    let marks = "SELECT count(*) FROM esp_inbox";
    until("the purge", async || home.count(marks).await == 0).await;
    sites.copy(&mut mirror, [&original]).await;
    ended(&consumer, 2).await;

    assert_eq!(home.reasons("c").await, [Reason::TooOld]);
    assert_eq!(home.journal().await, ["a 10"]);
}
