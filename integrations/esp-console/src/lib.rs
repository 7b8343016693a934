//! Web pages for the people who approve a service's actions, and for the people on call.
//!
//! It runs inside the service, because deciding and settling sign with the service's key.
//!
//! ```
//! # include!(concat!(env!("CARGO_MANIFEST_DIR"), "/../../tests/doctests.rs"));
//! # #[tokio::main] async fn main() -> Done {
//! # let (mut sandbox, outbox, deployment) = sandbox().await?;
//! use esp_console::{Console, Person};
//!
//! // A deployed console has `.router(url, SignIn::oidc(..)?)` instead.
//! let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await?;
//! # let (address, client) = (listener.local_addr()?, reqwest::Client::builder().no_proxy().build()?);
//! let people = vec![Person::new("on-call", ["operator"])];
//! let console = Console::new("Shop", &outbox, &deployment);
//! tokio::spawn(console.danger_serve_without_sign_in(listener, people, std::future::pending()));
//!
//! let page = client.get(format!("http://{address}/")).send().await?.text().await?;
//! assert!(page.contains("on-call"));
//! # Ok(()) }
//! ```

// A request passes `guard`, which asks `sign_in` who it is from, and then reaches one of the `pages`. These use
// `rulers` and `gates`, which have forgotten their types, and are written with the parts in `view`.

mod app;
mod console;
mod gates;
mod guard;
mod jobs;
mod pages;
mod person;
mod problem;
mod rulers;
mod sign_in;
mod site;
mod snapshot;
mod view;

pub use console::Console;
pub use esp_oauth::Provider;
pub use person::Person;
pub use sign_in::SignIn;
