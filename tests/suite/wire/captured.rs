//! What is logged on the test's own thread.

use std::fs::File;
use std::io::{Read, Seek};
use std::sync::Arc;

use tracing::subscriber::NoSubscriber;

/// Runs `work`, and gives all that it logged.
pub async fn log_of(work: impl Future<Output = ()>) -> String {
    let file: Arc<File> = Arc::new(tempfile::tempfile().unwrap());
    // With one subscriber alive, tracing lets another test's thread switch a callsite off.
    let _second = tracing::Dispatch::new(NoSubscriber::new());
    let subscriber = tracing_subscriber::fmt()
        .with_max_level(tracing::Level::TRACE)
        .with_writer(file.clone());
    let capture = tracing::subscriber::set_default(subscriber.finish());
    work.await;
    drop(capture);

    let mut log = String::new();
    (&*file).rewind().unwrap();
    (&*file).read_to_string(&mut log).unwrap();
    log
}
