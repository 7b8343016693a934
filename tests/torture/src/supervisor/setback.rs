//! Taking the database back in time, and noting what a verdict must know of that.

use std::fs;
use std::mem::swap;
use std::time::Duration;

use anyhow::{Result, ensure};
use esp_torture::chronicle::{Setback, Time, now};
use futures_util::future::try_join_all;
use tokio::time::sleep;

use super::database::Database;
use super::offsets;
use super::plan::Meanwhile;
use super::process::Process;
use super::world::{STANDING_ROLES, World, eventually};
use crate::contracts::{ENTRIES, FEES, OUTCOMES, RULINGS};
use crate::options::Sabotage;
use crate::worker::{REPLICAS, Role, STALL};

/// Long enough for writers to use again the ids that stalled relays have in hand.
const STALL_AFTERWARDS: Duration = Duration::from_secs(3);

/// Promotes a standby that has received nothing for `lag`.
pub(super) async fn fail_over(world: &World, meanwhile: Meanwhile, lag: Duration) -> Result<()> {
    let mut database = world.database.lock().await;
    database.copy(true).await?;
    let standby = database.spare.start()?;
    database.spare.await_server().await?;
    let safe = now();
    database.outrun_standby().await?;
    lose(world, &mut database, Some(standby), safe, meanwhile, lag).await
}

/// Starts a backup that is `age` old. It keeps the server's timeline and system identifier.
pub(super) async fn restore(world: &World, meanwhile: Meanwhile, age: Duration) -> Result<()> {
    let mut database = world.database.lock().await;
    let safe = now();
    database.copy(false).await?;
    if world.setting.options.sabotage == Some(Sabotage::NoPosition) {
        until_offsets_pass_a_new_event(world).await?;
    }
    lose(world, &mut database, None, safe, meanwhile, age).await
}

/// Waits until the consumers' offsets in Kafka are past an event that is written from now on. An older
/// one may still be in the backup's outbox, and would then come again without a stored position.
async fn until_offsets_pass_a_new_event(world: &World) -> Result<()> {
    const LATER: &str = "SELECT 1 FROM esp_inbox WHERE consumer = $1 AND recorded_at > $2 LIMIT 1";
    let (since, brokers) = (chrono::Utc::now(), world.stack.brokers());
    let consumed = async || {
        let later = sqlx::query(LATER).bind(Role::Consumer.name()).bind(since);
        Ok(later.fetch_one(&world.pool).await?)
    };
    eventually("consume a new event", consumed).await?;
    for topic in [ENTRIES, FEES] {
        let ends = offsets::ends(brokers, topic).await?;
        let passed = async || {
            let committed = offsets::committed(brokers, Role::Consumer, topic).await?;
            let is_past = |(partition, end)| committed.get(partition) >= Some(end);
            ensure!(ends.iter().all(is_past), "{topic} is at {committed:?}");
            Ok(())
        };
        eventually("commit past a new event", passed).await?;
    }
    Ok(())
}

/// Lets the services work for `length`, and then loses that work.
async fn lose(
    world: &World,
    database: &mut Database,
    standby: Option<Process>,
    safe: Time,
    meanwhile: Meanwhile,
    length: Duration,
) -> Result<()> {
    let stall = world.setting.directory.join(STALL);
    sleep(length / 2).await;
    if matches!(meanwhile, Meanwhile::Stalled | Meanwhile::Killed) {
        fs::write(&stall, "")?;
    }
    sleep(length / 2).await;
    if matches!(meanwhile, Meanwhile::Running | Meanwhile::Stalled) {
        switch(world, database, standby, safe).await?;
        if meanwhile == Meanwhile::Stalled {
            sleep(STALL_AFTERWARDS).await;
            fs::remove_file(stall)?;
        }
        return Ok(());
    }

    let _no_visitors = world.visits.write().await;
    let mut workers = Vec::new();
    for role in STANDING_ROLES {
        for replica in 0..REPLICAS {
            workers.push((role, world.workers[&(role, replica)].lock().await));
        }
    }
    if meanwhile == Meanwhile::Killed {
        try_join_all(workers.iter_mut().map(|(_, worker)| world.kill(worker))).await?;
        fs::remove_file(stall)?;
    } else {
        try_join_all(workers.iter_mut().map(|(_, worker)| world.stop(worker))).await?;
    }
    switch(world, database, standby, safe).await?;
    for (role, worker) in &mut workers {
        **worker = world.start_worker(*role)?;
    }
    Ok(())
}

async fn switch(
    world: &World,
    database: &mut Database,
    standby: Option<Process>,
    safe: Time,
) -> Result<()> {
    let _no_operator = world.operating.lock().await;
    let ending = now();
    database.server.end_with("QUIT").await?;
    let down = now();
    swap(&mut database.site, &mut database.spare);
    if let Some(standby) = standby {
        database.server = standby;
        database.site.promote().await?;
    } else {
        database.server = database.site.start()?;
        database.site.await_server().await?;
    }
    // No gate can have begun to recover, so each will find at least this.
    let brokers = world.stack.brokers();
    let look = async || {
        let committed = offsets::committed(brokers, Role::Executor, RULINGS);
        tokio::try_join!(committed, offsets::ends(brokers, OUTCOMES))
    };
    let (committed, announced) = eventually("see what a gate can know", look).await?;
    world.lead_to_database(database.site.port);
    world.note_absence(None, ending);
    world.chronicle().setbacks.push(Setback {
        safe,
        down,
        back: now(),
        committed,
        announced,
    });
    Ok(())
}
