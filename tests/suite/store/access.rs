use esp_core::__private::Settlement;
use esp_core::Classification::{Confidential, Internal, Public, Restricted};
use esp_core::class::{Authored, Fact};
use esp_core::transport::Record;
use esp_core::{Access, Actor, ErrorKind, Event, EventRef, OwnedBy, Producer, Product, Revision};
use esp_core::{ActorKind, AdmissibilityOutcome, ExecutionOutcome, ExecutionStatus, Ruling};
use esp_core::{Foreign, ForeignEvent, ForeignId, ForeignRecord, Json};
use esp_outbox::{Assessment, HandlerError, Projection};

use super::world::*;
use crate::contracts::*;
use crate::log::{deliver, record_of};
use crate::records::{RecordExt, bare};

tests![
    an_ai_agent_may_observe_infer_recommend_and_propose,
    an_ai_agent_may_not_change_state_decide_or_revise,
    an_ai_agent_may_not_rule_or_report_an_execution,
    a_consumer_starts_only_with_a_listed_purpose_and_enough_clearance,
    a_record_above_the_clearance_waits_for_a_consumer_that_is_cleared,
    a_label_cannot_be_unknown_or_lower_than_the_products,
    labels_on_a_foreign_topic_are_honoured,
];

/// A model thinks that an account is at risk.
#[derive(Event, Clone)]
#[event(product = Movements, class = Inference, name = "test.suspected", version = "1.0")]
struct Suspected {
    #[event(subject)]
    account: String,
}

/// Somebody should look at an account.
#[derive(Event, Clone)]
#[event(product = Movements, class = Recommendation, name = "test.advised", version = "1.0")]
struct Advised {
    #[event(subject)]
    account: String,
}

/// A suspicion was mistaken.
#[derive(Event)]
#[event(product = Movements, class = Revision, name = "test.cleared", version = "1.0")]
struct Cleared(Revision<Suspected>);

/// A credit was ruled on.
#[derive(Event)]
#[event(product = Movements, class = AdmissibilityOutcome, name = "test.judged", version = "1.0")]
struct Judged(AdmissibilityOutcome<Credit>);

/// A credit was executed.
#[derive(Event)]
#[event(product = Movements, class = ExecutionOutcome, name = "test.executed", version = "1.0")]
struct Executed(ExecutionOutcome<Credit>);

/// Who holds each account.
#[derive(Product)]
#[product(owner = Accounts, topic = "holders", ordered_by = "account", retention = "30d")]
#[product(classification = confidential, purposes("billing", "audit"))]
struct Holders;

/// An account's holder proved who they are.
#[derive(Event)]
#[event(product = Holders, class = StateChange, name = "test.identified", version = "1.0")]
struct Identified {
    #[event(subject)]
    account: String,
}

async fn journal<E: Event>(
    event: &Envelope<E>,
    mut cx: Projection<'_, Db>,
) -> Result<(), HandlerError> {
    let event = event.metadata();
    let (class, actor, label) = (event.class(), event.actor(), event.classification());
    Ok(note(cx.db(), &format!("{class} by {actor}, {label}")).await?)
}

async fn start<E: OwnedBy<Accounts>>(
    world: &World,
    actor: Actor,
) -> Result<Producer<Accounts>, esp_core::Error> {
    let kinds = [ActorKind::Service, ActorKind::AiAgent];
    let builder = Producer::builder(&world.deployment, actor)
        .signer(world.keys.issue("either", "accounts", kinds))
        .publishes::<E>();
    let _turn = crate::wait::REGISTRY.lock().await;
    builder.start().await
}

async fn read<E: Event<Class: Fact>>(world: &World, records: impl IntoIterator<Item = Record>) {
    let consumer = world.consumer(E::CONTRACT.name()).project(journal::<E>);
    deliver(&consumer.build().unwrap(), records).await;
}

