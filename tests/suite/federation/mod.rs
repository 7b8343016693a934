//! Events that are copied from a second real cluster, which has a registry of its own.

macro_rules! tests {
    ($($test:ident),+ $(,)?) => {
        mod run {
            $(#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
            #[ignore = "needs two real clusters: run scripts/test"]
            async fn $test() {
                super::$test(super::Sites::new().await).await;
            })+
        }
    };
}

mod gate;
mod mirror;
mod registries;
mod replicas;
mod sites;
mod transfers;
