//! Escalations that ask for several people, and those that nobody answers.

use esp_core::signing::Key;
use esp_core::transport::Record;
use esp_core::{Actor, ActorKind, Deployment, End, ErrorKind, Producer, Quorum, Ruling};
use esp_outbox::gate::Denial;
use esp_outbox::{Approver, Page, Ruler};
use futures_util::future::join_all;

use super::desk::*;
use crate::log::{deliver, record_of};
use crate::wait::REGISTRY;

tests![
    a_quorum_is_of_different_people_with_the_role_and_no_interest,
    approvers_who_race_make_one_ruling,
    a_gate_demands_its_quorum_of_exactly_this_proposal,
    a_deadline_ends_an_escalation_with_a_refusal,
    a_ruler_caps_the_life_of_a_proposal_and_of_its_ruling,
    an_agents_retries_are_one_entry_and_a_retraction_removes_it,
    a_refusal_can_close_the_business_key_at_the_ruler_and_at_the_gate,
    a_ruling_that_makes_no_sense_says_why,
    a_stricter_ruling_on_a_waiting_proposal_replaces_its_terms,
    a_proposal_that_is_dated_ahead_does_not_get_round_the_cap,
    an_escalation_of_the_first_release_ends_at_its_deadline,
    a_refusal_closes_the_key_of_a_proposal_that_no_longer_verifies,
];

type CreditRuler = Ruler<CreditProposed, Db>;

fn officers(people: usize) -> Quorum {
    Quorum::new(people, "officer")
}

fn officer(name: &str) -> Approver {
    Approver::new(Actor::human(name), ["clerk", "officer"])
}

async fn demanding(world: World) -> Bank {
    desk(world, |gate| {
        gate.quorum(officers(2), |credit| credit.cents > 100)
            .in_database(pay)
            .unwrap()
    })
    .await
}

async fn escalate(ruler: &CreditRuler, proposal: &Record) -> i64 {
    ruler.rule_on(proposal).await.unwrap();
    ruler
        .escalations(Page::first(99))
        .await
        .unwrap()
        .pop()
        .unwrap()
        .id
}

async fn a_quorum_is_of_different_people_with_the_role_and_no_interest(world: World) {
    let bank = demanding(world).await;
    let ruler = bank.ruler(
        admissible()
            .once_approved(officers(2))
            .on_condition(&AtMost { cents: 500 }),
    );
    let proposal = bank
        .world
        .support
        .event(proposed("a", "case", 500))
        .on_behalf_of(&Actor::human("customer"));
    let id = escalate(&ruler, &record_of(proposal).await).await;

    assert!(
        ruler
            .approve(id, &officer("first"), "It is owed.")
            .await
            .unwrap()
            .is_none()
    );
    for (approver, why) in [
        (officer("First "), "has approved it already"),
        (officer("customer"), "whom it is for"),
        (officer("helper"), "made this proposal"),
        (
            Approver::new(Actor::human("clerk"), ["clerk"]),
            "lacks the role",
        ),
        (
            Approver::new(Actor::service("robot"), ["officer"]),
            "is no person",
        ),
    ] {
        let error = ruler
            .approve(id, &approver, "It is owed.")
            .await
            .unwrap_err();
        assert!(
            error.kind() == ErrorKind::Forbidden && error.to_string().contains(why),
            "{error}"
        );
    }
    for (ruling, by) in [
        (admissible(), Actor::human("second")),
        (not_admissible(), Actor::service("risk")),
    ] {
        assert_eq!(
            ruler.decide(id, ruling, &by).await.unwrap_err().kind(),
            ErrorKind::Forbidden
        );
    }
    assert_eq!(
        ruler.escalations(Page::first(1)).await.unwrap()[0]
            .approvals
            .len(),
        1
    );
    let ruling = ruler
        .approve(id, &officer("second"), "I agree.")
        .await
        .unwrap()
        .unwrap();

    let ruled = bank.read::<CreditRuled>(&ruling).await;
    let approvals = ruled.data().0.approvals();
    assert_eq!(
        Vec::from_iter(approvals.iter().map(|it| (it.approver(), it.reason()))),
        [("human:first", "It is owed."), ("human:second", "I agree.")]
    );
    assert_eq!(
        ruled.data().0.conditions()[0]
            .get::<AtMost>()
            .unwrap()
            .cents,
        500
    );
    assert_eq!(bank.submit(&ruling).await, None);
    assert!(
        !bank.after(9999 * HOUR, &ruler).await,
        "its deadline is gone"
    );
}

