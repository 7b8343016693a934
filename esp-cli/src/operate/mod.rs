//! The commands for running services.

mod archive;
mod database;
mod dead_letters;
mod executions;
mod intervention;
mod keygen;
mod listings;
mod migrate;
mod moment;
mod parked;
mod personal;
mod positions;
mod relay;
mod shown;
mod status;
mod table;
mod tail;
mod trace;

use anyhow::Result;
use clap::Subcommand;

use self::database::OnDatabase;
use crate::output::{Output, Verdict};

#[derive(Subcommand)]
pub(crate) enum Command {
    Tail(tail::Tail),
    Migrate(migrate::Migrate),
    Relay(relay::Relay),
    Status(status::Status),
    Positions(positions::Positions),
    DeadLetters(dead_letters::DeadLetters),
    Parked(parked::Parked),
    Executions(executions::Executions),
    Denials(listings::Denials),
    Escalations(listings::Escalations),
    Timers(listings::Timers),
    Interventions(listings::Interventions),
    Archive(archive::Archive),
    Trace(trace::Trace),
    Erase(personal::erase::Erase),
    KeyStore(personal::key_store::Command),
    Keygen(keygen::Keygen),
}

impl Command {
    pub(crate) async fn run(self, output: Output) -> Result<Verdict> {
        match self {
            Self::Tail(command) => command.run(output).await,
            Self::Migrate(command) if command.only_prints() => command.print(output),
            Self::Migrate(command) => command.connect(output).await,
            Self::Relay(command) => command.connect(output).await,
            Self::Status(command) => command.connect(output).await,
            Self::Positions(command) => command.connect(output).await,
            Self::DeadLetters(command) => command.connect(output).await,
            Self::Parked(command) => command.connect(output).await,
            Self::Executions(command) => command.connect(output).await,
            Self::Denials(command) => command.connect(output).await,
            Self::Escalations(command) => command.connect(output).await,
            Self::Timers(command) => command.connect(output).await,
            Self::Interventions(command) => command.connect(output).await,
            Self::Archive(command) => command.connect(output).await,
            Self::Trace(command) => command.connect(output).await,
            Self::Erase(command) => command.connect(output).await,
            Self::KeyStore(command) => command.run(output).await,
            Self::Keygen(command) => command.run(output),
        }
    }
}
