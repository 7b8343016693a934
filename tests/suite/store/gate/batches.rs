//! Rulings that wait together, with and without a shared transaction.

use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, Mutex};

use esp_core::signing::{Key, Keyring};
use esp_core::transport::Record;
use esp_core::{Actor, ExecutionStatus, Producer};
use esp_outbox::gate::{Check, Denial, ExecutionState, Outcome, OutsidePermit, Permit};
use esp_outbox::{Consumer, HandlerError};
use tokio::sync::Semaphore;

use super::bank::*;
use crate::log::deliver;
use crate::wait::until;

tests![
    a_denied_or_rejected_action_undoes_only_itself_and_no_neighbour_runs_again,
    a_failing_action_is_a_dead_letter_and_its_neighbours_are_executed_once,
    without_sharing_a_failing_neighbour_has_no_action_called_again,
    rulings_in_one_batch_see_what_the_earlier_ones_did,
    an_action_that_commits_by_mistake_is_in_doubt_and_its_neighbours_are_not,
    a_check_that_commits_by_mistake_is_in_doubt_and_no_call_is_made,
    outside_calls_keep_to_max_effects_and_to_their_subjects_order,
    a_key_that_is_revoked_while_its_ruling_waits_admits_nothing,
    a_gate_does_not_take_the_word_of_a_consumer_that_trusts_other_keys,
    a_gate_on_another_database_than_its_consumer_keeps_to_its_own_ledger,
];

/// The cases for which the application's code was called.
#[derive(Clone, Default)]
struct Called(Arc<Mutex<Vec<String>>>);

impl Called {
    fn note(&self, credit: &Credit) {
        self.0.lock().unwrap().push(credit.case.clone());
    }

    fn times(&self, case: &str) -> usize {
        self.0
            .lock()
            .unwrap()
            .iter()
            .filter(|it| *it == case)
            .count()
    }
}

/// Each is for an account of its case's name.
pub async fn rulings(bank: &Bank, credits: &[(&str, i64)]) -> Vec<Record> {
    let mut rulings = Vec::new();
    for (case, cents) in credits {
        let proposal = bank.world.support.event(proposed(case, case, *cents));
        rulings.push(
            bank.rule(&proposal.sign().await.unwrap(), admissible())
                .await,
        );
    }
    rulings
}

/// With one worker, the first four records share a transaction if the gate lets them.
async fn deliver_together(bank: &Bank, records: Vec<Record>) {
    let consumer = bank
        .world
        .consumer("c")
        .max_transactions(1)
        .retries(2, SOON);
    deliver(
        &consumer.execute(bank.gate.clone()).build().unwrap(),
        records,
    )
    .await;
}

async fn states(bank: &Bank, cases: [&str; 4]) -> Vec<Option<ExecutionState>> {
    let mut states = Vec::new();
    for case in cases {
        let executions = bank.gate.executions(case).await.unwrap();
        assert!(executions.len() <= 1, "{executions:?}");
        states.push(executions.first().map(|it| it.state));
    }
    states
}

async fn denials(bank: &Bank) -> Vec<Denial> {
    bank.attempts().await.iter().map(|it| it.denial).collect()
}

const COMMITTED: Option<ExecutionState> = Some(ExecutionState::Committed);
const IN_DOUBT: Option<ExecutionState> = Some(ExecutionState::InDoubt);

/// An action that fails for a credit of nothing, and commits by itself for one of 13 cents.
async fn bank_of(world: World, shares: bool) -> (Bank, Called) {
    let called = Called::default();
    let noted = called.clone();
    let act = async move |mut permit: Permit<'_, Credit, Db>| {
        noted.note(permit.action());
        match permit.action().cents {
            0 => pay(permit).await.and(Err(HandlerError::retry("not now"))),
            13 => {
                note(permit.db(), "paid carelessly").await?;
                Ok(sqlx::query("COMMIT").execute(permit.db()).await.map(drop)?)
            }
            _ => pay(permit).await,
        }
    };
    let bank = Bank::with(world, |gate| match shares {
        true => gate.share_transactions().in_database(act).unwrap(),
        false => gate.in_database(act).unwrap(),
    });
    (bank.await, called)
}

