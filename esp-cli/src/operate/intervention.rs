//! What the commands that list rows, and step in on them, have in common.

use anyhow::{Context, Result, ensure};
use clap::Args;
use esp_core::{Actor, Error};
use esp_outbox::{Authorisation, Database, Outbox, Page, Remedy, Stuck};
use serde_json::json;

use crate::output::{Output, Verdict, progress};

/// Rows hold whole records, so few are read at a time.
const PAGE: usize = 50;

#[derive(Args, Clone, Copy)]
pub(super) struct Paging {
    /// List at most this many [default: 100]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..))]
    limit: Option<u32>,
    /// Start after this id
    #[arg(long, value_name = "ID")]
    after: Option<i64>,
}

impl Paging {
    pub(super) fn after(self) -> i64 {
        self.after.unwrap_or(0)
    }

    pub(super) fn limit(self) -> usize {
        self.limit.unwrap_or(100) as usize
    }

    /// To ignore these flags would change rows that the operator meant to leave out.
    pub(super) fn refuse(self) -> Result<()> {
        let unused = self.limit.is_none() && self.after.is_none();
        ensure!(
            unused,
            "--limit and --after are only for the list: give ids instead"
        );
        Ok(())
    }

    /// Reads page after page, until it has one more than the limit of what `keep` makes of a row.
    pub(super) async fn read<T, U>(
        self,
        page: impl AsyncFn(Page) -> Result<Vec<T>, Error>,
        id: impl Fn(&T) -> i64,
        keep: impl Fn(T) -> Option<U>,
    ) -> Result<Vec<U>> {
        let (_reading, mut after, mut kept) = (progress("Reading", None), self.after(), Vec::new());
        while kept.len() <= self.limit() {
            let rows = page(Page::first(PAGE).after(after)).await?;
            let Some(last) = rows.last() else { break };
            after = id(last);
            kept.extend(rows.into_iter().filter_map(&keep));
        }
        Ok(kept)
    }

    /// Cuts `rows` to the limit, and gives the id to go on after if that left some out.
    pub(super) fn cut<U>(self, rows: &mut Vec<U>, id: impl Fn(&U) -> i64) -> Option<i64> {
        let more = rows.len() > self.limit();
        rows.truncate(self.limit());
        rows.last().filter(|_| more).map(id)
    }
}

/// Follows a table that was cut short.
pub(super) fn more(after: Option<i64>) -> String {
    after.map_or_else(String::new, |id| {
        format!("\nThere are more: add --after {id}.")
    })
}

/// Who steps in, and why. Both are recorded with the change.
#[derive(Args)]
pub(super) struct Warrant {
    /// The person who takes responsibility
    #[arg(long, value_name = "NAME")]
    by: String,
    /// Why, for the record
    #[arg(long, value_name = "TEXT")]
    why: String,
}

impl Warrant {
    pub(super) fn authorisation(&self) -> Authorisation {
        Authorisation::new(Actor::human(&self.by), &self.why)
    }

    /// Changes each row in a transaction of its own, and stops at the first that fails.
    pub(super) async fn apply(
        &self,
        done: &str,
        ids: &[i64],
        change: impl AsyncFn(i64, &Authorisation) -> Result<(), Error>,
        output: Output,
    ) -> Result<Verdict> {
        self.apply_to(
            done,
            ids,
            |id| *id,
            async |id, by| change(*id, by).await.map(|()| true),
            output,
        )
        .await
    }

    /// The same for rows that were picked by a filter. It passes over one that is no longer stuck.
    pub(super) async fn remedy_all<Db: Database>(
        &self,
        outbox: &Outbox<Db>,
        picked: &[Stuck],
        remedy: Remedy,
        output: Output,
    ) -> Result<Verdict> {
        self.apply_to(
            done(remedy),
            picked,
            Stuck::id,
            async |it, by| outbox.remedy(it, remedy, by).await,
            output,
        )
        .await
    }

    async fn apply_to<T>(
        &self,
        done: &str,
        rows: &[T],
        id: impl Fn(&T) -> i64,
        change: impl AsyncFn(&T, &Authorisation) -> Result<bool, Error>,
        output: Output,
    ) -> Result<Verdict> {
        let (by, mut changed, mut passed_over) = (self.authorisation(), Vec::new(), Vec::new());
        let bar = progress(done, Some(rows.len() as u64));
        for row in rows {
            let stopped = || {
                format!(
                    "stopped at {}, with {} of {} {done}",
                    id(row),
                    changed.len(),
                    rows.len()
                )
            };
            match change(row, &by).await.with_context(stopped)? {
                true => changed.push(id(row)),
                false => passed_over.push(id(row)),
            }
            bar.inc(1);
        }
        drop(bar);
        let (mut data, mut text) = (
            json!({ done: changed }),
            format!("{} {done}.", changed.len()),
        );
        if !passed_over.is_empty() {
            text += &format!(
                " {} had changed since they were listed, and were left.",
                passed_over.len()
            );
            data["passed_over"] = passed_over.into();
        }
        output.report(&data, text)?;
        Ok(Verdict::Clean)
    }
}

pub(super) fn done(remedy: Remedy) -> &'static str {
    if remedy == Remedy::Redrive {
        "redriven"
    } else {
        "discarded"
    }
}

/// Which rows to redrive or discard.
#[derive(Args)]
pub(super) struct Chosen {
    /// Their ids
    #[arg(required_unless_present = "all")]
    pub(super) ids: Vec<i64>,
    /// Every one that the filters take, except those that only wait their turn
    #[arg(long, conflicts_with = "ids")]
    pub(super) all: bool,
    /// With --all: change nothing unless there are exactly this many
    #[arg(long, value_name = "N", conflicts_with = "ids")]
    count: Option<usize>,
    #[command(flatten)]
    pub(super) warrant: Warrant,
}

impl Chosen {
    pub(super) fn check_count(&self, picked: &[Stuck]) -> Result<()> {
        let found = picked.len();
        ensure!(
            self.count.is_none_or(|it| it == found),
            "there are {found}, which is not --count, so nothing was changed"
        );
        Ok(())
    }
}
