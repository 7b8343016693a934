//! What the server answers, request by request. The sandbox moves only when it is told to.

use std::time::Duration;

use esp_core::{Actor, Envelope, ErrorKind};
use esp_mcp::Server;
use esp_outbox::proposer::{Caller, Proposer};
use esp_outbox::{Authorisation, Consumer, Page};
use esp_testkit::Sandbox;
use futures_util::future::join_all;
use reqwest::{RequestBuilder, StatusCode};
use serde_json::{Value, json};
use sqlx::Sqlite;
use tokio::io::AsyncWriteExt;
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::oneshot;

use crate::bank::Office;
use crate::contracts::*;
use crate::issuer::{AUDIENCE, Issuer};

pub const TOOL: &str = "test_refund_send";

pub fn refund(ticket: &str, amount: &str) -> Value {
    json!({ "action": { "payment": format!("payment-{ticket}"), "ticket": ticket, "amount": amount }, "rationale": "It was lost." })
}

struct World {
    sandbox: Sandbox,
    office: Office<Sqlite>,
    refunds: Proposer<Refund, Sqlite>,
    issuer: Issuer,
    origin: String,
    token: String,
}

pub fn post(url: &str) -> RequestBuilder {
    let client = reqwest::Client::builder().no_proxy().build().unwrap();
    client
        .post(url)
        .header("accept", "application/json, text/event-stream")
        .header("content-type", "application/json")
}

pub fn message(method: &str, params: Value) -> Value {
    json!({ "jsonrpc": "2.0", "id": 7, "method": method, "params": params })
}

impl World {
    async fn new(tune: impl FnOnce(Server) -> Server) -> Self {
        let (mut sandbox, issuer) = (Sandbox::new().await.unwrap(), Issuer::start().await);
        let (outbox, deployment) = (sandbox.outbox().clone(), sandbox.deployment().clone());
        let support = sandbox
            .producer(Actor::service("support"))
            .unwrap()
            .publishes::<Proposed>()
            .start()
            .await
            .unwrap();
        let risk = sandbox
            .producer(Actor::service("risk"))
            .unwrap()
            .publishes::<Ruled>()
            .start()
            .await
            .unwrap();
        let payments = sandbox
            .producer(Actor::service("payments"))
            .unwrap()
            .publishes::<Settled>()
            .publishes::<Ended>();
        let office = Office::open(&outbox, &risk, &payments.start().await.unwrap()).await;
        let refunds = Proposer::new::<Proposed, Ruled, Ended>(&outbox, &support)
            .unwrap()
            .max_open(3);
        let consumer = |name| Consumer::builder(name, &outbox, &deployment);
        sandbox.add(&consumer("support").follow(&refunds).build().unwrap());
        sandbox.add(
            &consumer("risk")
                .assess::<Envelope<Proposed>>(office.ruler.clone())
                .build()
                .unwrap(),
        );
        sandbox.add(
            &consumer("payments")
                .execute(office.gate.clone())
                .build()
                .unwrap(),
        );

        let server = tune(Server::new().offer(&refunds, SCOPE).wait(Duration::ZERO));
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let origin = format!("http://{}", listener.local_addr().unwrap());
        tokio::spawn(
            axum::serve(
                listener,
                server.router(AUDIENCE, issuer.verifier().await).unwrap(),
            )
            .into_future(),
        );
        Self {
            sandbox,
            office,
            refunds,
            token: issuer.token(json!({})),
            issuer,
            origin,
        }
    }

    fn anonymous(&self) -> RequestBuilder {
        post(&format!("{}/api/mcp", self.origin))
    }

    async fn send(&self, body: String) -> (StatusCode, Value) {
        let response = self
            .anonymous()
            .bearer_auth(&self.token)
            .body(body)
            .send()
            .await
            .unwrap();
        (response.status(), response.json().await.unwrap())
    }

    async fn result(&self, tool: &str, arguments: &Value) -> Value {
        let call = message(
            "tools/call",
            json!({ "name": tool, "arguments": arguments }),
        );
        self.send(call.to_string()).await.1["result"].take()
    }

