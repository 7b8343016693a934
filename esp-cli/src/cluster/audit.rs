//! `esp audit`.

use std::collections::BTreeMap;
use std::fmt;

use anyhow::Result;
use clap::{Args, value_parser};
use esp_catalog::cluster::{Scope, Topology, unchecked};
use esp_catalog::{Finding, Severity};
use esp_core::{Error, ErrorKind};
use futures_util::{StreamExt, TryStreamExt, stream};
use serde::Serialize;

use super::catalogs::CatalogFlags;
use super::live::{self, Cluster};
use super::sampling::Sampler;
use crate::connections::KafkaFlags;
use crate::output::{Output, Verdict, progress};

/// Each has clients of its own, and what they prefetch.
const TOPICS_AT_ONCE: usize = 4;

pub(super) const EXAMPLES: &str = "\
Examples:
  esp audit catalogs/*.json                              The whole cluster
  esp audit catalogs/*.json --topic-prefix staging.      One environment of a shared cluster
  esp audit catalogs/*.json --ignore 'connect-*' --json  For a nightly job

It changes nothing, joins no consumer group, and never shows a record's key or data.
Exit status: 0 clean, 1 findings, 2 could not run.";

#[derive(Args)]
pub(crate) struct Audit {
    /// How many of each topic's latest records to read, shared among its partitions, with at least two for each
    #[arg(long, default_value_t = 1000, value_name = "N")]
    #[arg(value_parser = value_parser!(u32).range(1..=100_000))]
    sample: u32,
    /// Expect catalogs only for topics that start so. May be repeated [default: --topic-prefix]
    #[arg(long, value_name = "PREFIX")]
    scope: Vec<String>,
    /// Expect no catalog for this topic, where * stands for any text. May be repeated
    #[arg(long, value_name = "PATTERN")]
    ignore: Vec<String>,
    #[command(flatten)]
    catalogs: CatalogFlags,
    #[command(flatten)]
    kafka: KafkaFlags,
}

#[derive(Default, Serialize)]
struct Report<'a> {
    findings: Vec<Finding>,
    /// How many records of each topic were read.
    sampled: BTreeMap<&'a str, u64>,
}

impl Audit {
    pub(super) async fn run(self, output: Output) -> Result<Verdict> {
        let topology = self.catalogs.topology()?;
        let (kafka, registry) = (
            self.kafka.kafka().await?,
            self.catalogs.registry(&topology)?,
        );
        let (cluster, scope) = (Cluster::reach(&kafka).await?, self.scope());

        let mut report = Report::default();
        report
            .findings
            .extend(topology.audit_topics(&cluster.topics, &scope));
        report.findings.extend(drift(&topology, &cluster).await?);
        for (registration, subject) in live::subjects(&topology, registry.as_ref()).await? {
            report.findings.extend(subject.audit(&registration));
        }
        let sampler = Sampler {
            topology: &topology,
            admin: &cluster.admin,
            kafka: &kafka,
            registry: registry.as_ref(),
            budget: self.sample,
        };
        let topics = cluster
            .topics
            .keys()
            .filter(|it| topology.audits(it, &scope));
        report.sample(&sampler, topics.collect()).await?;

        report.findings.sort_by(|a, b| a.subject.cmp(&b.subject));
        output.report(&report, &report)?;
        Ok(super::verdict(&report.findings))
    }

    fn scope(&self) -> Scope {
        let prefixes = match self.scope.as_slice() {
            [] => self.catalogs.topic_prefix.as_slice(),
            given => given,
        };
        Scope {
            prefixes: prefixes.to_vec(),
            ignored: self.ignore.clone(),
        }
    }
}

async fn drift(topology: &Topology, cluster: &Cluster) -> Result<Vec<Finding>, Error> {
    let progress = progress("Reading settings", Some(topology.topics().count() as u64));
    let mut findings = Vec::new();
    for topic in progress.wrap_iter(topology.topics()) {
        findings.extend(match cluster.topic(topic).await {
            Ok(live) => live.and_then(|live| topology.audit_settings(topic, &live)),
            Err(error) if error.kind() == ErrorKind::Forbidden => {
                Some(unchecked(topic, "settings", error))
            }
            Err(error) => return Err(error),
        });
    }
    Ok(findings)
}

impl<'a> Report<'a> {
    async fn sample(
        &mut self,
        sampler: &Sampler<'_>,
        topics: Vec<&'a String>,
    ) -> Result<(), Error> {
        let progress = progress("Sampling topics", Some(topics.len() as u64));
        let mut samples = stream::iter(topics)
            .map(|topic| async move { sampler.sample(topic).await.map(|it| (topic, it)) })
            .buffer_unordered(TOPICS_AT_ONCE);
        while let Some((topic, (records, findings))) = samples.try_next().await? {
            self.sampled.insert(topic, records);
            self.findings.extend(findings);
            progress.inc(1);
        }
        Ok(())
    }
}

impl fmt::Display for Report<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        (self.findings.iter()).try_for_each(|finding| writeln!(f, "{finding}"))?;
        let errors = self
            .findings
            .iter()
            .filter(|it| it.severity == Severity::Error)
            .count();
        let (topics, records) = (self.sampled.len(), self.sampled.values().sum::<u64>());
        let notes = self.findings.len() - errors;
        write!(
            f,
            "Topics: {topics}. Records sampled: {records}. Errors: {errors}. Notes: {notes}."
        )
    }
}