async fn an_ai_agent_may_observe_infer_recommend_and_propose(world: World) {
    async fn publish<E: OwnedBy<Accounts, Class: Authored + Fact>>(world: &World, event: E) {
        let agent = start::<E>(world, Actor::ai_agent("m")).await.unwrap();
        read::<E>(world, [record_of(agent.event(event)).await]).await;
    }
    let assess = async |event: &Envelope<CreditProposed>, mut cx: Assessment<'_, Db>| {
        Ok(note(
            cx.db(),
            &format!("proposal by {}", event.metadata().actor()),
        )
        .await?)
    };
    let account = || "a".to_owned();

    publish(&world, scored("a", 0.5)).await;
    publish(&world, Suspected { account: account() }).await;
    publish(&world, Advised { account: account() }).await;
    let proposal = record_of(world.support.event(proposed("a", "case", 1))).await;
    let assessor = world.consumer("c").assess(assess).build().unwrap();
    deliver(&assessor, [proposal]).await;

    assert_eq!(
        world.journal().await,
        [
            "inference by ai-agent:m, internal",
            "observation by ai-agent:m, internal",
            "proposal by ai-agent:helper",
            "recommendation by ai-agent:m, internal",
        ]
    );
}

async fn an_ai_agent_may_not_change_state_decide_or_revise(world: World) {
    async fn check<E>(world: &World, event: impl Fn() -> E)
    where
        E: OwnedBy<Accounts, Class: Authored + Fact>,
    {
        let (name, agent) = (E::CONTRACT.name(), Actor::ai_agent("m"));
        let at_start = start::<E>(world, agent.clone()).await.unwrap_err();
        assert_eq!(at_start.kind(), ErrorKind::Forbidden, "{name}");

        let service = start::<E>(world, Actor::service("s")).await.unwrap();
        let mut tx = world.pool.begin().await.unwrap();
        let draft = service.event(event()).actor(agent);
        let in_draft = world.outbox.enqueue(&mut tx, draft).await.unwrap_err();
        tx.commit().await.unwrap();
        assert_eq!(in_draft.kind(), ErrorKind::Forbidden, "{name}");

        let real = record_of(service.event(event())).await;
        read::<E>(world, [real.with("ce_espactor", "ai-agent:m"), real]).await;
        assert_eq!(world.reasons(name).await, [Reason::ForbiddenActor]);
    }
    let cleared = || {
        let original = EventRef::new(Movements::CONTRACT.source(), "1");
        Cleared(Revision::retract(original, "a", "no", &Actor::human("h")))
    };
    let account = || "a".to_owned();

    check(&world, || deposited("a", 1)).await;
    check(&world, || Frozen { account: account() }).await;
    check(&world, cleared).await;

    assert_eq!(world.pending().await, 0);
    assert_eq!(
        world.journal().await,
        ["decision", "revision", "state-change"].map(|c| format!("{c} by service:s, internal"))
    );
}

async fn an_ai_agent_may_not_rule_or_report_an_execution(world: World) {
    let (agent, service) = (|| Actor::ai_agent("m"), || Actor::service("s"));
    let ruler = start::<Judged>(&world, service()).await.unwrap();
    let executor = start::<Executed>(&world, service()).await.unwrap();
    let outcome = || {
        let settlement = Settlement {
            subject: "a".into(),
            business_key: "case".into(),
            proposal: EventRef::new("urn:test", "1"),
            ruling: EventRef::new("urn:test", "2"),
            status: ExecutionStatus::Committed,
            detail: String::new(),
        };
        settlement.draft::<Executed, _>(&executor)
    };
    async fn rule(
        proposal: &Envelope<CreditProposed>,
        mut cx: Assessment<'_, Db, Producer<Accounts>>,
    ) -> Result<(), HandlerError> {
        let ruling = Ruling::not_admissible("policy", "too much");
        let draft = cx.state().ruling::<Judged, _>(proposal, ruling);
        cx.emit(draft.actor(Actor::ai_agent("m")));
        Ok(())
    }

    for error in [
        start::<Judged>(&world, agent()).await.unwrap_err(),
        start::<Executed>(&world, agent()).await.unwrap_err(),
        outcome().actor(agent()).seal().await.unwrap_err(),
    ] {
        assert_eq!(error.kind(), ErrorKind::Forbidden, "{error}");
    }

    let proposal = record_of(world.support.event(proposed("a", "case", 1))).await;
    let assessor = world.consumer("c").state(ruler).assess(rule);
    deliver(&assessor.build().unwrap(), [proposal]).await;
    let refusal = world.letters("c").await.remove(0).refusal;
    assert!(refusal.detail().contains("an AI agent may"), "{refusal}");
    assert_eq!(world.pending().await, 0);

    let relabelled = record_of(outcome()).await.with("ce_espactor", "ai-agent:m");
    read::<Executed>(&world, [relabelled]).await;
    assert_eq!(
        world.reasons("test.executed").await,
        [Reason::ForbiddenActor]
    );
}

