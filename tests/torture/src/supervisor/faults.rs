//! Causing each fault, and healing it.

use std::time::Duration;

use anyhow::{Result, ensure};
use esp_torture::chronicle::now;
use futures_util::future::{join_all, try_join_all};
use tokio::sync::MutexGuard;
use tokio::time::sleep;

use super::plan::{Fault, Link};
use super::process::Process;
use super::world::{World, eventually, start_broker};
use super::{offsets, setback};
use crate::contracts::{FEES, RULINGS};
use crate::worker::{GROUPS, READY, REPLICAS, Role};

/// Returns when all that the fault took away is back.
pub(super) async fn inflict(world: &World, fault: Fault, length: Duration) -> Result<()> {
    match fault {
        Fault::Kill(role, replica) => kill(world, role, replica, length).await?,
        Fault::Freeze(role, replica) => {
            let mut worker = world.workers[&(role, replica)].lock().await;
            let began = now();
            worker.signal("STOP")?;
            sleep(length).await;
            worker.signal("CONT")?;
            world.note_absence(Some(&worker), began);
        }
        Fault::KillBroker(index) => {
            let mut brokers = world.brokers.lock().await;
            brokers[index].end_with("KILL").await?;
            sleep(length).await;
            brokers[index] = start_broker(&world.setting, index)?;
            world.await_broker(index).await?;
        }
        Fault::RestartDatabase { crash } => {
            let mut database = world.database.lock().await;
            let began = now();
            // After SIGQUIT, PostgreSQL has written no checkpoint and must recover from its log.
            let signal = if crash { "QUIT" } else { "INT" };
            database.server.end_with(signal).await?;
            sleep(length).await;
            database.server = database.site.start()?;
            database.site.await_server().await?;
            world.note_absence(None, began);
        }
        Fault::Failover(meanwhile) => setback::fail_over(world, meanwhile, length).await?,
        Fault::Restore(meanwhile) => setback::restore(world, meanwhile, length).await?,
        Fault::Cut(Link::Database, cut) => {
            let began = now();
            world.database_proxy.cut(cut, length).await;
            world.note_absence(None, began);
        }
        Fault::Cut(Link::Provider, cut) => world.provider_proxy.cut(cut, length).await,
        Fault::Cut(Link::Kafka, cut) => {
            let proxies = world.broker_proxies.iter();
            join_all(proxies.map(|proxy| proxy.cut(cut, length))).await;
        }
        Fault::RegistryErrors(status, role) => {
            (0..3).for_each(|_| world.registry.fail_next(status));
            // Only a process with an empty cache asks the registry.
            kill(world, role, 0, Duration::ZERO).await?;
        }
        Fault::Rebalance(role) => visit(world, role, length).await?,
        Fault::LongTransaction => visit(world, Role::SlowWriter, length).await?,
        Fault::Deploy(replica) => deploy(world, replica, length).await?,
        Fault::ResetOffsets { group, by } => reset_offsets(world, group, by).await?,
    }
    Ok(())
}

async fn kill(world: &World, role: Role, replica: usize, length: Duration) -> Result<()> {
    let mut worker = world.workers[&(role, replica)].lock().await;
    world.kill(&mut worker).await?;
    sleep(length).await;
    *worker = world.start_worker(role)?;
    Ok(())
}

/// One more process joins, and later shuts down in good order.
async fn visit(world: &World, role: Role, length: Duration) -> Result<()> {
    let _visiting = world.visits.read().await;
    let mut visitor = world.start_worker(role)?;
    sleep(length).await;
    world.stop(&mut visitor).await
}

async fn members(world: &World, role: Role) -> Vec<MutexGuard<'_, Process>> {
    let mut members = Vec::new();
    for replica in 0..REPLICAS {
        members.push(world.workers[&(role, replica)].lock().await);
    }
    members
}

/// One consumer is rolled back to the old release, and later forward again.
async fn deploy(world: &World, replica: usize, length: Duration) -> Result<()> {
    let mut others = members(world, Role::Consumer).await;
    let mut member = others.remove(replica);
    // A type that no running replica handles is rightly skipped.
    for other in others {
        eventually("see a consumer ready", async || is_ready(world, &other)).await?;
    }
    world.stop(&mut member).await?;
    *member = world.start_worker(Role::OldConsumer)?;
    eventually("see a consumer ready", async || is_ready(world, &member)).await?;
    sleep(length).await;
    world.stop(&mut member).await?;
    *member = world.start_worker(Role::Consumer)?;
    Ok(())
}

fn is_ready(world: &World, consumer: &Process) -> Result<()> {
    let file = world.setting.directory.join(&consumer.name);
    ensure!(
        file.with_extension(READY).exists(),
        "{} is not",
        consumer.name
    );
    Ok(())
}

async fn reset_offsets(world: &World, group: usize, by: i64) -> Result<()> {
    let (role, topics) = GROUPS[group];
    // Kafka takes offsets from an outsider only while the group is empty.
    let mut members = members(world, role).await;
    try_join_all(members.iter_mut().map(|member| world.stop(member))).await?;
    for &topic in topics {
        // Each fee that the inbox has forgotten is work for the operator.
        let by = if topic == FEES { by / 40 } else { by };
        let rewind = async || offsets::rewind(world.stack.brokers(), role, topic, by).await;
        let offsets = eventually("reset offsets", rewind).await?;
        if topic == RULINGS {
            world.chronicle().resets.push((now(), offsets));
        }
    }
    for member in &mut members {
        **member = world.start_worker(role)?;
    }
    Ok(())
}
