//! Actions that another system executes.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex, mpsc};
use std::time::Duration;

use esp_core::{Actor, ErrorKind, ExecutionStatus};
use esp_outbox::gate::{
    Denial, Ending, Execution, ExecutionState, Outcome, OutsidePermit, Resolver,
};
use esp_outbox::{HandlerError, Page};

use super::bank::*;
use crate::wait::until;

tests![
    the_intent_is_committed_before_the_call,
    a_definite_failure_frees_the_key_and_the_next_call_has_the_same_idempotency_key,
    a_pending_execution_holds_its_key_until_a_later_call_settles_it,
    an_error_or_a_time_out_is_in_doubt_and_is_never_retried,
    a_kill_between_the_call_and_its_record_is_resolved_by_asking,
    a_frozen_executor_that_wakes_after_its_execution_was_settled_makes_a_conflict,
    a_committed_execution_can_only_be_compensated_or_reversed,
];

enum Reply {
    Say(Outcome),
    Error,
    Never,
    /// Blocks its whole thread, as a stopped process does, so that no timer fires.
    Freeze(mpsc::Receiver<()>),
}

/// A payment system that notes each call's idempotency key, and replies from a script.
#[derive(Clone)]
struct Payments(Arc<Mutex<(Vec<String>, VecDeque<Reply>)>>);

impl Payments {
    async fn behind(
        world: World,
        deadline: Duration,
        replies: impl Into<VecDeque<Reply>>,
    ) -> (Bank, Self) {
        let payments = Self(Arc::new(Mutex::new((Vec::new(), replies.into()))));
        let called = payments.clone();
        let call = async move |permit: OutsidePermit<'_, Credit>| {
            let reply = {
                let (calls, replies) = &mut *called.0.lock().unwrap();
                calls.push(permit.idempotency_key().into());
                replies.pop_front().expect("no further call")
            };
            match reply {
                Reply::Say(outcome) => Ok(outcome),
                Reply::Error => Err(HandlerError::reject("connection reset")),
                Reply::Never => std::future::pending().await,
                Reply::Freeze(thaw) => Ok(thaw.recv().map(|()| Outcome::committed("late"))?),
            }
        };
        (
            Bank::with(world, |gate| gate.deadline(deadline).outside(call).unwrap()).await,
            payments,
        )
    }

    fn calls(&self) -> Vec<String> {
        self.0.lock().unwrap().0.clone()
    }
}

impl Resolver for Payments {
    async fn resolve(&self, execution: &Execution) -> Result<Option<Outcome>, HandlerError> {
        Ok(self
            .calls()
            .contains(&execution.idempotency_key)
            .then(|| Outcome::committed("found")))
    }
}

/// Long enough for the checks on a loaded machine.
const BRIEF: Duration = Duration::from_secs(2);

async fn latest(bank: &Bank) -> Execution {
    bank.gate.executions("case").await.unwrap().pop().unwrap()
}

async fn overdue(bank: &Bank) -> Execution {
    let deadline = latest(bank).await.deadline;
    until("the deadline", async || {
        chrono::Utc::now() > deadline + chrono::TimeDelta::milliseconds(2)
    })
    .await;
    let [execution] = bank
        .gate
        .unsettled(Page::first(10))
        .await
        .unwrap()
        .try_into()
        .unwrap();
    assert_eq!(execution.state, ExecutionState::InDoubt);
    let status = bank.world.outbox.status().await.unwrap();
    let [tally] = status.in_doubt.try_into().unwrap();
    assert_eq!((tally.name, tally.count), (execution.action.clone(), 1));
    execution
}

async fn the_intent_is_committed_before_the_call(world: World) {
    let pool = world.pool.clone();
    let call = async move |_: OutsidePermit<'_, Credit>| {
        let state: String = sqlx::query_scalar("SELECT state FROM esp_executions")
            .fetch_one(&pool)
            .await?;
        Ok(Outcome::partially_completed(state))
    };
    let bank = Bank::with(world, |gate| gate.outside(call).unwrap()).await;

    let ending = bank
        .gate
        .submit(&bank.admitted("case", 50).await)
        .await
        .unwrap();

    assert!(
        matches!(&ending, Ending::Executed(execution) if execution.detail == "running"),
        "{ending:?}"
    );
    assert_eq!(bank.statuses().await, [ExecutionStatus::PartiallyCompleted]);
}

