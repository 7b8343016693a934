//! The key store, and what a consumer does when it fails.

use esp_core::{ErrorKind, MasterKey};
use esp_outbox::Page;
use esp_outbox::personal::{KeyStore, KeyWas};
use futures_util::future::join_all;

use super::*;
use crate::log::deliver;
use crate::wait::until;

tests![
    writers_that_race_for_a_new_person_share_one_key,
    a_tombstone_stops_a_late_write_also_for_a_person_who_had_no_key,
    a_cached_key_outlives_an_erasure_only_for_its_age,
    a_hold_refuses_the_erasure_until_it_is_released,
    a_master_key_is_rotated_with_no_change_to_a_ciphertext,
    a_key_that_is_moved_to_another_person_does_not_unwrap,
    a_key_store_that_is_down_pauses_even_while_other_events_succeed,
    a_key_store_that_hangs_past_the_handlers_deadline_is_a_pause,
    a_key_that_is_missing_with_no_tombstone_is_a_dead_letter,
    a_key_store_refuses_a_services_database,
    a_handler_of_erasures_that_fails_is_shown_and_tried_again,
];

async fn writers_that_race_for_a_new_person_share_one_key(world: World) {
    let office = Office::open(world).await;
    let writers = (0..6).map(async |_| registered(&office.other_keys(), "ana").await);
    for event in join_all(writers).await {
        assert_eq!(
            office.keys.open(&event.email).await.unwrap(),
            Erasable::Value(email_of("ana"))
        );
    }
    assert_eq!(
        office.store.not_wrapped_by("", "", 10).await.unwrap().len(),
        1
    );
}

async fn a_tombstone_stops_a_late_write_also_for_a_person_who_had_no_key(world: World) {
    let office = Office::open(world).await;
    registered(&office.keys, "ana").await;
    let key = office.store.of_person("ana").await.unwrap().unwrap();
    let misspelt = office.erase(ErasureRequest::of("anna").only_if_known());
    assert_eq!(misspelt.await.unwrap_err().kind(), ErrorKind::NotFound);
    registered(&office.keys, "anna").await;
    for (person, was) in [
        ("ana", KeyWas::Present),
        ("bo", KeyWas::Absent),
        ("ana", KeyWas::Erased),
        ("bo", KeyWas::Absent),
    ] {
        assert_eq!(
            office
                .erase(ErasureRequest::of(person))
                .await
                .unwrap()
                .key_was,
            Some(was)
        );
        assert_eq!(
            office
                .other_keys()
                .encrypt(person, "email", &1)
                .await
                .unwrap(),
            Erasable::Erased
        );
    }

    office.store.rewrap(&key).await.unwrap();
    let after = office.store.add(&key).await.unwrap();
    assert_eq!((after.id(), after.wrapped()), (key.id(), None));
    assert!(!has(&dump(&office.key_pool).await, key.wrapped().unwrap()));
    let log = office.store.erasures(0, 10).await.unwrap();
    assert_eq!(
        Vec::from_iter(log.iter().map(|it| &it.person)),
        ["ana", "bo"]
    );
}

async fn a_cached_key_outlives_an_erasure_only_for_its_age(world: World) {
    let office = Office::open(world).await;
    let email = registered(&office.keys, "ana").await.email;
    let [patient, hasty] =
        [3_600_000, 200].map(|millis| office.other_keys().cache(10, Duration::from_millis(millis)));
    for keys in [&patient, &hasty] {
        assert!(keys.open(&email).await.unwrap().value().is_some());
    }
    office.erase(ErasureRequest::of("ana")).await.unwrap();

    assert_eq!(
        office.keys.open(&email).await.unwrap(),
        Erasable::Erased,
        "the eraser's own cache is cleared"
    );
    assert!(patient.open(&email).await.unwrap().value().is_some());
    until("the age, which use does not renew", async || {
        hasty.open(&email).await.unwrap() == Erasable::Erased
    })
    .await;
}

