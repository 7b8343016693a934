//! What is not a genuine, trusted ruling on this action. Each is logged, and uses nothing up.

use esp_core::signing::{Key, Keyring, Signer};
use esp_core::transport::Record;
use esp_core::{
    Action, Actor, ActorKind, AdmissibilityOutcome, Context, Deployment, Event, OwnedBy, Producer,
};
use esp_core::{Product, ProposedAction, Proposes, RulesOn};
use esp_outbox::gate::{Attempt, Denial};

use super::bank::*;
use crate::log::record_of;
use crate::records::RecordExt;

tests![
    a_proposal_sent_straight_to_the_executor_is_no_command,
    a_proposal_relabelled_as_a_decision_or_a_ruling_is_refused,
    a_ruling_for_another_action_or_executor_is_refused,
    a_ruling_by_an_evaluator_that_saw_only_part_of_the_action_is_refused,
    a_changed_amount_is_refused_whoever_changed_it,
    a_self_approval_is_refused,
    a_ruler_cannot_invent_the_proposal,
    an_agents_key_cannot_claim_a_human_actor,
    an_untrusted_or_compromised_key_is_refused,
];

fn says(attempt: Attempt, words: &str) {
    assert!(attempt.detail.contains(words), "{attempt:?}");
}

/// A producer that skips the checks on its own key, as a forger's would.
async fn rogue<C: Context, E: OwnedBy<C>>(
    bank: &Bank,
    key: impl Signer,
    actor: Actor,
) -> Producer<C> {
    let unchecked = Deployment::new()
        .registry(bank.world.stack.registry())
        .topic_prefix(bank.world.name(""));
    let _turn = crate::wait::REGISTRY.lock().await;
    Producer::builder(&unchecked, actor)
        .signer(key)
        .publishes::<E>()
        .start()
        .await
        .unwrap()
}

/// Reads a proposal with a keyring of the forger's own, and has the trusted ruler admit it.
async fn admit_unchecked<P, R>(bank: &Bank, proposal: &Record, believed: Key) -> Record
where
    P: Proposes,
    R: RulesOn<Action = P::Action> + OwnedBy<Risk>,
{
    let deployment = bank
        .world
        .deployment
        .clone()
        .keyring(Keyring::new(vec![believed]));
    let mut subscriptions = esp_core::__private::Subscriptions::new(&deployment);
    subscriptions.add::<Envelope<P>>();
    let opened = subscriptions
        .finish()
        .unwrap()
        .open_unplaced(proposal)
        .await
        .unwrap();
    let key = bank.world.keys.issue("risk", "risk", [ActorKind::Service]);
    let risk = rogue::<Risk, R>(bank, key, Actor::service("risk")).await;
    record_of(risk.ruling::<R, P>(&opened.into_input().unwrap(), admissible())).await
}

fn as_agent(key: &impl Signer) -> Key {
    Key::new(
        key.public_key().clone(),
        "helper",
        "support",
        [ActorKind::AiAgent, ActorKind::Human],
    )
}

async fn a_proposal_sent_straight_to_the_executor_is_no_command(world: World) {
    let bank = Bank::open(world).await;
    let proposal = bank.propose("case", 50).await;

    assert_eq!(bank.submit(&proposal).await, Some(Denial::NotARuling));
    let on_the_rulings = proposal.on(&bank.world.name("rulings"));
    says(
        bank.refuses(&on_the_rulings, Denial::NotGenuine).await,
        "it is a proposal",
    );

    assert_eq!(bank.world.reasons("executor").await, [Reason::WrongTopic]);
    bank.pays(&bank.rule(&proposal, admissible()).await).await;
}

async fn a_proposal_relabelled_as_a_decision_or_a_ruling_is_refused(world: World) {
    let bank = Bank::open(world).await;
    let proposal = bank
        .propose("case", 50)
        .await
        .on(&bank.world.name("rulings"));
    let decision = proposal.with("ce_espclass", "decision");
    let ruling = (proposal.with("ce_espclass", "admissibility-outcome"))
        .with("ce_type", CreditRuled::CONTRACT.name())
        .with("ce_source", &Rulings::CONTRACT.source());

    says(
        bank.refuses(&decision, Denial::NotGenuine).await,
        "it is a proposal",
    );
    says(
        bank.refuses(&ruling, Denial::NotGenuine).await,
        "bad-signature",
    );
    says(
        bank.refuses(&ruling.without("ce_dssematerial"), Denial::NotGenuine)
            .await,
        "unsigned",
    );
    assert_eq!(bank.submit(&decision).await, Some(Denial::NotGenuine));
}

