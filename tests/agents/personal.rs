//! An agent sends a personal field in the clear, and nothing stores it so.

use std::time::Duration;

use esp_cedar::Policies;
use esp_core::{Access, Actor, Envelope};
use esp_mcp::Server;
use esp_outbox::gate::{Check, Gate, Permit};
use esp_outbox::personal::{Eraser, ErasureRequest};
use esp_outbox::proposer::Proposer;
use esp_outbox::{Authorisation, Consumer, Ruler};
use esp_testkit::Sandbox;
use serde_json::{Value, json};
use sqlx::Sqlite;
use tokio::net::TcpListener;

use crate::contracts::SCOPE;
use crate::issuer::{AUDIENCE, Issuer};
use crate::people::*;
use crate::protocol::{assert_says, message, post};

#[tokio::test]
async fn a_call_is_encrypted_compared_as_plaintext_and_denied_after_an_erasure() {
    let (mut sandbox, issuer, folder) = (
        Sandbox::new().await.unwrap(),
        Issuer::start().await,
        tempfile::tempdir().unwrap(),
    );
    let (outbox, deployment, keys) = (
        sandbox.outbox().clone(),
        sandbox.deployment().clone(),
        sandbox.keys().await.unwrap(),
    );
    let producer = |name| sandbox.producer::<Profile>(Actor::service(name)).unwrap();
    let agent = producer("agent")
        .publishes::<PayoutProposed>()
        .start()
        .await
        .unwrap();
    let risk = producer("risk")
        .publishes::<PayoutRuled>()
        .start()
        .await
        .unwrap();
    let payments = producer("payments")
        .publishes::<PayoutSettled>()
        .publishes::<PayoutEnded>()
        .start()
        .await
        .unwrap();

    let file = folder.path().join("payouts.cedar");
    let permit = r#"@id("all") permit (principal, action, resource)"#;
    std::fs::write(
        &file,
        format!(r#"{permit} when {{ context.action.iban like "NL*" }};"#),
    )
    .unwrap();
    let blind = Policies::<Payout>::load(&file).await.unwrap_err();
    assert!(
        format!("{blind:#}").contains("expected String"),
        "{blind:#}"
    );
    std::fs::write(&file, format!("{permit};")).unwrap();
    let ruler = Ruler::new::<PayoutRuled>(
        &outbox,
        &risk,
        Access::default(),
        Policies::load(&file).await.unwrap(),
    )
    .unwrap();
    let gate = Gate::builder::<PayoutSettled>(&outbox, &payments)
        .proposals::<PayoutProposed>()
        .rulings::<PayoutRuled>(["risk"])
        .ends::<PayoutEnded>()
        .keys(&keys)
        .recheck(async |_: &Payout, _: Check<'_, Payout, Sqlite>| Ok(()))
        .in_database(async |_: Permit<'_, Payout, Sqlite>| Ok(()));
    let payouts =
        Proposer::new::<PayoutProposed, PayoutRuled, PayoutEnded>(&outbox, &agent).unwrap();
    let keyless = Server::new()
        .offer(&payouts, SCOPE)
        .router(AUDIENCE, issuer.verifier().await);
    assert!(keyless.unwrap_err().to_string().contains("`.keys(..)`"));
    let payouts = payouts.keys(&keys);
    let consumer = |name| Consumer::builder(name, &outbox, &deployment);
    sandbox.add(&consumer("agent").follow(&payouts).build().unwrap());
    sandbox.add(
        &consumer("risk")
            .assess::<Envelope<PayoutProposed>>(ruler)
            .build()
            .unwrap(),
    );
    sandbox.add(&consumer("payments").execute(gate.unwrap()).build().unwrap());

    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("http://{}/api/mcp", listener.local_addr().unwrap());
    let server = Server::new().offer(&payouts, SCOPE).wait(Duration::ZERO);
    tokio::spawn(
        axum::serve(
            listener,
            server.router(AUDIENCE, issuer.verifier().await).unwrap(),
        )
        .into_future(),
    );
    let send = async |method, params| {
        let request = post(&url)
            .bearer_auth(issuer.token(json!({})))
            .body(message(method, params).to_string());
        request.send().await.unwrap().json::<Value>().await.unwrap()["result"].take()
    };
    let call = async |claim: &str, iban: Value| {
        let action = json!({ "claim": claim, "payee": "ana", "iban": iban, "euros": 5 });
        send("tools/call", json!({ "name": "test_payout_send", "arguments": { "action": action, "rationale": "Owed." } })).await
    };
    let status = async |claim, iban: &str| {
        call(claim, iban.into()).await["structuredContent"]["status"].take()
    };

    let tool = send("tools/list", json!({})).await["tools"][0].take();
    assert_eq!(
        tool["inputSchema"]["properties"]["action"]["properties"]["iban"],
        json!({ "type": "string" })
    );
    assert_says(
        &call("claim-1", 7.into()).await["content"][0]["text"],
        "`action.iban`: expected a string",
    );
    assert_eq!(status("claim-1", "NL-SECRET").await, "pending");
    let settled = sandbox.settle().await.unwrap();
    let ends = settled.events::<PayoutEnded>().unwrap();
    assert_eq!(
        keys.open(&ends[0].data().0.action().unwrap().iban)
            .await
            .unwrap()
            .value()
            .unwrap(),
        "NL-SECRET"
    );
    let stored: String = sqlx::query_scalar("SELECT data FROM esp_proposals")
        .fetch_one(outbox.pool())
        .await
        .unwrap();
    let published = String::from_iter(
        settled
            .records()
            .map(|it| String::from_utf8_lossy(it.value().unwrap())),
    );
    assert!(
        ![
            stored,
            published,
            call("claim-1", "NL-SECRET".into()).await.to_string()
        ]
        .concat()
        .contains("SECRET")
    );
    assert_eq!(
        [
            status("claim-1", "NL-SECRET").await,
            status("claim-1", "NL-OTHER").await
        ],
        ["executed", "conflict"]
    );

    let by = Authorisation::new(Actor::human("privacy"), "asked");
    Eraser::new(&outbox, Some(&keys))
        .erase(&ErasureRequest::of("ana"), &by)
        .await
        .unwrap();
    assert_eq!(
        [
            status("claim-1", "NL-SECRET").await,
            status("claim-2", "NL-SECRET").await
        ],
        ["executed", "pending"]
    );
    sandbox.settle().await.unwrap();
    assert_eq!(
        call("claim-2", "NL-SECRET".into()).await["structuredContent"]["denial"],
        "erased"
    );
}
