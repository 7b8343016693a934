//! Rulings and proposals that time, a withdrawal or a newer version has overtaken.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use chrono::Utc;
use esp_core::transport::Record;
use esp_core::{
    Access, Action, Actor, ActorKind, AdmissibilityOutcome, Deployment, ErrorKind, Event,
};
use esp_core::{ExecutionOutcome, Producer, ProposedAction, Retraction, Ruling, Verdict};
use esp_outbox::gate::{Check, Gate, Permit};
use esp_outbox::{Evaluator, HandlerError, Page, Ruler};

use super::bank::*;
use crate::log::{deliver, record_of};
use crate::wait::{REGISTRY, until};

tests![
    a_gate_that_is_catching_up_pays_nothing_that_was_retracted,
    a_gate_that_is_catching_up_pays_nothing_that_was_refused_later,
    a_proposal_with_a_new_field_waits_for_the_rulers_and_the_gates_upgrade,
    an_expired_proposal_is_refused_and_not_evaluated,
    an_expired_escalation_can_be_refused,
    a_ruling_from_the_future_is_denied,
];

/// Starts the gate on all that has been sent, with one more ruling that nothing withdraws.
async fn catch_up(bank: &Bank, records: u64) {
    bank.world.send([bank.admitted("sound", 1).await]).await;
    let _running = bank.world.consume(&bank.consumer);
    until("the backlog", async || {
        bank.consumer.counts().handled > records
    })
    .await;
}

async fn a_gate_that_is_catching_up_pays_nothing_that_was_retracted(world: World) {
    let bank = Bank::open(world).await;
    let (key, lead) = (
        bank.world.keys.issue("desk", "support", [ActorKind::Human]),
        Actor::human("lead"),
    );
    let desk = Producer::<Support>::builder(&bank.world.deployment, lead.clone()).signer(key);
    let desk = (
        REGISTRY.lock().await,
        desk.publishes::<CreditWithdrawn>().start().await,
    )
        .1
        .unwrap();
    let (mut retractions, mut rulings) = (Vec::new(), Vec::new());
    for case in 0..100 {
        let proposal = bank.propose(&case.to_string(), 50).await;
        let retraction = Retraction::new(identity(&proposal), "a", "a mistake", &lead);
        retractions.push(record_of(desk.event(CreditWithdrawn(retraction))).await);
        rulings.push(bank.rule(&proposal, admissible()).await);
    }
    // Backwards, so that a gate which reads both topics at one pace meets half of the rulings first.
    bank.world
        .send(retractions.into_iter().rev().chain(rulings))
        .await;

    catch_up(&bank, 200).await;

    assert_eq!(bank.paid().await, ["paid sound 1"]);
}

async fn a_gate_that_is_catching_up_pays_nothing_that_was_refused_later(world: World) {
    let bank = Bank::open(world).await;
    let (mut rulings, mut refusals) = (Vec::new(), Vec::new());
    for case in 0..100 {
        let proposal = bank.propose(&case.to_string(), 50).await;
        rulings.push(bank.rule(&proposal, admissible()).await);
        refusals.push(bank.rule(&proposal, not_admissible()).await);
    }
    bank.world.send(rulings.into_iter().chain(refusals)).await;

    catch_up(&bank, 200).await;

    assert_eq!(bank.paid().await, ["paid sound 1"]);
}

/// Credits an account, and may add a tip.
#[derive(Action)]
#[action(executor = Accounts, name = "test.credit")]
struct Tipped {
    #[action(subject)]
    account: String,
    #[action(key)]
    case: String,
    cents: i64,
    #[action(default)]
    tip: i64,
}

/// Support would like an account credited.
#[derive(Event)]
#[event(product = Proposals, class = ProposedAction, name = "test.credit-proposed", version = "1.1")]
struct TipProposed(ProposedAction<Tipped>);

/// Risk ruled on a credit.
#[derive(Event)]
#[event(product = Rulings, class = AdmissibilityOutcome, name = "test.credit-ruled", version = "1.0")]
struct TipRuled(AdmissibilityOutcome<Tipped>);

/// A credit was executed, or failed.
#[derive(Event)]
#[event(product = Movements, class = ExecutionOutcome, name = "test.credit-settled", version = "1.0")]
struct TipSettled(ExecutionOutcome<Tipped>);

/// Gives one ruling on anything, and counts its calls.
#[derive(Clone)]
pub struct Always(pub Ruling, pub Arc<AtomicUsize>);

impl<P: Event> Evaluator<P, Db> for Always {
    async fn evaluate(&self, _: &Envelope<P>, _: &mut Connection) -> Result<Ruling, HandlerError> {
        self.1.fetch_add(1, SeqCst);
        Ok(self.0.clone())
    }
}

fn ruler_of(bank: &Bank, policy: Always) -> Ruler<CreditProposed, Db> {
    Ruler::new::<CreditRuled>(&bank.world.outbox, &bank.risk, Access::default(), policy).unwrap()
}

