//! Finding the dead letters whose turn has come.

use std::time::Duration;

use futures_util::StreamExt;
use futures_util::stream::{self, BoxStream};
use tokio::time::timeout;

use super::ConsumerState;
use super::holding::Hand;
use super::holding::weigh;
use super::job::Origin;
use crate::consume::dead_letters::queue;
use crate::consume::handler::Erased;
use crate::store::database::Database;
use crate::telemetry::Trouble;

const POLL: Duration = Duration::from_secs(1);

/// How long other replicas leave a row to this one, and so how long it waits if this one stops.
/// Only an effect is harmed by two replicas trying the same row.
pub(super) fn lease<Db: Database>(consumer: &ConsumerState<Db>) -> Duration {
    let has_effects = consumer
        .handlers
        .iter()
        .any(|handler| matches!(handler, Erased::Effect(_)));
    if has_effects {
        Duration::from_secs(60)
    } else {
        POLL
    }
}

pub(super) fn due<Db: Database>(consumer: &ConsumerState<Db>) -> BoxStream<'_, Origin> {
    if consumer.replaying.is_some() {
        return stream::pending().boxed();
    }
    let runs = stream::unfold(Hand::default(), move |hand| async move {
        let run = next_run(consumer, &hand).await;
        Some((stream::iter(run), hand))
    });
    runs.flatten().boxed()
}

async fn next_run<Db: Database>(consumer: &ConsumerState<Db>, hand: &Hand) -> Vec<Origin> {
    loop {
        if let Some(in_hand) = hand.room() {
            let run = queue::next_run(
                consumer.outbox.pool(),
                &consumer.name,
                in_hand,
                &consumer.elsewhere.types(),
                lease(consumer),
            )
            .await;
            consumer.health.set(Trouble::Database, run.is_err());
            match run {
                Ok(run) if run.is_empty() => {}
                Ok(run) => {
                    let last = run.last().map(|letter| letter.id);
                    let mut held = Vec::with_capacity(run.len());
                    for letter in run {
                        let holding = hand.take(
                            letter.id,
                            weigh(&letter.record).await,
                            Some(letter.id) != last,
                        );
                        held.push(Origin::Stored(letter.into(), holding));
                    }
                    return held;
                }
                Err(error) => tracing::debug!("cannot look for redriven dead letters: {error:#}"),
            }
        }
        drop(timeout(POLL, consumer.letter_due.notified()).await);
    }
}
