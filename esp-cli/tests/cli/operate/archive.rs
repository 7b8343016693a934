//! An archive, as its keeper and its auditor see it.

use esp_core::transport::Record;
use esp_core::{Access, Classification, EventRef};
use esp_outbox::archive::Policy;
use esp_outbox::{Consumer, Outbox};
use esp_testkit::Stack;
use serde_json::{Value, json};
use sqlx::SqlitePool;
use tempfile::TempDir;

use super::{Running, Shop, placed, until};
use crate::run::{ends, esp};
use crate::shop::OrderLifecycle;

/// The orders 1, 2 and 3, archived in that order. The second rests on the first.
struct Archived {
    folder: TempDir,
    pool: SqlitePool,
    events: Vec<EventRef>,
}

fn identity(record: &Record) -> EventRef {
    let header = |name| str::from_utf8(record.headers().get(name).unwrap()).unwrap();
    EventRef::new(header("ce_source"), header("ce_id"))
}

impl Archived {
    async fn new() -> Self {
        let folder = tempfile::tempdir().unwrap();
        let url = format!("sqlite:{}", folder.path().join("shop.db").display());
        ends(0, &mut esp(["migrate", "--database", &url]));
        let pool = SqlitePool::connect(&url).await.unwrap();
        let outbox = Outbox::open(pool.clone()).await.unwrap();
        let shop = Shop::on(Stack::embedded().await.unwrap()).await;
        let consumer = Consumer::builder("archive", &outbox, &shop.deployment)
            .access(Access::new("billing", Classification::Internal))
            .archive::<OrderLifecycle>(Policy::all());
        let consumer = consumer.build().unwrap();
        let consuming = (shop.stack.kafka()).consume(consumer.clone(), std::future::pending());
        let consuming = tokio::spawn(consuming);

        let first = shop.record(1).await;
        let second = shop.orders.event(placed(2)).evidence(identity(&first));
        let second = second.seal().await.unwrap().into_newest();
        let records = [first, second, shop.record(3).await];
        let events = records.iter().map(identity).collect();
        for (record, count) in records.into_iter().zip(1..) {
            shop.send([record]).await;
            until(async || consumer.counts().handled == count).await;
        }
        consuming.abort();
        Self {
            folder,
            pool,
            events,
        }
    }

    /// `SOURCE` stands for the product, and `SIGNED` for who acts and why.
    fn esp(&self, args: &str) -> std::process::Command {
        let args = args.replace("SOURCE", self.events[0].source());
        let mut command = esp(args.replace("SIGNED", "--by keeper --why duty").split(' '));
        command.env("DATABASE_URL", "sqlite:shop.db");
        command.current_dir(&self.folder);
        command
    }

    #[track_caller]
    fn json(&self, code: i32, args: &str) -> Value {
        ends(code, self.esp(args).arg("--json")).json()
    }

