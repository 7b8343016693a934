//! `esp archive`.

mod erase;
mod export;
mod holds;
mod seal;
mod verify;

use anyhow::Result;
use clap::{Args, Subcommand};
use esp_outbox::{Database, Outbox};
use sqlx::Pool;

use super::database::{DatabaseFlags, OnDatabase};
use crate::output::{Output, Verdict};

const EXAMPLES: &str = "\
Examples:
  esp archive seal --every 10s >> heads.txt
  esp archive verify --heads heads.txt
  esp archive hold urn:esp:orders:lifecycle --subject 1042 --by counsel --why 'Case 88'
  esp archive erase urn:esp:orders:lifecycle --older-than 7years --by records --why 'Retention'
  esp archive export urn:esp:orders:lifecycle --out orders.avro --by auditor --why 'Audit'

Exit status 1 says that `verify` found damage, or that a new hold covers no event so far.";

/// Seal and verify a service's archive, and erase, hold or export its events
#[derive(Args)]
#[command(after_help = EXAMPLES)]
pub(crate) struct Archive {
    #[command(subcommand)]
    action: Action,
    #[command(flatten)]
    database: DatabaseFlags,
}

#[derive(Subcommand)]
enum Action {
    /// Chain the new entries, and print the head
    Seal(seal::Seal),
    /// Find entries that were altered or removed
    Verify(verify::Verify),
    /// Erase the bodies of a subject's events, or of old ones
    Erase(erase::Erase),
    /// Bar the erasure of a subject's events, or of a whole product's
    Hold(holds::Place),
    /// List the holds that are in force
    Holds(holds::List),
    /// End holds
    Release(holds::Release),
    /// Write a product's events to an Avro container file
    Export(export::Export),
}

impl OnDatabase for Archive {
    fn flags(&self) -> &DatabaseFlags {
        &self.database
    }

    async fn run<Db: Database>(self, pool: Pool<Db>, output: Output) -> Result<Verdict> {
        let archive = esp_outbox::archive::Archive::new(&Outbox::open(pool).await?);
        match self.action {
            Action::Seal(action) => action.run(&archive, output).await,
            Action::Verify(action) => action.run(&archive, output).await,
            Action::Erase(action) => action.run(&archive, output).await,
            Action::Hold(action) => action.run(&archive, output).await,
            Action::Holds(action) => action.run(&archive, output).await,
            Action::Release(action) => action.run(&archive, output).await,
            Action::Export(action) => action.run(&archive, output).await,
        }
    }
}
