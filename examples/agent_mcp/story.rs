//! What the example promises, played by a client of a few lines.

use anyhow::{Result, ensure};
use esp_examples::wait_for;
use serde_json::{Value, json};
use tokio_util::sync::CancellationToken;

use crate::desk::obey;

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn the_story_holds() -> Result<()> {
    let stop = CancellationToken::new();
    let (url, services, running) = crate::serve(0, &stop).await?;
    let client = reqwest::Client::builder().no_proxy().build()?;
    // Sending a call again is safe, so that is also a way to wait for it.
    let expect = async |payment: u8, euros: i64, status: &str| {
        let action = json!({ "payment": format!("payment-{payment}"), "ticket": format!("ticket-{payment}"), "euros": euros });
        let params = json!({ "name": "com_acme_refund_send", "arguments": { "action": action, "rationale": "It was lost." } });
        let call = json!({ "jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params });
        wait_for(status, async || {
            let request = client
                .post(&url)
                .header("accept", "application/json, text/event-stream");
            let response: Value = request.json(&call).send().await?.json().await?;
            Ok(response["result"]["structuredContent"]["status"] == status)
        })
        .await
    };

    expect(1, 40, "executed").await?;
    expect(9, 40, "refused").await?;
    expect(2, 1000, "awaiting_approval").await?;
    obey(&services, "approve officer-1").await?;
    ensure!(obey(&services, "approve desk-clerk").await.is_err());
    obey(&services, "approve officer-2").await?;
    expect(2, 1000, "executed").await?;
    expect(3, 950, "awaiting_approval").await?;
    obey(&services, "refuse officer-1").await?;
    expect(3, 950, "refused").await?;
    expect(4, 900, "executed").await?;
    expect(5, 100, "denied").await?;

    ensure!(obey(&services, "status").await?.starts_with("1940 euros"));
    let unchanged = obey(&services, &format!("compare {}", crate::POLICIES)).await?;
    ensure!(unchanged.starts_with("0 of 6 proposals"), "{unchanged}");
    stop.cancel();
    Ok(running
        .join_all()
        .await
        .into_iter()
        .collect::<Result<(), _>>()?)
}
