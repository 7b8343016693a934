//! One service's life, from its migration on, as its operator sees it.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use esp_core::__private::positions::GroupOffset;
use esp_core::transport::Receive;
use esp_core::{Access, Classification, Envelope};
use esp_outbox::{Consumer, Database, Effect, HandlerError, Outbox, Page};
use esp_testkit::Stack;
use serde_json::{Value, json};
use sqlx::{AssertSqlSafe, PgPool, Pool, SqlitePool};

use super::{Running, Shop, placed, until};
use crate::run::{ends, esp};
use crate::shop::OrderPlaced;

/// An execution whose outside call never answered, and one that was done, as a gate leaves them.
const EXECUTIONS: &str = "INSERT INTO esp_executions (executor, action, business_key, subject,
        proposal_source, proposal_id, ruling_source, ruling_id, classification, correlation_id,
        topic, headers, state, detail, deadline)
    SELECT 'billing', 'com.acme.refund', state, '7', 'p', state, 'r', state, 'internal', 'c',
        't', substr(headers, 1, 0), state, '', stored_at
    FROM (SELECT * FROM esp_dead_letters LIMIT 1) old, (SELECT 'running' AS state UNION SELECT 'committed') states";

/// A denial of each sort, an escalation and a timer that has failed, as a gate and a ruler leave them.
const GOVERNANCE: &str = r#"
    INSERT INTO esp_attempts (executor, action, business_key, denial, exact_denial, detail) VALUES
        ('billing', 'com.acme.refund', 'k1', 'expired', NULL, 'late'),
        ('billing', 'com.acme.refund', 'k2', 'state-changed', 'over-budget', 'too much');
    INSERT INTO esp_escalations (ruling_type, proposal_type, proposal_source, proposal_id, topic, key, headers, reason)
        SELECT 'r', 'com.acme.refund.proposed', 's', 'p', 't', key, substr(headers, 1, 0), 'It is much.' FROM esp_dead_letters ORDER BY key LIMIT 1;
    INSERT INTO esp_timers (key, kind, purpose, token, records, due_at, next_at, failure)
        SELECT 'reminder', 'k', 'publish', 't', substr(headers, 1, 0), stored_at, stored_at, 'no signer' FROM esp_dead_letters LIMIT 1"#;

struct Service<Db: Database> {
    shop: Shop,
    url: String,
    outbox: Outbox<Db>,
}

impl<Db: Database> Service<Db> {
    async fn migrated(stack: Stack, url: String) -> Self {
        let migrate = || ends(0, esp(["migrate", "--json"]).env("DATABASE_URL", &url)).json();
        assert_eq!(
            [&migrate()["changed"], &migrate()["changed"]],
            [true, false]
        );
        let outbox = Outbox::open(Pool::connect(&url).await.unwrap())
            .await
            .unwrap();
        Self {
            shop: Shop::on(stack).await,
            url,
            outbox,
        }
    }

    fn esp(&self, args: &str) -> std::process::Command {
        let mut command = self.shop.esp(args);
        command.env("DATABASE_URL", &self.url);
        command
    }

    #[track_caller]
    fn json(&self, code: i32, args: &str) -> Value {
        ends(code, self.esp(args).arg("--json")).json()
    }

    async fn enqueue(&self, orders: impl IntoIterator<Item = OrderPlaced>) {
        let drafts: Vec<_> = orders
            .into_iter()
            .map(|it| self.shop.orders.event(it))
            .collect();
        let mut tx = self.outbox.pool().begin().await.unwrap();
        self.outbox.enqueue_all(&mut tx, drafts).await.unwrap();
        tx.commit().await.unwrap();
    }

    async fn a_backlog_is_late_until_a_relay_publishes_it(&self) {
        self.enqueue([1, 1, 2, 3].map(placed)).await;
        assert_eq!(
            self.json(0, "status --max-lag 1h")["pending"][0]["count"],
            4
        );
        let late = ends(1, &mut self.esp("status --max-lag 0s")).stdout;
        assert!(
            late.contains("no relay is alive") && late.contains(&self.shop.topic),
            "{late}"
        );

        let relay = Running::start(&mut self.esp("relay --json"));
        until(async || self.outbox.status().await.unwrap().pending.is_empty()).await;
        assert_eq!(self.json(0, "status --max-lag 0s")["relays"], 1);
        assert_eq!(relay.terminate().trim(), r#"{"published":4}"#);
        assert_eq!(
            self.shop
                .stack
                .records(&self.shop.topic)
                .await
                .unwrap()
                .len(),
            4
        );
    }

    /// Leaves three dead letters, and an event held behind the first. They run once `mended` is set.
    async fn consume(&self, mended: Arc<AtomicBool>) -> Consumer<Db> {
        let mail = async move |_: &Envelope<OrderPlaced>, _: Effect<'_>| match mended.load(SeqCst) {
            true => Ok(()),
            false => Err(HandlerError::reject("no \u{1b}[31mtemplate")),
        };
        let consumer = Consumer::builder(&self.shop.topic, &self.outbox, &self.shop.deployment)
            .access(Access::new("billing", Classification::Internal))
            .effect(mail);
        let consumer = consumer.build().unwrap();
        tokio::spawn(
            self.shop
                .stack
                .kafka()
                .consume(consumer.clone(), std::future::pending()),
        );
        until(async || consumer.counts().dead_letters + consumer.counts().held == 4).await;
        consumer
    }