    async fn call(&self, arguments: &Value) -> Value {
        self.result(TOOL, arguments).await["structuredContent"].take()
    }

    /// Calls, lets everything follow, and calls again.
    async fn end_of(&mut self, arguments: &Value) -> Value {
        self.call(arguments).await;
        self.sandbox.settle().await.unwrap();
        self.call(arguments).await
    }

    /// In revision 2026-07-28, from a client that has the tasks extension.
    async fn with_tasks(&self, method: &str, name: &str, mut params: Value) -> Value {
        params["_meta"] = json!({
            "io.modelcontextprotocol/protocolVersion": "2026-07-28",
            "io.modelcontextprotocol/clientCapabilities": { "extensions": { "io.modelcontextprotocol/tasks": {} } },
        });
        let request = self
            .anonymous()
            .bearer_auth(&self.token)
            .header("mcp-protocol-version", "2026-07-28");
        let request = request
            .header("mcp-method", method)
            .header("mcp-name", name)
            .body(message(method, params).to_string());
        request.send().await.unwrap().json().await.unwrap()
    }

    async fn proposals(&self) -> i64 {
        sqlx::query_scalar("SELECT count(*) FROM esp_proposals")
            .fetch_one(self.sandbox.outbox().pool())
            .await
            .unwrap()
    }
}

#[track_caller]
pub fn assert_says(text: &Value, words: &str) {
    assert!(
        text.as_str().is_some_and(|it| it.contains(words)),
        "{text} lacks {words:?}"
    );
}

#[tokio::test]
async fn a_tool_is_described_by_its_action_and_none_rules_or_executes() {
    let world = World::new(|it| it).await;
    let (_, listed) = world
        .send(message("tools/list", json!({})).to_string())
        .await;
    let [tool, status] = &listed["result"]["tools"].as_array().unwrap()[..] else {
        panic!("{listed}")
    };
    assert_eq!([&tool["name"], &status["name"]], [TOOL, "proposal_status"]);
    assert_says(&tool["description"], "Sends some of a card payment back.");
    assert_says(&tool["description"], "once for each `ticket`");
    let action = &tool["inputSchema"]["properties"]["action"];
    assert_eq!(action["required"], json!(["payment", "ticket", "amount"]));
    assert_eq!(
        action["properties"]["ticket"]["description"],
        "The customer's ticket."
    );
    assert_says(&action["properties"]["amount"]["description"], "In euros.");
    let (open, closed) = (
        tool["outputSchema"].to_string(),
        r#""additionalProperties":false"#,
    );
    assert!(!open.contains(closed) && action.to_string().contains(closed));
    assert_eq!(
        tool["outputSchema"]["properties"]["action"]["anyOf"][1]["properties"]["amount"],
        action["properties"]["amount"]
    );
}

