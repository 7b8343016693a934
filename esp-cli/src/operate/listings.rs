//! `esp denials`, `esp escalations`, `esp interventions` and `esp timers`, which only list.

use anyhow::Result;
use clap::Args;
use esp_outbox::gate::{Attempt, Denial, LedgerFilter};
use esp_outbox::{Database, Outbox};
use serde_json::{Value, json};
use sqlx::Pool;

use super::database::{DatabaseFlags, OnDatabase};
use super::intervention::{Paging, more};
use super::table::{table, time};
use crate::output::{Output, Verdict};

#[derive(Args)]
struct Listing {
    #[command(flatten)]
    paging: Paging,
    #[command(flatten)]
    database: DatabaseFlags,
}

/// A row, for the table and for JSON.
struct Listed<const N: usize> {
    id: i64,
    cells: [String; N],
    data: Value,
    is_finding: bool,
}

impl Listing {
    fn report<const N: usize>(
        &self,
        name: &str,
        heads: [&str; N],
        mut rows: Vec<Listed<N>>,
        output: Output,
    ) -> Result<Verdict> {
        let after = self.paging.cut(&mut rows, |it| it.id);
        let verdict = Verdict::findings_if(rows.iter().any(|it| it.is_finding));
        let (cells, data): (Vec<_>, Vec<_>) =
            rows.into_iter().map(|it| (it.cells, it.data)).unzip();
        let text = table(heads, cells, &format!("No {name}.")) + &more(after);
        output.report(&json!({ name: data, "more_after": after }), text)?;
        Ok(verdict)
    }
}

/// List what the gates of a service have turned away
#[derive(Args)]
#[command(after_help = "Examples:
  esp denials --needs-person
  esp denials --reason over-budget --action com.acme.credit.issue --json

Exit status 1 says that a listed one needs a person.")]
pub(crate) struct Denials {
    /// Only those that are not the ordinary course of things
    #[arg(long)]
    needs_person: bool,
    /// Only those for this reason, such as conflict
    #[arg(long, value_name = "REASON", value_parser = |label: &str| serde_json::from_value::<Denial>(label.into()))]
    reason: Option<Denial>,
    /// Only those of this action
    #[arg(long, value_name = "NAME")]
    action: Option<String>,
    /// Only those under this business key
    #[arg(long)]
    key: Option<String>,
    #[command(flatten)]
    listing: Listing,
}

impl Denials {
    fn keeps(&self, it: &Attempt) -> bool {
        (!self.needs_person || it.denial.needs_a_person())
            && self.reason.is_none_or(|denial| denial == it.denial)
    }
}

impl OnDatabase for Denials {
    fn flags(&self) -> &DatabaseFlags {
        &self.listing.database
    }

    async fn run<Db: Database>(self, pool: Pool<Db>, output: Output) -> Result<Verdict> {
        let outbox = Outbox::open(pool).await?;
        let search = self.key.iter().fold(
            self.action
                .iter()
                .fold(LedgerFilter::default(), LedgerFilter::action),
            LedgerFilter::key,
        );
        let rows = self.listing.paging.read(
            async |page| outbox.denials(&search, page).await,
            |it| it.id,
            |it| {
                self.keeps(&it).then(|| Listed {
                    id: it.id,
                    is_finding: it.denial.needs_a_person(),
                    data: json!({
                        "id": it.id,
                        "attempted_at": it.attempted_at,
                        "action": it.action,
                        "business_key": it.business_key,
                        "proposal": it.proposal,
                        "ruling": it.ruling,
                        "denial": it.denial,
                        "detail": it.detail,
                    }),
                    cells: [
                        it.id.to_string(),
                        time(it.attempted_at),
                        it.action,
                        it.business_key.unwrap_or_default(),
                        it.denial.to_string(),
                        it.detail,
                    ],
                })
            },
        );
        let heads = ["ID", "AT", "ACTION", "KEY", "DENIAL", "DETAIL"];
        self.listing.report("denials", heads, rows.await?, output)
    }
}

/// List the proposals that wait for people
#[derive(Args)]
#[command(after_help = "Examples:
  esp escalations
  esp escalations --json

Only the ruler's service can approve or refuse one, because it signs the ruling.")]
pub(crate) struct Escalations {
    #[command(flatten)]
    listing: Listing,
}