async fn a_hold_refuses_the_erasure_until_it_is_released(world: World) {
    let office = Office::open(world).await;
    let email = registered(&office.keys, "ana").await.email;
    let hold = office.store.hold("ana", &operator()).await.unwrap();
    let tombstone = office.store.of_person("ana").await.unwrap().unwrap();
    for refused in [
        office.erase(ErasureRequest::of("ana")).await.unwrap_err(),
        office
            .eraser()
            .preview(&ErasureRequest::of("ana"))
            .await
            .unwrap_err(),
        office
            .store
            .erase(&tombstone, "", &operator())
            .await
            .unwrap_err(),
    ] {
        assert_eq!(refused.kind(), ErrorKind::Forbidden, "{refused}");
    }
    assert!(
        office
            .other_keys()
            .open(&email)
            .await
            .unwrap()
            .value()
            .is_some()
    );
    assert_eq!(
        office
            .world
            .count("SELECT count(*) FROM esp_erasures")
            .await,
        0
    );

    office.store.release(hold, &operator()).await.unwrap();
    assert_eq!(office.store.holds(Page::first(9)).await.unwrap(), []);
    office
        .eraser()
        .preview(&ErasureRequest::of("ana"))
        .await
        .unwrap();
    assert!(
        office
            .other_keys()
            .open(&email)
            .await
            .unwrap()
            .value()
            .is_some()
    );
    office.erase(ErasureRequest::of("ana")).await.unwrap();
    assert_eq!(
        office.other_keys().open(&email).await.unwrap(),
        Erasable::Erased
    );
}

async fn a_master_key_is_rotated_with_no_change_to_a_ciphertext(world: World) {
    let office = Office::open(world).await;
    let [ana, bo] = [
        registered(&office.keys, "ana").await.email,
        registered(&office.keys, "bo").await.email,
    ];
    office.erase(ErasureRequest::of("bo")).await.unwrap();
    let [old, new] = [MASTER, &"7".repeat(64)].map(|hex| LocalMasterKey::from_hex(hex).unwrap());
    let (old_id, only_new) = (old.id().to_owned(), Keys::new(office.store.clone(), new));

    let too_early = only_new.open(&ana).await.unwrap_err();
    assert!(
        too_early.is_retryable() && format!("{too_early:#}").contains(&old_id),
        "{too_early:#}"
    );
    let both = only_new.clone().also_unwrap_with(old);
    assert_eq!(
        [both.rewrap().await.unwrap(), both.rewrap().await.unwrap()],
        [1, 0]
    );
    assert_eq!(
        only_new.open(&ana).await.unwrap(),
        Erasable::Value(email_of("ana"))
    );
    assert_eq!(only_new.open(&bo).await.unwrap(), Erasable::Erased);
    assert!(
        office.other_keys().open(&ana).await.is_err(),
        "the old master key opens nothing"
    );
}

async fn a_key_that_is_moved_to_another_person_does_not_unwrap(world: World) {
    let office = Office::open(world).await;
    registered(&office.keys, "ana").await;
    office
        .on_key_store("UPDATE esp_keys SET person = 'bo'")
        .await;
    let refused = office
        .other_keys()
        .encrypt("bo", "email", &1)
        .await
        .unwrap_err();
    assert_eq!(refused.kind(), ErrorKind::Invalid, "{refused:#}");
}

async fn a_key_store_that_is_down_pauses_even_while_other_events_succeed(world: World) {
    let office = Office::open(world).await;
    let (world, keys) = (
        &office.world,
        office.other_keys().cache(10, Duration::from_secs(3600)),
    );
    let cold = office.registration("ana").await;
    keys.open(&registered(&office.keys, "bo").await.email)
        .await
        .unwrap()
        .value()
        .unwrap();
    office
        .on_key_store("ALTER TABLE esp_keys RENAME TO away")
        .await;

    let mailer = office.mailer("mailer", &keys).build().unwrap();
    let _running = world.consume(&mailer);
    world.send([cold]).await;
    for count in 1..=6 {
        world.send([office.registration("bo").await]).await;
        world.journal_reaches(count).await;
    }
    until("the pause", async || {
        !world.outbox.status().await.unwrap().paused.is_empty()
    })
    .await;
    assert_eq!(world.reasons("mailer").await, []);

    office
        .on_key_store("ALTER TABLE away RENAME TO esp_keys")
        .await;
    assert_eq!(world.journal_reaches(7).await[0], "ana ana@mail.example");
    assert_eq!(world.reasons("mailer").await, []);
}

