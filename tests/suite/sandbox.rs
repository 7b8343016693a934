//! The testkit's sandbox, as a user would use it.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use esp_core::transport::Range;
use esp_core::{Actor, ErrorKind, Event, ExecutionStatus, Producer, Product, Ruling, Verdict};
use esp_outbox::gate::{Check, Denial, ExecutionState, Gate, GateBuilder, Outcome, OutsidePermit};
use esp_outbox::{
    Consumer, ConsumerBuilder, Database, Evaluator, HandlerError, Page, Projection, Reaction,
};
use esp_testkit::{Sandbox, strategy};
use proptest::prelude::*;
use proptest::test_runner::{RngSeed, TestRunner};

use crate::sqlite::store::gate::bank::*;

type Handled<T = ()> = Result<T, HandlerError>;

fn consumer<D: Database>(sandbox: &Sandbox<D>, name: &str) -> ConsumerBuilder<D> {
    Consumer::builder(name, sandbox.outbox(), sandbox.deployment())
}

async fn score<D: Database>(
    event: &Envelope<Deposited>,
    mut cx: Reaction<'_, D, Producer<Accounts>>,
) -> Handled {
    let Deposited { account, cents, .. } = event.data();
    if *cents < 0 {
        return Err(HandlerError::retry("it is negative"));
    }
    cx.emit(cx.state().event(scored(account, *cents as f64)));
    Ok(())
}

async fn scoring<D: Database>(mut sandbox: Sandbox<D>) -> (Sandbox<D>, Consumer<D>) {
    let accounts = sandbox.producer(Actor::service("accounts")).unwrap();
    let accounts = accounts.publishes::<Scored>().start().await.unwrap();
    let scorer = consumer(&sandbox, "scorer")
        .state(accounts)
        .react(score::<D>)
        .build()
        .unwrap();
    sandbox.add(&scorer);
    (sandbox, scorer)
}

async fn given_events_lead_to_expected_ones_once<D: Database>(sandbox: Sandbox<D>) {
    let (mut sandbox, scorer) = scoring(sandbox).await;
    let given = [deposited("b", 1), deposited("a", 2), deposited("b", 3)];
    let settled = sandbox.given(given).await.unwrap();
    let [a2, b1, b3] = [scored("a", 2.0), scored("b", 1.0), scored("b", 3.0)];
    settled
        .expect([a2.clone(), b1.clone(), b3.clone()])
        .unwrap();
    settled.expect::<Deposited>([]).unwrap();
    let error = settled
        .expect([a2.clone(), b3, b1])
        .unwrap_err()
        .to_string();
    assert!(
        error.contains("but found") && error.contains("3.0"),
        "{error}"
    );
    settled.expect([a2]).unwrap_err();

    assert_eq!(sandbox.redeliver().await.unwrap().records().count(), 0);
    assert_eq!(scorer.counts().duplicates, 3);
    let simulation = scorer.replay(&sandbox, Range::all()).simulate().await;
    assert_eq!(simulation.unwrap().entries.len(), 3);
    sandbox.advance(HOUR).await.unwrap();
}

#[tokio::test]
async fn a_flow_runs_on_sqlite() {
    given_events_lead_to_expected_ones_once(Sandbox::new().await.unwrap()).await;
}

#[tokio::test]
#[ignore = "needs real servers: run scripts/test"]
async fn a_flow_runs_on_postgres() {
    let pool = crate::postgres::store::world::World::new().await.pool;
    given_events_lead_to_expected_ones_once(Sandbox::on(pool).await.unwrap()).await;
}

