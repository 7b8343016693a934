//! Evaluators, in another service and in the executor's own process.

use esp_core::{Access, Actor, Classification, ErrorKind, Evidence, Ruling, Verdict};
use esp_outbox::gate::Denial;
use esp_outbox::{Evaluator, HandlerError, Page, Ruler};

use super::bank::*;
use crate::log::record_of;
use crate::records::RecordExt;

tests![
    an_evaluator_in_another_service_rules_through_kafka,
    a_ruling_is_bound_to_its_grounds_and_to_its_proposals_classification,
    an_escalated_proposal_is_decided_once_by_a_person,
    a_forged_proposal_gets_no_ruling,
    a_ruler_under_a_new_name_gives_no_proposal_a_second_chance,
    rulings_must_be_held_as_closely_as_their_proposals,
];

struct Policy;

impl Evaluator<CreditProposed, Db> for Policy {
    async fn evaluate(
        &self,
        proposal: &Envelope<CreditProposed>,
        _: &mut Connection,
    ) -> Result<Ruling, HandlerError> {
        Ok(match proposal.data().0.action().cents {
            ..=100 => (admissible().on_condition(&AtMost { cents: 100 }))
                .context("credits this month", 2)
                .evidence(Evidence::Document {
                    uri: "urn:case:1".into(),
                    digest: None,
                }),
            101..=1000 => Ruling::escalate("credit policy 3", "over the automatic limit"),
            _ => not_admissible(),
        })
    }
}

fn policy(bank: &Bank) -> Ruler<CreditProposed, Db> {
    let access = Access::new("risk", Classification::Restricted);
    Ruler::new::<CreditRuled>(&bank.world.outbox, &bank.risk, access, Policy).unwrap()
}

async fn an_evaluator_in_another_service_rules_through_kafka(world: World) {
    let bank = Bank::open(world).await;
    bank.world.create_topic("proposals").await;
    let risk = bank
        .world
        .consumer("risk")
        .assess(policy(&bank))
        .build()
        .unwrap();
    let _running = (
        bank.world.relay(),
        bank.world.consume(&risk),
        bank.world.consume(&bank.consumer),
    );

    for (case, cents) in [("refused", 5000), ("escalated", 500), ("admitted", 50)] {
        bank.world.send([bank.propose(case, cents).await]).await;
    }

    assert_eq!(bank.world.journal_reaches(1).await, ["paid admitted 50"]);
    let denials: Vec<_> = bank
        .attempts()
        .await
        .iter()
        .map(|attempt| attempt.denial)
        .collect();
    assert_eq!(denials, [Denial::NotAdmissible, Denial::Escalated]);
    assert_eq!(
        policy(&bank)
            .escalations(Page::first(10))
            .await
            .unwrap()
            .len(),
        1
    );
}

async fn a_ruling_is_bound_to_its_grounds_and_to_its_proposals_classification(world: World) {
    let cleared = Access::new("credit", Classification::Confidential);
    let bank = Bank::with(world, |gate| gate.access(cleared).in_database(pay).unwrap()).await;
    let proposal = bank
        .world
        .support
        .event(proposed("a", "case", 50))
        .classification(Classification::Confidential);
    let proposal = proposal
        .sign()
        .await
        .unwrap()
        .plus(b"authorization", Some(b"Bearer t0ken"))
        .plus(b"ce_unsigned", Some(b"t0ken"));

    let record = policy(&bank).rule_on(&proposal).await.unwrap();

    let ruling = bank.read::<CreditRuled>(&record).await;
    let (outcome, metadata) = (&ruling.data().0, ruling.metadata());
    assert_eq!(
        (outcome.verdict(), outcome.proposal()),
        (Verdict::AdmissibleWithConditions, &identity(&proposal))
    );
    assert_eq!(
        (outcome.authority(), outcome.reason()),
        ("credit policy 3", "within the limit")
    );
    assert_eq!(outcome.conditions()[0].get::<AtMost>().unwrap().cents, 100);
    assert_eq!(
        (
            &*outcome.context()["credits this month"],
            metadata.evidence().len()
        ),
        ("2", 1)
    );
    assert_eq!(
        metadata.expires_at().unwrap().timestamp(),
        outcome.evaluated_at().timestamp() + 3600
    );
    assert_eq!(
        (metadata.subject(), metadata.classification()),
        ("a", Classification::Confidential)
    );
    assert!(
        !record
            .value()
            .unwrap()
            .windows(5)
            .any(|bytes| bytes == b"t0ken")
    );

    let declassified = bank
        .risk
        .draft(ruling.data())
        .expires_at(metadata.expires_at().unwrap());
    assert_eq!(
        bank.submit(&record_of(declassified).await).await,
        Some(Denial::NotGenuine)
    );
    assert_eq!(bank.submit(&record).await, None);
    assert_eq!(
        bank.world.pending().await,
        2,
        "the ruling is published too, and then the outcome"
    );
}

