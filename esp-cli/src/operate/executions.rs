//! `esp executions`.

use anyhow::Result;
use clap::Args;
use esp_outbox::gate::{Execution, ExecutionState, LedgerFilter};
use esp_outbox::{Database, Outbox};
use serde_json::{Value, json};
use sqlx::Pool;

use super::database::{DatabaseFlags, OnDatabase};
use super::intervention::{Paging, more};
use super::table::{table, time};
use crate::output::{Output, Verdict};

const EXAMPLES: &str = "\
Examples:
  esp executions --unsettled
  esp executions --action com.acme.credit.issue --key case-7 --json

Exit status 1 says that a listed one is in doubt. Only the service can settle it, in its
console or with `Gate::settle`, because that publishes the outcome under the service's name.";

/// List what the gates of a service have executed
#[derive(Args)]
#[command(after_help = EXAMPLES)]
pub(crate) struct Executions {
    /// Only those that are running, pending or in doubt
    #[arg(long)]
    unsettled: bool,
    /// Only those of this action
    #[arg(long, value_name = "NAME")]
    action: Option<String>,
    /// Only those under this business key
    #[arg(long)]
    key: Option<String>,
    /// Only those on this subject
    #[arg(long)]
    subject: Option<String>,
    /// Only those in this state, such as in-doubt
    #[arg(long, conflicts_with = "unsettled", value_parser = |label: &str| serde_json::from_value::<ExecutionState>(label.into()))]
    state: Option<ExecutionState>,
    #[command(flatten)]
    paging: Paging,
    #[command(flatten)]
    database: DatabaseFlags,
}

impl OnDatabase for Executions {
    fn flags(&self) -> &DatabaseFlags {
        &self.database
    }

    async fn run<Db: Database>(self, pool: Pool<Db>, output: Output) -> Result<Verdict> {
        let outbox = Outbox::open(pool).await?;
        let search = self
            .action
            .iter()
            .fold(LedgerFilter::default(), LedgerFilter::action);
        let search = self.subject.iter().fold(
            self.key.iter().fold(search, LedgerFilter::key),
            LedgerFilter::subject,
        );
        let search = match self.unsettled {
            true => search.states([
                ExecutionState::Running,
                ExecutionState::InDoubt,
                ExecutionState::Pending,
            ]),
            false => search.states(self.state),
        };
        let page = async |page| outbox.ledger(&search, page).await;
        let mut rows = self.paging.read(page, |it| it.id, Some).await?;
        let after = self.paging.cut(&mut rows, |it| it.id);

        let heads = ["ID", "STARTED", "ACTION", "KEY", "STATE", "DETAIL"];
        let text = table(heads, rows.iter().map(cells), "No executions.") + &more(after);
        let data: Vec<_> = rows.iter().map(data).collect();
        output.report(&json!({ "executions": data, "more_after": after }), text)?;
        let in_doubt = |it: &Execution| it.state == ExecutionState::InDoubt;
        Ok(Verdict::findings_if(rows.iter().any(in_doubt)))
    }
}

fn cells(execution: &Execution) -> [String; 6] {
    [
        execution.id.to_string(),
        time(execution.started_at),
        execution.action.clone(),
        execution.business_key.clone(),
        execution.state.to_string(),
        execution.detail.clone(),
    ]
}

fn data(execution: &Execution) -> Value {
    json!({
        "id": execution.id,
        "executor": execution.executor,
        "action": execution.action,
        "business_key": execution.business_key,
        "idempotency_key": execution.idempotency_key,
        "try_key": execution.try_key,
        "subject": execution.subject,
        "proposal": execution.proposal,
        "ruling": execution.ruling,
        "state": execution.state,
        "detail": execution.detail,
        "settled_by": execution.settled_by,
        "started_at": execution.started_at,
        "deadline": execution.deadline,
    })
}
