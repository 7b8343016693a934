//! The fault harness. `scripts/torture` starts it as the supervisor, which starts it as each worker.

mod contracts;
mod journal;
mod keys;
mod options;
mod provider;
mod supervisor;
mod worker;

use std::process::ExitCode;

use options::Options;

#[tokio::main]
async fn main() -> anyhow::Result<ExitCode> {
    match std::env::var(worker::ASSIGNMENT) {
        Ok(assignment) => {
            worker::run(serde_json::from_str(&assignment)?).await?;
            Ok(ExitCode::SUCCESS)
        }
        Err(_) => supervisor::run(Options::parse(std::env::args().skip(1))?).await,
    }
}