async fn an_escalated_proposal_is_decided_once_by_a_person(world: World) {
    let bank = Bank::open(world).await;
    let (ruler, proposal) = (policy(&bank), bank.propose("case", 500).await);
    for _ in 0..2 {
        assert_eq!(
            bank.submit(&ruler.rule_on(&proposal).await.unwrap()).await,
            Some(Denial::Escalated)
        );
    }
    let [waiting] = ruler
        .escalations(Page::first(10))
        .await
        .unwrap()
        .try_into()
        .ok()
        .unwrap();
    assert_eq!(waiting.proposal.unwrap().data().0.action().cents, 500);

    for actor in [
        Actor::ai_agent("helper"),
        Actor::ai_agent("another"),
        Actor::workflow("timer"),
    ] {
        let refused = ruler.decide(waiting.id, admissible(), &actor).await;
        assert_eq!(refused.unwrap_err().kind(), ErrorKind::Forbidden);
    }
    let officer = Actor::human("officer");
    let ruling = ruler
        .decide(waiting.id, admissible(), &officer)
        .await
        .unwrap();
    let again = ruler.decide(waiting.id, not_admissible(), &officer).await;

    assert_eq!(again.unwrap_err().kind(), ErrorKind::NotFound);
    assert_eq!(ruling.header("ce_espactor"), Some("human:officer"));
    bank.pays(&ruling).await;
}

async fn a_forged_proposal_gets_no_ruling(world: World) {
    let bank = Bank::open(world).await;
    let (ruler, proposal) = (policy(&bank), bank.propose("case", 500).await);
    let error = ruler
        .rule_on(&proposal.with("ce_espactor", "human:director"))
        .await
        .unwrap_err();
    assert_eq!(
        (error.kind(), bank.world.pending().await),
        (ErrorKind::Invalid, 0)
    );

    ruler.rule_on(&proposal).await.unwrap();
    bank.world
        .keys
        .change("helper", esp_core::signing::Key::compromised);
    let [waiting] = ruler
        .escalations(Page::first(10))
        .await
        .unwrap()
        .try_into()
        .ok()
        .unwrap();
    assert_eq!(
        waiting.proposal.unwrap_err().reason(),
        Reason::CompromisedKey
    );
    let decided = ruler
        .decide(waiting.id, admissible(), &Actor::human("officer"))
        .await;
    assert_eq!(decided.unwrap_err().kind(), ErrorKind::Invalid);

    ruler.dismiss(waiting.id, &operator()).await.unwrap();
    assert_eq!(ruler.escalations(Page::first(10)).await.unwrap().len(), 0);
}

async fn a_ruler_under_a_new_name_gives_no_proposal_a_second_chance(world: World) {
    let bank = Bank::open(world).await;
    let proposal = bank.propose("case", 50).await;
    for name in ["risk", "renamed"] {
        let consumer = bank
            .world
            .consumer(name)
            .assess(policy(&bank))
            .build()
            .unwrap();
        crate::log::deliver(&consumer, [proposal.clone()]).await;
    }
    assert_eq!(bank.world.pending().await, 1);
}

async fn rulings_must_be_held_as_closely_as_their_proposals(world: World) {
    let bank = Bank::open(world).await;
    macro_rules! refusal {
        ($($keys:tt)+) => {{
            /// Proposals that few may see.
            #[derive(esp_core::Product)]
            #[product(owner = Support, topic = "close", ordered_by = "account", retention = "1d", proposals, $($keys)+)]
            struct Close;
            /// One of them.
            #[derive(esp_core::Event)]
            #[event(product = Close, class = ProposedAction, name = "test.close", version = "1.0")]
            struct Proposed(esp_core::ProposedAction<Credit>);
            impl Evaluator<Proposed, Db> for Policy {
                async fn evaluate(&self, _: &Envelope<Proposed>, _: &mut Connection) -> Result<Ruling, HandlerError> {
                    Ok(admissible())
                }
            }
            let access = Access::new("risk", Classification::Restricted);
            Ruler::<Proposed, Db>::new::<CreditRuled>(&bank.world.outbox, &bank.risk, access, Policy).unwrap_err()
        }};
    }
    for error in [
        refusal!(classification = restricted),
        refusal!(classification = internal, purposes("risk")),
    ] {
        assert!(
            error.to_string().contains("rulings carry their proposals"),
            "{error}"
        );
    }
}
