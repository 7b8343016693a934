//! Tests across the crates, in one binary.

#![expect(
    clippy::duplicate_mod,
    reason = "one store suite is compiled for each database"
)]

mod cdc;
mod contracts;
mod docs;
mod faults;
mod federation;
mod fixtures;
mod keys;
mod log;
mod observability;
mod peers;
mod proxy;
mod records;
mod sandbox;
mod wait;
mod wire;

/// The store suite with no server: SQLite and the embedded stack.
#[path = "."]
mod sqlite {
    macro_rules! tests {
        ($($test:ident),+ $(,)?) => {
            mod run {
                $(#[tokio::test]
                async fn $test() {
                    super::$test(super::World::new().await).await;
                })+
            }
        };
    }

    #[path = "sqlite.rs"]
    pub mod backend;
    pub mod store;
}

/// The store suite on PostgreSQL, real Kafka and a real registry.
#[path = "."]
mod postgres {
    macro_rules! tests {
        ($($test:ident),+ $(,)?) => {
            mod run {
                $(#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
                #[ignore = "needs real servers: run scripts/test"]
                async fn $test() {
                    super::$test(super::World::new().await).await;
                })+
            }
        };
    }

    #[path = "postgres.rs"]
    pub mod backend;
    pub mod store;
}