async fn approvers_who_race_make_one_ruling(world: World) {
    let bank = demanding(world).await;
    let ruler = bank.ruler(admissible().once_approved(officers(2)));
    let id = escalate(&ruler, &bank.propose("case", 500).await).await;

    let approve = async |name| ruler.approve(id, &officer(name), "It is owed.").await;
    let answers = join_all(["a", "a", "b", "c", "d"].map(approve)).await;

    let mut accepted = Vec::from_iter(answers.into_iter().flatten());
    accepted.sort_by_key(Option::is_some);
    let [None, Some(ruling)] = &accepted[..] else {
        panic!("two approvals must count, and one of them complete the quorum");
    };
    assert_eq!(bank.submit(ruling).await, None);
}

async fn a_gate_demands_its_quorum_of_exactly_this_proposal(world: World) {
    let bank = demanding(world).await;
    assert_eq!(
        [
            bank.attempt("small", 100).await,
            bank.attempt("large", 101).await
        ],
        [None, Some(Denial::NoQuorum)]
    );

    let lax = bank.ruler(admissible().once_approved(officers(1)));
    let id = escalate(&lax, &bank.propose("one", 500).await).await;
    let by_one = lax
        .approve(id, &officer("first"), "Yes.")
        .await
        .unwrap()
        .unwrap();
    assert_eq!(bank.submit(&by_one).await, Some(Denial::NoQuorum));

    let mut terms =
        esp_core::__private::ApprovalTerms::of(&admissible().once_approved(officers(2))).unwrap();
    let approval =
        |name| esp_core::Approval::new(&Actor::human(name), "officer", "Yes.", Default::default());
    terms.approvals = ["first", "second"].map(approval).into();
    let approved = terms.into_ruling(&bank.propose("swapped", 500).await);
    let swapped = bank
        .rule(&bank.propose("swapped", 9000).await, approved)
        .await;
    assert_eq!(bank.submit(&swapped).await, Some(Denial::NoQuorum));
    let stored = "SELECT count(*) FROM esp_attempts WHERE denial = 'unmet-condition'";
    assert_eq!(
        bank.world.count(stored).await,
        3,
        "release 0.1.0 can still list them"
    );
}

async fn a_deadline_ends_an_escalation_with_a_refusal(world: World) {
    let bank = demanding(world).await;
    let ruler = bank.ruler(admissible().once_approved(officers(2)).decide_within(HOUR));
    let id = escalate(&ruler, &bank.propose("brief", 500).await).await;
    let plain = escalate(
        &bank.ruler(Ruling::escalate("policy", "It is odd.")),
        &bank.propose("plain", 5).await,
    )
    .await;
    ruler.approve(id, &officer("first"), "Yes.").await.unwrap();

    bank.world.deployment.clock().advance(2 * HOUR);
    assert_eq!(
        ruler
            .approve(id, &officer("second"), "Yes.")
            .await
            .unwrap_err()
            .kind(),
        ErrorKind::Invalid
    );
    assert!(bank.after(SOON, &ruler).await);
    bank.world.deployment.clock().advance(365 * 24 * HOUR);
    assert_eq!(
        ruler
            .decide(plain, admissible(), &Actor::human("first"))
            .await
            .unwrap_err()
            .kind(),
        ErrorKind::Invalid
    );
    assert!(bank.after(SOON, &ruler).await);
    bank.submit_rulings().await;

    let expired = |cents| (End::Expired, Some(Denial::NotAdmissible), Some(cents));
    assert_eq!(bank.ends().await, [expired(500), expired(5)]);
    assert!(ruler.escalations(Page::first(1)).await.unwrap().is_empty());
}

