//! The commands that hold catalogs against a cluster.

mod audit;
mod catalogs;
mod grants;
mod live;
mod provision;
mod sampling;

use anyhow::Result;
use clap::Subcommand;
use esp_catalog::{Finding, Severity};

use crate::output::{Output, Verdict};

#[derive(Subcommand)]
pub(crate) enum Command {
    /// Plan or create the catalogs' topics and schemas, or write their ACLs
    #[command(after_help = provision::EXAMPLES)]
    Provision(provision::Provision),
    /// Compare a live cluster with the catalogs, and sample its topics
    #[command(after_help = audit::EXAMPLES)]
    Audit(audit::Audit),
}

impl Command {
    pub(crate) async fn run(self, output: Output) -> Result<Verdict> {
        match self {
            Self::Provision(command) => command.run(output).await,
            Self::Audit(command) => command.run(output).await,
        }
    }
}

fn verdict(findings: &[Finding]) -> Verdict {
    Verdict::findings_if(findings.iter().any(|it| it.severity == Severity::Error))
}