    async fn dead_letters_are_listed_discarded_and_redriven(
        &self,
        consumer: Consumer<Db>,
        mended: &AtomicBool,
    ) {
        assert_eq!(self.json(1, "status")["dead_letters"][0]["count"], 4);
        let text = ends(1, &mut self.esp("dead-letters")).stdout;
        assert!(
            text.contains("template") && !text.contains('\u{1b}'),
            "{text}"
        );
        let first = self.json(1, "dead-letters --reason rejected --limit 2");
        let rest = self.json(
            1,
            &format!(
                "dead-letters --reason rejected --after {}",
                first["more_after"]
            ),
        );
        let letters = [&first, &rest]
            .map(|page| page["dead_letters"].as_array().unwrap().clone())
            .concat();
        assert_eq!((letters.len(), &rest["more_after"]), (3, &Value::Null));

        let groups = self.json(1, "dead-letters groups");
        let counts = [0, 1].map(|at| {
            [
                &groups["groups"][at]["reason"],
                &groups["groups"][at]["count"],
            ]
        });
        assert_eq!(json!(counts), json!([["held", 1], ["rejected", 3]]));
        let of_type = format!(
            "dead-letters --type {}",
            groups["groups"][0]["event_type"].as_str().unwrap()
        );
        assert_eq!(
            self.json(1, &of_type)["dead_letters"]
                .as_array()
                .unwrap()
                .len(),
            4
        );
        self.json(0, "dead-letters --type other");

        let third = &letters.iter().find(|it| it["subject"] == "3").unwrap()["id"];
        let of = |args: &str| format!("dead-letters {args} --consumer {}", self.shop.topic);
        assert_eq!(
            self.json(0, &of(&format!("show {third}")))["data"]["order_id"],
            3
        );
        assert_eq!(
            self.json(0, &of(&format!("show {third} --raw")))["key"],
            "Mw=="
        );
        for unclear in [
            format!("discard {third}"),
            format!("--reason unsigned discard {third} --by on-call --why junk"),
            "--limit 1 discard --all --by on-call --why junk".into(),
            "discard --all --count 4 --by on-call --why junk".into(),
        ] {
            ends(2, &mut self.esp(&of(&unclear)));
        }
        ends(2, &mut self.esp(&of("redrive 999 --by on-call --why typo")));
        let discarded = self.json(0, &of(&format!("discard {third} --by on-call --why junk")));
        assert_eq!(discarded, json!({ "discarded": [third] }));

        mended.store(true, SeqCst);
        let redriven = self.json(0, &of("redrive --all --by on-call --why mended"));
        assert_eq!(
            redriven["redriven"].as_array().unwrap().len(),
            2,
            "not the held one"
        );
        until(async || consumer.counts().handled == 3).await;
        assert_eq!(self.json(0, "dead-letters")["dead_letters"], json!([]));
        let done = self.outbox.interventions(Page::first(9)).await.unwrap();
        assert_eq!(
            (done.len(), &*done[0].actor, &*done[0].reason),
            (3, "human:on-call", "junk")
        );
    }

