//! What must hold through a failover, a restore, a deploy or the loss of a topic. It is compiled for
//! each database, against `super::server`.

/// Tests that need real Kafka's groups or topics, and a database that stays as it is.
macro_rules! on_real_kafka {
    ($($test:ident),+ $(,)?) => {
        mod run {
            use super::*;

            $(#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
            #[ignore = "needs real servers: run scripts/test"]
            async fn $test() {
                let stack = Stack::real().await.unwrap();
                super::$test(World::on(stack, empty_database().await).await).await;
            })+
        }
    };
}

mod attempts;
mod broker;
mod budgets;
mod consumers;
mod deploys;
mod emissions;
mod erasures;
mod gates;
mod offsets;
mod pauses;
mod positions;
mod provider;
mod relays;
mod reused_ids;
mod shutdown;
mod signs;
pub mod stage;
mod submitted;
mod topics;
