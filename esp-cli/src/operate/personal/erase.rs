//! `esp erase`.

use anyhow::{Result, bail, ensure};
use clap::Args;
use esp_core::__private::one_line;
use esp_core::ErrorKind;
use esp_outbox::personal::{Eraser, ErasureReport, ErasureRequest, KeyWas, Reapplied};
use esp_outbox::{Database, Outbox};
use sqlx::Pool;

use super::flags::KeyStoreFlags;
use crate::operate::database::{DatabaseFlags, OnDatabase};
use crate::operate::intervention::Warrant;
use crate::output::{Output, Verdict, progress};

const EXAMPLES: &str = "\
Examples:
  esp erase customer-7 --by privacy --why 'Request 114'
  esp erase customer-7 --subject order-31 --subject order-58 --by privacy --why 'Request 114'
  esp erase --again --by operations --why 'The key store was restored'

Exit status 1 says that the id may be misspelt, because a dry run finds no key or --no-key-store
finds no rows; or that --again was refused for somebody. An id that never had a key, a legal hold,
or work that is under way gives status 2.";

/// Erase a person: destroy their key, and remove their subjects' bytes from a service's database
#[derive(Args)]
#[command(after_help = EXAMPLES)]
pub(crate) struct Erase {
    /// The person's id, as events name them
    #[arg(required_unless_present = "again")]
    person: Option<String>,
    /// Also remove the rows of this subject, for data that is not encrypted. It discards the subject's
    /// dead letters and parked events, cancels its timers and dismisses its waiting proposals
    #[arg(long)]
    subject: Vec<String>,
    /// Look for the subjects only on these topics
    #[arg(long, requires = "subject")]
    topic: Vec<String>,
    /// Only say what it would do
    #[arg(long)]
    dry_run: bool,
    /// Erase a person who never had a key. Their id can then never get one
    #[arg(long, conflicts_with_all = ["again", "no_key_store"])]
    even_if_unknown: bool,
    /// Repeat every earlier erasure, as after a restore or a rewind
    #[arg(long, conflicts_with_all = ["person", "subject", "dry_run"])]
    again: bool,
    /// Nothing is encrypted, and there is no key store
    #[arg(long)]
    no_key_store: bool,
    #[command(flatten)]
    warrant: Warrant,
    #[command(flatten)]
    key_store: KeyStoreFlags,
    #[command(flatten)]
    database: DatabaseFlags,
}

impl OnDatabase for Erase {
    fn flags(&self) -> &DatabaseFlags {
        &self.database
    }

    async fn run<Db: Database>(self, pool: Pool<Db>, output: Output) -> Result<Verdict> {
        ensure!(
            !(self.no_key_store && self.key_store.is_given()),
            "--no-key-store would pass over the legal holds of the key store in --key-store or ESP_KEY_STORE"
        );
        let keys = match self.no_key_store {
            true => None,
            false => Some(self.key_store.keys(&[]).await?),
        };
        let (eraser, by) = (
            Eraser::new(&Outbox::open(pool).await?, keys.as_ref()),
            self.warrant.authorisation(),
        );
        let erasing = progress("Erasing", None);
        let Some(person) = self.person else {
            let done = eraser.erase_again(&by).await?;
            drop(erasing);
            output.report(&done, describe(&done))?;
            return Ok(Verdict::findings_if(!done.refused.is_empty()));
        };
        let erasure = self
            .subject
            .into_iter()
            .fold(ErasureRequest::of(person), ErasureRequest::subject);
        let erasure = self.topic.into_iter().fold(erasure, ErasureRequest::topic);
        let is_unknown = |report: &ErasureReport| {
            report.key_was == Some(KeyWas::Absent) && !self.even_if_unknown
        };
        let (report, heading) = if self.dry_run {
            let report = eraser.preview(&erasure).await?;
            let heading = match is_unknown(&report) {
                true => {
                    "Nothing was changed. With --even-if-unknown in place of --dry-run, the report would be:\n"
                }
                false => "Nothing was changed. Without --dry-run, the report would be:\n",
            };
            (report, heading)
        } else {
            let erasure = match self.even_if_unknown {
                true => erasure,
                false => erasure.only_if_known(),
            };
            match eraser.erase(&erasure, &by).await {
                Err(error) if error.kind() == ErrorKind::NotFound => {
                    bail!("{error:#}: check its spelling, or give --even-if-unknown")
                }
                report => (report?, ""),
            }
        };
        drop(erasing);
        output.report(&report, format_args!("{heading}{report}"))?;
        Ok(Verdict::findings_if(match report.key_was {
            Some(_) => is_unknown(&report),
            None => report.removed.is_empty(),
        }))
    }
}

fn describe(done: &Reapplied) -> String {
    let refused = done.refused.iter().map(|(person, why)| {
        format!(
            "\n{}",
            one_line(format_args!("Refused for {person}: {why}"))
        )
    });
    let Reapplied {
        keys,
        rows,
        elsewhere,
        ..
    } = done;
    let left = match elsewhere {
        0 => String::new(),
        _ => format!(
            " Left to the other databases that they were made through: {elsewhere} erasures of subjects."
        ),
    };
    format!(
        "Erased again: {keys} keys and {rows} rows.{left}{}",
        String::from_iter(refused)
    )
}
