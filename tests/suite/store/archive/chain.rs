//! Sealing, and what verification finds.

use std::pin::pin;

use chrono::{DateTime, Utc};
use esp_outbox::archive::Damage::*;
use futures_util::StreamExt;
use sha2::{Digest, Sha256};

use super::*;

tests![
    a_sealer_gives_each_new_head_and_old_heads_stay_good,
    sealers_that_race_make_one_chain_of_more_than_a_batch,
    a_change_to_any_part_of_an_entry_is_found,
    a_removed_entry_is_found_and_so_are_two_that_changed_places,
    a_cut_or_rewritten_chain_is_found_only_by_an_exported_head,
    a_body_or_a_link_with_no_entry_is_found,
    a_time_that_cannot_be_read_is_a_finding_and_the_rest_is_verified,
    the_digests_are_as_documented,
];

/// Entries 1 to `count`, sealed.
async fn sealed(world: &World, count: i64) -> (Archive<Db>, Head) {
    let records = world.sealed((0..count).map(|n| deposited("a", n))).await;
    let archive = keep(world, &records).await;
    let head = archive.seal().await.unwrap();
    assert_eq!(damage(&archive, &[head]).await, []);
    (archive, head)
}

/// Deletes entries together with their bodies.
async fn remove(world: &World, ids: &str) {
    tamper(world, &format!("DELETE FROM esp_archive WHERE id {ids}")).await;
    tamper(
        world,
        &format!("DELETE FROM esp_archive_bodies WHERE entry {ids}"),
    )
    .await;
}

async fn a_sealer_gives_each_new_head_and_old_heads_stay_good(world: World) {
    let archive = Archive::new(&world.outbox);
    let mut sealer = pin!(archive.sealer(SOON));
    let mut heads = vec![sealer.next().await.unwrap().unwrap()];
    for record in deposits(&world, [("a", 1), ("b", 1)]).await {
        keep(&world, [&record]).await;
        assert_eq!(archive.verify(&heads).await.unwrap().unsealed, 1);
        let head = sealer.next().await.unwrap().unwrap();
        heads.push(head.to_string().parse().unwrap());
    }
    assert_eq!(Vec::from_iter(heads.iter().map(Head::length)), [0, 1, 2]);
    let report = archive.verify(&heads).await.unwrap();
    assert_eq!(
        (report.head, report.unsealed, report.findings),
        (heads[2], 0, vec![])
    );
}

async fn sealers_that_race_make_one_chain_of_more_than_a_batch(world: World) {
    let events = (0..1100).map(|n| deposited(&format!("{}", n % 7), n));
    deliver(&archivist(&world, "archive"), world.sealed(events).await).await;
    let archive = Archive::new(&world.outbox);
    let heads = tokio::try_join!(archive.seal(), archive.seal(), archive.seal()).unwrap();
    assert_eq!(
        (heads.0.length(), heads.1, heads.2),
        (1100, heads.0, heads.0)
    );
    let report = archive.verify(&[heads.0]).await.unwrap();
    assert_eq!((report.entries, report.findings), (1100, vec![]));

    // The first row of a page of the walk.
    tamper(&world, "DELETE FROM esp_archive WHERE chain_position = 501").await;
    let findings = archive.verify(&[heads.0]).await.unwrap().findings;
    assert_eq!(
        Vec::from_iter(findings.iter().map(|it| (it.damage, it.position))),
        [(BodyOrphaned, None), (EntryRemoved, Some(501))]
    );
}

async fn a_change_to_any_part_of_an_entry_is_found(world: World) {
    let changes = [
        (
            "UPDATE esp_archive_schemas SET definition = '\"long\"' WHERE 1 = ",
            SchemaAltered,
        ),
        (
            "UPDATE esp_archive SET verification = 'verified' WHERE id = ",
            EntryAltered,
        ),
        (
            "UPDATE esp_archive SET recorded_at = NULL WHERE id = ",
            EntryAltered,
        ),
        (
            "UPDATE esp_archive SET kind = 'hold' WHERE id = ",
            EntryAltered,
        ),
        (
            "UPDATE esp_archive_bodies SET value = key WHERE entry = ",
            BodyAltered,
        ),
        (
            "UPDATE esp_archive_bodies SET headers = key WHERE entry = ",
            BodyAltered,
        ),
        (
            "UPDATE esp_archive_bodies SET subject = 'b' WHERE entry = ",
            BodyAltered,
        ),
        (
            "INSERT INTO esp_archive_links (relation, source, event_id, entry) SELECT 'revises', 's', 'e', ",
            BodyAltered,
        ),
        ("DELETE FROM esp_archive_bodies WHERE entry = ", BodyRemoved),
        (
            "UPDATE esp_archive SET erased_by = 1 WHERE id = ",
            BodyRemoved,
        ),
    ];
    let (archive, head) = sealed(&world, 11).await;
    let mut expected = Vec::new();
    for ((statement, found), entry) in changes.into_iter().zip(1..) {
        tamper(&world, &format!("{statement}{entry}")).await;
        expected.push((found, entry));
        assert_eq!(damage(&archive, &[head]).await, expected, "{statement}");
    }
}

async fn a_removed_entry_is_found_and_so_are_two_that_changed_places(world: World) {
    let (archive, _) = sealed(&world, 6).await;
    remove(&world, "IN (1, 3)").await;
    assert_eq!(
        damage(&archive, &[]).await,
        [(EntryRemoved, 1), (EntryRemoved, 3)]
    );

    let swap = "UPDATE esp_archive SET chain_position = -chain_position WHERE id > 4;
        UPDATE esp_archive SET chain_position = 11 + chain_position WHERE id > 4";
    tamper(&world, swap).await;
    assert_eq!(
        damage(&archive, &[]).await[2..],
        [(ChainBroken, 5), (ChainBroken, 6)]
    );
}

