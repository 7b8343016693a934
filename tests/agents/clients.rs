//! The official clients, with tokens from a real provider, on real Kafka and PostgreSQL.

use std::process::Stdio;
use std::time::Duration;

use esp_core::signing::PrivateKey;
use esp_core::{Actor, Deployment, Envelope, Producer};
use esp_outbox::{Consumer, ConsumerBuilder, Outbox};
use esp_testkit::Stack;
use esp_torture::proxy::{Cut, Proxy};
use serde_json::{Value, json};
use sqlx::postgres::{PgConnectOptions, PgPool};
use sqlx::{AssertSqlSafe, Postgres};
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader, Lines};
use tokio::process::{Child, ChildStdout, Command};
use tokio::task::JoinHandle;
use tokio_util::sync::CancellationToken;

use crate::bank::Office;
use crate::contracts::*;
use crate::protocol::{TOOL, assert_says, refund};
use crate::wait::{REGISTRY, until, within};

/// A program that answers each line with a line of JSON. It is killed when it is dropped.
struct Program(Child, Lines<BufReader<ChildStdout>>);

impl Program {
    /// Gives its first line too.
    async fn start(path: &str, arguments: &[&str]) -> (Self, Value) {
        let mut command = Command::new(path);
        command
            .args(arguments)
            .env("no_proxy", "127.0.0.1")
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .kill_on_drop(true);
        let mut child = command.spawn().unwrap();
        let lines = BufReader::new(child.stdout.take().unwrap()).lines();
        let mut program = Self(child, lines);
        let first = program.read().await;
        (program, first)
    }

    async fn read(&mut self) -> Value {
        serde_json::from_str(
            &within("a program's answer", self.1.next_line())
                .await
                .unwrap()
                .expect("it ended"),
        )
        .unwrap()
    }

    /// Makes the calls all at once.
    async fn ask(&mut self, calls: Vec<Value>) -> Vec<Value> {
        self.0
            .stdin
            .as_mut()
            .unwrap()
            .write_all(format!("{}\n", json!(calls)).as_bytes())
            .await
            .unwrap();
        serde_json::from_value(self.read().await).unwrap()
    }

    async fn call(&mut self, name: &str, arguments: &Value) -> Value {
        self.ask(vec![json!({ "name": name, "arguments": arguments })])
            .await
            .remove(0)
    }

    /// Proposes, and does as the answers say until the status is another than `pending`.
    async fn propose(&mut self, arguments: &Value) -> Value {
        let first = self.call(TOOL, arguments).await;
        self.follow(first, &["pending"]).await
    }

    async fn follow(&mut self, mut result: Value, open: &[&str]) -> Value {
        until("the proposal", async || {
            let answer = &result["structuredContent"];
            let has_moved = !open.contains(
                &answer["status"]
                    .as_str()
                    .unwrap_or_else(|| panic!("{result}")),
            );
            if !has_moved {
                result = self
                    .call(
                        "proposal_status",
                        &json!({ "proposal": answer["proposal"] }),
                    )
                    .await;
            }
            has_moved
        })
        .await;
        result["structuredContent"].take()
    }
}

pub struct Running(CancellationToken, JoinHandle<Result<(), esp_core::Error>>);

/// Risk and payments run in this process, and support in others, behind one address.
pub struct World {
    pub stack: Stack,
    pub name: String,
    pub keys: Vec<String>,
    pub deployment: Deployment,
    pub outbox: Outbox<Postgres>,
    pub office: Office<Postgres>,
    balancer: Proxy,
    url: String,
    pub issuer: String,
}

