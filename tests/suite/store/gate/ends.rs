//! How proposals end, and what a permit emits.

use esp_core::{
    Actor, ActorKind, Classification, End, ErrorKind, Event, Producer, Product, ProposedAction,
    Ruling,
};
use esp_outbox::gate::{Check, Denial, Gate, Permit};
use esp_outbox::{HandlerError, Page};

use super::desk::*;
use crate::log::{deliver, record_of};
use crate::records::RecordExt;
use crate::wait::REGISTRY;

tests![
    every_way_out_is_one_end_however_often_it_is_delivered,
    a_later_ruling_ends_a_proposal_anew_until_it_is_executed,
    a_ruling_that_can_never_be_executed_ends_its_proposal_and_a_forgery_does_not,
    a_lack_of_information_is_ruled_on_again_until_the_proposal_expires,
    a_permit_emits_only_if_its_action_commits,
    a_gate_takes_only_the_origins_that_it_accepts,
    ends_must_be_held_as_closely_as_their_proposals,
    a_ruling_waits_as_a_dead_letter_while_the_gate_is_set_up_wrongly,
    a_withdrawal_after_the_payment_is_a_conflict_under_its_key,
];

async fn paying(world: World) -> Bank {
    desk(world, |gate| gate.in_database(pay).unwrap()).await
}

async fn every_way_out_is_one_end_however_often_it_is_delivered(world: World) {
    let bank = paying(world).await;
    let brief = Ruling::admissible("policy", "briefly", HOUR / 60);
    let records = [
        bank.admitted("paid", 1).await,
        bank.admitted("rejected", -2).await,
        bank.admitted("paid", 3).await,
        bank.rule(&bank.propose("refused", 4).await, not_admissible())
            .await,
        bank.rule(&bank.propose("late", 5).await, brief).await,
        bank.retract(&bank.propose("retracted", 6).await).await,
    ];
    bank.world.deployment.clock().advance(HOUR / 2);
    let ruler = bank.ruler(Ruling::escalate("policy", "It is much."));
    ruler
        .rule_on(&bank.propose("dismissed", 7).await)
        .await
        .unwrap();
    let id = ruler.escalations(Page::first(1)).await.unwrap()[0].id;
    ruler.dismiss(id, &operator()).await.unwrap();

    for _ in 0..2 {
        for record in &records {
            bank.submit(record).await;
        }
        bank.submit_rulings().await;
    }

    assert_eq!(
        bank.ends().await,
        [
            (End::Executed, None, Some(1)),
            (End::Failed, None, Some(-2)),
            (End::Denied, Some(Denial::AlreadyExecuted), Some(3)),
            (End::Refused, Some(Denial::NotAdmissible), Some(4)),
            (End::Expired, Some(Denial::Expired), Some(5)),
            (End::Retracted, Some(Denial::Retracted), None),
            (End::Dismissed, Some(Denial::NotAdmissible), Some(7)),
        ]
    );
}

async fn a_later_ruling_ends_a_proposal_anew_until_it_is_executed(world: World) {
    let bank = paying(world).await;
    let proposal = bank.propose("case", 50).await;
    let too_strict = admissible().on_condition(&AtMost { cents: 1 });

    for ruling in [too_strict, admissible(), admissible(), not_admissible()] {
        bank.submit(&bank.rule(&proposal, ruling).await).await;
    }
    bank.submit(&bank.retract(&proposal).await).await;

    let denied = (End::Denied, Some(Denial::UnmetCondition), Some(50));
    assert_eq!(bank.ends().await, [denied, (End::Executed, None, Some(50))]);
    let last = bank
        .read::<CreditEnded>(&bank.enqueued::<CreditEnded>().await[1])
        .await;
    assert_eq!(last.data().0.proposal(), &identity(&proposal));
    assert_eq!(
        last.metadata().correlation_id(),
        Some(identity(&proposal).id())
    );
}

async fn a_ruling_that_can_never_be_executed_ends_its_proposal_and_a_forgery_does_not(
    world: World,
) {
    let bank = paying(world).await;
    let (proposal, rogue) = (
        bank.propose("case", 50).await,
        ruler(&bank.world, "rogue").await,
    );
    let untrusted = record_of(bank.draft(&rogue, &proposal, admissible()).await).await;
    let forged = bank
        .rule(&proposal, admissible())
        .await
        .with("ce_id", "another");
    let support = Producer::<Support>::builder(&bank.world.deployment, Actor::service("risk"))
        .signer(
            bank.world
                .keys
                .issue("desk", "support", [ActorKind::Service]),
        );
    let support = (
        REGISTRY.lock().await,
        support.publishes::<CreditProposed>().start().await,
    )
        .1
        .unwrap();
    let own = bank
        .rule(
            &record_of(support.event(proposed("a", "own", 50))).await,
            admissible(),
        )
        .await;

    for record in [&untrusted, &forged, &own, &own] {
        assert!(bank.submit(record).await.unwrap().needs_a_person());
    }

    assert_eq!(
        bank.ends().await,
        [(End::Denied, Some(Denial::SelfApproval), None)]
    );
}

async fn a_lack_of_information_is_ruled_on_again_until_the_proposal_expires(world: World) {
    let bank = paying(world).await;
    let lacking = Ruling::insufficient_information("policy", "The payment is not booked yet.");
    let ruler = bank
        .ruler(lacking.rule_again_after(HOUR))
        .max_proposal_age(HOUR * 5 / 2)
        .unwrap();
    let booked = bank.ruler(admissible());

    ruler
        .rule_on(&bank.propose("booked later", 1).await)
        .await
        .unwrap();
    assert!(!bank.after(HOUR / 2, &ruler).await);
    assert!(bank.after(HOUR / 2, &booked).await);
    bank.submit_rulings().await;
    ruler
        .rule_on(&bank.propose("never booked", 2).await)
        .await
        .unwrap();
    for _ in 0..3 {
        assert!(bank.after(HOUR, &ruler).await);
    }
    bank.submit_rulings().await;

    let expired = (End::Expired, Some(Denial::NotAdmissible), Some(2));
    assert_eq!(bank.ends().await, [(End::Executed, None, Some(1)), expired]);
    assert_eq!(bank.world.outbox.timers(Page::first(1)).await.unwrap(), []);
}

