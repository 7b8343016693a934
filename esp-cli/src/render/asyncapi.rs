//! `esp asyncapi`.

use std::path::PathBuf;

use anyhow::Result;
use clap::Args;
use esp_catalog::{Catalog, render};
use serde_json::json;

use crate::output::Output;

const EXAMPLES: &str = "\
Examples:
  esp asyncapi catalog.json
  esp asyncapi catalog.json --out asyncapi.json";

/// Describe what a service sends and receives, in AsyncAPI 3
#[derive(Args)]
#[command(after_help = EXAMPLES)]
pub(crate) struct Asyncapi {
    /// The service's catalog
    catalog: PathBuf,
    /// Write the document to this file, in place of printing it
    #[arg(long, value_name = "FILE")]
    out: Option<PathBuf>,
}

impl Asyncapi {
    pub(super) fn run(self, output: Output) -> Result<()> {
        let document = render::asyncapi(&Catalog::read(&self.catalog)?)?;
        let Some(file) = self.out else {
            return output.report(&document, format!("{document:#}"));
        };
        super::save(&format!("{document:#}\n"), &file, &[self.catalog])?;
        let file = file.to_string_lossy();
        output.report(&json!({ "file": file }), format!("Wrote {file}"))
    }
}