/// An action with the fields of a credit, and its own proposal and ruling under the credit's names.
macro_rules! lookalike {
    ($executor:ident, $name:literal, $version:literal, { $($(#[$key:meta])* $field:ident: $type:ty = $value:expr),* }) => {
        /// It passes for a credit.
        #[derive(Action)]
        #[action(executor = $executor, name = $name, record = "test.credit")]
        struct Lookalike {
            #[action(subject)]
            account: String,
            #[action(key)]
            case: String,
            $($(#[$key])* $field: $type),*
        }

        /// It passes for a credit's proposal.
        #[derive(Event)]
        #[event(product = Proposals, class = ProposedAction, name = "test.credit-proposed", version = $version)]
        struct Proposed(ProposedAction<Lookalike>);

        /// It passes for a ruling on a credit.
        #[derive(Event)]
        #[event(product = Rulings, class = AdmissibilityOutcome, name = "test.credit-ruled", version = "1.0")]
        struct Ruled(AdmissibilityOutcome<Lookalike>);

        #[allow(dead_code)]
        fn proposal(account: &str) -> Proposed {
            let action = Lookalike { account: account.into(), case: "case".into(), $($field: $value),* };
            Proposed(ProposedAction::new(action, "why not"))
        }
    };
}

async fn a_ruling_for_another_action_or_executor_is_refused(world: World) {
    let bank = Bank::open(world).await;
    let key = bank
        .world
        .keys
        .issue("helper", "support", [ActorKind::AiAgent]);
    macro_rules! try_with {
        ($executor:ident, $name:literal, $account:literal) => {{
            lookalike!($executor, $name, "1.0", { cents: i64 = 50 });
            let agent = rogue::<Support, Proposed>(&bank, key.clone(), Actor::ai_agent("helper")).await;
            let proposal = agent.event(proposal($account)).sign().await.unwrap();
            let ruling = admit_unchecked::<Proposed, Ruled>(&bank, &proposal, as_agent(&key)).await;
            assert_eq!(bank.submit(&ruling).await, Some(Denial::WrongAction));
            bank.refuses(&ruling, Denial::WrongAction).await
        }};
    }

    says(try_with!(Accounts, "test.debit", "x"), "test.debit");
    says(try_with!(Risk, "test.credit", "y"), "risk");
}

async fn a_ruling_by_an_evaluator_that_saw_only_part_of_the_action_is_refused(world: World) {
    // The evaluator's build is from before credits had an amount.
    lookalike!(Accounts, "test.credit", "1.0", {});
    let bank = Bank::open(world).await;
    let proposal = bank.propose("case", 5_000_000).await;
    let helper = bank
        .read::<CreditProposed>(&proposal)
        .await
        .metadata()
        .signed_by()
        .unwrap()
        .clone();

    let ruling = admit_unchecked::<Proposed, Ruled>(&bank, &proposal, helper).await;

    says(
        bank.refuses(&ruling, Denial::WrongAction).await,
        "left out part",
    );
}

async fn a_changed_amount_is_refused_whoever_changed_it(world: World) {
    let bank = Bank::open(world).await;
    let raise = |record: &Record| {
        let mut value = record.value().unwrap().to_vec();
        // In Avro, 50 after "case" is this one byte. It stands in the proposal and in the evaluator's view.
        let places: Vec<_> = (0..value.len())
            .filter(|at| value[*at..].starts_with(b"\x08case\x64"))
            .collect();
        assert!(!places.is_empty());
        places.into_iter().for_each(|at| value[at + 5] = 0x7e);
        record.with_value(Some(&value))
    };
    let ruling = bank.admitted("case", 50).await;
    says(
        bank.refuses(&raise(&ruling), Denial::NotGenuine).await,
        "bad-signature",
    );

    // The ruler itself raises it, and signs what it has made.
    let genuine = bank.read::<CreditRuled>(&ruling).await;
    let (schema, limits) = (
        esp_core::registry::Schema::of::<CreditRuled>().unwrap(),
        Default::default(),
    );
    let reader = esp_core::__private::avro::Reader::<CreditRuled>::new(&schema).unwrap();
    let raised = reader
        .read(&raise(&ruling).value().unwrap()[5..], &limits)
        .unwrap();
    let resigned = bank
        .risk
        .draft(&raised)
        .expires_at(genuine.metadata().expires_at().unwrap());
    says(
        bank.refuses(&record_of(resigned).await, Denial::NotGenuine)
            .await,
        "(its proposal)",
    );

    bank.pays(&ruling).await;
    assert_eq!(bank.paid().await, ["paid case 50"]);
}

async fn a_self_approval_is_refused(world: World) {
    let bank = Bank::open(world).await;
    let propose = async |principal, actor: Actor| {
        let key = bank.world.keys.issue(principal, "support", [actor.kind()]);
        let proposer = rogue::<Support, CreditProposed>(&bank, key, actor).await;
        proposer
            .event(proposed("a", "case", 50))
            .sign()
            .await
            .unwrap()
    };

    let own = propose("risk", Actor::service("someone-else")).await;
    says(
        bank.refuses(&bank.rule(&own, admissible()).await, Denial::SelfApproval)
            .await,
        "signed both",
    );

    let officers = propose("portal", Actor::human("officer")).await;
    let by = async |name| {
        record_of(
            bank.draft(&bank.risk, &officers, admissible())
                .await
                .actor(Actor::human(name)),
        )
        .await
    };
    says(
        bank.refuses(&by("officer").await, Denial::SelfApproval)
            .await,
        "human:officer",
    );
    bank.pays(&by("second-officer").await).await;
}

async fn a_ruler_cannot_invent_the_proposal(world: World) {
    let bank = Bank::open(world).await;
    let own_key = bank
        .world
        .keys
        .issue("risk", "risk", [ActorKind::Service, ActorKind::AiAgent]);
    let posing =
        rogue::<Support, CreditProposed>(&bank, own_key.clone(), Actor::ai_agent("helper")).await;
    let invented = posing
        .event(proposed("a", "case", 50))
        .sign()
        .await
        .unwrap();

    let ruling =
        admit_unchecked::<CreditProposed, CreditRuled>(&bank, &invented, as_agent(&own_key)).await;

    says(
        bank.refuses(&ruling, Denial::NotGenuine).await,
        "wrong-owner",
    );
}

async fn an_agents_key_cannot_claim_a_human_actor(world: World) {
    let bank = Bank::open(world).await;
    let officer = || Actor::human("officer");

    let key = bank.world.keys.issue("risk", "risk", [ActorKind::AiAgent]);
    let posing = rogue::<Risk, CreditRuled>(&bank, key, officer()).await;
    let ruling = record_of(
        bank.draft(&posing, &bank.propose("case", 50).await, admissible())
            .await,
    )
    .await;
    says(
        bank.refuses(&ruling, Denial::NotGenuine).await,
        "forbidden-actor",
    );

    let key = bank
        .world
        .keys
        .issue("helper", "support", [ActorKind::AiAgent]);
    let posing = rogue::<Support, CreditProposed>(&bank, key.clone(), officer()).await;
    let proposal = posing
        .event(proposed("a", "case", 50))
        .sign()
        .await
        .unwrap();
    let ruling =
        admit_unchecked::<CreditProposed, CreditRuled>(&bank, &proposal, as_agent(&key)).await;
    says(
        bank.refuses(&ruling, Denial::NotGenuine).await,
        "forbidden-actor",
    );
}

async fn an_untrusted_or_compromised_key_is_refused(world: World) {
    let bank = Bank::open(world).await;
    let proposal = bank.propose("case", 50).await;
    let intern = ruler(&bank.world, "intern").await;
    for ruling in [admissible(), not_admissible()] {
        bank.refuses(
            &record_of(bank.draft(&intern, &proposal, ruling).await).await,
            Denial::Untrusted,
        )
        .await;
    }

    let signed_earlier = bank.rule(&proposal, admissible()).await;
    bank.world.keys.change("risk", Key::compromised);
    says(
        bank.refuses(&signed_earlier, Denial::NotGenuine).await,
        "compromised-key",
    );
    assert_eq!(
        bank.world.count("SELECT count(*) FROM esp_used_up").await,
        0
    );

    let rotated = ruler(&bank.world, "risk").await;
    let [first, second] = [admissible(), admissible()]
        .map(async |ruling| bank.draft(&rotated, &proposal, ruling).await);
    let (first, second) = (record_of(first.await).await, record_of(second.await).await);
    bank.pays(&first).await;
    bank.world.keys.change("helper", Key::compromised);
    says(
        bank.refuses(&second, Denial::NotGenuine).await,
        "(its proposal)",
    );
}
