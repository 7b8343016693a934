//! A payment provider that counts its calls, and the gate in front of it.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use esp_core::transport::Record;
use esp_outbox::gate::{ExecutionState, Gate, GateBuilder, Outcome, OutsidePermit};
use tokio::task::JoinHandle;
use tokio_util::sync::{CancellationToken, DropGuard};

use super::stage::*;

/// It declines a case whose name starts with `declined`, queues one that starts with `queued`, and
/// pays any other. It ignores idempotency keys, so every call shows.
#[derive(Clone, Default)]
pub struct Provider {
    calls: Arc<Mutex<Vec<String>>>,
    held: Arc<Mutex<HashMap<String, CancellationToken>>>,
}

impl Provider {
    pub async fn behind(world: World) -> (Bank, Self) {
        let provider = Self::default();
        let bank = Bank::with(world, |gate| provider.gate(gate.deadline(HOUR))).await;
        (bank, provider)
    }

    pub fn gate(&self, gate: GateBuilder<Credit, Db>) -> Gate<Credit, Db> {
        let provider = self.clone();
        let call = async move |permit: OutsidePermit<'_, Credit>| {
            Ok(provider.answer(permit.action().case.clone()).await)
        };
        gate.outside(call).unwrap()
    }

    async fn answer(&self, case: String) -> Outcome {
        self.calls.lock().unwrap().push(case.clone());
        let held = self.held.lock().unwrap().get(&case).cloned();
        if let Some(held) = held {
            held.cancelled().await;
        }
        let detail = format!("the answer to {case}");
        match case {
            _ if case.starts_with("declined") => Outcome::failed(detail),
            _ if case.starts_with("queued") => Outcome::pending(detail),
            _ => Outcome::committed(detail),
        }
    }

    /// A call for this case gets no answer until the guard is dropped.
    pub fn hold(&self, case: &str) -> DropGuard {
        let held = CancellationToken::new();
        self.held.lock().unwrap().insert(case.into(), held.clone());
        held.drop_guard()
    }

    /// The case of each call, in order.
    pub fn calls(&self) -> Vec<String> {
        self.calls.lock().unwrap().clone()
    }

    pub async fn is_called_for(&self, case: &str) {
        until(&format!("the call for {case}"), async || {
            self.calls().iter().any(|it| it == case)
        })
        .await;
    }
}

/// Leaves the bank with the gate and the consumer of a new process, which remember no call.
pub async fn reopen_bank(
    bank: &mut Bank,
    finish: impl FnOnce(GateBuilder<Credit, Db>) -> Gate<Credit, Db>,
) {
    reopen(&mut bank.world).await;
    bank.gate = finish(gate_of(&bank.world, &bank.executor).deadline(HOUR));
    let consumer = bank.world.consumer("executor").execute(bank.gate.clone());
    bank.consumer = consumer.build().unwrap();
}

/// Submits a ruling in the background, and again for as long as the gate says to try later.
pub fn submit(bank: &Bank, ruling: Record) -> JoinHandle<()> {
    let gate = bank.gate.clone();
    tokio::spawn(crate::wait::within("the gate", async move {
        loop {
            match gate.submit(&ruling).await {
                Ok(_) => return,
                Err(error) => assert!(error.is_retryable(), "{error:#}"),
            }
            tokio::time::sleep(SOON).await;
        }
    }))
}

pub async fn states(bank: &Bank, case: &str) -> Vec<ExecutionState> {
    let executions = bank.gate.executions(case).await.unwrap();
    executions.iter().map(|it| it.state).collect()
}

/// Requires that the case has one execution, which holds the provider's own answer.
pub async fn assert_answered(bank: &Bank, case: &str, state: ExecutionState) {
    let executions = bank.gate.executions(case).await.unwrap();
    let found = Vec::from_iter(executions.iter().map(|it| (it.state, &it.detail)));
    let answer = format!("the answer to {case}");
    assert!(
        matches!(found[..], [(is, detail)] if is == state && detail.contains(&answer)),
        "{case} should be {state}, and is {found:?}"
    );
}