    async fn sql(&self, statement: &'static str) {
        sqlx::query(statement).execute(&self.pool).await.unwrap();
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn verify_finds_an_altered_row_a_removed_row_and_with_a_head_a_cut_tail() {
    let archive = Archived::new().await;
    assert_eq!(archive.json(0, "archive verify")["unsealed"], 3);
    let sealer = Running::start(&mut archive.esp("archive seal --every 10ms"));
    until(async || archive.json(0, "archive verify")["unsealed"] == 0).await;
    sealer.terminate();
    let heads = ends(0, &mut archive.esp("archive seal")).stdout;
    std::fs::write(archive.folder.path().join("heads"), &heads).unwrap();
    let text = ends(0, &mut archive.esp("archive verify --heads heads")).stdout;
    assert_eq!(
        text,
        format!("Intact. Entries: 3, erased: 0.\nHead: {heads}")
    );

    archive.sql("DELETE FROM esp_archive WHERE id = 3").await;
    (archive.sql("DELETE FROM esp_archive_bodies WHERE entry = 3")).await;
    (archive.sql("DELETE FROM esp_archive_links WHERE entry = 3")).await;
    let text = ends(0, &mut archive.esp("archive verify")).stdout;
    assert!(text.contains("No given head reaches position 1"), "{text}");
    let cut = archive.json(1, &format!("archive verify --head {}", heads.trim()));
    assert_eq!(cut["findings"][0]["damage"], "tail-removed");

    archive.sql("DELETE FROM esp_archive WHERE id = 1").await;
    (archive.sql("DELETE FROM esp_archive_bodies WHERE entry = 1")).await;
    (archive.sql("DELETE FROM esp_archive_links WHERE entry = 1")).await;
    (archive.sql("UPDATE esp_archive_bodies SET value = x'00' WHERE entry = 2")).await;
    assert_eq!(
        archive.json(1, "archive verify --heads heads")["findings"],
        json!([
            { "damage": "body-altered", "entry": 2, "event": archive.events[1], "position": 2 },
            { "damage": "entry-removed", "entry": null, "event": null, "position": 1 },
            { "damage": "tail-removed", "entry": null, "event": null, "position": 3 },
        ])
    );
    let text = ends(1, &mut archive.esp("archive verify")).stdout;
    assert!(text.contains("DAMAGED. Findings: 2"), "{text}");
}

#[tokio::test(flavor = "multi_thread")]
async fn a_keeper_traces_holds_erases_and_exports() {
    let archive = Archived::new().await;
    let trace = format!("trace {}", archive.events[1].id());
    let text = ends(0, &mut archive.esp(&trace)).stdout;
    assert!(
        text.starts_with("1. state-change  com.acme.order.placed"),
        "{text}"
    );
    assert!(text.contains("\n   rests-on 1\n"), "{text}");
    assert!(
        text.contains("<sensitive>") && !text.contains("someone@"),
        "{text}"
    );
    let shown = archive.json(0, &format!("{trace} --show-sensitive"));
    assert_eq!(shown["steps"][0]["data"]["email"], "someone@example.com");
    let text = ends(1, &mut archive.esp(&format!("{trace} --limit 1"))).stdout;
    assert!(text.contains("(beyond the limit)"), "{text}");

    let hold = &archive.json(0, "archive hold SOURCE --subject 1 SIGNED")["hold"];
    let holds = &archive.json(0, "archive holds")["holds"];
    assert_eq!((&holds[0]["id"], &holds[0]["subject"]), (hold, &json!("1")));
    std::fs::write(archive.folder.path().join("empty"), "\n").unwrap();
    std::fs::write(archive.folder.path().join("torn"), "\n3:ab\n").unwrap();
    for (args, cause) in [
        ("archive erase SOURCE --subject 1 SIGNED", "legal hold"),
        ("archive erase SOURCE SIGNED", "--older-than"),
        (
            "archive erase SOURCE --subject 2 --older-than 1d SIGNED",
            "cannot be used with",
        ),
        (
            "archive erase SOURCE --older-than 999999years SIGNED",
            "too long",
        ),
        (
            "archive erase SOURCE --before 2999-01-01T00:00:00Z SIGNED",
            "future",
        ),
        (
            "archive erase SOURCE --older-than 6m SIGNED",
            "less than a day",
        ),
        ("archive hold orders SIGNED", "not a source"),
        ("archive release 1 SIGNED", "no hold"),
        (
            "archive export SOURCEs --out typo.avro SIGNED",
            "no event from",
        ),
        ("archive export SOURCE --out empty SIGNED", "already exists"),
        ("archive verify --heads empty", "holds no head"),
        ("archive verify --heads torn", "torn:2"),
        ("archive seal --every 0s", "longer than zero"),
        ("trace nothing", "no event"),
    ] {
        let stderr = ends(2, &mut archive.esp(args)).stderr;
        assert!(stderr.contains(cause), "{args}: {stderr}");
    }
    assert!(!archive.folder.path().join("typo.avro").exists());

    let erase = |which: &str| archive.json(0, &format!("archive erase SOURCE {which} SIGNED"));
    assert_eq!(
        erase("--older-than 7years"),
        json!({ "erased": 0, "held": 0 })
    );
    archive.json(0, &format!("archive release {hold} SIGNED"));
    assert_eq!(erase("--subject 1"), json!({ "erased": 1, "held": 0 }));
    assert_eq!(archive.json(1, &trace)["steps"][0]["erased"], true);
    archive.json(0, "archive hold SOURCE --subject 2 SIGNED");
    let misspelt = archive.json(1, "archive hold SOURCE --subject 22 SIGNED");
    assert_eq!(misspelt["covers_any"], false);
    let all = format!("--before {}", chrono::Utc::now().to_rfc3339());
    let dry_run = format!("{all} --dry-run");
    for which in [&dry_run, &all] {
        assert_eq!(erase(which), json!({ "erased": 1, "held": 1 }));
    }
    assert_eq!(erase("--before 2020-01-01")["erased"], 0);
    let head = archive.json(0, "archive seal").to_string();
    std::fs::write(archive.folder.path().join("json"), head).unwrap();
    archive.json(0, "archive verify --heads json");
    assert_eq!(archive.json(0, "archive verify")["erased"], 2);

    let exported = archive.json(0, "archive export SOURCE --out orders.avro SIGNED");
    let file = std::fs::read(archive.folder.path().join("orders.avro")).unwrap();
    assert_eq!(
        (&exported["exported"], &file[..4]),
        (&json!(3), &b"Obj\x01"[..])
    );
}