async fn a_ruler_caps_the_life_of_a_proposal_and_of_its_ruling(world: World) {
    let bank = demanding(world).await;
    let ruler = bank.ruler(admissible()).max_proposal_age(HOUR / 4).unwrap();
    let lasting = async |case| {
        let draft = bank.world.support.event(proposed("a", case, 50));
        record_of(draft.expires_at(chrono::Utc::now() + 9999 * HOUR)).await
    };
    let (prompt, late) = (lasting("prompt").await, lasting("late").await);

    let ruling = ruler.rule_on(&prompt).await.unwrap();
    bank.world.deployment.clock().advance(HOUR / 2);

    assert_eq!(bank.submit(&ruling).await, Some(Denial::Expired));
    assert_eq!(
        bank.submit(&ruler.rule_on(&late).await.unwrap()).await,
        Some(Denial::NotAdmissible)
    );
}

async fn an_agents_retries_are_one_entry_and_a_retraction_removes_it(world: World) {
    let bank = demanding(world).await;
    let ruler = bank.ruler(admissible().once_approved(officers(2)));
    let first = bank.propose("case", 500).await;
    for proposal in [
        first.clone(),
        bank.propose("case", 500).await,
        bank.propose("case", 400).await,
    ] {
        ruler.rule_on(&proposal).await.unwrap();
    }
    let waiting = async || {
        let entries = ruler.escalations(Page::first(9)).await.unwrap().into_iter();
        Vec::from_iter(entries.map(|it| it.proposal.unwrap().data().0.action().cents))
    };

    assert_eq!(waiting().await, [500, 400]);
    bank.submit_rulings().await;
    assert_eq!(
        bank.ends().await,
        [(End::Dismissed, Some(Denial::NotAdmissible), Some(500))]
    );

    let consumer = bank
        .world
        .consumer("risk")
        .react::<Envelope<CreditWithdrawn>>(ruler.clone());
    deliver(&consumer.build().unwrap(), [bank.retract(&first).await]).await;
    assert_eq!(waiting().await, [400]);
    assert_eq!(
        bank.world
            .outbox
            .timers(Page::first(9))
            .await
            .unwrap()
            .len(),
        1
    );
}

async fn a_refusal_can_close_the_business_key_at_the_ruler_and_at_the_gate(world: World) {
    let bank = demanding(world).await;
    let ruler = bank.ruler(admissible().once_approved(officers(1)));
    let (large, smaller) = (
        escalate(&ruler, &bank.propose("case", 500).await).await,
        escalate(&ruler, &bank.propose("case", 400).await).await,
    );
    let admitted_before = bank.admitted("case", 5).await;

    let fraud = Ruling::not_admissible("mandate", "It is fraud.").close_key();
    bank.submit(
        &ruler
            .decide(large, fraud, &Actor::human("first"))
            .await
            .unwrap(),
    )
    .await;

    assert_eq!(
        ruler
            .approve(smaller, &officer("second"), "Yes.")
            .await
            .unwrap_err()
            .kind(),
        ErrorKind::Invalid
    );
    let ruled_later = bank
        .ruler(admissible())
        .rule_on(&bank.propose("case", 6).await)
        .await
        .unwrap();
    assert_eq!(bank.submit(&ruled_later).await, Some(Denial::NotAdmissible));
    assert_eq!(bank.submit(&admitted_before).await, Some(Denial::KeyClosed));
    assert_eq!(bank.attempt("another", 5).await, None);
}

