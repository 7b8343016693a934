//! `esp dead-letters`.

use std::collections::BTreeMap;

use anyhow::{Context, Result, ensure};
use chrono::{DateTime, Utc};
use clap::{Args, Subcommand};
use esp_core::{Error, ErrorKind, EventRef, Reason};
use esp_outbox::{Authorisation, Database, DeadLetter, Outbox, Page};
use serde::Serialize;
use serde_json::json;
use sqlx::Pool;

use super::database::{DatabaseFlags, OnDatabase};
use super::intervention::{Paging, Warrant, more};
use super::shown::Show;
use super::table::{table, time};
use crate::output::{Output, Verdict};

const EXAMPLES: &str = "\
Examples:
  esp dead-letters
  esp dead-letters show 17 --consumer billing
  esp dead-letters redrive --all --consumer billing --reason exhausted --by on-call --why 'Bug fixed'
  esp dead-letters discard 17 --consumer billing --by on-call --why 'Not ours'

The running consumer handles a redriven letter. Exit status 1 says that the list is not empty.";

/// List the records that consumers did not handle, and redrive or discard them
#[derive(Args)]
#[command(after_help = EXAMPLES)]
pub(crate) struct DeadLetters {
    #[command(subcommand)]
    action: Option<Action>,
    /// Only this consumer's. Showing, redriving and discarding need it
    #[arg(long, value_name = "NAME", global = true)]
    consumer: Option<String>,
    #[command(flatten)]
    filter: Filter,
    #[command(flatten)]
    paging: Paging,
    #[command(flatten)]
    database: DatabaseFlags,
}

#[derive(Args, Clone, Copy)]
struct Filter {
    /// Only those with this reason, such as exhausted
    #[arg(long, global = true, value_parser = |label: &str| serde_json::from_value::<Reason>(label.into()))]
    reason: Option<Reason>,
}

#[derive(Subcommand)]
enum Action {
    /// Decode one
    Show(Show),
    /// Have the consumer try them again, and then the events held behind them
    Redrive(Chosen),
    /// Give them up for good, and let the events behind them run
    Discard(Chosen),
}

#[derive(Args)]
struct Chosen {
    /// Their ids
    #[arg(required_unless_present = "all")]
    ids: Vec<i64>,
    /// Every one of the consumer's, or with --reason of that reason, except those that only wait their turn
    #[arg(long, conflicts_with = "ids")]
    all: bool,
    #[command(flatten)]
    warrant: Warrant,
}

#[derive(Serialize)]
struct Row<'a> {
    id: i64,
    consumer: &'a str,
    topic: String,
    partition: i32,
    offset: i64,
    event: Option<EventRef>,
    subject: Option<String>,
    reason: Reason,
    detail: String,
    waiting: bool,
    stored_at: DateTime<Utc>,
}

impl OnDatabase for DeadLetters {
    fn flags(&self) -> &DatabaseFlags {
        &self.database
    }

    async fn run<Db: Database>(self, pool: Pool<Db>, output: Output) -> Result<Verdict> {
        let outbox = Outbox::open(pool).await?;
        let Some(action) = &self.action else {
            return self.list(&outbox, output).await;
        };
        self.paging.refuse()?;
        let consumer = self.consumer.as_deref();
        let consumer = consumer.context("say whose dead letters with --consumer")?;
        match action {
            Action::Show(show) => {
                let found = find(&outbox, consumer, show.id).await?;
                let absent = || format!("{consumer:?} has no dead letter {}", show.id);
                show.report(&found.with_context(absent)?.record, output)
                    .await
            }
            Action::Redrive(chosen) => {
                let redrive = async |id, by: &Authorisation| {
                    outbox.redrive_dead_letter(consumer, id, by).await
                };
                self.change(&outbox, consumer, chosen, ("redriven", redrive), output)
                    .await
            }
            Action::Discard(chosen) => {
                let discard = async |id, by: &Authorisation| {
                    outbox.discard_dead_letter(consumer, id, by).await
                };
                self.change(&outbox, consumer, chosen, ("discarded", discard), output)
                    .await
            }
        }
    }
}