async fn a_cut_or_rewritten_chain_is_found_only_by_an_exported_head(world: World) {
    let (archive, head) = sealed(&world, 3).await;
    remove(&world, "> 1").await;
    assert_eq!(damage(&archive, &[]).await, []);
    assert_eq!(damage(&archive, &[head]).await, [(TailRemoved, 2)]);

    let (archive, _) = sealed(&world, 3).await;
    assert_eq!(damage(&archive, &[head]).await, [(ChainRewritten, 3)]);
}

async fn a_body_or_a_link_with_no_entry_is_found(world: World) {
    let (archive, head) = sealed(&world, 1).await;
    let plant = "INSERT INTO esp_archive_bodies (entry, salt) SELECT -1, salt FROM esp_archive_bodies;
        INSERT INTO esp_archive_links VALUES (-1, 'revises', 's', 'e'), (9, 'revises', 's', 'e'), (9, 'rests-on', 's', 'e');
        INSERT INTO esp_archive_bodies (entry, salt) SELECT 7, salt FROM esp_archive_bodies WHERE entry = 1";
    tamper(&world, plant).await;
    let findings = archive.verify(&[head]).await.unwrap().findings;
    assert_eq!(
        Vec::from_iter(findings.iter().map(|it| (it.damage, it.entry))),
        [-1, 7, 9].map(|id| (BodyOrphaned, Some(id)))
    );
}

async fn a_time_that_cannot_be_read_is_a_finding_and_the_rest_is_verified(world: World) {
    let (archive, head) = sealed(&world, 5).await;
    let [never, ever, far] = match <Db as sqlx::Database>::NAME {
        "SQLite" => [
            "9223372036854775807",
            "-9223372036854775807",
            "9000000000000000000",
        ],
        _ => ["'infinity'", "'-infinity'", "'290000-01-01'"],
    };
    let changes = format!(
        "UPDATE esp_archive SET recorded_at = {never} WHERE id = 1;
        UPDATE esp_archive SET archived_at = {far} WHERE id = 2;
        UPDATE esp_archive_bodies SET occurred_at = {ever} WHERE entry = 3;
        DELETE FROM esp_archive_bodies WHERE entry = 5"
    );
    tamper(&world, &changes).await;
    assert_eq!(
        damage(&archive, &[head]).await,
        [
            (EntryAltered, 1),
            (EntryAltered, 2),
            (BodyAltered, 3),
            (BodyRemoved, 5)
        ]
    );
    let report = archive.verify(&[]).await.unwrap();
    assert!(report.findings.iter().all(|it| it.event.is_some()));
}

/// Auditors keep heads for years, so no release may work them out in another way.
async fn the_digests_are_as_documented(world: World) {
    let [record] = deposits(&world, [("a", 1)]).await;
    let head = keep(&world, [&record]).await.seal().await.unwrap();
    let query = "SELECT salt, definition FROM esp_archive_bodies, esp_archive_schemas";
    let (salt, schema): (Vec<u8>, String) =
        sqlx::query_as(query).fetch_one(&world.pool).await.unwrap();
    let archived_at = world.count(match <Db as sqlx::Database>::NAME {
        "SQLite" => "SELECT archived_at FROM esp_archive",
        _ => "SELECT (extract(epoch FROM archived_at) * 1000000)::bigint FROM esp_archive",
    });
    let archived_at = archived_at.await;

    let text = |text: &str| Some(text.as_bytes().to_vec());
    let number = |number: i64| Some(number.to_be_bytes().to_vec());
    let header = |name| record.header(name).unwrap();
    let time = |name| {
        number(
            header(name)
                .parse::<DateTime<Utc>>()
                .unwrap()
                .timestamp_micros(),
        )
    };
    let digest = |prefix: &str, parts: &[&[Option<Vec<u8>>]]| {
        let mut digest = Sha256::new_with_prefix(prefix);
        for part in parts.concat() {
            digest.update(
                part.as_ref()
                    .map_or(u64::MAX, |it| it.len() as u64)
                    .to_be_bytes(),
            );
            digest.update(part.unwrap_or_default());
        }
        digest.finalize().to_vec()
    };
    let bytes = [
        record.key(),
        Some(record.headers().as_packed()),
        record.value(),
    ];
    let body = digest(
        "esp archive body 1",
        &[
            &[Some(salt), text("a"), None, time("ce_time"), None, None],
            &bytes.map(|it| it.map(Vec::from)),
        ],
    );
    let entry = digest(
        "esp archive entry 1",
        &[
            &[text("event"), text(MOVEMENTS), number(archived_at)],
            &[
                text(header("ce_id")),
                number(1),
                text("test.deposited"),
                None,
            ],
            &["state-change", "internal", "unsigned"].map(text),
            &[
                time("ce_recordedtime"),
                text("movements"),
                text(record.topic()),
            ],
            &[
                number(0),
                number(0),
                Some(Sha256::digest(schema).to_vec()),
                None,
            ],
            &[None, None, None, None, Some(body)],
        ],
    );
    let one = 1_i64.to_be_bytes();
    let chain = Sha256::digest([b"esp archive chain 1", &[0; 32][..], &one, &one, &entry].concat());
    assert_eq!(head.to_string(), format!("1:{}", hex::encode(chain)));
}
