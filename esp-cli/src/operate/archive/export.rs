//! `esp archive export`.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use clap::Args;
use esp_kafka::shutdown_signal;
use esp_outbox::Database;
use esp_outbox::archive::Archive;
use serde_json::json;
use tempfile::NamedTempFile;

use crate::operate::intervention::Warrant;
use crate::output::{Output, Verdict, progress};

#[derive(Args)]
pub(super) struct Export {
    /// The product, as urn:esp:CONTEXT:PRODUCT
    source: String,
    /// The file to make. It will hold sensitive fields, so only its owner can read it
    #[arg(long, value_name = "FILE")]
    out: PathBuf,
    #[command(flatten)]
    warrant: Warrant,
}

impl Export {
    /// A part of an export is a valid file too, so the file gets its name only once it is whole.
    pub(super) async fn run(
        self,
        archive: &Archive<impl Database>,
        output: Output,
    ) -> Result<Verdict> {
        let (name, by) = (self.out.display(), self.warrant.authorisation());
        ensure!(!self.out.exists(), "{name} already exists");
        let unwritable = || format!("cannot write {name}");
        let (stop, folder) = (
            shutdown_signal()?,
            self.out.parent().unwrap_or(Path::new(".")),
        );
        let (file, partial) =
            (NamedTempFile::new_in(folder).with_context(unwritable)?).into_parts();
        let mut file = tokio::fs::File::from_std(file);

        let exporting = progress("Exporting", None);
        let count = tokio::select! {
            count = archive.export(&self.source, &mut file, &by) => count?,
            () = stop => bail!("stopped before {name} was written"),
        };
        file.sync_all().await.with_context(unwritable)?;
        (partial.persist_noclobber(&self.out)).with_context(unwritable)?;
        drop(exporting);
        let text = format_args!("Wrote {name}. Events: {count}.");
        output.report(&json!({ "exported": count }), text)?;
        Ok(Verdict::Clean)
    }
}