async fn a_proposal_with_a_new_field_waits_for_the_rulers_and_the_gates_upgrade(world: World) {
    let (bank, policy) = (
        Bank::open(world).await,
        Always(admissible(), Arc::default()),
    );
    let (world, deployment) = (&bank.world, &bank.world.deployment);
    let agent = Producer::builder(deployment, Actor::ai_agent("helper")).signer(world.keys.issue(
        "helper",
        "support",
        [ActorKind::AiAgent],
    ));
    let risk = Producer::builder(deployment, Actor::service("risk")).signer(world.keys.issue(
        "risk",
        "risk",
        [ActorKind::Service],
    ));
    let executor = Producer::builder(deployment, Actor::service("accounts"));
    let turn = REGISTRY.lock().await;
    let agent = agent.publishes::<TipProposed>().start().await.unwrap();
    let risk = risk.publishes::<TipRuled>().start().await.unwrap();
    let executor = executor.publishes::<TipSettled>().start().await.unwrap();
    drop(turn);
    let mut proposals = Vec::new();
    for (case, tip) in [("plain", 0), ("tipped", 5)] {
        let action = Tipped {
            account: case.into(),
            case: case.into(),
            cents: 50,
            tip,
        };
        proposals.push(
            record_of(agent.event(TipProposed(ProposedAction::new(action, "goodwill")))).await,
        );
    }

    let old_ruler = world
        .consumer("risk")
        .assess(ruler_of(&bank, policy.clone()));
    let old_ruler = old_ruler.build().unwrap();
    for proposal in proposals {
        deliver(&old_ruler, [proposal]).await;
    }
    assert_eq!((policy.1.load(SeqCst), world.pending().await), (1, 1));
    assert!(
        world.letters("risk").await[0]
            .refusal
            .detail()
            .contains("`tip`")
    );

    let new_ruler =
        Ruler::<TipProposed, Db>::new::<TipRuled>(&world.outbox, &risk, Access::default(), policy);
    let _ruling = world.idle(
        &world
            .consumer("risk")
            .assess(new_ruler.unwrap())
            .build()
            .unwrap(),
    );
    until("the second ruling", async || world.pending().await == 2).await;
    let relay = world.relay();
    world.drained().await;
    relay.stop().await;

    deliver(&bank.consumer, world.records("rulings").await).await;
    assert_eq!(bank.paid().await, ["paid plain 50"]);
    assert!(
        world.letters("executor").await[0]
            .refusal
            .detail()
            .contains("`tip`")
    );

    let new_gate = Gate::builder::<TipSettled>(&world.outbox, &executor)
        .proposals::<TipProposed>()
        .rulings::<TipRuled>(["risk"])
        .recheck(async |_: &Tipped, _: Check<'_, Tipped, Db>| Ok(()))
        .in_database(async |mut permit: Permit<'_, Tipped, Db>| {
            let entry = format!("paid with {}", permit.action().tip);
            Ok(note(permit.db(), &entry).await?)
        });
    let _executing = world.idle(
        &world
            .consumer("executor")
            .execute(new_gate.unwrap())
            .build()
            .unwrap(),
    );
    assert_eq!(
        world.journal_reaches(2).await,
        ["paid plain 50", "paid with 5"]
    );
}

async fn expiring(bank: &Bank) -> Record {
    let draft = bank.world.support.event(proposed("a", "case", 50));
    draft.expires_at(Utc::now() + HOUR).sign().await.unwrap()
}

async fn an_expired_proposal_is_refused_and_not_evaluated(world: World) {
    let (bank, policy) = (
        Bank::open(world).await,
        Always(admissible(), Arc::default()),
    );
    let proposal = expiring(&bank).await;
    bank.world.deployment.clock().advance(2 * HOUR);

    let ruling = ruler_of(&bank, policy.clone())
        .rule_on(&proposal)
        .await
        .unwrap();

    let verdict = bank.read::<CreditRuled>(&ruling).await.data().0.verdict();
    assert_eq!(
        (verdict, policy.1.load(SeqCst)),
        (Verdict::NotAdmissible, 0)
    );
}

async fn an_expired_escalation_can_be_refused(world: World) {
    let bank = Bank::open(world).await;
    let ruler = ruler_of(
        &bank,
        Always(Ruling::escalate("policy", "It is much."), Arc::default()),
    );
    ruler.rule_on(&expiring(&bank).await).await.unwrap();
    bank.world.deployment.clock().advance(2 * HOUR);
    let (id, officer) = (
        ruler.escalations(Page::first(1)).await.unwrap()[0].id,
        Actor::human("officer"),
    );

    let admitted = ruler.decide(id, admissible(), &officer).await;
    ruler.decide(id, not_admissible(), &officer).await.unwrap();

    assert_eq!(admitted.unwrap_err().kind(), ErrorKind::Invalid);
    assert!(ruler.escalations(Page::first(1)).await.unwrap().is_empty());
}

async fn a_ruling_from_the_future_is_denied(world: World) {
    let bank = Bank::open(world).await;
    let fast = Deployment::new()
        .registry(bank.world.stack.registry())
        .topic_prefix(bank.world.name(""));
    let risk = Producer::builder(&fast, Actor::service("risk")).signer(bank.world.keys.issue(
        "risk",
        "risk",
        [ActorKind::Service],
    ));
    let risk = (
        REGISTRY.lock().await,
        risk.publishes::<CreditRuled>().start().await,
    )
        .1
        .unwrap();
    let ruled = async |case| {
        record_of(
            bank.draft(&risk, &bank.propose(case, 50).await, admissible())
                .await,
        )
        .await
    };

    fast.clock().advance(HOUR / 360);
    assert_eq!(bank.submit(&ruled("a little fast").await).await, None);
    fast.clock().advance(HOUR);
    let early = ruled("an hour fast").await;
    assert_eq!(
        bank.submit(&early).await.map(|it| it.as_str()),
        Some("from-the-future")
    );

    bank.world.deployment.clock().advance(HOUR);
    assert_eq!(
        bank.submit(&early).await.map(|it| it.as_str()),
        Some("ruling-spent")
    );
}
