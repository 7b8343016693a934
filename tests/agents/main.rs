//! Tests of the integrations that agents and people meet. They are apart from the suite, which must also build without Cedar.

mod bank;
mod clients;
mod console;
mod contracts;
mod issuer;
#[path = "../suite/people.rs"]
mod people;
mod personal;
mod policies;
mod protocol;
mod tokens;
#[path = "../suite/wait.rs"]
mod wait;
