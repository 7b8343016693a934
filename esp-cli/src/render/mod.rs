use anyhow::Result;
use clap::Subcommand;

use crate::output::{Output, Verdict};

#[derive(Subcommand)]
pub(crate) enum Command {}

impl Command {
    pub(crate) fn run(self, _: Output) -> Result<Verdict> {
        match self {}
    }
}