#[tokio::test]
async fn a_dead_letter_fails_an_expectation_and_what_it_holds_follows_its_discarding() {
    let (mut sandbox, _) = scoring(Sandbox::new().await.unwrap()).await;
    let settled = sandbox
        .given([deposited("a", -1), deposited("a", 2)])
        .await
        .unwrap();
    let error = settled.expect::<Scored>([]).unwrap_err().to_string();
    assert!(
        error.contains("attempt 8 failed: it is negative"),
        "{error}"
    );

    let (id, by) = (settled.dead_letters()[0].id, operator());
    assert_eq!(sandbox.settle().await.unwrap().dead_letters().len(), 0);
    sandbox
        .outbox()
        .redrive_dead_letter("scorer", id, &by)
        .await
        .unwrap();
    assert_eq!(sandbox.settle().await.unwrap().dead_letters().len(), 1);
    sandbox
        .outbox()
        .discard_dead_letter("scorer", id, &by)
        .await
        .unwrap();
    sandbox
        .settle()
        .await
        .unwrap()
        .expect([scored("a", 2.0)])
        .unwrap();
}

/// What another team makes of deposits.
#[derive(Product)]
#[product(owner = Risk, topic = "exposure", ordered_by = "account", retention = "1d", classification = internal)]
#[product(
    consume_only,
    signed,
    transformation = "Sums.",
    processing_version = "1",
    quality = "Late."
)]
struct Exposure;

/// This much is at stake.
#[derive(Event)]
#[event(product = Exposure, class = Observation, name = "test.exposed", version = "1.0")]
struct Exposed {
    #[event(subject)]
    account: String,
}

#[tokio::test]
async fn a_signed_derived_event_that_is_only_consumed_here_can_be_given_at_the_sandboxs_time() {
    let mut sandbox = Sandbox::new().await.unwrap();
    sandbox.advance(HOUR).await.unwrap();
    let (earliest, seen) = (
        sandbox.now() - std::time::Duration::from_micros(1),
        Arc::new(AtomicBool::new(false)),
    );
    assert!(earliest > chrono::Utc::now());
    let check = async move |event: &Envelope<Exposed>, cx: Projection<'_, Db, Arc<AtomicBool>>| {
        cx.state()
            .store(event.metadata().recorded_at() >= earliest, SeqCst);
        Handled::Ok(())
    };
    sandbox.add(
        &consumer(&sandbox, "c")
            .state(seen.clone())
            .project(check)
            .build()
            .unwrap(),
    );
    sandbox
        .given([Exposed {
            account: "a".into(),
        }])
        .await
        .unwrap();
    assert!(seen.load(SeqCst));
}

#[tokio::test]
async fn what_is_published_with_no_outbox_is_among_the_events_that_follow() {
    let mut sandbox = Sandbox::new().await.unwrap();
    let draft = sandbox.draft(scored("a", 0.5)).unwrap();
    draft.publish(&sandbox.publisher()).await.unwrap();
    let settled = sandbox.given([scored("b", 0.1)]).await.unwrap();
    settled.expect([scored("a", 0.5)]).unwrap();
}

struct UpTo(i64);

impl Evaluator<CreditProposed, Db> for UpTo {
    async fn evaluate(
        &self,
        proposal: &Envelope<CreditProposed>,
        _: &mut Connection,
    ) -> Handled<Ruling> {
        let is_within = proposal.data().0.action().cents <= self.0;
        Ok(if is_within {
            admissible()
        } else {
            not_admissible()
        })
    }
}