impl World {
    /// The gate is yet to be started.
    pub async fn new() -> Self {
        let (stack, name) = (
            Stack::real().await.unwrap(),
            format!("agents_{}", uuid::Uuid::new_v4().simple()),
        );
        let keys = [(); 3].map(|()| PrivateKey::generate_ed25519().unwrap());
        let deployment = Deployment::new()
            .registry(stack.registry())
            .keyring(keyring(&keys))
            .topic_prefix(format!("{name}."));
        for topic in [
            deployment.topic_of::<Proposals>(),
            deployment.topic_of::<Rulings>(),
            deployment.topic_of::<Refunds>(),
        ] {
            stack.create_topic(&topic, 2).await.unwrap();
        }
        let options = std::env::var("DATABASE_URL")
            .unwrap()
            .parse::<PgConnectOptions>()
            .unwrap();
        let pool = PgPool::connect_with(options.options([("search_path", format!("{name}_bank"))]))
            .await
            .unwrap();
        sqlx::raw_sql(AssertSqlSafe(format!(
            "CREATE SCHEMA {name}; CREATE SCHEMA {name}_bank"
        )))
        .execute(&pool)
        .await
        .unwrap();
        esp_outbox::migrate(&pool).await.unwrap();
        let outbox = Outbox::open(pool).await.unwrap();

        let (pems, [_, risk, payments]) = (
            Vec::from_iter(keys.iter().map(|it| it.to_pem().to_string())),
            keys,
        );
        let turn = REGISTRY.lock().await;
        let risk = Producer::builder(&deployment, Actor::service("risk"))
            .signer(risk)
            .publishes::<Ruled>()
            .start()
            .await
            .unwrap();
        let payments = Producer::builder(&deployment, Actor::service("payments")).signer(payments);
        let office = Office::open(
            &outbox,
            &risk,
            &payments
                .publishes::<Settled>()
                .publishes::<Ended>()
                .start()
                .await
                .unwrap(),
        )
        .await;
        drop(turn);
        tokio::spawn(
            outbox
                .relay(stack.kafka().publisher().unwrap())
                .run(std::future::pending()),
        );

        let balancer = Proxy::start(0, 0).await.unwrap();
        let (url, issuer) = (
            format!("http://127.0.0.1:{}/mcp", balancer.port),
            std::env::var("ESP_TEST_ISSUER").expect("run scripts/test"),
        );
        let world = Self {
            stack,
            name,
            keys: pems,
            deployment,
            outbox,
            office,
            balancer,
            url,
            issuer,
        };
        world.consume("risk", |it| {
            it.assess::<Envelope<Proposed>>(world.office.ruler.clone())
        });
        world
    }

    pub fn consume(
        &self,
        name: &str,
        add: impl FnOnce(ConsumerBuilder<Postgres>) -> ConsumerBuilder<Postgres>,
    ) -> Running {
        let consumer = add(Consumer::builder(
            format!("{}.{name}", self.name),
            &self.outbox,
            &self.deployment,
        ))
        .build()
        .unwrap();
        let stop = CancellationToken::new();
        Running(
            stop.clone(),
            tokio::spawn(self.stack.kafka().consume(consumer, stop.cancelled_owned())),
        )
    }

    pub fn start_gate(&self) -> Running {
        self.consume("payments", |it| it.execute(self.office.gate.clone()))
    }

    /// Starts one more replica of the MCP server, and sends new connections there.
    async fn start_server(&self) -> Program {
        let _turn = REGISTRY.lock().await;
        let arguments = Vec::from_iter(
            [&self.url, &self.name]
                .into_iter()
                .chain(&self.keys)
                .map(String::as_str),
        );
        let (server, port) =
            Program::start(env!("CARGO_BIN_EXE_esp-test-support-service"), &arguments).await;
        self.balancer.lead_to(serde_json::from_value(port).unwrap());
        server
    }

    async fn agent(&self, peer: &str, options: &[&str]) -> (Program, Value) {
        let run = concat!(env!("CARGO_MANIFEST_DIR"), "/../peers/run");
        Program::start(run, &[&[peer, &self.url, &self.issuer], options].concat()).await
    }

    async fn proposals(&self) -> i64 {
        let count = AssertSqlSafe(format!("SELECT count(*) FROM {}.esp_proposals", self.name));
        sqlx::query_scalar(count)
            .fetch_one(self.outbox.pool())
            .await
            .unwrap()
    }

