//! Web pages for the people who approve a service's actions, and for the people on call.
//!
//! It runs inside the service, because deciding and settling sign with the service's key.
//!
//! ```no_run
//! # use esp_core::{Deployment, Error, Proposes};
//! # use esp_outbox::{Database, Outbox, Ruler};
//! use esp_console::{Console, Person, Provider, SignIn};
//!
//! # async fn mount<Db: Database>(outbox: Outbox<Db>, deployment: Deployment, ruler: Ruler<impl Proposes, Db>, secret: &str, session_key: &[u8]) -> Result<axum::Router, Error> {
//! let provider = Provider::discover("https://login.acme.com", "risk-console", secret).await?;
//! let sign_in = SignIn::oidc(provider, session_key, Person::from_claims)?;
//! Console::new("Risk", &outbox, &deployment).ruler(&ruler, "risk-officer").router("https://risk.acme.com/console", sign_in)
//! # }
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
