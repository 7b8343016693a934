//! What a run left behind, as plain data.

use std::collections::{HashMap, HashSet};
use std::ops::Range;

use serde::{Deserialize, Serialize};

use crate::chronicle::{Chronicle, Place, Time};

/// Tells one written event from all others. It grows within a transaction.
pub type Number = i64;

/// The most cents that may be paid out under one [`budget_of`].
pub const BUDGET: i64 = 350;

/// A payout's key holds a time in seconds, and those of ten seconds share a budget.
pub fn budget_of(key: &str) -> &str {
    key.get(..key.len().saturating_sub(3)).unwrap_or_default()
}

/// How a proposal is said to have ended.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum End {
    /// Its action took effect.
    Executed,
    /// It was retracted, or did not fit in its budget.
    Withheld,
    /// Anything else.
    Other,
}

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

/// A commit that a writer sent.
#[derive(Debug, Clone)]
pub struct Commit {
    /// Its transaction's events.
    pub numbers: Range<Number>,
    /// It was sent after this.
    pub sent: Time,
    /// It was acknowledged before this, if it ever was.
    pub acknowledged: Option<Time>,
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

/// An event that a handler emitted, or an effect's call about one.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Emission {
    /// The written event from which it came.
    pub cause: Number,
    /// The subject of both.
    pub account: i32,
    /// What tells a copy from a new one: the event's id, or the call's idempotency key.
    pub id: String,
}

/// A ruling in Kafka.
#[derive(Debug, Clone, Copy)]
pub struct Ruling {
    /// What it rules on.
    pub proposal: Number,
    /// Of its first copy.
    pub place: Place,
}

/// An action that a gate lent a permit for.
#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Execution {
    /// The action's business key.
    pub key: String,
    /// The id of the ruling that its permit named.
    pub ruling: String,
}

/// A request to pay that reached the provider in time.
#[derive(Debug, Clone)]
pub struct Call {
    /// What for.
    pub execution: Execution,
    /// How much.
    pub cents: i64,
    /// The permit's.
    pub idempotency_key: String,
    /// The name of the process that made it.
    pub process: String,
    /// From the lending of its permit to its arrival. Its intent was committed in between.
    pub span: Range<Time>,
    /// Otherwise it was declined.
    pub is_paid: bool,
}

/// How an execution is said to have ended.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum Status {
    /// It took effect.
    Committed,
    /// It had no effect.
    Failed,
    /// Anything else. No action here ends so.
    Other,
}

/// A row of the gates' ledger.
#[derive(Debug, Clone)]
pub struct Entry {
    /// Of what.
    pub execution: Execution,
    /// None while it is running or in doubt.
    pub status: Option<Status>,
    /// Whether its action is a call to the provider.
    pub is_outside: bool,
}

/// A copy of an outcome in Kafka.
#[derive(Debug, Clone)]
pub struct Outcome {
    /// The event's id.
    pub id: String,
    /// Of what.
    pub execution: Execution,
    /// What it says.
    pub status: Status,
    /// When the gate wrote it, shortly before committing.
    pub recorded: Time,
    /// Of this copy.
    pub place: Place,
}

/// Everything that the checks look at.
#[derive(Debug, Default)]
pub struct History {
    /// What the supervisor did.
    pub chronicle: Chronicle,
    /// Every event that a writer set out to write, from the writers' journals.
    pub fates: HashMap<Number, Fate>,
    /// Every commit that a writer sent, likewise.
    pub commits: Vec<Commit>,
    /// The business rows that the database holds.
    pub writes: Vec<Write>,
    /// Every copy of a written event in Kafka, in offset order within a partition.
    pub log: Vec<Sighting>,
    /// The rows that handlers committed, in the order of insertion.
    pub effects: Vec<Sighting>,
    /// The events in Kafka that call for a receipt.
    pub billed: HashSet<Number>,
    /// Every copy of a receipt in Kafka, in offset order within a partition.
    pub receipts: Vec<Emission>,
    /// The calls that an effect made about receipts, in order of arrival.
    pub notices: Vec<Emission>,
    /// The events in Kafka that call for a ruling.
    pub proposals: HashSet<Number>,
    /// The business key of each proposal that the policy admitted.
    pub admitted: HashMap<Number, String>,
    /// The rulings in Kafka, by their ids.
    pub rulings: HashMap<String, Ruling>,
    /// The consequences in the database.
    pub credits: Vec<Execution>,
    /// What the provider was asked to pay.
    pub calls: Vec<Call>,
    /// The business keys that the resolver asked about, and that had not been paid.
    pub called_off: HashSet<String>,
    /// The gates' ledger.
    pub ledger: Vec<Entry>,
    /// Every copy of an outcome in Kafka.
    pub outcomes: Vec<Outcome>,
    /// The ends in Kafka of each proposal, in order.
    pub ends: HashMap<Number, Vec<End>>,
    /// Each proposal whose retraction was scheduled, and whether that was cancelled.
    pub timers: HashMap<Number, bool>,
    /// Every copy of a retraction in Kafka.
    pub retractions: Vec<Emission>,
    /// Where work was still waiting when progress ceased, and how much.
    pub backlog: Vec<(&'static str, i64)>,
    /// Each dead letter and parked row.
    pub given_up: Vec<String>,
}

impl History {
    /// The consequences: each credit, and each payment.
    pub fn executions(&self) -> impl Iterator<Item = &Execution> {
        let paid = self.calls.iter().filter(|call| call.is_paid);
        self.credits.iter().chain(paid.map(|call| &call.execution))
    }
}
