//! Feeding a receiver.
//!
//! The receiver runs in the caller's task. A thread of ours owns the client and polls it whatever
//! the receiver does. Records go one way through a channel, and news of finished ones comes back
//! through the shared assignment.

mod assignment;
mod bound;
mod continuity;
mod keeper;
mod loss;
mod offsets;
mod origin;
mod poller;
mod rebalance;
mod start;
mod watch;

use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use esp_core::transport::{History, Receive};
use esp_core::{Error, ErrorKind};
use futures_util::{FutureExt, StreamExt, stream};
use tokio::sync::{mpsc, oneshot};
use tokio::time::{Instant, timeout, timeout_at};
use tracing::warn;

pub(crate) use self::bound::Load;
use self::keeper::Keeper;
use self::poller::PollerHandle;
use crate::client::Blueprint;
use crate::topic;

/// Inside the thirty seconds that Kubernetes allows before it kills.
const SHUTDOWN_DEADLINE: Duration = Duration::from_secs(20);

#[derive(Debug, Clone, Copy)]
pub(crate) struct Options {
    pub(crate) bound: Load,
    pub(crate) shutdown_deadline: Option<Duration>,
    pub(crate) start_at_end: bool,
    pub(crate) skip_lost_offsets: bool,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            bound: Load {
                records: 10_000,
                bytes: 32 << 20,
            },
            shutdown_deadline: None,
            start_at_end: false,
            skip_lost_offsets: false,
        }
    }
}

pub(crate) async fn run(
    blueprint: Blueprint,
    options: Options,
    log: Arc<dyn History>,
    receiver: impl Receive,
    shutdown: impl Future<Output = ()>,
) -> Result<(), Error> {
    let (group, topics) = (receiver.group(), receiver.topics());
    let topics = check_subscription(group, topics)?;
    let (deliveries, mut delivered) = mpsc::unbounded_channel();
    let (is_connected, mut connection) = tokio::sync::watch::channel(false);
    let keeper =
        (receiver.positions()).map(|positions| Keeper::new(positions, log, topics.clone()));
    let mut poller = PollerHandle::spawn(
        blueprint,
        options,
        group,
        topics,
        keeper,
        deliveries,
        is_connected,
    )?;
    let report_connection = async {
        loop {
            receiver.set_connected(*connection.borrow_and_update());
            if connection.changed().await.is_err() {
                std::future::pending::<()>().await;
            }
        }
    };

    let (stop, stopped) = oneshot::channel::<()>();
    let mut receiving = receiver.receive(
        stream::poll_fn(move |context| delivered.poll_recv(context)).boxed(),
        stopped.map(drop).boxed(),
    );
    let (mut received, mut polled) = (None, Ok(()));
    tokio::select! {
        // The poller's failure also ends the stream, which must not pass for a normal end.
        biased;
        error = poller.failure() => polled = Err(error),
        () = pin!(shutdown) => {}
        () = report_connection => {}
        result = &mut receiving => received = Some(result),
    }

    let stopping = Instant::now();
    poller.stop_delivering();
    drop(stop);
    let deadline = options.shutdown_deadline.unwrap_or(SHUTDOWN_DEADLINE);
    if received.is_none() {
        received = timeout(deadline / 4 * 3, &mut receiving).await.ok();
    }
    while received.is_none()
        && options.shutdown_deadline.is_none()
        && let Some(until) = receiver.busy_until().map(Instant::from_std)
        && until > Instant::now()
    {
        warn!(
            group,
            "the shutdown waits for an outside call and its record"
        );
        let look_again = until.min(Instant::now() + deadline / 4);
        received = timeout_at(look_again, &mut receiving).await.ok();
    }
    drop(receiving);
    if received.is_none() {
        warn!(
            group,
            "handlers outlasted the shutdown deadline; their records will come again"
        );
    }

    let left = deadline
        .saturating_sub(stopping.elapsed())
        .max(deadline / 4);
    match timeout(left, poller.close()).await {
        Ok(closed) => polled = polled.and(closed),
        Err(_) => warn!(
            group,
            "Kafka did not confirm the last commit; records may come again"
        ),
    }
    polled.and(received.unwrap_or(Ok(())))
}

fn check_subscription(group: &str, mut topics: Vec<String>) -> Result<Vec<String>, Error> {
    let refuse = |message: String| Err(Error::new(ErrorKind::Config, message));
    if group.trim().is_empty() || group.contains('\0') {
        return refuse(format!("{group:?} is not a consumer group's name"));
    }
    if topics.is_empty() {
        return refuse(format!("the consumer `{group}` has no topic to read"));
    }
    for name in &topics {
        topic::check_name(name, ErrorKind::Config)?;
    }
    // librdkafka refuses a subscription that names a topic twice.
    topics.sort_unstable();
    topics.dedup();
    Ok(topics)
}