async fn a_denied_or_rejected_action_undoes_only_itself_and_no_neighbour_runs_again(world: World) {
    let (bank, called) = bank_of(world, true).await;
    bank.sql("INSERT INTO journal (entry) VALUES ('closed c')")
        .await;
    let rulings = rulings(&bank, &[("a", 1), ("b", -2), ("c", 3), ("d", 4)]).await;

    deliver_together(&bank, rulings.clone()).await;

    assert_eq!(bank.paid().await, ["paid a 1", "paid d 4"]);
    assert_eq!(
        ["a", "b", "c", "d"].map(|it| called.times(it)),
        [1, 1, 0, 1]
    );
    assert_eq!(
        states(&bank, ["a", "b", "c", "d"]).await,
        [COMMITTED, Some(ExecutionState::Failed), None, COMMITTED]
    );
    assert_eq!(denials(&bank).await, [Denial::StateChanged]);
    assert_eq!(bank.outcomes().await.len(), 3);
    assert_eq!(bank.submit(&rulings[2]).await, Some(Denial::RulingSpent));
}

/// Gives how often the first action was called.
async fn fail_the_third(world: World, shares: bool) -> usize {
    let (bank, called) = bank_of(world, shares).await;

    let rulings = rulings(&bank, &[("a", 1), ("b", 2), ("c", 0), ("d", 4)]).await;
    deliver_together(&bank, rulings).await;

    assert_eq!(bank.paid().await, ["paid a 1", "paid b 2", "paid d 4"]);
    assert_eq!(
        states(&bank, ["a", "b", "c", "d"]).await,
        [COMMITTED, COMMITTED, None, COMMITTED]
    );
    assert_eq!(bank.world.reasons("c").await, [Reason::Exhausted]);
    assert_eq!(bank.statuses().await, [ExecutionStatus::Committed; 3]);
    assert_eq!(denials(&bank).await, []);
    called.times("a")
}

async fn a_failing_action_is_a_dead_letter_and_its_neighbours_are_executed_once(world: World) {
    assert_eq!(fail_the_third(world, true).await, 2);
}

async fn without_sharing_a_failing_neighbour_has_no_action_called_again(world: World) {
    assert_eq!(fail_the_third(world, false).await, 1);
}

async fn rulings_in_one_batch_see_what_the_earlier_ones_did(world: World) {
    let (bank, _) = bank_of(world, true).await;
    let mut records = rulings(&bank, &[("a", -1), ("a", 2), ("a", 3)]).await;
    let proposal = bank.propose("refused", 4).await;
    for ruling in [not_admissible(), admissible()] {
        records.push(bank.rule(&proposal, ruling).await);
    }

    deliver_together(&bank, records).await;

    assert_eq!(bank.paid().await, ["paid a 2"]);
    assert_eq!(
        denials(&bank).await,
        [
            Denial::AlreadyExecuted,
            Denial::NotAdmissible,
            Denial::ProposalClosed
        ]
    );
}

async fn an_action_that_commits_by_mistake_is_in_doubt_and_its_neighbours_are_not(world: World) {
    let (bank, called) = bank_of(world, true).await;

    let rulings = rulings(&bank, &[("a", 1), ("b", 13), ("c", 3), ("d", 4)]).await;
    deliver_together(&bank, rulings).await;

    assert_eq!(
        bank.paid().await,
        ["paid a 1", "paid carelessly", "paid c 3", "paid d 4"]
    );
    assert_eq!(["a", "b", "c", "d"].map(|it| called.times(it)), [1; 4]);
    assert_eq!(
        states(&bank, ["a", "b", "c", "d"]).await,
        [COMMITTED, IN_DOUBT, COMMITTED, COMMITTED]
    );
    assert_eq!(bank.statuses().await, [ExecutionStatus::Committed; 3]);
    assert_eq!(
        bank.world.outbox.status().await.unwrap().in_doubt[0].count,
        1
    );
}

async fn a_check_that_commits_by_mistake_is_in_doubt_and_no_call_is_made(world: World) {
    let careless = async |credit: &Credit, mut cx: Check<'_, Credit, Db>| {
        if credit.case == "b" {
            sqlx::query("COMMIT").execute(cx.db()).await?;
        }
        Ok(())
    };
    let called = Called::default();
    let noted = called.clone();
    let call = async move |permit: OutsidePermit<'_, Credit>| {
        noted.note(permit.action());
        Ok(Outcome::committed("paid"))
    };
    let bank = Bank::with(world, |gate| {
        gate.recheck(careless)
            .share_transactions()
            .outside(call)
            .unwrap()
    })
    .await;

    let rulings = rulings(&bank, &[("a", 1), ("b", 2), ("c", 3), ("d", 4)]).await;
    deliver_together(&bank, rulings).await;

    assert_eq!(
        ["a", "b", "c", "d"].map(|it| called.times(it)),
        [1, 0, 1, 1]
    );
    assert_eq!(
        states(&bank, ["a", "b", "c", "d"]).await,
        [COMMITTED, IN_DOUBT, COMMITTED, COMMITTED]
    );
}