impl OnDatabase for Escalations {
    fn flags(&self) -> &DatabaseFlags {
        &self.listing.database
    }

    async fn run<Db: Database>(self, pool: Pool<Db>, output: Output) -> Result<Verdict> {
        let outbox = Outbox::open(pool).await?;
        let rows = self.listing.paging.read(
            async |page| outbox.escalation_queue(page).await,
            |it| it.id,
            |it| {
                let (quorum, approvals) = it
                    .terms
                    .as_ref()
                    .map(|it| (&it.quorum, &it.approvals[..]))
                    .unzip();
                let approvals = approvals.unwrap_or_default();
                let subject = String::from_utf8_lossy(it.record.key().unwrap_or_default());
                let progress =
                    quorum.map_or("-".into(), |quorum| format!("{}/{quorum}", approvals.len()));
                Some(Listed {
                    id: it.id,
                    is_finding: false,
                    data: json!({
                        "id": it.id,
                        "type": it.proposal_type,
                        "subject": subject,
                        "proposal": it.proposal,
                        "reason": it.reason,
                        "escalated_at": it.escalated_at,
                        "deadline": it.deadline,
                        "quorum": quorum,
                        "approvals": approvals,
                    }),
                    cells: [
                        it.id.to_string(),
                        it.proposal_type,
                        subject.into(),
                        it.proposal.id().into(),
                        time(it.deadline),
                        progress,
                        it.reason,
                    ],
                })
            },
        );
        let heads = [
            "ID",
            "TYPE",
            "SUBJECT",
            "PROPOSAL",
            "DEADLINE",
            "APPROVALS",
            "REASON",
        ];
        self.listing
            .report("escalations", heads, rows.await?, output)
    }
}

/// List what people and resolvers have done by hand, and why
#[derive(Args)]
#[command(after_help = "Examples:
  esp interventions
  esp interventions --after 120 --json")]
pub(crate) struct Interventions {
    #[command(flatten)]
    listing: Listing,
}

impl OnDatabase for Interventions {
    fn flags(&self) -> &DatabaseFlags {
        &self.listing.database
    }

    async fn run<Db: Database>(self, pool: Pool<Db>, output: Output) -> Result<Verdict> {
        let outbox = Outbox::open(pool).await?;
        let rows = self.listing.paging.read(
            async |page| outbox.interventions(page).await,
            |it| it.id,
            |it| {
                Some(Listed {
                    id: it.id,
                    is_finding: false,
                    data: json!({
                        "id": it.id,
                        "done_at": it.done_at,
                        "actor": it.actor,
                        "operation": it.operation,
                        "target": it.target,
                        "reason": it.reason,
                    }),
                    cells: [
                        it.id.to_string(),
                        time(it.done_at),
                        it.actor,
                        it.operation,
                        it.target,
                        it.reason,
                    ],
                })
            },
        );
        let heads = ["ID", "AT", "BY", "OPERATION", "TARGET", "WHY"];
        self.listing
            .report("interventions", heads, rows.await?, output)
    }
}

/// List the timers that have yet to fire
#[derive(Args)]
#[command(after_help = "Examples:
  esp timers
  esp timers --failed --json

Exit status 1 says that a listed one has failed to fire.")]
pub(crate) struct Timers {
    /// Only those whose last try failed
    #[arg(long)]
    failed: bool,
    #[command(flatten)]
    listing: Listing,
}

impl OnDatabase for Timers {
    fn flags(&self) -> &DatabaseFlags {
        &self.listing.database
    }

    async fn run<Db: Database>(self, pool: Pool<Db>, output: Output) -> Result<Verdict> {
        let outbox = Outbox::open(pool).await?;
        let rows = self.listing.paging.read(async |page| outbox.timers(page).await, |it| it.id, |it| {
            (!self.failed || it.failure.is_some()).then(|| Listed {
                id: it.id,
                is_finding: it.failure.is_some(),
                data: json!({ "id": it.id, "due_at": it.due_at, "kind": it.kind, "key": it.key, "failure": it.failure }),
                cells: [it.id.to_string(), time(it.due_at), it.kind, it.key, it.failure.unwrap_or_default()],
            })
        });
        let heads = ["ID", "DUE", "KIND", "KEY", "FAILURE"];
        self.listing.report("timers", heads, rows.await?, output)
    }
}