async fn find<Db: Database>(
    outbox: &Outbox<Db>,
    consumer: &str,
    id: i64,
) -> Result<Option<DeadLetter>, Error> {
    let mut found = outbox
        .dead_letters(consumer, Page::first(1).after(id.saturating_sub(1)))
        .await?;
    Ok(found.pop().filter(|letter| letter.id == id))
}

impl DeadLetters {
    async fn read<Db: Database, U>(
        &self,
        outbox: &Outbox<Db>,
        consumer: &str,
        paging: Paging,
        keep: impl Fn(DeadLetter) -> Option<U>,
    ) -> Result<Vec<U>> {
        let page = async |page| outbox.dead_letters(consumer, page).await;
        let wanted = |it: &DeadLetter| self.filter.reason.is_none_or(|r| r == it.refusal.reason());
        let keep = |letter| Some(letter).filter(wanted).and_then(&keep);
        paging.read(page, |letter| letter.id, keep).await
    }

    async fn change<Db: Database>(
        &self,
        outbox: &Outbox<Db>,
        consumer: &str,
        chosen: &Chosen,
        (done, change): (&str, impl AsyncFn(i64, &Authorisation) -> Result<(), Error>),
        output: Output,
    ) -> Result<Verdict> {
        if !chosen.all {
            ensure!(
                self.filter.reason.is_none(),
                "--reason goes with --all, not with ids"
            );
            return chosen
                .warrant
                .apply(done, &chosen.ids, change, output)
                .await;
        }
        // An event that is only held is sound, so `--all` must never discard it.
        let stuck = |letter: DeadLetter| (!letter.waiting).then_some((letter.id, letter.stored_at));
        let listed = BTreeMap::from_iter(self.read(outbox, consumer, Paging::ALL, stuck).await?);
        // A long list takes a while, and a database that goes back meanwhile gives its ids out again.
        let change_listed = async |id, by: &Authorisation| match find(outbox, consumer, id).await? {
            Some(found) if listed.get(&id) != Some(&found.stored_at) => {
                let message = "it is no longer the dead letter that was listed: run this again";
                Err(Error::new(ErrorKind::Conflict, message))
            }
            _ => change(id, by).await,
        };
        let ids = Vec::from_iter(listed.keys().copied());
        chosen
            .warrant
            .apply(done, &ids, change_listed, output)
            .await
    }

    async fn list<Db: Database>(&self, outbox: &Outbox<Db>, output: Output) -> Result<Verdict> {
        let consumers = match &self.consumer {
            Some(consumer) => vec![consumer.clone()],
            None => (outbox
                .status()
                .await?
                .dead_letters
                .into_iter()
                .map(|it| it.name))
            .collect(),
        };
        let mut rows = Vec::new();
        for consumer in &consumers {
            let row = |letter| Some(Row::new(consumer, letter));
            rows.extend(self.read(outbox, consumer, self.paging, row).await?);
        }
        rows.sort_by_key(|row| row.id);
        let after = self.paging.cut(&mut rows, |row| row.id);

        let heads = [
            "ID", "CONSUMER", "STORED", "RECORD", "SUBJECT", "REASON", "DETAIL",
        ];
        let text = table(heads, rows.iter().map(Row::cells), "No dead letters.") + &more(after);
        output.report(&json!({ "dead_letters": rows, "more_after": after }), text)?;
        Ok(Verdict::findings_if(!rows.is_empty()))
    }
}

impl<'a> Row<'a> {
    fn new(consumer: &'a str, letter: DeadLetter) -> Self {
        Self {
            id: letter.id,
            consumer,
            topic: letter.record.topic().into(),
            partition: letter.position.partition(),
            offset: letter.position.offset(),
            event: letter.event,
            subject: letter.subject,
            reason: letter.refusal.reason(),
            detail: letter.refusal.detail().into(),
            waiting: letter.waiting,
            stored_at: letter.stored_at,
        }
    }

    fn cells(&self) -> [String; 7] {
        let redriven = self.waiting && self.reason != Reason::Held;
        [
            self.id.to_string(),
            self.consumer.into(),
            time(self.stored_at),
            format!("{}/{}/{}", self.topic, self.partition, self.offset),
            self.subject.clone().unwrap_or("-".into()),
            format!(
                "{}{}",
                self.reason,
                if redriven { " (redriven)" } else { "" }
            ),
            self.detail.clone(),
        ]
    }
}