    async fn a_position_is_shown_with_its_lag_and_moved_on_purpose(&self, consumer: &Consumer<Db>) {
        let is_at =
            async |next| (self.outbox.positions().await.unwrap().iter()).any(|it| it.next == next);
        until(async || is_at(4).await).await;
        let listed = &self.json(0, "positions")["positions"][0];
        assert_eq!([&listed["next"], &listed["lag"]], [4, 0]);

        let topic = &self.shop.topic;
        let moving = |how: &str, to: &str| {
            format!("positions {how} {topic} {to} --consumer {topic} --by on-call --why test")
        };
        for (how, to, why) in [
            ("skip", "0 --to 2", "no skip"),
            ("rewind", "0 --to 4", "no rewind"),
            ("skip", "0 --to 9", "not from 9"),
            ("rewind", "7 --to 0", "no position"),
        ] {
            let refused = ends(2, &mut self.esp(&moving(how, to))).stderr;
            assert!(refused.contains(why), "{refused}");
        }
        let misspelt = ends(2, &mut self.esp("positions --consumer nobody")).stderr;
        assert!(misspelt.contains(topic.as_str()), "{misspelt}");
        let duplicates = consumer.counts().duplicates;
        assert_eq!(
            self.json(0, &moving("rewind", "0 --to 1")),
            json!({ "from": 4, "to": 1 })
        );
        until(async || consumer.counts().duplicates == duplicates + 3).await;

        let remade = GroupOffset {
            topic: "another".into(),
            restart: Some((0, "it was created again".into())),
            ..GroupOffset::default()
        };
        let (positions, kafka) = (consumer.positions().unwrap(), self.shop.stack.kafka());
        positions.0.resume(&kafka, &[remade], &[]).await.unwrap();
        let status = ends(1, &mut self.esp("status")).stdout;
        assert!(
            status.contains("it was created again") && status.contains("EspRecovery"),
            "{status}"
        );
    }

    fn an_execution_in_doubt_is_a_finding(&self) {
        let states = |code, args| {
            let listed = self.json(code, args)["executions"]
                .as_array()
                .unwrap()
                .clone();
            listed
                .iter()
                .map(|it| it["state"].as_str().unwrap().to_owned())
                .collect::<Vec<_>>()
        };
        assert_eq!(states(1, "executions --action com.acme.refund").len(), 2);
        assert_eq!(states(1, "executions --unsettled"), ["in-doubt"]);
        assert_eq!(states(0, "executions --key committed"), ["committed"]);
        assert!(states(0, "executions --action '--").is_empty());
        assert_eq!(self.json(1, "status")["in_doubt"][0]["count"], 1);
    }

    fn denials_escalations_timers_and_interventions_are_listed(&self) {
        let listed = |code, args: &str, field: &str| {
            let rows = self.json(code, args)[args.split(' ').next().unwrap()].clone();
            Vec::from_iter(rows.as_array().unwrap().iter().map(|it| it[field].clone()))
        };
        assert_eq!(listed(1, "denials", "denial"), ["expired", "over-budget"]);
        assert_eq!(listed(1, "denials --needs-person", "business_key"), ["k2"]);
        assert_eq!(
            listed(0, "denials --reason expired --key k1", "detail"),
            ["late"]
        );
        assert_eq!(listed(0, "escalations", "reason"), ["It is much."]);
        assert_eq!(listed(0, "escalations", "subject"), ["1"]);
        assert_eq!(listed(1, "timers --failed", "key"), ["reminder"]);
        assert!(listed(0, "interventions", "operation").contains(&json!("discard-dead-letter")));
        assert!(
            ends(2, &mut self.esp("denials --reason tired"))
                .stderr
                .contains("over-budget")
        );
    }

    async fn lives(&self, plant_executions: impl AsyncFnOnce(&Pool<Db>)) {
        self.a_backlog_is_late_until_a_relay_publishes_it().await;
        let mended = Arc::<AtomicBool>::default();
        let consumer = self.consume(mended.clone()).await;
        plant_executions(self.outbox.pool()).await;
        self.dead_letters_are_listed_discarded_and_redriven(consumer.clone(), &mended)
            .await;
        self.an_execution_in_doubt_is_a_finding();
        self.denials_escalations_timers_and_interventions_are_listed();
        self.a_position_is_shown_with_its_lag_and_moved_on_purpose(&consumer)
            .await;
    }
}

async fn postgres_url() -> String {
    let url = std::env::var("DATABASE_URL").expect("DATABASE_URL: run scripts/test");
    let schema = format!("test_{}", uuid::Uuid::new_v4().simple());
    let create = sqlx::query(AssertSqlSafe(format!("CREATE SCHEMA {schema}")));
    create
        .execute(&PgPool::connect(&url).await.unwrap())
        .await
        .unwrap();
    let joint = if url.contains('?') { '&' } else { '?' };
    format!("{url}{joint}options[search_path]={schema}")
}

