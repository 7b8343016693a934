//! What a run left behind, as plain data.

use std::collections::HashMap;

use serde::{Deserialize, Serialize};

/// Tells one written event from all others. It grows within a transaction.
pub type Number = i64;

/// How a writer saw its transaction end.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Fate {
    /// The database acknowledged the commit.
    Committed,
    /// No commit was sent.
    RolledBack,
    /// The writer died, or its commit got no answer.
    Unknown,
}

/// The business row that was written in an event's transaction.
#[derive(Debug, Clone, Copy)]
pub struct Write {
    /// Its event.
    pub number: Number,
    /// The event's subject.
    pub account: i32,
    /// The transaction's place in the order of this account's commits.
    pub turn: i64,
}

/// An event as a topic or a handler had it.
#[derive(Debug, Clone, Copy)]
pub struct Sighting {
    /// The event.
    pub number: Number,
    /// The subject that it had there.
    pub account: i32,
}

/// A consequence: a credit in the database, or a call to the payment provider.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Execution {
    /// The action's business key.
    pub key: String,
    /// The id of the ruling that its permit named.
    pub ruling: String,
}

/// Everything that the checks look at.
#[derive(Debug, Default)]
pub struct History {
    /// Every event that a writer set out to write, from the writers' journals.
    pub fates: HashMap<Number, Fate>,
    /// The business rows that the database holds. They settle each unknown fate.
    pub writes: Vec<Write>,
    /// Every copy in Kafka, in offset order within a partition.
    pub log: Vec<Sighting>,
    /// The rows that handlers committed, in the order of insertion.
    pub effects: Vec<Sighting>,
    /// The business key of each proposal that the policy admitted.
    pub admitted: HashMap<Number, String>,
    /// The proposal of each ruling in Kafka, by the ruling's id.
    pub rulings: HashMap<String, Number>,
    /// The consequences.
    pub executions: Vec<Execution>,
    /// Calls that were in doubt, and were called off before they reached the provider.
    pub called_off: Vec<Execution>,
    /// Where work was still waiting when progress ceased, and how much.
    pub backlog: Vec<(&'static str, i64)>,
    /// Each dead letter and parked row.
    pub given_up: Vec<String>,
}
