//! What a topic's latest records show.

use std::collections::BTreeSet;
use std::ops::Range;

use esp_core::__private::attributes;
use esp_core::registry::Schema;
use esp_core::transport::{Position, Record};

use super::tally::{Tally, quoted};
use super::{cdc, writer};
use crate::Finding;
use crate::cluster::{Topology, finding, note};

/// The last offset alone could be a transaction's marker.
const LEAST_PER_PARTITION: i64 = 2;

/// Shares a `budget` of offsets among the ends of a topic's partitions, given what each holds. What
/// a short partition cannot use goes to the longer ones, and none is passed over.
pub fn recent(mut held: Vec<(i32, Range<i64>)>, budget: u32) -> Vec<(i32, Range<i64>)> {
    held.retain(|(_, offsets)| !offsets.is_empty());
    held.sort_by_key(|(_, offsets)| offsets.end - offsets.start);
    let (mut left, mut partitions) = (i64::from(budget), held.len() as i64);
    for (_, offsets) in &mut held {
        let share = (left / partitions).max(LEAST_PER_PARTITION);
        offsets.start = offsets.start.max(offsets.end - share);
        left -= offsets.end - offsets.start;
        partitions -= 1;
    }
    held
}

/// The evidence from one topic. It keeps counts, places and attributes, and never a key or a value.
#[derive(Debug)]
pub struct Sample<'a> {
    topology: &'a Topology,
    topic: &'a str,
    records: u64,
    sources: Tally,
    faults: Tally,
    changes: Tally,
}

impl<'a> Sample<'a> {
    pub fn new(topology: &'a Topology, topic: &'a str) -> Self {
        Self {
            topology,
            topic,
            records: 0,
            sources: Tally::default(),
            faults: Tally::default(),
            changes: Tally::default(),
        }
    }

    /// Takes in a record, with the Avro schema that it names.
    pub fn add(&mut self, position: Position, record: &Record, schema: Option<&Schema>) {
        self.records += 1;
        // The refusal is dropped, because it may quote the record's subject or its data.
        let read = attributes(record).ok();
        if let Some(stream) = self.topology.product_on(self.topic) {
            let faults = match &read {
                Some(attributes) => writer::faults(stream, attributes),
                None => vec!["CloudEvents attributes that cannot be read".to_owned()],
            };
            for fault in faults {
                self.faults.add(fault, position);
            }
        }
        let attributes = read.unwrap_or_default();
        if let Some(source) = attributes.get("source") {
            self.sources.add(quoted(source), position);
        }
        if let Some(sign) = cdc::sign(record, &attributes, schema) {
            self.changes.add(sign, position);
        }
    }

    /// How many it has taken in.
    pub fn records(&self) -> u64 {
        self.records
    }

    pub fn findings(&self) -> Vec<Finding> {
        let all = [
            self.foreign_writer(),
            self.orphans(),
            self.raw_cdc(),
            self.shared(),
        ];
        all.into_iter().flatten().collect()
    }

    fn foreign_writer(&self) -> Option<Finding> {
        let source = &self.topology.product_on(self.topic)?.source;
        let message =
            format!("it holds records that {source} does not declare: check who may write");
        self.report("foreign-writer", &self.faults, message)
    }

    fn orphans(&self) -> Option<Finding> {
        if self.topology.product_on(self.topic).is_some() || !self.foreign_readers().is_empty() {
            return None;
        }
        let message = "it holds events of these sources, and no product answers for them here";
        self.report("orphan-events", &self.sources, message)
    }

    fn raw_cdc(&self) -> Option<Finding> {
        let message = "it carries a database's rows, which makes its tables a contract: keep the \
                       feed to one context, and let that publish events";
        let found = self.report("raw-cdc", &self.changes, message)?;
        // One context that reads a feed in order to translate it is the cure, not the disease.
        let is_private = self.foreign_readers().len() == 1;
        let is_product = self.topology.product_on(self.topic).is_some();
        Some(if is_private && !is_product {
            note(found)
        } else {
            found
        })
    }

    fn shared(&self) -> Option<Finding> {
        let count = Some(self.sources.len()).filter(|count| *count > 1)?;
        let message = format!(
            "{count} sources write to it, so no owner answers for its meaning: give each a topic"
        );
        self.report("shared-topic", &self.sources, message)
    }

    /// The contexts that declare it a foreign topic.
    fn foreign_readers(&self) -> BTreeSet<&str> {
        let readers = self.topology.readers.iter();
        let readers = readers.filter(|reader| reader.topics.get(self.topic) == Some(&None));
        readers.map(|reader| reader.context.as_str()).collect()
    }

    fn report(
        &self,
        rule: &'static str,
        of: &Tally,
        message: impl Into<String>,
    ) -> Option<Finding> {
        let evidence = of.evidence(self.records);
        (!evidence.is_empty()).then(|| finding(rule, self.topic, message, evidence))
    }
}
