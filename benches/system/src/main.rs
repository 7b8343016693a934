//! Measures esp beside its peers and the bare limit. Run it with `scripts/bench`.

mod arrivals;
mod bookings;
mod build;
mod chart;
mod codec;
mod console;
mod consume;
mod debezium;
mod drain;
#[cfg(feature = "drivers")]
mod drivers;
mod enqueue;
mod figure;
mod latency;
mod orders;
mod page;
mod personal;
mod rounds;
mod store;
mod timers;
mod topics;
mod worker;

use anyhow::{Context, Result};
use clap::{Parser, ValueEnum};
use esp_testkit::Stack;
use tracing_subscriber::filter::{LevelFilter, Targets};
use tracing_subscriber::prelude::*;

use crate::figure::Figure;

/// Measures esp beside its peers and the bare limit, and prints each ratio with its goal.
#[derive(Parser)]
struct Options {
    /// A tenth of the work, and no cold build: enough to see a large change
    #[arg(long)]
    quick: bool,
    /// Print one JSON object a line
    #[arg(long)]
    json: bool,
    /// Also write the figures into this page's table, and draw its chart beside it
    #[arg(long, value_name = "FILE")]
    page: Option<std::path::PathBuf>,
    /// Another commit's esp-bench, whose relay takes turns with this one's in the group `drain`
    #[arg(long, value_name = "FILE")]
    other_build: Option<std::path::PathBuf>,
    /// What to measure; by default, everything
    groups: Vec<Group>,
    #[arg(long, hide = true)]
    worker: Option<String>,
    /// So that a mistake is found before any server is started
    #[arg(long, hide = true)]
    only_check_arguments: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, ValueEnum)]
enum Group {
    Codec,
    Enqueue,
    #[cfg(feature = "drivers")]
    Drivers,
    Import,
    Drain,
    Debezium,
    Relays,
    HotSubject,
    Latency,
    LatencyDebezium,
    Replicas,
    Snapshot,
    Consumer,
    Personal,
    Effect,
    Gate,
    Cedar,
    ToolCall,
    Console,
    Timers,
    Backlog,
    Inbox,
    Large,
    Build,
}

/// The servers, and how much work to give them.
struct Bench {
    stack: Stack,
    quick: bool,
    other_build: Option<std::path::PathBuf>,
}

impl Bench {
    /// How many events stand for `full`.
    fn events(&self, full: u32) -> u32 {
        if self.quick { full / 10 } else { full }
    }

    async fn measure(&self, group: Group) -> Result<Vec<Figure>> {
        match group {
            Group::Codec => codec::measure(self).await,
            Group::Enqueue => enqueue::measure(self).await,
            #[cfg(feature = "drivers")]
            Group::Drivers => drivers::measure(self).await,
            Group::Import => enqueue::during_an_import(self).await,
            Group::Drain => drain::beside_the_bare_limit(self).await,
            Group::Debezium => drain::beside_debezium(self).await,
            Group::Relays => drain::in_other_settings(self).await,
            Group::HotSubject => drain::of_one_subject(self).await,
            Group::Latency => latency::beside_no_database(self).await,
            Group::LatencyDebezium => latency::beside_debezium(self).await,
            Group::Replicas => latency::with_three_replicas(self).await,
            Group::Snapshot => latency::under_a_snapshot(self).await,
            Group::Consumer => consume::beside_a_loop(self).await,
            Group::Personal => personal::measure(self).await,
            Group::Effect => consume::effect::measure(self).await,
            Group::Gate => consume::gate::measure(self).await,
            Group::Cedar => consume::ruler::measure(self).await,
            Group::ToolCall => latency::of_a_tool_call(self).await,
            Group::Console => console::measure(self).await,
            Group::Timers => timers::measure(self).await,
            Group::Backlog => drain::of_a_larger_backlog(self).await,
            Group::Inbox => consume::with_a_larger_inbox(self).await,
            Group::Large => consume::of_large_events(self).await,
            Group::Build => build::measure().await,
        }
    }
}

#[tokio::main]
async fn main() -> Result<()> {
    let mut options = Options::parse();
    if options.only_check_arguments {
        return Ok(());
    }
    // A relay's wait at the start of a drain is a slow statement to sqlx.
    let filter = Targets::new()
        .with_default(LevelFilter::WARN)
        .with_target("sqlx", LevelFilter::ERROR);
    let log = tracing_subscriber::fmt().with_writer(std::io::stderr);
    log.finish().with(filter).init();
    let bench = Bench {
        stack: Stack::real().await?,
        quick: options.quick,
        other_build: options.other_build.take(),
    };
    if let Some(task) = options.worker {
        return worker::serve(&bench, &task).await;
    }

    if options.groups.is_empty() {
        let all = Group::value_variants().iter().copied();
        let wanted = |group: &Group| !(options.quick && *group == Group::Build);
        options.groups = all.filter(wanted).collect();
    }
    for group in options.groups {
        let measured = Box::pin(bench.measure(group)).await;
        for figure in measured.with_context(|| format!("cannot measure {group:?}"))? {
            match options.json {
                true => println!("{}", figure.to_json()),
                false => println!("{figure}"),
            }
            if let Some(file) = &options.page {
                let written = page::update(file, &figure);
                written.with_context(|| format!("cannot update {}", file.display()))?;
            }
        }
    }
    Ok(())
}
