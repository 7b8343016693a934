//! Reading the latest records of one topic for an audit.

use std::collections::HashSet;

use esp_catalog::Finding;
use esp_catalog::cluster::{Sample, Topology, recent, unchecked};
use esp_core::__private::schema_id;
use esp_core::registry::{Schema, SchemaId, SchemaLimits, SchemaRegistry};
use esp_core::transport::{Bounds, History};
use esp_core::{Error, ErrorKind};
use esp_kafka::{Admin, Kafka, Registry};
use futures_util::TryStreamExt;

pub(super) struct Sampler<'a> {
    pub(super) topology: &'a Topology,
    pub(super) admin: &'a Admin,
    pub(super) kafka: &'a Kafka,
    pub(super) registry: Option<&'a Registry>,
    pub(super) budget: u32,
}

impl Sampler<'_> {
    /// How many records were read, and what they show. Fails only if the cluster has gone.
    pub(super) async fn sample(&self, topic: &str) -> Result<(u64, Vec<Finding>), Error> {
        let (mut sample, mut schemas) = (Sample::new(self.topology, topic), Schemas::default());
        let read = self.read(topic, &mut sample, &mut schemas).await;
        let mut findings = sample.findings();
        if let Err(error) = read {
            // Otherwise each topic that is left would wait out the timeout, only to be a finding.
            self.admin.topics().await?;
            findings.push(unchecked(topic, "records", error));
        }
        findings.extend(
            schemas
                .failure
                .map(|error| unchecked(topic, "Avro schemas", error)),
        );
        Ok((sample.records(), findings))
    }

    async fn read(
        &self,
        topic: &str,
        sample: &mut Sample<'_>,
        schemas: &mut Schemas,
    ) -> Result<(), Error> {
        let held = self.admin.offsets(topic).await?;
        let spans = recent(held.clone(), self.budget);
        if spans.is_empty() {
            return Ok(());
        }
        let is_whole = spans.iter().all(|span| held.contains(span));
        let spans = (spans.into_iter()).map(|(id, offsets)| (topic.to_owned(), id, offsets));
        let bounds = Bounds::Offsets(spans.collect());
        let mut excerpt = self.kafka.read(&[topic.to_owned()], &bounds).await?;
        while let Some((position, record)) = excerpt.records.try_next().await? {
            let schema = match schema_id(&record) {
                Some(id) => schemas.get(id, self.registry).await,
                None => None,
            };
            sample.add(position, &record, schema.as_ref());
        }
        if sample.records() == 0 && !is_whole {
            let message = "its latest offsets hold no committed record: raise --sample";
            return Err(Error::new(ErrorKind::NotFound, message));
        }
        Ok(())
    }
}

/// The schemas that one sample names. The registry's client caches those that it finds.
#[derive(Default)]
struct Schemas {
    /// Any value that starts with a zero looks as if it named one.
    not_avro: HashSet<SchemaId>,
    /// After this the registry is left alone, since each request might wait out a timeout.
    failure: Option<Error>,
}

impl Schemas {
    async fn get(&mut self, id: SchemaId, registry: Option<&Registry>) -> Option<Schema> {
        if self.failure.is_some() || self.not_avro.contains(&id) {
            return None;
        }
        let found = match registry {
            Some(registry) => registry.schema(id, &SchemaLimits::default()).await,
            None => Err(Error::new(
                ErrorKind::Config,
                "its records name schemas: give --registry",
            )),
        };
        match found {
            Ok(schema) => return Some(schema),
            Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::Invalid) => {
                self.not_avro.insert(id);
            }
            Err(error) => self.failure = Some(error),
        }
        None
    }
}
