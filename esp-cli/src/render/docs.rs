//! `esp docs`.

use std::path::PathBuf;

use anyhow::Result;
use clap::Args;
use esp_catalog::render;
use serde_json::json;

use crate::catalogs::read_catalogs;
use crate::output::Output;

const EXAMPLES: &str = "\
Examples:
  esp docs catalogs/*.json --out site    Then open site/index.html

Only pages that `esp docs` wrote are ever replaced or removed.";

/// Write a static site of products, their owners, consumers and lineage
#[derive(Args)]
#[command(after_help = EXAMPLES)]
pub(crate) struct Docs {
    /// The catalog of each service
    #[arg(required = true, value_name = "CATALOG")]
    catalogs: Vec<PathBuf>,
    /// The folder to write to, which is made if need be
    #[arg(long, value_name = "DIR")]
    out: PathBuf,
}

impl Docs {
    pub(super) fn run(self, output: Output) -> Result<()> {
        let files = render::write_site(&read_catalogs(&self.catalogs)?, &self.out)?;
        let files: Vec<_> = files.iter().map(|file| file.to_string_lossy()).collect();
        let lines: Vec<_> = files.iter().map(|file| format!("Wrote {file}")).collect();
        output.report(&json!({ "files": files }), lines.join("\n"))
    }
}
