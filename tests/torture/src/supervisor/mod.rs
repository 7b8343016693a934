//! One run: start everything, inflict the plan, heal, drain, and judge what is left.

mod backlog;
mod database;
mod evidence;
mod faults;
mod offsets;
mod operator;
mod plan;
mod process;
mod report;
mod setback;
mod world;

use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Result, ensure};
use esp_torture::checks::{Kind, Violation, check};
use esp_torture::history::History;
use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use tokio::time::{Instant, sleep, sleep_until};

use self::plan::Step;
use self::process::Death;
use self::world::{World, eventually};
use crate::options::Options;
use crate::worker::{GROUPS, REPLICAS, Role};

pub(crate) async fn run(options: Options) -> Result<ExitCode> {
    let (seed, steps) = (options.seed, plan::plan(&options)?);
    eprintln!("Seed {seed}: starting Kafka, PostgreSQL and the workers");
    let mut world = World::start(options).await?;
    let mut faults = Vec::new();
    let (history, exercised, violations) = match torture(&mut world, steps, &mut faults).await {
        Ok(history) => {
            let violations = check(&history);
            (history, report::exercised(&world).await?, violations)
        }
        // The run was cut short, so what is still on its way would pass for lost.
        Err(error) => {
            let Death(detail) = error.downcast()?;
            (
                History::default(),
                Default::default(),
                vec![Violation {
                    kind: Kind::Died,
                    detail,
                }],
            )
        }
    };
    report::print(seed, &history, &exercised, &faults, &violations);
    Ok(ExitCode::from(u8::from(!violations.is_empty())))
}

async fn torture(
    world: &mut World,
    steps: Vec<Step>,
    faults: &mut Vec<&'static str>,
) -> Result<History> {
    tokio::select! {
        ended = async { warm_up(world).await?; inflict_plan(world, steps, faults).await } => ended?,
        error = watch(world) => return Err(error),
        ended = keep_bounded(world) => ended?,
        never = operator::attend(world) => never,
    }
    say("All is healed; draining");
    for replica in 0..REPLICAS {
        if let Some(writer) = world.workers.remove(&(Role::Writer, replica)) {
            writer.into_inner().stop().await?;
        }
    }
    let backlog = tokio::select! {
        left = backlog::drain(world) => left?,
        error = watch(world) => return Err(error),
        never = operator::attend(world) => never,
    };
    say("Checking");
    let history = evidence::gather(world).await?;
    world.check_alive()?;
    Ok(History { backlog, ..history })
}

/// A fault shows little until events flow from end to end.
async fn warm_up(world: &World) -> Result<()> {
    const CONSUMED: &str = "SELECT count(DISTINCT consumer) FROM esp_inbox";
    let flowing = async || {
        let groups = usize::try_from(backlog::count(world, CONSUMED).await?)?;
        ensure!(
            groups == GROUPS.len(),
            "only {groups} groups have handled an event"
        );
        Ok(())
    };
    eventually("make progress before any fault", flowing).await
}

/// Faults overlap, and one whose target is taken waits for it. Notes each kind as it heals.
async fn inflict_plan(
    world: &World,
    steps: Vec<Step>,
    faults: &mut Vec<&'static str>,
) -> Result<()> {
    let (options, began) = (&world.setting.options, Instant::now());
    let steps = steps.into_iter().map(async |step| {
        sleep_until(began + step.at).await;
        say(&format!("{:?} for {:.1?}", step.fault, step.length));
        let healed = faults::inflict(world, step.fault, step.length).await;
        say(&format!("    ended: {:?}", step.fault));
        healed.map(|()| step.fault.kind())
    });
    let mut steps: FuturesUnordered<_> = steps.collect();
    while let Some(kind) = steps.next().await {
        faults.push(kind?);
    }
    sleep_until(began + Duration::from_secs(options.seconds.into())).await;
    Ok(())
}

async fn watch(world: &World) -> anyhow::Error {
    loop {
        if let Err(error) = world.check_alive() {
            return error;
        }
        sleep(Duration::from_millis(500)).await;
    }
}

async fn keep_bounded(world: &World) -> Result<()> {
    loop {
        backlog::bound(world).await?;
        sleep(Duration::from_secs(3)).await;
    }
}

/// In UTC, like the workers' logs.
fn say(what: &str) {
    eprintln!("{} {what}", chrono::Utc::now().format("%T%.3f"));
}
