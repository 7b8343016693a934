//! `esp archive erase`.

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use chrono::{DateTime, TimeDelta, Utc};
use clap::{ArgGroup, Args};
use esp_outbox::Database;
use esp_outbox::archive::Archive;
use serde_json::json;

use crate::operate::intervention::Warrant;
use crate::operate::moment::moment;
use crate::operate::table::time;
use crate::output::{Output, Verdict, progress};

#[derive(Args)]
#[command(group = ArgGroup::new("events").required(true))]
pub(super) struct Erase {
    /// The product, as urn:esp:CONTEXT:PRODUCT
    source: String,
    /// The events about this subject
    #[arg(long, group = "events")]
    subject: Option<String>,
    /// The events recorded before this time, as 2019-01-01 (in UTC) or 2019-01-01T12:00:00Z
    #[arg(long, group = "events", value_name = "TIME", value_parser = moment)]
    before: Option<DateTime<Utc>>,
    /// The events recorded longer ago than this, as 90days or 7years
    #[arg(long, group = "events", value_name = "AGE", value_parser = age)]
    older_than: Option<Duration>,
    /// Only count what an erasure by age would do
    #[arg(long, conflicts_with = "subject")]
    dry_run: bool,
    #[command(flatten)]
    warrant: Warrant,
}

/// `6m` is six minutes, and would erase nearly everything.
fn age(text: &str) -> Result<Duration> {
    let age = humantime::parse_duration(text)?;
    ensure!(
        age.as_secs() >= 86_400,
        "that is less than a day: write 6months, or use --before"
    );
    Ok(age)
}

impl Erase {
    pub(super) async fn run(
        self,
        archive: &Archive<impl Database>,
        output: Output,
    ) -> Result<Verdict> {
        let (source, by) = (&self.source, self.warrant.authorisation());
        let erasing = progress("Erasing", None);
        let (done, scope) = match &self.subject {
            Some(subject) => (
                archive.erase_subject(source, subject, &by).await?,
                String::new(),
            ),
            None => {
                let cutoff = self.cutoff()?;
                let done = match self.dry_run {
                    true => archive.preview_erasure(source, cutoff).await?,
                    false => archive.erase_before(source, cutoff, &by).await?,
                };
                (done, format!(" from before {}", time(cutoff)))
            }
        };
        drop(erasing);
        let (erased, held) = (done.erased, done.held);
        let verb = if self.dry_run {
            "Would erase"
        } else {
            "Erased"
        };
        let text = format_args!("{verb}{scope}: {erased}. Kept under a hold: {held}.");
        output.report(&json!({ "erased": erased, "held": held }), text)?;
        Ok(Verdict::Clean)
    }

    fn cutoff(&self) -> Result<DateTime<Utc>> {
        let ago = |age| Utc::now().checked_sub_signed(TimeDelta::from_std(age).ok()?);
        let cutoff = self.before.or_else(|| ago(self.older_than?));
        cutoff.context("--older-than is too long")
    }
}