#[tokio::test]
async fn bad_arguments_name_their_field_and_make_no_proposal() {
    let world = World::new(|it| it).await;
    let good = r#""payment":"p","ticket":"t","amount":"1""#;
    for (action, words) in [
        (
            r#""payment":"p","ticket":"t""#.into(),
            "`action.amount`: it is required",
        ),
        (
            good.replace(r#""1""#, r#""1,000""#),
            "`action.amount`: expected a decimal",
        ),
        (
            good.replace(r#""1""#, "0.10000000000000000001"),
            "`action.amount`: the decimal has more decimal places",
        ),
        (
            format!(r#"{good},"amount":"1000""#),
            "`action.amount`: it is given twice",
        ),
        (
            format!(r#"{good},"ground":"lost""#),
            "`action.ground`: expected one of `Lost`, `Goodwill`",
        ),
        (
            format!(r#"{good},"to":{{"Account":{{}}}}"#),
            "`action.to.Account.iban`: it is required",
        ),
        (
            good.replace(r#""t""#, r#""t ""#),
            "`action.ticket`: an id may not begin or end with a space",
        ),
        (
            good.replace(r#""t""#, r#"" ""#),
            "`action.ticket`: an id may not begin",
        ),
        (
            good.replace(r#""t""#, r#""t\u200b""#),
            "invisible character U+200B",
        ),
        (good.replace(r#""t""#, r#""e\u0301""#), "form NFC"),
        (
            good.replace(r#""p""#, r#""p\u00a01""#),
            "`action.payment`: an id may not have the invisible character U+00A0",
        ),
        (
            format!(r#"{good},"to":{{"Account":"{{}}"}}"#),
            "expected an object, and not a string",
        ),
        (format!(r#"{good},"approved":true"#), "no field `approved`"),
        (
            good.replace(r#""t""#, r#""""#),
            "the business key is made of `ticket`",
        ),
        (
            good.replace(r#""p""#, r#""a\u0000b""#),
            "the subject is `action.payment`",
        ),
    ] {
        let call = message(
            "tools/call",
            json!({ "name": TOOL, "arguments": { "action": "?", "rationale": "Why not." } }),
        );
        let (_, answer) = world
            .send(call.to_string().replace(r#""?""#, &format!("{{{action}}}")))
            .await;
        assert_eq!(answer["result"]["isError"], true, "{answer}");
        assert_says(&answer["result"]["content"][0]["text"], words);
    }
    assert_eq!(world.proposals().await, 0);
}

#[tokio::test]
async fn a_repeat_joins_however_it_is_spelt_and_other_arguments_are_a_conflict() {
    let mut world = World::new(|it| it).await;
    let first = world.call(&refund("t", "10.50")).await;
    assert_eq!(
        [&first["status"], &first["repeated"]],
        [&json!("pending"), &json!(false)]
    );
    world.sandbox.settle().await.unwrap();

    let mut respelt = refund("t", "");
    (
        respelt["action"]["amount"],
        respelt["action"]["ground"],
        respelt["rationale"],
    ) = (json!(10.5), json!("Lost"), json!("Again."));
    let again = world.call(&respelt).await;
    assert_eq!(
        [&again["proposal"], &again["status"], &again["repeated"]],
        [&first["proposal"], &json!("executed"), &json!(true)]
    );

    let mut other = refund("t", "11");
    other["replaces"] = first["proposal"].clone();
    let conflict = world.result(TOOL, &other).await;
    let said = &conflict["structuredContent"];
    assert_eq!(
        [
            &conflict["isError"],
            &said["status"],
            &said["action"]["amount"]
        ],
        [&json!(true), &json!("conflict"), &json!("10.500000")]
    );
    assert_says(&said["reason"], "its status is `executed`");
    assert_says(&said["next"], "This call did nothing.");
    assert_eq!(
        (world.proposals().await, world.office.paid()),
        (1, vec!["t 10.5".into()])
    );
}

#[tokio::test]
async fn a_refusal_says_why_and_how_to_try_again() {
    let mut world = World::new(|it| it).await;
    let mut goodwill = refund("t", "10");
    goodwill["action"]["ground"] = "Goodwill".into();
    let refused = world.end_of(&goodwill).await;
    assert_eq!(
        [&refused["status"], &refused["reason"]],
        ["refused", "Goodwill is given only for a signed-in person."]
    );
    assert_says(
        &refused["next"],
        &format!("`replaces` set to {}", refused["proposal"]),
    );
    assert_eq!(world.result(TOOL, &goodwill).await["isError"], true);

    let mut mended = refund("t", "10");
    assert_eq!(world.call(&mended).await["status"], "conflict");
    mended["replaces"] = refused["proposal"].clone();
    assert_eq!(world.end_of(&mended).await["status"], "executed");
    assert_eq!((world.proposals().await, world.office.paid().len()), (2, 1));
    let first = json!({ "proposal": refused["proposal"].as_str().unwrap().to_uppercase() });
    assert_says(
        &world.result("proposal_status", &first).await["structuredContent"]["next"],
        "You have replaced it",
    );
}

#[tokio::test]
async fn a_number_that_no_policy_can_read_ends_its_proposal_and_holds_up_no_other() {
    let mut world = World::new(|it| it).await;
    let unfit = world.end_of(&refund("t", "1.00001")).await;
    assert_eq!(unfit["status"], "withdrawn");
    assert_says(
        &unfit["reason"],
        "cannot hold `context.action.amount` exactly",
    );
    let mut mended = refund("t", "1");
    mended["replaces"] = unfit["proposal"].clone();
    assert_eq!(world.end_of(&mended).await["status"], "executed");
}

#[tokio::test]
async fn an_agent_is_not_told_who_dismissed_its_proposal() {
    let mut world = World::new(|it| it).await;
    world.end_of(&refund("t", "600")).await;
    let waiting = world
        .office
        .ruler
        .escalations(Page::first(1))
        .await
        .unwrap()
        .remove(0);
    let by = Authorisation::new(Actor::human("officer-1"), "The ticket is closed.");
    world.office.ruler.dismiss(waiting.id, &by).await.unwrap();
    let ended = world.end_of(&refund("t", "600")).await;
    assert_eq!(
        [&ended["status"], &ended["reason"]],
        ["withdrawn", "The ticket is closed."]
    );
}

#[tokio::test]
async fn a_task_stands_for_a_proposal_that_waits_and_only_its_own_caller_sees_it() {
    let mut world = World::new(|it| it).await;
    let mine = world.issuer.token(json!({ "sub": "clerk-1" }));
    world.token = mine.clone();
    let created = world
        .with_tasks(
            "tools/call",
            TOOL,
            json!({ "name": TOOL, "arguments": refund("t", "600") }),
        )
        .await;
    assert_eq!(created["result"]["resultType"], "task", "{created}");
    let id = created["result"]["taskId"].as_str().unwrap();
    world.sandbox.settle().await.unwrap();
    let task = world
        .with_tasks("tasks/get", id, json!({ "taskId": id }))
        .await;
    assert_eq!(task["result"]["status"], "working");
    assert_says(&task["result"]["statusMessage"], "Two officers decide");
    let cancelled = world
        .with_tasks("tasks/cancel", id, json!({ "taskId": id }))
        .await;
    assert_says(&cancelled["error"]["message"], "it stands");

    for other in [
        json!({}),
        json!({ "sub": "clerk-2" }),
        json!({ "client_id": "agent-2", "sub": "clerk-1" }),
    ] {
        world.token = world.issuer.token(other);
        assert_eq!(
            world
                .with_tasks("tasks/get", id, json!({ "taskId": id }))
                .await["error"]["code"],
            -32602
        );
        let status = world
            .result("proposal_status", &json!({ "proposal": id }))
            .await;
        assert_says(&status["content"][0]["text"], "no proposal with that id");
    }

    assert_eq!(
        world.office.approve("clerk-1").await.unwrap_err().kind(),
        ErrorKind::Forbidden
    );
    for officer in ["officer-1", "officer-2"] {
        world.office.approve(officer).await.unwrap();
    }
    world.sandbox.settle().await.unwrap();
    world.token = mine;
    let task = world
        .with_tasks("tasks/get", id, json!({ "taskId": id }))
        .await;
    assert_eq!(
        [
            &task["result"]["status"],
            &task["result"]["result"]["structuredContent"]["status"]
        ],
        ["completed", "executed"]
    );
}

#[tokio::test]
async fn a_challenge_leads_to_the_metadata_and_a_foreign_page_is_refused() {
    let world = World::new(|it| it).await;
    let (list, path) = (
        message("tools/list", json!({})).to_string(),
        "/.well-known/oauth-protected-resource/api/mcp",
    );
    let token = |claims| world.anonymous().bearer_auth(world.issuer.token(claims));
    for (request, status, error) in [
        (world.anonymous(), 401, ""),
        (
            token(json!({ "exp": 1 })),
            401,
            r#"error="invalid_token", "#,
        ),
        (
            token(json!({ "scope": "refunds:propose-not" })),
            403,
            r#"error="insufficient_scope", "#,
        ),
    ] {
        let response = request.body(list.clone()).send().await.unwrap();
        let challenge = format!(
            r#"Bearer {error}scope="{SCOPE}", resource_metadata="https://agents.example.com{path}""#
        );
        assert_eq!(
            (
                response.status().as_u16(),
                response.headers()["www-authenticate"].to_str().unwrap()
            ),
            (status, &*challenge)
        );
    }
    let client = reqwest::Client::builder().no_proxy().build().unwrap();
    let metadata: Value = client
        .get(format!("{}{path}", world.origin))
        .send()
        .await
        .unwrap()
        .json()
        .await
        .unwrap();
    assert_eq!(
        [&metadata["resource"], &metadata["authorization_servers"][0]],
        [AUDIENCE, &world.issuer.url]
    );
    let from_a_page = token(json!({}))
        .header("origin", "https://other.example.com")
        .body(list);
    assert_eq!(from_a_page.send().await.unwrap().status(), 403);
}

#[tokio::test]
async fn each_action_needs_its_own_scope() {
    use esp_core::{Action, AdmissibilityOutcome, Event, ProposalEnd, ProposedAction};
    /// Closes an account.
    #[derive(Action)]
    #[action(executor = Bank, name = "test.close")]
    struct Close {
        #[action(subject, key)]
        account: String,
    }
    /// It is proposed.
    #[derive(Event)]
    #[event(product = Proposals, class = ProposedAction, name = "test.close.proposed", version = "1.0")]
    struct P(ProposedAction<Close>);
    /// It is ruled on.
    #[derive(Event)]
    #[event(product = Rulings, class = AdmissibilityOutcome, name = "test.close.ruled", version = "1.0")]
    struct R(AdmissibilityOutcome<Close>);
    /// It has ended.
    #[derive(Event)]
    #[event(product = Refunds, class = ExecutionOutcome, name = "test.close.ended", version = "1.0")]
    struct E(ProposalEnd<Close>);

    let sandbox = Sandbox::new().await.unwrap();
    let support = sandbox
        .producer(Actor::service("support"))
        .unwrap()
        .publishes::<P>()
        .start()
        .await
        .unwrap();
    let closing = Proposer::new::<P, R, E>(sandbox.outbox(), &support).unwrap();
    let mut world = World::new(|it| it.offer(&closing, "accounts:close")).await;
    let close = json!({ "action": { "account": "a" }, "rationale": "It is empty." });

    let (status, refusal) = world
        .send(
            message(
                "tools/call",
                json!({ "name": "test_close", "arguments": close }),
            )
            .to_string(),
        )
        .await;
    assert_eq!(status, 403);
    assert_says(&refusal["error_description"], "accounts:close");
    let (_, listed) = world
        .send(message("tools/list", json!({})).to_string())
        .await;
    assert!(!listed.to_string().contains("test_close"));

    world.token = world
        .issuer
        .token(json!({ "scope": format!("{SCOPE} accounts:close") }));
    let made = world.result("test_close", &close).await["structuredContent"]["proposal"].take();
    let status = world
        .result("proposal_status", &json!({ "proposal": made }))
        .await;
    assert_eq!(status["structuredContent"]["action"], close["action"]);
}

#[tokio::test]
async fn requests_past_a_limit_are_refused_and_make_no_proposal() {
    let mut world = World::new(|it| it).await;
    let call = |rationale: &str| {
        let call = message(
            "tools/call",
            json!({ "name": TOOL, "arguments": refund("t", "1") }),
        );
        call.to_string().replace(r#""It was lost.""#, rationale)
    };
    for (body, status, words) in [
        (
            call(&format!("\"{}\"", "x".repeat(66_000))),
            413,
            "at most 65536 bytes",
        ),
        (
            call(&format!("{}{}", "[".repeat(30), "]".repeat(30))),
            400,
            "deeper than the limit of 32",
        ),
        (
            call(r#"{"\u0024serde_json::private::RawValue":"1"}"#),
            400,
            "reserves",
        ),
        ("{".into(), 400, "cannot be read"),
        (format!("[{}]", call("1")), 400, "it is a batch"),
    ] {
        let (got, refusal) = world.send(body).await;
        assert_eq!(got, status);
        assert_says(&refusal["error"]["message"], words);
    }
    assert_eq!(world.proposals().await, 0);

    for ticket in ["a", "b", "c"] {
        assert_eq!(world.call(&refund(ticket, "1")).await["status"], "pending");
    }
    assert_says(
        &world.result(TOOL, &refund("d", "1")).await["content"][0]["text"],
        "you have 3 proposals",
    );
    assert_eq!(world.call(&refund("a", "1")).await["repeated"], true);
    world.sandbox.settle().await.unwrap();
    assert_eq!(world.call(&refund("d", "1")).await["status"], "pending");
}

#[tokio::test]
async fn one_agents_haste_is_refused_and_costs_another_nothing() {
    let mut world = World::new(|it| it.max_requests_per_second(1)).await;
    let list = message("tools/list", json!({})).to_string();
    let answers = join_all((0..30).map(|_| world.send(list.clone()))).await;
    let (_, refusal) = answers.iter().find(|it| it.0 == 429).unwrap();
    assert_eq!(refusal["id"], 7);
    world.token = world.issuer.token(json!({ "client_id": "agent-2" }));
    assert_eq!(world.send(list).await.0, 200);
}

#[tokio::test]
async fn with_no_database_an_agent_is_told_to_call_again_and_nothing_more() {
    let world = World::new(|it| it).await;
    world.sandbox.outbox().pool().close().await;
    let result = world.result(TOOL, &refund("t", "1")).await;
    assert_eq!(result["isError"], true);
    assert_says(&result["content"][0]["text"], "Send the same call again");
}

#[tokio::test]
async fn a_bad_setting_fails_the_start() {
    let world = World::new(|it| it).await;
    let offering = |scope| Server::new().offer(&world.refunds, scope);
    for (server, url, words) in [
        (Server::new(), AUDIENCE, "offers nothing"),
        (offering("a b"), AUDIENCE, "not one OAuth scope"),
        (
            offering("a").offer(&world.refunds, "b"),
            AUDIENCE,
            "two tools",
        ),
        (offering("a"), "/mcp", "not a plain URL"),
        (
            offering("a"),
            "https://agents.example.com/:tenant/mcp",
            "not a plain URL",
        ),
    ] {
        let error = server
            .router(url, world.issuer.verifier().await)
            .unwrap_err();
        assert!(
            error.kind() == ErrorKind::Config && error.to_string().contains(words),
            "{error:?}"
        );
    }
}

#[tokio::test]
async fn with_no_tokens_it_answers_only_to_its_own_name_and_no_client_holds_up_its_end() {
    let world = World::new(|it| it).await;
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("http://{}/mcp", listener.local_addr().unwrap());
    let server = Server::new().offer(&world.refunds, SCOPE);
    let (address, (stop, stopped)) = (listener.local_addr().unwrap(), oneshot::channel::<()>());
    let serving = tokio::spawn(server.danger_serve_without_tokens(
        listener,
        Caller::new(Actor::ai_agent("a"), None),
        async { stopped.await.unwrap() },
    ));
    let mut stalled = TcpStream::connect(address).await.unwrap();
    stalled
        .write_all(b"POST /mcp HTTP/1.1\r\nhost: 127")
        .await
        .unwrap();
    let list = || post(&url).body(message("tools/list", json!({})).to_string());
    assert_eq!(list().send().await.unwrap().status(), 200);
    assert_eq!(
        list()
            .header("host", "rebound.example.com")
            .send()
            .await
            .unwrap()
            .status(),
        403
    );
    stop.send(()).unwrap();
    crate::wait::until("its end", async || serving.is_finished()).await;
}
