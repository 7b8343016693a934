//! `esp archive erase`.

use std::time::Duration;

use anyhow::{Context, Result};
use chrono::{DateTime, TimeDelta, Utc};
use clap::{ArgGroup, Args};
use esp_outbox::Database;
use esp_outbox::archive::Archive;
use serde_json::json;

use crate::operate::intervention::Warrant;
use crate::output::{Output, Verdict, progress};

#[derive(Args)]
#[command(group = ArgGroup::new("events").required(true))]
pub(super) struct Erase {
    /// The product, as urn:esp:<context>:<product>
    source: String,
    /// The events about this subject
    #[arg(long, group = "events")]
    subject: Option<String>,
    /// The events recorded before this time, as 2019-01-01T00:00:00Z
    #[arg(long, group = "events", value_name = "TIME")]
    before: Option<DateTime<Utc>>,
    /// The events recorded longer ago than this, as 90days or 7years
    #[arg(long, group = "events", value_name = "AGE", value_parser = humantime::parse_duration)]
    older_than: Option<Duration>,
    #[command(flatten)]
    warrant: Warrant,
}

impl Erase {
    pub(super) async fn run(
        self,
        archive: &Archive<impl Database>,
        output: Output,
    ) -> Result<Verdict> {
        let (source, by) = (&self.source, self.warrant.authorisation());
        let erasing = progress("Erasing", None);
        let done = match &self.subject {
            Some(subject) => archive.erase_subject(source, subject, &by).await?,
            None => archive.erase_before(source, self.cutoff()?, &by).await?,
        };
        drop(erasing);
        let (erased, held) = (done.erased, done.held);
        let text = format_args!("Erased: {erased}. Kept under a hold: {held}.");
        output.report(&json!({ "erased": erased, "held": held }), text)?;
        Ok(Verdict::Clean)
    }

    fn cutoff(&self) -> Result<DateTime<Utc>> {
        let ago = |age| Utc::now().checked_sub_signed(TimeDelta::from_std(age).ok()?);
        let cutoff = self.before.or_else(|| ago(self.older_than?));
        cutoff.context("--older-than is too long")
    }
}
