//! Lets agents propose actions over the Model Context Protocol.
//!
//! A [`Server`] offers each [`Proposer`](esp_outbox::proposer::Proposer)'s action as a tool. A call makes a
//! signed proposal and answers with how that ended. No tool rules, approves or executes.
//!
//! ```
//! # include!(concat!(env!("CARGO_MANIFEST_DIR"), "/../../tests/doctests.rs"));
//! # #[tokio::main] async fn main() -> Done {
//! # let (mut sandbox, outbox, deployment) = sandbox().await?;
//! # let support = producer(&sandbox, "support").await?;
//! use esp_outbox::proposer::{Caller, Proposer};
//!
//! let refunds = Proposer::new::<RefundProposed, RefundRuled, RefundEnded>(&outbox, &support)?;
//! let server = esp_mcp::Server::new().offer(&refunds, "refunds:propose");
//! // A deployed server has `.router(url, Verifier::discover(issuer, url).await?)` instead.
//! let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await?;
//! # let (address, client) = (listener.local_addr()?, reqwest::Client::builder().no_proxy().build()?);
//! let caller = Caller::new(Actor::ai_agent("helper"), None);
//! tokio::spawn(server.danger_serve_without_tokens(listener, caller, std::future::pending()));
//!
//! let list = serde_json::json!({ "jsonrpc": "2.0", "id": 1, "method": "tools/list" });
//! let request = client.post(format!("http://{address}/mcp")).header("accept", "application/json, text/event-stream");
//! let answer: serde_json::Value = request.json(&list).send().await?.json().await?;
//! assert_eq!(answer["result"]["tools"][0]["name"], "com_acme_refund_issue");
//! # Ok(()) }
//! ```

// A request passes `http`, which asks `access` who it is from and `body` what it calls. rmcp then speaks the
// protocol, and hands it to `handler`, which finds the `offer`. `answer` has the words that a model reads.

mod access;
mod answer;
mod body;
mod handler;
mod http;
mod ids;
mod offer;
mod server;

pub use esp_oauth::Verifier;
pub use server::Server;
