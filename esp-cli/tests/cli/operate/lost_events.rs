//! The runbook's way to list the events that a database lost, run as it is written there.

use std::path::Path;
use std::process::Command;

use chrono::Utc;
use esp_outbox::Outbox;
use esp_testkit::Stack;
use sqlx::{AssertSqlSafe, PgPool, Postgres};

use super::{Running, Shop, between_records, placed, until};
use crate::instance::Instance;
use crate::run::ends;

/// The section's first block of code in this language.
fn from_the_runbook(language: &str) -> &'static str {
    let runbook = include_str!("../../../../docs/operations/runbook.md");
    let (_, section) = (runbook.split_once("\n## Events that the database lost\n")).unwrap();
    let (_, code) = section.split_once(&format!("```{language}\n")).unwrap();
    code.split_once("```").unwrap().0
}

/// The order service, on one server.
struct Service<'a> {
    shop: &'a Shop,
    url: String,
    outbox: Outbox<Postgres>,
}

impl<'a> Service<'a> {
    async fn on(server: &Instance, shop: &'a Shop) -> Self {
        let url = server.url();
        let pool = PgPool::connect(&url).await.unwrap();
        esp_outbox::migrate(&pool).await.unwrap();
        let outbox = Outbox::open(pool).await.unwrap();
        Self { shop, url, outbox }
    }

    async fn place(&self, order: i64) {
        let mut tx = self.outbox.pool().begin().await.unwrap();
        let draft = self.shop.orders.event(placed(order));
        self.outbox.enqueue(&mut tx, draft).await.unwrap();
        tx.commit().await.unwrap();
    }

    async fn publish(&self) {
        let relay = Running::start(self.shop.esp("relay").env("DATABASE_URL", &self.url));
        until(async || self.outbox.status().await.unwrap().pending.is_empty()).await;
        relay.terminate();
    }

    /// Order 1 is published, and order 2 is still in the outbox.
    async fn place_what_survives(&self) {
        self.place(1).await;
        self.publish().await;
        between_records().await;
        self.place(2).await;
    }

    async fn place_what_is_lost(&self) {
        self.place(3).await;
        self.place(4).await;
        self.publish().await;
    }

    async fn assert_lists_what_was_lost(&self, from: &str, until: &str) {
        self.place(5).await;
        self.publish().await;

        let (folder, esp) = (tempfile::tempdir().unwrap(), self.shop.esp("tail"));
        let programs = Path::new(esp.get_program()).parent().unwrap().display();
        let mut shell = Command::new("sh");
        let script = format!("{}cat lost.jsonl", from_the_runbook("sh"));
        shell.args(["-euc", &script]).current_dir(&folder);
        let path = format!("{programs}:{}", std::env::var("PATH").unwrap());
        shell.env_clear().env("PATH", path);
        shell.envs(
            esp.get_envs()
                .filter_map(|(name, value)| Some((name, value?))),
        );
        shell.envs([
            ("TOPIC", &*self.shop.topic),
            ("FROM", from),
            ("UNTIL", until),
        ]);

        let lost = ends(0, &mut shell).json_lines();
        let orders = Vec::from_iter(lost.iter().map(|it| &it["data"]["order_id"]));
        assert_eq!(orders, [3, 4]);
    }
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs real servers: run scripts/test"]
async fn the_runbook_lists_the_events_that_a_restore_lost() {
    let shop = Shop::on(Stack::real().await.unwrap()).await;
    let mut original = Instance::create();
    let service = Service::on(&original, &shop).await;
    service.place_what_survives().await;
    let (from, backup) = (Utc::now().to_rfc3339(), original.backup());
    service.place_what_is_lost().await;

    original.crash();
    let until = between_records().await.to_rfc3339();
    let restored = backup.start();

    let service = Service::on(&restored, &shop).await;
    service.assert_lists_what_was_lost(&from, &until).await;
}

/// Has a standby stream from this address, or from none.
async fn stream_from(standby: &PgPool, url: &str) {
    let set = format!("ALTER SYSTEM SET primary_conninfo = '{url}'");
    for statement in [set, "SELECT pg_reload_conf()".into()] {
        let statement = sqlx::raw_sql(AssertSqlSafe(statement));
        statement.execute(standby).await.unwrap();
    }
}

async fn until_true(server: &PgPool, query: &'static str) {
    until(async || sqlx::query_scalar(query).fetch_one(server).await.unwrap()).await;
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs real servers: run scripts/test"]
async fn the_runbook_lists_the_events_that_a_promotion_lost() {
    let shop = Shop::on(Stack::real().await.unwrap()).await;
    let mut primary = Instance::create();
    let service = Service::on(&primary, &shop).await;
    let standby = primary.backup().for_a_standby().start();
    let console = PgPool::connect(&standby.url()).await.unwrap();
    stream_from(&console, &primary.url()).await;
    service.place_what_survives().await;
    until_true(
        &console,
        "SELECT EXISTS (SELECT FROM esp_outbox WHERE key = '2')",
    )
    .await;
    stream_from(&console, "").await;
    until_true(
        &console,
        "SELECT NOT EXISTS (SELECT FROM pg_stat_wal_receiver)",
    )
    .await;
    service.place_what_is_lost().await;

    primary.crash();
    let until = between_records().await.to_rfc3339();
    standby.promote();

    let from = sqlx::query_scalar(from_the_runbook("sql")).fetch_one(&console);
    let from: String = from.await.unwrap();
    let service = Service::on(&standby, &shop).await;
    service.assert_lists_what_was_lost(&from, &until).await;
}
