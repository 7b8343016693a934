//! Running a peer. `tests/peers/README.md` lists its commands.

use std::io::{Seek, Write};
use std::process::Command;

use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::verdict::{Accepted, Verdict};

pub const VECTORS: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/vectors");
const RUN: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/peers/run");

#[derive(Debug, Clone, Copy)]
pub struct Peer(&'static str);

pub const JAVA: Peer = Peer("java");
pub const PYTHON: Peer = Peer("python");

impl Peer {
    /// Returns once Kafka has the events.
    pub fn write(self, topic_prefix: &str, events: &[Accepted]) {
        let line = |event: &Accepted| {
            json!({
                "type": event.data.event_type(),
                "time": event.time,
                "key": event.signed_by,
                "extensions": event.extensions,
                "data": event.data,
            })
        };
        let input: Vec<_> = events.iter().map(line).collect();
        self.run::<Value>(&["write", VECTORS, topic_prefix], &input);
    }

    /// Its verdict on each record that is in Kafka now.
    pub fn read(self, topic_prefix: &str) -> Vec<Verdict> {
        self.run(&["read", VECTORS, topic_prefix], &[])
    }

    /// Runs one of Java's Kafka Streams topologies to the end of its input. Gives its refusals.
    pub fn stream(self, topology: &str, topic_prefix: &str, application: &str) -> Vec<Verdict> {
        let application = format!("{topic_prefix}{application}");
        self.run(&[topology, VECTORS, topic_prefix, &application], &[])
    }

    /// Its own answer to each vector in the file of this name.
    pub fn answers<T: DeserializeOwned>(self, vectors: &str) -> Vec<T> {
        self.run(&[vectors, VECTORS], &[])
    }

    /// Opens or encrypts a personal field for each request.
    pub fn personal(self, requests: &[Value]) -> Vec<Value> {
        self.run(&["personal", VECTORS], requests)
    }

    fn run<T: DeserializeOwned>(self, arguments: &[&str], input: &[Value]) -> Vec<T> {
        let mut lines = tempfile::tempfile().unwrap();
        for line in input {
            writeln!(lines, "{line}").unwrap();
        }
        lines.rewind().unwrap();

        // The limit ends a peer that would hang, and leaves time for a first run to build it.
        let mut command = Command::new("timeout");
        command.args(["--foreground", "300", RUN, self.0]);
        let output = command.args(arguments).stdin(lines).output().unwrap();
        let (status, log) = (output.status, String::from_utf8_lossy(&output.stderr));
        assert!(status.success(), "{self:?} {arguments:?}, {status}: {log}");
        // The details of its refusals, which the harness shows if the test fails.
        eprint!("{log}");

        let answers = serde_json::Deserializer::from_slice(&output.stdout).into_iter();
        answers.map(Result::unwrap).collect()
    }
}
