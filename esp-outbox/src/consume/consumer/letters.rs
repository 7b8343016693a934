//! A transaction's changes to the dead letters.

use std::collections::BTreeMap;
use std::time::Duration;

use esp_core::Error;

use super::counts::{Disposition, violates_contract};
use super::job::Job;
use super::plan::{Step, TransactionPlan};
use super::{ConsumerState, redrive};
use crate::consume::dead_letters::queue;
use crate::store::database::Database;

pub(super) async fn write<Db: Database>(
    conn: &mut Db::Connection,
    consumer: &ConsumerState<Db>,
    jobs: &[Job],
    plan: &TransactionPlan<'_>,
) -> Result<(), Error> {
    for (job, step) in jobs.iter().zip(&plan.steps) {
        if let Step::Store(genuine, refusal) = step {
            let record = job.origin.record();
            let is_new =
                queue::store::<Db>(conn, &consumer.name, record, *genuine, refusal).await?;
            if is_new && violates_contract(refusal.reason()) && consumer.harmless_mode().is_none() {
                for gate in &consumer.gates {
                    gate.log_refusal(conn, record.0, refusal).await?;
                }
            }
        }
        if let (Some((gate, case)), Disposition::DeadLetter) = (&job.denied, step.ending()) {
            consumer.gates[*gate].log_denial(conn, case).await?;
        }
    }
    Ok(())
}

/// Makes the next dead letter due, in each subject whose letters have changed.
pub(super) async fn advance_subjects<Db: Database>(
    conn: &mut Db::Connection,
    consumer: &ConsumerState<Db>,
    jobs: &[Job],
    plan: &TransactionPlan<'_>,
) -> Result<(), Error> {
    // For each subject, whether this replica has its next row in hand.
    let mut changed = BTreeMap::new();
    for (job, step) in jobs.iter().zip(&plan.steps) {
        if let Some(event) = job.task.identity()
            && (job.origin.is_claimed() || step.ending() == Disposition::Held)
        {
            let next_is_ours = changed
                .entry((event.event.source(), &*event.subject))
                .or_default();
            if job.origin.is_claimed() {
                *next_is_ours = job.origin.is_followed() && step.ending() == Disposition::Handled;
            }
        }
    }
    for event in &plan.gap_fillers {
        queue::release_from_gap::<Db>(conn, &consumer.name, event).await?;
        changed.insert((event.event.source(), &*event.subject), false);
    }
    for ((source, subject), next_is_ours) in changed {
        let lease = if next_is_ours {
            redrive::lease(consumer)
        } else {
            Duration::ZERO
        };
        queue::advance_subject::<Db>(conn, &consumer.name, source, subject, lease).await?;
    }
    Ok(())
}

/// Follows the commit.
pub(super) fn report<Db: Database>(consumer: &ConsumerState<Db>, job: &Job, step: &Step<'_>) {
    let (Step::Store(_, refusal) | Step::FailAgain(refusal)) = step else {
        return;
    };
    if step.ending() != Disposition::DeadLetter {
        return;
    }
    let (record, position) = job.origin.record();
    (consumer.counters).count_dead_letter(record.topic(), refusal.reason());
    tracing::error!(
        consumer = consumer.name,
        topic = record.topic(),
        partition = position.partition(),
        offset = position.offset(),
        "stored a dead letter: {refusal}",
    );
}