async fn a_consumer_starts_only_with_a_listed_purpose_and_enough_clearance(world: World) {
    let holders = |access| {
        let consumer = world.consumer("c").project(journal::<Identified>);
        consumer.access(access).build()
    };
    let movements = |access| {
        let consumer = world.consumer("c").project(journal_deposit);
        consumer.access(access).build()
    };

    for (built, words) in [
        (holders(Access::default()), "purpose is none"),
        (holders(Access::new("ads", Restricted)), "is \"ads\""),
        (holders(Access::new("audit", Internal)), "is confidential"),
        (movements(Access::new("audit", Public)), "is internal"),
    ] {
        let error = built.unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Forbidden, "{error}");
        for words in [words, "accounts@example.com"] {
            assert!(error.to_string().contains(words), "{error}");
        }
    }
    holders(Access::new("billing", Confidential)).unwrap();
    holders(Access::new("audit", Restricted)).unwrap();
    movements(Access::new("ads", Internal)).unwrap();
}

async fn a_record_above_the_clearance_waits_for_a_consumer_that_is_cleared(world: World) {
    let raised = world.accounts.event(deposited("a", 1));
    let mut records = vec![record_of(raised.classification(Confidential)).await];
    records.extend(world.sealed([deposited("a", 2), deposited("b", 1)]).await);
    let consumer = || world.consumer("c").project(journal_deposit);

    deliver(&consumer().build().unwrap(), records).await;

    assert_eq!(world.journal().await, ["b 1"]);
    assert_eq!(
        world.reasons("c").await,
        [Reason::AboveClearance, Reason::Held]
    );

    let (name, id) = (world.name("c"), world.letters("c").await[0].id);
    let by = operator();
    let redriven = world.outbox.redrive_dead_letter(&name, id, &by);
    redriven.await.unwrap();
    let cleared = consumer().access(Access::new("audit", Confidential));
    let _running = world.idle(&cleared.build().unwrap());

    assert_eq!(world.journal_reaches(3).await, ["a 1", "a 2", "b 1"]);
}

async fn a_label_cannot_be_unknown_or_lower_than_the_products(world: World) {
    let real = world.sealed([deposited("a", 1)]).await.remove(0);
    let labelled = ["top-secret", "", "public"].map(|l| real.with("ce_dataclassification", l));
    let consumer = world.consumer("c").project(journal::<Deposited>);
    let consumer = consumer.access(Access::new("audit", Restricted));

    deliver(&consumer.build().unwrap(), labelled).await;

    assert_eq!(world.reasons("c").await, [Reason::BadAttribute; 2]);
    assert_eq!(
        world.journal().await,
        ["state-change by service:accounts, internal"]
    );
}

#[derive(serde::Deserialize)]
struct Memo(String);

impl ForeignEvent for Memo {
    type Format = Json;
    const TOPIC: &'static str = "memos";

    fn identify(&self, _: &ForeignRecord<'_>) -> Option<ForeignId> {
        Some(ForeignId::new(&self.0, "a"))
    }
}

async fn labels_on_a_foreign_topic_are_honoured(world: World) {
    let memo = |text: &str| bare(&world.name("memos"), format!("{text:?}"));
    let labelled = ["restricted", "top-secret", "confidential"]
        .map(|label| memo(label).with("ce_dataclassification", label));
    let journal = async |memo: &Foreign<Memo>, mut cx: Projection<'_, Db>| {
        Ok(note(cx.db(), &memo.data().0).await?)
    };
    let consumer = world.consumer("c").project(journal).max_transactions(1);
    let consumer = consumer.access(Access::new("audit", Confidential));

    let records = labelled.into_iter().chain([memo("unlabelled")]);
    deliver(&consumer.build().unwrap(), records).await;

    assert_eq!(world.journal().await, ["confidential", "unlabelled"]);
    assert_eq!(
        world.reasons("c").await,
        [Reason::AboveClearance, Reason::BadAttribute]
    );
}