async fn a_definite_failure_frees_the_key_and_the_next_call_has_the_same_idempotency_key(
    world: World,
) {
    let replies = [
        Outcome::failed("no funds"),
        Outcome::committed("p1"),
        Outcome::committed("p2"),
    ]
    .map(Reply::Say);
    let (bank, payments) = Payments::behind(world, HOUR, replies).await;

    for case in ["case", "case", "other"] {
        bank.send(&bank.admitted(case, 50).await).await;
    }
    bank.refuses(&bank.admitted("case", 50).await, Denial::AlreadyExecuted)
        .await;

    let [first, second, other] = payments.calls().try_into().unwrap();
    assert!(first == second && first != other);
    use ExecutionStatus::{Committed, Failed};
    assert_eq!(bank.statuses().await, [Failed, Committed, Committed]);
}

async fn a_pending_execution_holds_its_key_until_a_later_call_settles_it(world: World) {
    let (bank, _) = Payments::behind(world, HOUR, [Reply::Say(Outcome::pending("queued"))]).await;
    bank.send(&bank.admitted("case", 50).await).await;
    let waiting = bank.admitted("case", 50).await;
    bank.refuses(&waiting, Denial::AlreadyExecuted).await;
    assert_eq!(bank.world.pending().await, 0);
    let status = bank.world.outbox.status().await.unwrap();
    assert_eq!(
        (status.pending_executions.len(), status.in_doubt.len()),
        (1, 0)
    );

    let [seen] = bank
        .gate
        .unsettled(Page::first(10))
        .await
        .unwrap()
        .try_into()
        .unwrap();
    let settled = bank
        .gate
        .settle(&seen, Outcome::failed("bounced"), &operator())
        .await
        .unwrap();
    let second = bank
        .gate
        .settle(&seen, Outcome::committed("paid"), &operator())
        .await;

    assert_eq!(settled.settled_by.as_deref(), Some("human:on-call"));
    assert_eq!(second.unwrap_err().kind(), ErrorKind::Conflict);
    assert_eq!(
        bank.attempts().await.pop().unwrap().denial,
        Denial::Conflict
    );
    assert_eq!(
        bank.submit(&waiting).await,
        Some(Denial::RulingSpent),
        "a freed key revives no ruling"
    );
    let [outcome] = bank.outcomes().await.try_into().ok().unwrap();
    assert_eq!(
        (outcome.data().0.detail(), outcome.metadata().actor()),
        ("bounced", &Actor::human("on-call"))
    );
    let [done] = bank
        .world
        .outbox
        .interventions(Page::first(10))
        .await
        .unwrap()
        .try_into()
        .unwrap();
    assert!(done.target.ends_with("from pending to failed"), "{done:?}");
}

async fn an_error_or_a_time_out_is_in_doubt_and_is_never_retried(world: World) {
    let (bank, payments) = Payments::behind(world, HOUR, [Reply::Error]).await;
    let ruling = bank.admitted("case", 50).await;
    bank.send(&ruling).await;

    let seen = latest(&bank).await;
    assert_eq!(
        (seen.state, &*seen.detail),
        (ExecutionState::InDoubt, "connection reset")
    );
    assert_eq!(bank.submit(&ruling).await, Some(Denial::AlreadyExecuted));
    let early = bank
        .gate
        .settle(&seen, Outcome::failed("surely"), &operator())
        .await
        .unwrap_err();
    let until_then = format!("before its deadline, {}", seen.deadline);
    assert!(early.to_string().contains(&until_then), "{early}");
    assert_eq!(
        bank.gate
            .resolve(&payments, &Actor::service("resolver"))
            .await
            .unwrap(),
        0
    );

    let hang = async |_: OutsidePermit<'_, Credit>| std::future::pending().await;
    let hanging = gate_of(&bank.world, &bank.executor)
        .deadline(BRIEF)
        .outside(hang)
        .unwrap();
    let log = crate::wire::captured::log_of(async {
        let ending = hanging
            .submit(&bank.admitted("other", 50).await)
            .await
            .unwrap();
        assert!(
            matches!(&ending, Ending::Executed(e) if e.state == ExecutionState::InDoubt),
            "{ending:?}"
        );
    })
    .await;
    let warns = |line: &str| line.contains("WARN") && line.contains("the call is in doubt");
    assert!(log.lines().any(warns), "{log}");
    assert_eq!((payments.calls().len(), bank.world.pending().await), (1, 0));
}

