//! `esp dead-letters`.

use anyhow::{Context, Result, ensure};
use chrono::{DateTime, Utc};
use clap::{Args, Subcommand};
use esp_core::{Error, EventRef, Reason};
use esp_outbox::{
    Authorisation, Database, DeadLetter, DeadLetterFilter, FoundDeadLetter, Outbox, Page, Remedy,
};
use serde::Serialize;
use serde_json::json;
use sqlx::Pool;

use super::database::{DatabaseFlags, OnDatabase};
use super::intervention::{Chosen, Paging, done, more};
use super::shown::Show;
use super::table::{table, time};
use crate::output::{Output, Verdict};

const EXAMPLES: &str = "\
Examples:
  esp dead-letters
  esp dead-letters groups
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

#[derive(Args)]
struct Filter {
    /// Only those with this reason, such as exhausted
    #[arg(long, global = true, value_parser = |label: &str| serde_json::from_value::<Reason>(label.into()))]
    reason: Option<Reason>,
    /// Only those of this event type
    #[arg(long = "type", value_name = "NAME", global = true)]
    event_type: Option<String>,
}

#[derive(Subcommand)]
enum Action {
    /// Count them by consumer, reason and type
    Groups,
    /// Decode one
    Show(Show),
    /// Have the consumer try them again, and then the events held behind them
    Redrive(Chosen),
    /// Give them up for good, and let the events behind them run
    Discard(Chosen),
}

#[derive(Serialize)]
struct Row {
    id: i64,
    consumer: String,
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
        let consumer = self
            .consumer
            .as_deref()
            .context("say whose dead letters with --consumer");
        match action {
            Action::Groups => self.groups(&outbox, output).await,
            Action::Show(show) => {
                let consumer = consumer?;
                let found = find(&outbox, consumer, show.id).await?;
                let absent = || format!("{consumer:?} has no dead letter {}", show.id);
                let letter = found.with_context(absent)?;
                show.report(&letter.record, Some(&letter.refusal), output)
                    .await
            }
            Action::Redrive(chosen) => {
                self.change(&outbox, consumer?, chosen, Remedy::Redrive, output)
                    .await
            }
            Action::Discard(chosen) => {
                self.change(&outbox, consumer?, chosen, Remedy::Discard, output)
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
    fn filter(&self) -> DeadLetterFilter {
        let filter = self
            .consumer
            .iter()
            .fold(DeadLetterFilter::default(), DeadLetterFilter::consumer);
        let filter = self
            .filter
            .reason
            .into_iter()
            .fold(filter, DeadLetterFilter::reason);
        self.filter
            .event_type
            .iter()
            .fold(filter, DeadLetterFilter::event_type)
    }

    async fn change<Db: Database>(
        &self,
        outbox: &Outbox<Db>,
        consumer: &str,
        chosen: &Chosen,
        remedy: Remedy,
        output: Output,
    ) -> Result<Verdict> {
        if chosen.all {
            let picked = outbox
                .pick_dead_letters(&self.filter(), Page::first(usize::MAX))
                .await?;
            chosen.check_count(&picked)?;
            return chosen
                .warrant
                .remedy_all(outbox, &picked, remedy, output)
                .await;
        }
        ensure!(
            self.filter.reason.is_none(),
            "--reason goes with --all, not with ids"
        );
        ensure!(
            self.filter.event_type.is_none(),
            "--type goes with --all, not with ids"
        );
        let change = async |id, by: &Authorisation| match remedy {
            Remedy::Redrive => outbox.redrive_dead_letter(consumer, id, by).await,
            _ => outbox.discard_dead_letter(consumer, id, by).await,
        };
        chosen
            .warrant
            .apply(done(remedy), &chosen.ids, change, output)
            .await
    }

    async fn groups<Db: Database>(&self, outbox: &Outbox<Db>, output: Output) -> Result<Verdict> {
        let groups = outbox
            .dead_letter_groups(&self.filter(), usize::MAX)
            .await?;
        let cells = groups.iter().map(|it| {
            [
                it.consumer.clone(),
                it.reason.to_string(),
                it.event_type.clone(),
                it.count.to_string(),
                time(it.oldest),
            ]
        });
        let text = table(
            ["CONSUMER", "REASON", "TYPE", "COUNT", "OLDEST"],
            cells,
            "No dead letters.",
        );
        output.report(&json!({ "groups": groups }), text)?;
        Ok(Verdict::findings_if(!groups.is_empty()))
    }

    async fn list<Db: Database>(&self, outbox: &Outbox<Db>, output: Output) -> Result<Verdict> {
        let filter = self.filter();
        let page = async |page| outbox.find_dead_letters(&filter, page).await;
        let mut rows = self
            .paging
            .read(page, |it| it.letter.id, |it| Some(Row::new(it)))
            .await?;
        let after = self.paging.cut(&mut rows, |row| row.id);

        let heads = [
            "ID", "CONSUMER", "STORED", "RECORD", "SUBJECT", "REASON", "DETAIL",
        ];
        let text = table(heads, rows.iter().map(Row::cells), "No dead letters.") + &more(after);
        output.report(&json!({ "dead_letters": rows, "more_after": after }), text)?;
        Ok(Verdict::findings_if(!rows.is_empty()))
    }
}

impl Row {
    fn new(
        FoundDeadLetter {
            consumer, letter, ..
        }: FoundDeadLetter,
    ) -> Self {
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
            self.consumer.clone(),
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