/// A sandbox in which `ruler` rules, and a gate that trusts `risk` and has yet to be added.
async fn ruled_by(ruler: &str) -> (Sandbox, GateBuilder<Credit, Db>) {
    let mut sandbox = Sandbox::new().await.unwrap();
    let ruler = sandbox.ruler::<CreditRuled, _>(Actor::service(ruler), UpTo(100));
    sandbox.add(
        &consumer(&sandbox, "risk")
            .assess(ruler.unwrap())
            .build()
            .unwrap(),
    );

    let accounts = sandbox.producer(Actor::service("accounts")).unwrap();
    let accounts = accounts.publishes::<CreditSettled>().start().await.unwrap();
    let gate = Gate::builder::<CreditSettled>(sandbox.outbox(), &accounts)
        .proposals::<CreditProposed>()
        .rulings::<CreditRuled>(["risk"])
        .recheck(async |_: &Credit, _: Check<'_, Credit, Db>| Handled::Ok(()));
    (sandbox, gate)
}

fn execute(
    sandbox: &mut Sandbox,
    gate: GateBuilder<Credit, Db>,
    answer: Option<Outcome>,
) -> Gate<Credit, Db> {
    let call =
        async move |_: OutsidePermit<'_, Credit>| answer.ok_or(HandlerError::retry("no answer"));
    let gate = gate.outside(call).unwrap();
    sandbox.add(
        &consumer(sandbox, "gate")
            .execute(gate.clone())
            .build()
            .unwrap(),
    );
    gate
}

async fn denials(gate: &Gate<Credit, Db>) -> Vec<Denial> {
    let attempts = gate.attempts(Page::first(9)).await.unwrap();
    attempts.iter().map(|it| it.denial).collect()
}

#[tokio::test]
async fn a_proposal_is_executed_only_on_a_trusted_ruling() {
    for (ruler, executions, denied) in [
        ("risk", 1, &[Denial::NotAdmissible][..]),
        ("intern", 0, &[Denial::Untrusted; 2]),
    ] {
        let (mut sandbox, gate) = ruled_by(ruler).await;
        let gate = execute(&mut sandbox, gate, Some(Outcome::committed("paid")));
        let settled = sandbox
            .given([proposed("a", "small", 50), proposed("a", "large", 500)])
            .await
            .unwrap();
        let rulings = settled.events::<CreditRuled>().unwrap();
        let verdicts = Vec::from_iter(rulings.iter().map(|it| it.data().0.verdict()));
        assert_eq!(verdicts, [Verdict::Admissible, Verdict::NotAdmissible]);
        assert_eq!(settled.events::<CreditSettled>().unwrap().len(), executions);
        assert_eq!(denials(&gate).await, denied);
    }
}

#[tokio::test]
async fn rulings_expire_and_deadlines_pass_by_the_sandboxs_clock() {
    let (mut sandbox, gate) = ruled_by("risk").await;
    sandbox.given([proposed("a", "old", 50)]).await.unwrap();
    sandbox.advance(HOUR).await.unwrap();
    let gate = execute(&mut sandbox, gate, None);
    sandbox.given([proposed("a", "new", 50)]).await.unwrap();
    assert_eq!(denials(&gate).await, [Denial::Expired]);

    let [doubt] = gate
        .unsettled(Page::first(9))
        .await
        .unwrap()
        .try_into()
        .unwrap();
    assert_eq!(doubt.state, ExecutionState::InDoubt);
    let settle = async || {
        gate.settle(&doubt, Outcome::committed("found"), &operator())
            .await
    };
    assert_eq!(settle().await.unwrap_err().kind(), ErrorKind::Invalid);
    sandbox.advance(HOUR).await.unwrap();
    settle().await.unwrap();
    let outcomes = sandbox
        .settle()
        .await
        .unwrap()
        .events::<CreditSettled>()
        .unwrap();
    assert_eq!(outcomes[0].data().0.status(), ExecutionStatus::Committed);
}

#[test]
fn any_envelopes_however_redelivered_are_each_handled_once() {
    let data = ("[ab]", 0..99_i64).prop_map(|(account, cents)| deposited(&account, cents));
    let logs = prop::collection::vec(strategy::envelopes(data), 1..6).prop_flat_map(|events| {
        let expected = events
            .iter()
            .map(|it| scored(&it.data().account, it.data().cents as f64));
        let records = events.iter().map(|it| it.record().clone()).collect();
        (
            Just(Vec::from_iter(expected)),
            strategy::redeliveries(records),
        )
    });
    let (runtime, repeats) = (
        tokio::runtime::Runtime::new().unwrap(),
        std::cell::Cell::new(0),
    );
    let config = ProptestConfig {
        cases: 12,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..Default::default()
    };
    let outcome = TestRunner::new(config).run(&logs, |(expected, records)| {
        runtime.block_on(async {
            let (mut sandbox, scorer) = scoring(Sandbox::new().await?).await;
            sandbox.given_records(records).await?.expect(expected)?;
            repeats.set(repeats.get() + scorer.counts().duplicates);
            Ok(())
        })
    });
    outcome.unwrap();
    assert!(repeats.get() > 0);
}