async fn a_kill_between_the_call_and_its_record_is_resolved_by_asking(world: World) {
    let (bank, payments) = Payments::behind(world, BRIEF, [Reply::Never]).await;
    let ruling = bank.admitted("case", 50).await;
    bank.world.send([ruling.clone()]).await;
    let doomed = bank.world.consume(&bank.consumer);
    until("the call", async || payments.calls().len() == 1).await;
    doomed.kill().await;

    let _successor = bank.world.consume(&bank.consumer);
    until("the redelivery", async || {
        bank.consumer.counts().duplicates == 1
    })
    .await;
    assert_eq!(bank.submit(&ruling).await, Some(Denial::AlreadyExecuted));
    overdue(&bank).await;
    assert_eq!(
        bank.gate
            .resolve(&payments, &Actor::service("resolver"))
            .await
            .unwrap(),
        1
    );

    let settled = latest(&bank).await;
    assert_eq!(
        (settled.state, settled.settled_by.as_deref()),
        (ExecutionState::Committed, Some("service:resolver"))
    );
    assert_eq!(
        (payments.calls().len(), bank.statuses().await),
        (1, vec![ExecutionStatus::Committed])
    );
}

async fn a_frozen_executor_that_wakes_after_its_execution_was_settled_makes_a_conflict(
    world: World,
) {
    let (thaw, frozen) = mpsc::channel();
    let (bank, payments) = Payments::behind(world, BRIEF, [Reply::Freeze(frozen)]).await;
    let (gate, ruling) = (bank.gate.clone(), bank.admitted("case", 50).await);
    let (runtime, submitted) = (tokio::runtime::Handle::current(), ruling.clone());
    let executor = tokio::task::spawn_blocking(move || runtime.block_on(gate.submit(&submitted)));
    until("the call", async || payments.calls().len() == 1).await;

    bank.gate
        .settle(
            &overdue(&bank).await,
            Outcome::failed("never arrived"),
            &operator(),
        )
        .await
        .unwrap();
    thaw.send(()).unwrap();
    let ending = executor.await.unwrap().unwrap();

    assert!(
        matches!(&ending, Ending::Executed(e) if e.state == ExecutionState::InDoubt),
        "{ending:?}"
    );
    let [conflict] = bank.attempts().await.try_into().unwrap();
    assert_eq!(conflict.denial, Denial::Conflict);
    assert_eq!(
        conflict.detail,
        "it was settled as failed, and then its call ended committed: late"
    );
    bank.refuses(&ruling, Denial::AlreadyExecuted).await;
    bank.refuses(&bank.admitted("case", 50).await, Denial::AlreadyExecuted)
        .await;

    // The operator puts the ledger right.
    bank.gate
        .settle(
            &latest(&bank).await,
            Outcome::committed("late"),
            &operator(),
        )
        .await
        .unwrap();
    bank.refuses(&bank.admitted("case", 50).await, Denial::AlreadyExecuted)
        .await;
    assert_eq!(
        bank.statuses().await,
        [ExecutionStatus::Failed, ExecutionStatus::Committed]
    );
    assert_eq!(payments.calls().len(), 1);
}

async fn a_committed_execution_can_only_be_compensated_or_reversed(world: World) {
    let bank = Bank::open(world).await;
    for (case, undo) in [
        ("case", Outcome::compensated("debited")),
        ("other", Outcome::reversed("recalled")),
    ] {
        bank.pays(&bank.admitted(case, 50).await).await;
        let seen = bank.gate.executions(case).await.unwrap().remove(0);

        let freed = bank
            .gate
            .settle(&seen, Outcome::failed("oops"), &operator())
            .await;
        assert_eq!(freed.unwrap_err().kind(), ErrorKind::Invalid);
        bank.gate.settle(&seen, undo, &operator()).await.unwrap();
        bank.refuses(&bank.admitted(case, 50).await, Denial::AlreadyExecuted)
            .await;
    }
    use ExecutionStatus::{Committed, Compensated, Reversed};
    assert_eq!(
        bank.statuses().await,
        [Committed, Compensated, Committed, Reversed]
    );
}