async fn a_key_store_that_hangs_past_the_handlers_deadline_is_a_pause(world: World) {
    let office = Office::open(world).await;
    let (world, record) = (&office.world, office.registration("ana").await);
    let every_connection = join_all(
        (0..office.key_pool.options().get_max_connections()).map(|_| office.key_pool.acquire()),
    )
    .await;
    let mailer = office
        .mailer("mailer", &office.other_keys())
        .retries(1, SOON)
        .handler_deadline(Duration::from_millis(500));
    let mailer = mailer.build().unwrap();
    let watching = async {
        let is_paused = async || {
            world
                .outbox
                .status()
                .await
                .unwrap()
                .paused
                .iter()
                .any(|it| it.detail.contains("did not come"))
        };
        until("the pause", async || {
            !world.reasons("mailer").await.is_empty() || is_paused().await
        })
        .await;
        drop(every_connection);
    };
    tokio::join!(deliver(&mailer, [record]), watching);
    assert_eq!(world.journal().await, ["ana ana@mail.example"]);
}

async fn a_key_that_is_missing_with_no_tombstone_is_a_dead_letter(world: World) {
    let office = Office::open(world).await;
    let records = [
        office.registration("ana").await,
        office.registration("bo").await,
    ];
    office
        .on_key_store("DELETE FROM esp_keys WHERE person = 'ana'")
        .await;
    deliver(
        &office
            .mailer("mailer", &office.other_keys())
            .build()
            .unwrap(),
        records,
    )
    .await;

    assert_eq!(office.world.journal().await, ["bo bo@mail.example"]);
    let [letter] = &office.world.letters("mailer").await[..] else {
        panic!("not one dead letter")
    };
    assert!(
        letter.refusal.detail().contains("nor its tombstone"),
        "{}",
        letter.refusal
    );
}

async fn a_key_store_refuses_a_services_database(world: World) {
    let refused = KeyDatabase::create(world.pool.clone()).await.unwrap_err();
    assert!(refused.to_string().contains("one of its own"), "{refused}");
    let (empty, _place) = backend::empty_database().await;
    assert!(
        KeyDatabase::open(empty)
            .await
            .unwrap_err()
            .to_string()
            .contains("key-store create")
    );
}

async fn a_handler_of_erasures_that_fails_is_shown_and_tried_again(world: World) {
    let office = Office::open(world).await;
    let world = &office.world;
    let mailer = office
        .mailer("mailer", &office.other_keys())
        .handler_deadline(Duration::from_secs(2))
        .max_events_per_transaction(1)
        .build()
        .unwrap();
    deliver(&mailer, [office.registration("ana").await]).await;
    sqlx::query("ALTER TABLE journal RENAME TO away")
        .execute(&world.pool)
        .await
        .unwrap();
    office.erase(ErasureRequest::of("ana")).await.unwrap();

    let _running = world.idle(&mailer);
    let paused = async || world.outbox.status().await.unwrap().paused;
    until("the failure", async || {
        paused()
            .await
            .iter()
            .any(|it| it.detail.contains("applying erasures"))
    })
    .await;
    until("its health", async || {
        mailer
            .health()
            .to_string()
            .contains("cannot apply erasures")
    })
    .await;
    sqlx::query("ALTER TABLE away RENAME TO journal")
        .execute(&world.pool)
        .await
        .unwrap();
    until("the first pass", async || {
        world.journal().await == ["ana erased"] && paused().await.is_empty()
    })
    .await;

    // As a replica would that still had the key.
    note(&mut world.pool.acquire().await.unwrap(), "ana late")
        .await
        .unwrap();
    until("the final pass", async || {
        world.journal().await == ["ana erased"; 2]
    })
    .await;
}