async fn outside_calls_keep_to_max_effects_and_to_their_subjects_order(world: World) {
    let (release, begun) = (Arc::new(Semaphore::new(0)), Arc::<AtomicUsize>::default());
    let shared = (release.clone(), begun.clone());
    let call = async move |permit: OutsidePermit<'_, Credit>| {
        shared.1.fetch_add(1, SeqCst);
        let _ = shared.0.acquire().await;
        Ok(match permit.action().cents {
            0 => Outcome::failed("declined"),
            _ => Outcome::committed("paid"),
        })
    };
    let bank = Bank::with(world, |gate| {
        gate.share_transactions().outside(call).unwrap()
    })
    .await;
    let credits = [("a", 0), ("a", 1), ("b", 2), ("c", 3), ("d", 4), ("e", 5)];
    let rulings = rulings(&bank, &credits).await;
    let consumer = bank.world.consumer("c").max_effects(3);
    let consumer = consumer.execute(bank.gate.clone()).build().unwrap();

    let watch = async {
        until("three calls", async || begun.load(SeqCst) == 3).await;
        let intents = bank
            .world
            .count("SELECT count(*) FROM esp_executions")
            .await;
        assert_eq!((intents, consumer.counts().handled), (3, 0));
        release.close();
    };
    tokio::join!(deliver(&consumer, rulings), watch);

    let of_a = bank.gate.executions("a").await.unwrap();
    let of_a: Vec<_> = of_a.iter().map(|it| it.state).collect();
    assert_eq!(of_a, [ExecutionState::Failed, ExecutionState::Committed]);
    assert_eq!(states(&bank, ["b", "c", "d", "e"]).await, [COMMITTED; 4]);
    assert_eq!((begun.load(SeqCst), bank.outcomes().await.len()), (6, 6));
}

async fn a_key_that_is_revoked_while_its_ruling_waits_admits_nothing(world: World) {
    let keys = world.keys.clone();
    let revoke = async move |permit: Permit<'_, Credit, Db>| {
        keys.change("risk", Key::compromised);
        pay(permit).await
    };
    let bank = Bank::with(world, |gate| gate.in_database(revoke).unwrap()).await;

    deliver_together(&bank, rulings(&bank, &[("a", 1), ("b", 2)]).await).await;

    assert_eq!(bank.paid().await, ["paid a 1"]);
    assert_eq!(denials(&bank).await, [Denial::NotGenuine]);
}

async fn a_gate_does_not_take_the_word_of_a_consumer_that_trusts_other_keys(world: World) {
    let bank = Bank::open(world).await;
    let proposal = bank.propose("case", 50).await;
    let ruling = bank.rule(&proposal, admissible()).await;
    let proposer = bank
        .read::<CreditProposed>(&proposal)
        .await
        .metadata()
        .signed_by()
        .cloned();
    let ruler = bank
        .read::<CreditRuled>(&ruling)
        .await
        .metadata()
        .signed_by()
        .cloned();
    let keys = vec![proposer.unwrap(), ruler.unwrap().compromised()];
    let wary = bank.world.deployment.clone().keyring(Keyring::new(keys));
    let executor =
        Producer::builder(&wary, Actor::service("accounts")).publishes::<CreditSettled>();
    let gate = gate_of(&bank.world, &executor.start().await.unwrap()).in_database(pay);
    let consumer = bank.world.consumer("c").execute(gate.unwrap());

    deliver(&consumer.build().unwrap(), [ruling]).await;

    assert_eq!(bank.paid().await.len(), 0);
    assert_eq!(denials(&bank).await, [Denial::NotGenuine]);
}

async fn a_gate_on_another_database_than_its_consumer_keeps_to_its_own_ledger(world: World) {
    let (bank, other) = (Bank::open(world).await, World::new().await);
    assert_eq!(bank.submit(&bank.admitted("old", 1).await).await, None);
    let consumer = Consumer::builder("c", &other.outbox, &bank.world.deployment);
    let consumer = consumer.execute(bank.gate.clone()).build().unwrap();

    deliver(
        &consumer,
        [bank.admitted("old", 2).await, bank.admitted("new", 3).await],
    )
    .await;

    assert_eq!(bank.paid().await, ["paid old 1", "paid new 3"]);
    assert_eq!(denials(&bank).await, [Denial::AlreadyExecuted]);
    assert_eq!(other.count("SELECT count(*) FROM esp_executions").await, 0);
    assert_eq!(other.count("SELECT count(*) FROM esp_inbox").await, 2);
}
