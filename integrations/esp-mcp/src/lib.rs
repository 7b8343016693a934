//! Lets agents propose actions over the Model Context Protocol.
//!
//! A [`Server`] offers each [`Proposer`](esp_outbox::proposer::Proposer)'s action as a tool. A call makes a
//! signed proposal and answers with how that ended. No tool rules, approves or executes.
//!
//! ```no_run
//! # use esp_outbox::{Database, proposer::Proposer};
//! use esp_mcp::{Server, Verifier};
//!
//! # async fn mount(refunds: Proposer<impl esp_core::Action, impl Database>) -> Result<axum::Router, esp_core::Error> {
//! let url = "https://agents.acme.com/mcp";
//! let tokens = Verifier::discover("https://login.acme.com", url).await?;
//! Server::new().offer(&refunds, "refunds:propose").router(url, tokens)
//! # }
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
