//! `esp status`.

use std::time::Duration;

use anyhow::Result;
use chrono::{DateTime, Utc};
use clap::Args;
use esp_outbox::{Database, Outbox, Tally};
use serde::Serialize;
use sqlx::Pool;

use super::database::{DatabaseFlags, OnDatabase};
use super::table::{table, time};
use crate::output::{Output, Verdict, progress};

const EXAMPLES: &str = "\
Examples:
  esp status --database postgres://orders@db/orders
  esp status --max-lag 5s --json

Exit status 1 says that something needs a person: a late or parked row, a dead letter, an
execution in doubt, a call that cannot be sent, an unanswered proposal, an overdue timer, a
consumer that has long been paused, or a recovery within the last hour.";

/// How long a recovery counts as a finding. It is listed for a day.
const RECENT: Duration = Duration::from_secs(3600);

/// Count what is waiting in a service's database
#[derive(Args)]
#[command(after_help = EXAMPLES)]
pub(crate) struct Status {
    /// A row that has been pending, or a consumer paused, for longer than this is late
    #[arg(long, value_name = "TIME", default_value = "1m", value_parser = humantime::parse_duration)]
    max_lag: Duration,
    #[command(flatten)]
    database: DatabaseFlags,
}

#[derive(Serialize)]
struct Report<'a> {
    #[serde(flatten)]
    status: &'a esp_outbox::Status,
    findings: &'a [&'a str],
}

impl OnDatabase for Status {
    fn flags(&self) -> &DatabaseFlags {
        &self.database
    }

    async fn run<Db: Database>(self, pool: Pool<Db>, output: Output) -> Result<Verdict> {
        let counting = progress("Counting", None);
        let status = Outbox::open(pool).await?.status().await?;
        drop(counting);

        let age = |since: DateTime<Utc>| (status.at - since).to_std().unwrap_or_default();
        let is_late = |it: &Tally| age(it.oldest) > self.max_lag;
        let late = match status.relays {
            0 => "Rows are late, and no relay is alive: start the service, or `esp relay`.",
            _ => "Rows are late: see the relay's log.",
        };
        let findings = [
            (status.pending.iter().any(is_late), late),
            (
                !status.parked.is_empty(),
                "The broker refused events: see `esp parked`.",
            ),
            (
                !status.dead_letters.is_empty(),
                "There are dead letters: see `esp dead-letters`.",
            ),
            (
                !status.in_doubt.is_empty(),
                "Executions are in doubt: see `esp executions --unsettled`.",
            ),
            (
                !status.unsent.is_empty(),
                "Outside calls cannot be sent: see `esp denials --reason not-sent`.",
            ),
            (
                !status.unanswered.is_empty(),
                "Proposals get no answer: see the runbook's EspProposalsUnanswered.",
            ),
            (
                !status.overdue_timers.is_empty(),
                "Timers are overdue: see `esp timers`, and the runbook's EspTimersOverdue.",
            ),
            (
                status.paused.iter().any(|it| age(it.since) > self.max_lag),
                "A consumer is paused: mend what its event waits for.",
            ),
            (
                !status.recovering.is_empty()
                    || status
                        .recoveries
                        .iter()
                        .any(|it| age(it.noticed_at) < RECENT),
                "The database or a topic went back in time: see `esp positions`, and the runbook's EspRecovery.",
            ),
        ];
        let findings = findings.into_iter().filter(|(found, _)| *found);
        let findings: &[_] = &findings.map(|(_, text)| text).collect::<Vec<_>>();

        let kinds = [
            ("pending rows", &status.pending),
            ("parked rows", &status.parked),
            ("dead letters", &status.dead_letters),
            ("executions in doubt", &status.in_doubt),
            ("pending executions", &status.pending_executions),
            ("unsent calls", &status.unsent),
            ("unanswered proposals", &status.unanswered),
            ("overdue timers", &status.overdue_timers),
            ("escalations", &status.escalations),
            ("forgotten records", &status.recovering),
        ];
        let rows = kinds.into_iter().flat_map(|(kind, tallies)| {
            let row = move |it: &Tally| {
                [
                    kind.into(),
                    it.name.clone(),
                    it.count.to_string(),
                    time(it.oldest),
                ]
            };
            tallies.iter().map(row)
        });
        let waiting = table(
            ["WAITING", "FOR", "COUNT", "SINCE"],
            rows,
            "Nothing is waiting.",
        );
        let text = format!(
            "{waiting}\n\n{}Relays alive: {}.\n{}",
            news(&status),
            status.relays,
            findings.join("\n")
        );
        output.report(
            &Report {
                status: &status,
                findings,
            },
            text.trim_end(),
        )?;
        Ok(Verdict::findings_if(!findings.is_empty()))
    }
}

/// The tables of pauses and recoveries, if there are any.
fn news(status: &esp_outbox::Status) -> String {
    let paused =
        (status.paused.iter()).map(|it| [it.consumer.clone(), time(it.since), it.detail.clone()]);
    let recoveries = status.recoveries.iter().map(|it| {
        let name = format!("{} {}", it.part, it.name);
        [name, time(it.noticed_at), it.detail.clone()]
    });
    let tables = [
        table(["PAUSED", "SINCE", "ON"], paused, ""),
        table(["RECOVERY OF", "AT", "DETAIL"], recoveries, ""),
    ];
    (tables.into_iter().filter(|it| !it.is_empty()))
        .map(|it| it + "\n\n")
        .collect()
}
