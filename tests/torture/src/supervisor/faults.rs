//! Causing each fault, and healing it.

use std::time::Duration;

use anyhow::Result;
use futures_util::future::join_all;
use tokio::time::sleep;

use super::offsets;
use super::plan::{Fault, Link};
use super::world::{World, eventually, start_broker, start_database};
use crate::worker::{GROUPS, REPLICAS, Role};

/// Returns when all that the fault took away is back.
pub(super) async fn inflict(world: &World, fault: Fault, length: Duration) -> Result<()> {
    match fault {
        Fault::Kill(role, replica) => kill(world, role, replica, length).await?,
        Fault::Freeze(role, replica) => {
            let mut worker = world.workers[&(role, replica)].lock().await;
            worker.signal("STOP")?;
            sleep(length).await;
            worker.signal("CONT")?;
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
            // After SIGQUIT, PostgreSQL has written no checkpoint and must recover from its log.
            database
                .end_with(if crash { "QUIT" } else { "INT" })
                .await?;
            sleep(length).await;
            *database = start_database(&world.setting)?;
            world.await_database().await?;
        }
        Fault::Cut(Link::Database, cut) => world.database_proxy.cut(cut, length).await,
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
        Fault::ResetOffsets { group, by } => {
            let (role, topic) = GROUPS[group];
            // Kafka takes offsets from an outsider only while the group is empty.
            let mut members = Vec::new();
            for replica in 0..REPLICAS {
                members.push(world.workers[&(role, replica)].lock().await);
            }
            for stopped in join_all(members.iter_mut().map(|member| member.stop())).await {
                stopped?;
            }
            let rewind = async || offsets::rewind(world.stack.brokers(), role, topic, by).await;
            eventually("reset offsets", rewind).await?;
            for member in &mut members {
                **member = world.start_worker(role)?;
            }
        }
    }
    Ok(())
}

async fn kill(world: &World, role: Role, replica: usize, length: Duration) -> Result<()> {
    let mut worker = world.workers[&(role, replica)].lock().await;
    worker.end_with("KILL").await?;
    sleep(length).await;
    *worker = world.start_worker(role)?;
    Ok(())
}

/// One more process joins, and later shuts down in good order.
async fn visit(world: &World, role: Role, length: Duration) -> Result<()> {
    let mut visitor = world.start_worker(role)?;
    sleep(length).await;
    visitor.stop().await
}