async fn a_ruling_that_makes_no_sense_says_why(world: World) {
    let bank = demanding(world).await;
    for (ruling, words) in [
        (admissible().once_approved(officers(0)), "a quorum needs"),
        (
            not_admissible().once_approved(officers(2)),
            "`once_approved` is for",
        ),
        (admissible().close_key(), "`close_key` is for"),
        (admissible().decide_within(HOUR), "`decide_within` is for"),
        (
            not_admissible().rule_again_after(HOUR),
            "`rule_again_after` is for",
        ),
    ] {
        let error = bank
            .ruler(ruling)
            .rule_on(&bank.propose("case", 5).await)
            .await
            .unwrap_err();
        assert!(error.to_string().contains(words), "{error}");
    }
    assert_eq!(
        bank.world
            .count("SELECT count(*) FROM esp_escalations")
            .await,
        0
    );
}

async fn a_stricter_ruling_on_a_waiting_proposal_replaces_its_terms(world: World) {
    let bank = demanding(world).await;
    let [lax, strict] =
        [2, 3].map(|people| bank.ruler(admissible().once_approved(officers(people))));
    let proposal = bank.propose("case", 500).await;
    let id = escalate(&lax, &proposal).await;
    let completes = async |name| {
        lax.approve(id, &officer(name), "Yes.")
            .await
            .unwrap()
            .is_some()
    };
    completes("first").await;

    strict.rule_on(&proposal).await.unwrap();

    assert_eq!(
        [completes("second").await, completes("third").await],
        [false, true]
    );
}

async fn a_proposal_that_is_dated_ahead_does_not_get_round_the_cap(world: World) {
    let bank = demanding(world).await;
    let ruler = bank.ruler(admissible()).max_proposal_age(HOUR).unwrap();
    let fast = Deployment::new()
        .registry(bank.world.stack.registry())
        .topic_prefix(bank.world.name(""));
    let key = bank
        .world
        .keys
        .issue("fast", "support", [ActorKind::AiAgent]);
    let agent = Producer::builder(&fast, Actor::ai_agent("fast")).signer(key);
    let agent = (
        REGISTRY.lock().await,
        agent.publishes::<CreditProposed>().start().await,
    )
        .1
        .unwrap();
    fast.clock().advance(HOUR);

    let proposal = record_of(agent.event(proposed("a", "case", 50))).await;
    let ruling = ruler.rule_on(&proposal).await.unwrap();

    let refused = bank.refuses(&ruling, Denial::NotAdmissible).await;
    assert!(refused.detail.contains("dated ahead"), "{refused:?}");
}

async fn an_escalation_of_the_first_release_ends_at_its_deadline(world: World) {
    let bank = demanding(world).await;
    let ruler = bank.ruler(Ruling::escalate("policy", "It is odd."));
    escalate(&ruler, &bank.propose("case", 5).await).await;
    bank.sql("UPDATE esp_escalations SET request = NULL, deadline = NULL")
        .await;
    bank.sql("DELETE FROM esp_timers").await;

    assert!(!bank.after(29 * 24 * HOUR, &ruler).await);
    assert!(bank.after(2 * 24 * HOUR, &ruler).await);

    bank.submit_rulings().await;
    assert_eq!(
        bank.ends().await,
        [(End::Expired, Some(Denial::NotAdmissible), Some(5))]
    );
}

async fn a_refusal_closes_the_key_of_a_proposal_that_no_longer_verifies(world: World) {
    let bank = demanding(world).await;
    let key = bank
        .world
        .keys
        .issue("rogue", "support", [ActorKind::AiAgent]);
    let rogue = Producer::builder(&bank.world.deployment, Actor::ai_agent("rogue")).signer(key);
    let rogue = (
        REGISTRY.lock().await,
        rogue.publishes::<CreditProposed>().start().await,
    )
        .1
        .unwrap();
    let proposal = record_of(rogue.event(proposed("a", "case", 500))).await;
    let fraud = bank.rule(&proposal, not_admissible().close_key()).await;
    bank.world.keys.change("rogue", Key::compromised);

    bank.submit(&fraud).await;

    assert_eq!(bank.attempt("case", 5).await, Some(Denial::KeyClosed));
}