    async fn token(&self, client: &str, scope: &str, resource: &str) -> String {
        let request = reqwest::Client::builder()
            .no_proxy()
            .build()
            .unwrap()
            .post(format!("{}/token", self.issuer));
        let request = request
            .basic_auth(client, Some("test"))
            .header("content-type", "application/x-www-form-urlencoded");
        let response = request
            .body(format!(
                "grant_type=client_credentials&scope={scope}&resource={resource}"
            ))
            .send()
            .await;
        response.unwrap().json::<Value>().await.unwrap()["access_token"]
            .as_str()
            .unwrap()
            .into()
    }
}

fn greeting(revision: &str) -> Value {
    json!({ "revision": revision, "tools": [TOOL, "proposal_status"] })
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
#[ignore = "needs real servers: run scripts/test"]
async fn a_python_agent_is_paid_once_however_often_it_calls() {
    let world = World::new().await;
    let (gate, _server) = (world.start_gate(), world.start_server().await);
    let (mut agent, hello) = world.agent("python-agent", &["--client", "agent-1"]).await;
    assert_eq!(hello, greeting("2026-07-28"));

    let mut small = refund("small", "12.34");
    small["action"]["to"] = json!({ "Account": { "iban": "DE00" } });
    small["action"]["paid_at"] = json!("2026-03-31T14:30:00+02:00");
    let paid = agent.propose(&small).await;
    assert_eq!(
        [&paid["status"], &paid["reason"], &paid["action"]["paid_at"]],
        ["executed", "receipt 7", "2026-03-31T12:30:00Z"]
    );

    // Its old connection leads to the first replica, and the nine new ones to the second.
    let _second = world.start_server().await;
    let results = agent
        .ask(vec![
            json!({ "name": TOOL, "arguments": refund("ten", "20") });
            10
        ])
        .await;
    assert_eq!(
        results
            .iter()
            .filter(|it| it["structuredContent"]["repeated"] == false)
            .count(),
        1,
        "{results:?}"
    );
    for result in results {
        assert_eq!(
            agent.follow(result, &["pending"]).await["status"],
            "executed"
        );
    }

    // With the gate stopped, the call is still waiting when its stream breaks.
    gate.0.cancel();
    gate.1.await.unwrap().unwrap();
    let breaking = async {
        until("the proposal", async || world.proposals().await == 3).await;
        world
            .balancer
            .cut(Cut::Closed, Duration::from_millis(100))
            .await;
    };
    let broken = refund("broken", "30");
    let (lost, ()) = tokio::join!(agent.call(TOOL, &broken), breaking);
    assert!(lost["error"].is_string(), "{lost}");
    world.start_gate();
    let again = agent.call(TOOL, &broken).await;
    assert_eq!(again["structuredContent"]["repeated"], true, "{again}");
    assert_eq!(
        agent.follow(again, &["pending"]).await["status"],
        "executed"
    );

    assert_eq!(world.office.paid(), ["small 12.34", "ten 20", "broken 30"]);
    assert_eq!(
        world
            .stack
            .records(&world.deployment.topic_of::<Proposals>())
            .await
            .unwrap()
            .len(),
        3
    );
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
#[ignore = "needs real servers: run scripts/test"]
async fn a_large_refund_waits_for_two_people_and_outlives_the_server() {
    let world = World::new().await;
    let (_gate, mut server) = (world.start_gate(), world.start_server().await);
    let (mut agent, hello) = world
        .agent("python-agent", &["--person", "clerk-1", "--mode", "legacy"])
        .await;
    assert_eq!(hello, greeting("2025-11-25"));
    let mut large = refund("large", "600");
    large["action"]["ground"] = "Goodwill".into();
    let waiting = agent.propose(&large).await;
    assert_eq!(
        [&waiting["status"], &waiting["reason"]],
        ["awaiting_approval", "Two officers decide above 500 euros."]
    );

    server.0.kill().await.unwrap();
    assert!(
        world.office.approve("clerk-1").await.is_err(),
        "the agent acts for that person"
    );
    world.office.approve("officer-1").await.unwrap();
    let _server = world.start_server().await;
    let status = agent
        .call(
            "proposal_status",
            &json!({ "proposal": waiting["proposal"] }),
        )
        .await;
    assert_eq!(
        (&status["structuredContent"]["status"], world.office.paid()),
        (&waiting["status"], vec![])
    );

    world.office.approve("officer-2").await.unwrap();
    assert_eq!(
        agent
            .follow(status, &["awaiting_approval", "pending"])
            .await["status"],
        "executed"
    );
    assert_eq!(world.office.paid(), ["large 600"]);
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
#[ignore = "needs real servers: run scripts/test"]
async fn a_spent_budget_a_forbidden_refund_and_a_wrong_token_are_refused() {
    let world = World::new().await;
    let _running = (world.start_gate(), world.start_server().await);
    let (mut agent, _) = world.agent("python-agent", &["--client", "agent-1"]).await;
    let mut goodwill = refund("goodwill", "5");
    goodwill["action"]["ground"] = "Goodwill".into();
    let refused = agent.propose(&goodwill).await;
    assert_eq!(
        [&refused["status"], &refused["reason"]],
        ["refused", "Goodwill is given only for a signed-in person."]
    );
    for ticket in ["a", "b"] {
        assert_eq!(
            agent.propose(&refund(ticket, "450")).await["status"],
            "executed"
        );
    }

    let (mut renamed, _) = world
        .agent(
            "python-agent",
            &["--client", "agent-1", "--name", "agent-2"],
        )
        .await;
    let denied = renamed.propose(&refund("c", "101")).await;
    assert_eq!(
        [&denied["status"], &denied["denial"]],
        ["denied", "over-budget"]
    );
    assert_says(&denied["reason"], "100 of 1000 for EUR, in the action");
    let (mut other, _) = world
        .agent(
            "python-agent",
            &["--client", "agent-2", "--name", "agent-1"],
        )
        .await;
    assert_eq!(
        other.propose(&refund("c", "101")).await["status"],
        "executed"
    );
    assert_eq!(
        other.propose(&refund("a", "450")).await["denial"],
        "already-executed"
    );
    assert_eq!(world.office.paid(), ["a 450", "b 450", "c 101"]);

    for (token, status) in [
        (String::new(), 401),
        (world.token("stale-agent", SCOPE, &world.url).await, 401),
        (
            world
                .token("agent-1", SCOPE, "https://other.example.com/mcp")
                .await,
            401,
        ),
        (
            world.token("agent-1", "reports:read", &world.url).await,
            403,
        ),
    ] {
        let (_, hello) = world.agent("python-agent", &["--token", &token]).await;
        assert_eq!(hello["status"], json!([status]), "{hello}");
    }
    let good = world.token("agent-1", SCOPE, &world.url).await;
    assert_eq!(
        world.agent("python-agent", &["--token", &good]).await.1,
        greeting("2026-07-28")
    );
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
#[ignore = "needs real servers: run scripts/test"]
async fn a_typescript_agent_is_served_in_both_revisions_and_follows_a_task() {
    let world = World::new().await;
    let _running = (world.start_gate(), world.start_server().await);
    let (mut legacy, hello) = world.agent("node-agent", &["agent-1", "legacy"]).await;
    assert_eq!(hello, greeting("2025-11-25"));
    assert_eq!(
        legacy.propose(&refund("small", "5")).await["status"],
        "executed"
    );
    assert_eq!(
        legacy.propose(&refund("small", "6")).await["status"],
        "conflict"
    );

    let (mut agent, hello) = world.agent("node-agent", &["agent-1", "tasks"]).await;
    assert_eq!(hello, greeting("2026-07-28"));
    let task = agent.call(TOOL, &refund("large", "600")).await;
    assert_eq!(task["status"], "working", "{task}");
    until("the first approval", async || {
        !world.outbox.status().await.unwrap().escalations.is_empty()
    })
    .await;
    for officer in ["officer-1", "officer-2"] {
        world.office.approve(officer).await.unwrap();
    }
    let result = agent
        .ask(vec![json!({ "task": task["taskId"] })])
        .await
        .remove(0);
    assert_eq!(
        result["structuredContent"]["status"], "executed",
        "{result}"
    );
    assert_eq!(world.office.paid(), ["small 5", "large 600"]);
}
