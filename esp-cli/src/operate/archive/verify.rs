//! `esp archive verify`.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use clap::Args;
use esp_core::__private::one_line;
use esp_outbox::Database;
use esp_outbox::archive::{Archive, Finding, Head, Verification};
use serde_json::{Value, json};

use crate::operate::table::time;
use crate::output::{Output, Verdict, progress};

#[derive(Args)]
pub(super) struct Verify {
    /// A head that `seal` printed earlier. It may be given several times
    #[arg(long, value_name = "HEAD")]
    head: Vec<Head>,
    /// A file of such heads, one on each line
    #[arg(long, value_name = "FILE")]
    heads: Option<PathBuf>,
}

impl Verify {
    pub(super) async fn run(
        self,
        archive: &Archive<impl Database>,
        output: Output,
    ) -> Result<Verdict> {
        let mut heads = self.head;
        if let Some(file) = &self.heads {
            heads.extend(read_heads(file).await?);
        }
        let verifying = progress("Verifying", None);
        let report = archive.verify(&heads).await?;
        drop(verifying);
        let vouched = heads.iter().map(Head::length).max().unwrap_or(0);
        output.report(&data(&report, vouched), text(&report, vouched))?;
        Ok(Verdict::findings_if(!report.findings.is_empty()))
    }
}

/// An empty file is refused, because it would let a cut chain pass.
async fn read_heads(file: &Path) -> Result<Vec<Head>> {
    let (name, text) = (file.display(), tokio::fs::read_to_string(file).await);
    let text = text.with_context(|| format!("cannot read {name}"))?;
    let lines = text.trim_start_matches('\u{feff}').lines().map(str::trim);
    let heads: Vec<_> = (lines.zip(1..).filter(|(line, _)| !line.is_empty()))
        .map(|(line, number)| head_in(line).with_context(|| format!("{name}:{number}")))
        .collect::<Result<_>>()?;
    ensure!(!heads.is_empty(), "{name} holds no head");
    Ok(heads)
}

/// Reads a line of `seal`, with or without `--json`.
fn head_in(line: &str) -> Result<Head> {
    let json: Value = serde_json::from_str(line).unwrap_or_default();
    Ok(json["head"].as_str().unwrap_or(line).parse()?)
}

fn text(report: &Verification, vouched: u64) -> String {
    let mut lines: Vec<_> = report.findings.iter().map(one_line).collect();
    let (entries, erased, head) = (report.entries, report.erased, report.head);
    lines.push(match report.findings.len() as u64 + report.omitted {
        0 => format!("Intact. Entries: {entries}, erased: {erased}."),
        found => format!("DAMAGED. Findings: {found}, entries: {entries}, erased: {erased}."),
    });
    lines.push(format!("Head: {head}"));
    if vouched < head.length() {
        let first = vouched + 1;
        let risk = "a cut or a rewritten chain would not show";
        lines.push(format!(
            "No given head reaches position {first}: from there on, {risk}."
        ));
    }
    if let Some(since) = report.unsealed_since {
        let (count, since) = (report.unsealed, time(since));
        lines.push(format!("Not sealed yet: {count}, since {since}."));
    }
    lines.join("\n")
}

fn data(report: &Verification, vouched: u64) -> Value {
    let finding = |it: &Finding| {
        json!({
            "damage": it.damage,
            "entry": it.entry,
            "event": it.event,
            "position": it.position,
        })
    };
    json!({
        "entries": report.entries,
        "erased": report.erased,
        "unsealed": report.unsealed,
        "unsealed_since": report.unsealed_since,
        "head": report.head.to_string(),
        "vouched_for": vouched,
        "findings": report.findings.iter().map(finding).collect::<Vec<_>>(),
        "omitted": report.omitted,
    })
}
