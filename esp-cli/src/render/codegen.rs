//! `esp codegen`.

use std::path::PathBuf;

use anyhow::{Result, bail};
use clap::Args;
use esp_catalog::render::{ForeignTopic, RustSource};
use esp_core::__private::setup::read_text;
use serde_json::json;

use crate::catalogs::read_catalogs;
use crate::output::Output;

const EXAMPLES: &str = "\
Examples:
  esp codegen orders.json --out src/orders.rs
  esp codegen orders.json --event com.acme.order.placed
  esp codegen payment.avsc --topic legacy.payments --id payment_id --subject account";

/// Write Rust types that can consume another team's events, and cannot publish them
#[derive(Args)]
#[command(after_help = EXAMPLES)]
pub(crate) struct Codegen {
    /// The catalogs of the services that publish the events, or with --topic one Avro schema
    #[arg(required = true, value_name = "FILE")]
    files: Vec<PathBuf>,
    /// Write the module to this file, in place of printing it
    #[arg(long, value_name = "FILE")]
    out: Option<PathBuf>,
    /// Only this type of event, and any that it revises. May be repeated
    #[arg(long = "event", value_name = "TYPE", conflicts_with = "topic")]
    events: Vec<String>,
    /// The topic that holds the schema's records
    #[arg(long, help_heading = "For an Avro schema")]
    topic: Option<String>,
    /// The field that is an event's id, such as meta.event_id [default: its CloudEvents id, or else its position]
    #[arg(
        long,
        value_name = "FIELD",
        requires = "topic",
        help_heading = "For an Avro schema"
    )]
    id: Option<String>,
    /// The field that events are ordered by [default: the record's key]
    #[arg(
        long,
        value_name = "FIELD",
        requires = "topic",
        help_heading = "For an Avro schema"
    )]
    subject: Option<String>,
    /// On a topic of several types, this one's CloudEvents type or Avro full name
    #[arg(
        long = "type",
        value_name = "TYPE",
        requires = "topic",
        help_heading = "For an Avro schema"
    )]
    event_type: Option<String>,
}

impl Codegen {
    pub(super) fn run(self, output: Output) -> Result<()> {
        let source = self.source()?;
        let (text, needs) = (source.text(), source.dependencies());
        let Some(file) = self.out else {
            return output.report(
                &json!({ "source": text, "dependencies": needs }),
                text.trim_end(),
            );
        };
        // Its first line says that it was generated.
        let (old, mark) = (read_text(&file).unwrap_or_default(), text.lines().next());
        if !old.trim().is_empty() && old.lines().next() != mark {
            bail!(
                "{} was not written by `esp codegen`: give another --out",
                file.display()
            );
        }
        super::save(text, &file, &self.files)?;
        let file = file.to_string_lossy();
        let report = format!("Wrote {file}, which needs {}", needs.join(", "));
        output.report(&json!({ "file": file, "dependencies": needs }), report)
    }

    fn source(&self) -> Result<RustSource> {
        let is_schema = |file: &&PathBuf| {
            file.extension()
                .is_some_and(|it| it.eq_ignore_ascii_case("avsc"))
        };
        match (self.foreign_topic(), self.files.as_slice()) {
            (Some(topic), [file]) => Ok(RustSource::from_avsc(file, &topic)?),
            (Some(_), _) => bail!("--topic goes with one Avro schema"),
            (None, files) => match files.iter().find(is_schema) {
                Some(file) => bail!(
                    "{} is an Avro schema: name its topic with --topic",
                    file.display()
                ),
                None => Ok(RustSource::from_catalogs(
                    &read_catalogs(files)?,
                    &self.events,
                )?),
            },
        }
    }

    fn foreign_topic(&self) -> Option<ForeignTopic> {
        let mut topic = ForeignTopic::new(self.topic.as_ref()?);
        if let Some(field) = &self.id {
            topic = topic.id_field(field);
        }
        if let Some(field) = &self.subject {
            topic = topic.subject_field(field);
        }
        if let Some(name) = &self.event_type {
            topic = topic.event_type(name);
        }
        Some(topic)
    }
}
