//! Tests across the crates, in one binary.

#![expect(
    clippy::duplicate_mod,
    reason = "the store and recovery suites are compiled for each database"
)]

mod cdc;
mod contexts;
mod contracts;
mod docs;
mod faults;
mod federation;
mod fixtures;
mod floors;
mod foreign;
mod keys;
mod log;
mod observability;
mod peers;
mod people;
mod records;
mod sandbox;
mod wait;
mod wire;

/// Makes a module of tests that each start from `World` and a `Server` that can go back in time.
macro_rules! with_server {
    ($module:ident, $server:expr, $stack:expr, ignored: $ignored:meta, $($test:ident),+) => {
        mod $module {
            use super::*;

            $(#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
            #[cfg_attr($ignored, ignore = "needs real servers: run scripts/test")]
            async fn $test() {
                let (server, database) = $server.await;
                super::$test(World::on($stack.await.unwrap(), database).await, server).await;
            })+
        }
    };
}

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

    /// Tests of a database that goes back. The embedded cluster serves those that join no group.
    macro_rules! going_back {
        (with_groups: $($test:ident),+ $(,)?) => {
            with_server!(restored, Server::start(), Stack::real(), ignored: all(), $($test),+);
        };
        ($($test:ident),+ $(,)?) => {
            with_server!(restored, Server::start(), Stack::embedded(), ignored: any(), $($test),+);
        };
    }

    #[path = "sqlite.rs"]
    pub mod backend;
    mod recovery;
    #[path = "recovery/servers/sqlite.rs"]
    mod server;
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

    /// Tests of a database that goes back, in both of the ways that PostgreSQL can.
    macro_rules! going_back {
        (with_groups: $($test:ident),+ $(,)?) => {
            going_back![$($test),+];
        };
        ($($test:ident),+ $(,)?) => {
            with_server!(restored, Server::start(), Stack::real(), ignored: all(), $($test),+);
            with_server!(promoted, Server::with_standbys(), Stack::real(), ignored: all(), $($test),+);
        };
    }

    #[path = "postgres.rs"]
    pub mod backend;
    #[path = "recovery/demotion.rs"]
    mod demotion;
    #[path = "postgres_only/mod.rs"]
    mod only;
    mod recovery;
    #[path = "recovery/servers/postgres.rs"]
    mod server;
    pub mod store;
}