#[tokio::test(flavor = "multi_thread")]
async fn an_operator_runs_a_service_on_sqlite() {
    let folder = tempfile::tempdir().unwrap();
    let url = format!("sqlite:{}", folder.path().join("shop.db").display());
    let service = Service::migrated(Stack::embedded().await.unwrap(), url).await;
    let plant = async |pool: &SqlitePool| {
        sqlx::query(EXECUTIONS).execute(pool).await.unwrap();
        sqlx::raw_sql(GOVERNANCE).execute(pool).await.unwrap();
    };
    service.lives(plant).await;
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs real servers: run scripts/test"]
async fn an_operator_runs_a_service_on_postgres() {
    let service = Service::migrated(Stack::real().await.unwrap(), postgres_url().await).await;
    let plant = async |pool: &PgPool| {
        sqlx::query(EXECUTIONS).execute(pool).await.unwrap();
        sqlx::raw_sql(GOVERNANCE).execute(pool).await.unwrap();
    };
    service.lives(plant).await;
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs real servers: run scripts/test"]
async fn parked_events_are_listed_discarded_and_redriven() {
    let stack = Stack::real().await.unwrap();
    let service = Service::<sqlx::Postgres>::migrated(stack, postgres_url().await).await;
    let (stack, topic) = (&service.shop.stack, &service.shop.topic);
    stack
        .configure_topic(topic, &[("max.message.bytes", "2000")])
        .await
        .unwrap();
    let large = |id| OrderPlaced {
        email: "x".repeat(5000),
        ..placed(id)
    };
    service.enqueue([large(1), placed(1), large(2)]).await;
    let relay = Running::start(&mut service.esp("relay"));
    let status = async || service.outbox.status().await.unwrap();
    until(async || status().await.pending.is_empty()).await;

    assert_eq!(service.json(1, "status")["parked"][0]["count"], 3);
    let parked = &service.json(1, "parked")["parked"];
    assert_eq!(
        (&parked[0]["subject"], &parked[0]["waiting"]),
        (&json!("1"), &json!(1))
    );
    let (first, second) = (&parked[0]["id"], &parked[1]["id"]);
    assert_eq!(
        service.json(0, &format!("parked show {second}"))["subject"],
        "2"
    );
    service.json(
        0,
        &format!("parked discard {second} --by on-call --why junk"),
    );
    stack
        .configure_topic(topic, &[("max.message.bytes", "20000")])
        .await
        .unwrap();
    assert_eq!(service.json(1, "parked groups")["groups"][0]["count"], 1);
    let all = |filter: &str| {
        service.json(
            0,
            &format!("parked redrive --all {filter} --by on-call --why larger"),
        )
    };
    assert_eq!(
        [all("--topic other"), all("--reason other")],
        [(); 2].map(|()| json!({ "redriven": [] }))
    );
    assert_eq!(
        all(&format!("--topic {topic} --count 1")),
        json!({ "redriven": [first] })
    );
    until(async || status().await.pending.is_empty()).await;

    assert!(relay.terminate().contains("published: 2."));
    assert_eq!(service.json(0, "parked")["parked"], json!([]));
}

#[tokio::test]
#[ignore = "needs real servers: run scripts/test"]
async fn the_printed_sql_makes_the_tables_of_either_database() {
    let sql = |url: &str| {
        AssertSqlSafe(ends(0, esp(["migrate", "--sql"]).env("DATABASE_URL", url)).stdout)
    };
    let postgres = PgPool::connect(&postgres_url().await).await.unwrap();
    sqlx::raw_sql(sql("")).execute(&postgres).await.unwrap();
    Outbox::open(postgres).await.unwrap();

    let sqlite = SqlitePool::connect("sqlite::memory:").await.unwrap();
    sqlx::raw_sql(sql("sqlite:never-opened.db"))
        .execute(&sqlite)
        .await
        .unwrap();
    Outbox::open(sqlite).await.unwrap();
}

#[tokio::test]
#[ignore = "needs real servers: run scripts/test"]
async fn a_command_that_ends_behind_a_table_lock_leaves_no_session_waiting() {
    const IS_WAITING: &str =
        "SELECT count(*) > 0 FROM pg_locks WHERE relation = 'esp_outbox'::regclass AND NOT granted";
    let url = postgres_url().await;
    ends(0, esp(["migrate"]).env("DATABASE_URL", &url));
    let pool = PgPool::connect(&url).await.unwrap();
    let is_waiting = async || -> bool {
        let answer = sqlx::query_scalar(IS_WAITING).fetch_one(&pool);
        answer.await.unwrap()
    };
    let mut maintenance = pool.begin().await.unwrap();
    let lock = sqlx::query("LOCK esp_outbox").execute(&mut *maintenance);
    lock.await.unwrap();

    let status = Running::start(esp(["status"]).env("DATABASE_URL", &url));
    until(is_waiting).await;
    drop(status);

    until(async || !is_waiting().await).await;
}
