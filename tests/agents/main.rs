//! Tests of the integrations that agents meet. They are apart from the suite, which must also build without Cedar.

mod bank;
mod clients;
mod contracts;
mod issuer;
mod policies;
mod protocol;
mod tokens;
#[path = "../suite/wait.rs"]
mod wait;