async fn a_permit_emits_only_if_its_action_commits(world: World) {
    let accounts = world.accounts.clone();
    let action = async move |mut permit: Permit<'_, Credit, Db>| -> Result<(), HandlerError> {
        let Credit { case, cents, .. } = permit.action();
        permit.emit(accounts.event(deposited(if *cents == 0 { "" } else { case }, *cents)));
        pay(permit).await
    };
    let bank = desk(world, |gate| gate.in_database(action).unwrap()).await;
    let ruling = bank.admitted("paid", 50).await;

    bank.submit(&ruling).await;
    bank.attempt("rejected", -1).await;
    let invalid = bank.execution("invalid", 0).await;

    let [emitted] = bank.enqueued::<Deposited>().await.try_into().unwrap();
    assert_eq!(emitted.header("ce_causationid"), ruling.header("ce_id"));
    assert!(invalid.detail.contains("subject"), "{invalid:?}");
    assert_eq!(bank.paid().await, ["paid paid 50"]);
}

async fn a_gate_takes_only_the_origins_that_it_accepts(mut world: World) {
    world.deployment = world.deployment.clone().origin("production");
    let bank = desk(world, |gate| {
        gate.accept_origin("production").in_database(pay).unwrap()
    })
    .await;

    for (origin, denial) in [("staging", Some(Denial::NotGenuine)), ("production", None)] {
        let agent = Producer::<Support>::builder(
            &bank.world.deployment.clone().origin(origin),
            Actor::ai_agent("helper"),
        )
        .signer(
            bank.world
                .keys
                .issue("helper", "support", [ActorKind::AiAgent]),
        );
        let agent = (
            REGISTRY.lock().await,
            agent.publishes::<CreditProposed>().start().await,
        )
            .1
            .unwrap();
        let proposal = record_of(agent.event(proposed("a", origin, 50))).await;
        assert_eq!(
            bank.submit(&bank.rule(&proposal, admissible()).await).await,
            denial
        );
    }

    assert_eq!(bank.paid().await, ["paid production 50"]);
}

async fn ends_must_be_held_as_closely_as_their_proposals(world: World) {
    /// Proposals that few may see.
    #[derive(Product)]
    #[product(owner = Support, topic = "close", ordered_by = "account", retention = "1d", proposals, classification = restricted)]
    struct Close;
    /// One of them.
    #[derive(Event)]
    #[event(product = Close, class = ProposedAction, name = "test.close", version = "1.0")]
    struct Proposed(ProposedAction<Credit>);
    let bank = paying(world).await;

    let gate = bank
        .builder()
        .access(esp_core::Access::new("credit", Classification::Restricted));
    let refused = gate.proposals::<Proposed>().in_database(pay).unwrap_err();

    assert_eq!(refused.kind(), ErrorKind::Forbidden);
    assert!(
        refused.to_string().contains("carries its action"),
        "{refused}"
    );
}

async fn a_ruling_waits_as_a_dead_letter_while_the_gate_is_set_up_wrongly(world: World) {
    let (bank, mut rulings) = (paying(world).await, Vec::new());
    let second_ruler = ruler(&bank.world, "second").await;
    for (account, by) in [("a", &second_ruler), ("b", &bank.risk)] {
        let proposal = record_of(bank.world.support.event(proposed(account, account, 50))).await;
        rulings.push(record_of(bank.draft(by, &proposal, admissible()).await).await);
    }
    let executor = |gate: Builder| {
        let consumer = bank.world.consumer("executor");
        consumer
            .execute(gate.in_database(pay).unwrap())
            .build()
            .unwrap()
    };
    deliver(&executor(bank.builder()), [rulings.remove(0)]).await;
    deliver(&executor(bank.builder().accept_origin("prod")), rulings).await;

    let _mended = bank.world.idle(&executor(
        Gate::builder::<CreditSettled>(&bank.world.outbox, &bank.executor)
            .proposals::<CreditProposed>()
            .rulings::<CreditRuled>(["risk", "second"])
            .recheck(async |_: &Credit, _: Check<'_, Credit, Db>| Ok(())),
    ));
    let (outbox, name) = (&bank.world.outbox, bank.world.name("executor"));
    for letter in bank.world.letters("executor").await {
        outbox
            .redrive_dead_letter(&name, letter.id, &operator())
            .await
            .unwrap();
    }

    assert_eq!(bank.world.journal_reaches(2).await.len(), 2);
}

async fn a_withdrawal_after_the_payment_is_a_conflict_under_its_key(world: World) {
    let bank = paying(world).await;
    let (small, large) = (
        bank.propose("case", 5).await,
        bank.propose("case", 5000).await,
    );
    bank.submit(&bank.rule(&small, admissible()).await).await;
    let fraud = bank.rule(&large, not_admissible().close_key()).await;

    for record in [&fraud, &fraud, &bank.retract(&small).await] {
        bank.submit(record).await;
    }

    let mut conflicts = bank.attempts().await;
    conflicts.retain(|it| it.denial == Denial::Conflict);
    let keys = Vec::from_iter(conflicts.iter().map(|it| it.business_key.as_deref()));
    assert_eq!(keys, [Some("case"); 2]);
}
