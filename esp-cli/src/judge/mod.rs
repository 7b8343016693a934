//! `esp check` and `esp lint`.

use std::path::PathBuf;

use anyhow::Result;
use chrono::{NaiveDate, Utc};
use clap::{Args, Subcommand};
use esp_catalog::Catalog;
use esp_catalog::judge::{Acceptances, check, lint};

use crate::catalogs::read_catalogs;
use crate::output::{Output, Verdict};

const CHECK_EXAMPLES: &str = "\
Examples:
  git show origin/main:catalog.json > old.json
  esp check old.json catalog.json
  esp check old.json catalog.json --consumers catalogs/*.json
  esp check old.json catalog.json --accept partitions-changed:orders.lifecycle:12

Exit status: 0 NEW may follow OLD, 1 it may not, 2 could not run.";

const LINT_EXAMPLES: &str = "\
Examples:
  esp lint catalogs/*.json
  esp lint catalogs/*.json --accept-file accepted.txt
  esp lint catalogs/*.json --today 2030-07-01 --json

Exit status: 0 no errors (notes fail nothing), 1 errors, 2 could not run.";

#[derive(Subcommand)]
pub(crate) enum Command {
    /// Judge a change to a catalog: the four compatibilities, the bump due, and who breaks
    #[command(after_help = CHECK_EXAMPLES)]
    Check {
        /// The service's catalog as it is deployed
        old: PathBuf,
        /// The catalog that is to follow it
        new: PathBuf,
        /// The catalogs of other services, whose consumers must not break
        #[arg(long, value_name = "CATALOG", num_args = 1..)]
        consumers: Vec<PathBuf>,
        #[command(flatten)]
        terms: Terms,
    },
    /// Find faults across services: two owners, orphans, false authority, forbidden reads
    #[command(after_help = LINT_EXAMPLES)]
    Lint {
        /// The catalog of every service
        #[arg(value_name = "CATALOG", required = true)]
        catalogs: Vec<PathBuf>,
        #[command(flatten)]
        terms: Terms,
    },
}

// What both judgements take beside catalogs. A doc comment here would become help text.
#[derive(Args)]
pub(crate) struct Terms {
    /// Let one intended finding through, by the token that the report prints; may be repeated
    #[arg(long, value_name = "TOKEN")]
    accept: Vec<String>,
    /// A file of such tokens, one on a line; `#` starts a comment
    #[arg(long, value_name = "FILE")]
    accept_file: Option<PathBuf>,
    /// Judge sunsets as on this day [default: today in UTC]
    #[arg(long, value_name = "YYYY-MM-DD")]
    today: Option<NaiveDate>,
}

impl Command {
    pub(crate) fn run(self, output: Output) -> Result<Verdict> {
        match self {
            Self::Check {
                old,
                new,
                consumers,
                terms,
            } => {
                let (old, new, others) = (
                    Catalog::read(old)?,
                    Catalog::read(new)?,
                    read_catalogs(&consumers)?,
                );
                let report = check(&old, &new, &others, &terms.acceptances()?, terms.today());
                output.report(&report, &report)?;
                Ok(Verdict::findings_if(!report.is_acceptable()))
            }
            Self::Lint { catalogs, terms } => {
                let report = lint(
                    &read_catalogs(&catalogs)?,
                    &terms.acceptances()?,
                    terms.today(),
                );
                output.report(&report, &report)?;
                Ok(Verdict::findings_if(!report.is_clean()))
            }
        }
    }
}

impl Terms {
    fn acceptances(&self) -> Result<Acceptances> {
        let filed = self.accept_file.as_ref().map(Acceptances::read);
        let mut acceptances = filed.transpose()?.unwrap_or_default();
        (self.accept.iter()).try_for_each(|token| acceptances.add(token))?;
        Ok(acceptances)
    }

    fn today(&self) -> NaiveDate {
        self.today.unwrap_or_else(|| Utc::now().date_naive())
    }
}
