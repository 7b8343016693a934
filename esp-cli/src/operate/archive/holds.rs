//! `esp archive hold`, `holds` and `release`.

use anyhow::Result;
use clap::Args;
use esp_outbox::archive::{Archive, Hold};
use esp_outbox::{Authorisation, Database, Page};
use serde_json::{Value, json};

use crate::operate::intervention::{Paging, Warrant, more};
use crate::operate::table::{table, time};
use crate::output::{Output, Verdict};

#[derive(Args)]
pub(super) struct Place {
    /// The product, as urn:esp:CONTEXT:PRODUCT
    source: String,
    /// Only the events about this subject
    #[arg(long)]
    subject: Option<String>,
    #[command(flatten)]
    warrant: Warrant,
}

impl Place {
    pub(super) async fn run(
        self,
        archive: &Archive<impl Database>,
        output: Output,
    ) -> Result<Verdict> {
        let (subject, by) = (self.subject.as_deref(), self.warrant.authorisation());
        let id = archive.hold(&self.source, subject, &by).await?;
        let placed = archive.holds(Page::first(1).after(id - 1)).await?;
        let covers_any = placed.iter().any(|hold| hold.covers_any);
        let doubt = if covers_any {
            ""
        } else {
            " It covers NO EVENT so far: is the subject spelt right?"
        };
        let data = json!({ "hold": id, "covers_any": covers_any });
        output.report(&data, format_args!("Placed hold {id}.{doubt}"))?;
        Ok(Verdict::findings_if(!covers_any))
    }
}

#[derive(Args)]
pub(super) struct Release {
    /// Their ids
    #[arg(required = true)]
    ids: Vec<i64>,
    #[command(flatten)]
    warrant: Warrant,
}

impl Release {
    pub(super) async fn run(
        self,
        archive: &Archive<impl Database>,
        output: Output,
    ) -> Result<Verdict> {
        let release = async |id, by: &Authorisation| archive.release(id, by).await;
        (self.warrant.apply("released", &self.ids, release, output)).await
    }
}

#[derive(Args)]
pub(super) struct List {
    #[command(flatten)]
    paging: Paging,
}

impl List {
    pub(super) async fn run(
        self,
        archive: &Archive<impl Database>,
        output: Output,
    ) -> Result<Verdict> {
        let page = async |page| archive.holds(page).await;
        let mut holds = self.paging.read(page, |hold| hold.id, Some).await?;
        let after = self.paging.cut(&mut holds, |hold| hold.id);
        let heads = ["ID", "PLACED", "SOURCE", "SUBJECT", "BY", "REASON"];
        let text = table(heads, holds.iter().map(cells), "No hold is in force.") + &more(after);
        let data: Vec<_> = holds.iter().map(data).collect();
        output.report(&json!({ "holds": data, "more_after": after }), text)?;
        Ok(Verdict::Clean)
    }
}

fn cells(hold: &Hold) -> [String; 6] {
    [
        hold.id.to_string(),
        time(hold.placed_at),
        hold.source.clone(),
        hold.subject.as_deref().unwrap_or("(all)").into(),
        hold.actor.clone(),
        hold.reason.clone(),
    ]
}

fn data(hold: &Hold) -> Value {
    json!({
        "id": hold.id,
        "source": hold.source,
        "subject": hold.subject,
        "actor": hold.actor,
        "reason": hold.reason,
        "placed_at": hold.placed_at,
        "covers_any": hold.covers_any,
    })
}
