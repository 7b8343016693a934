//! Honest mistakes in an executor's code or its configuration.

use esp_core::signing::{Key, Keyring};
use esp_core::transport::Range;
use esp_core::{Action, Actor, ActorKind, ErrorKind, Producer};
use esp_outbox::gate::{Denial, Permit};

use super::bank::*;
use crate::log::deliver;

tests![
    a_handler_that_commits_by_itself_still_executes_once,
    a_business_key_ignores_the_order_of_fields_and_cannot_change_its_fields,
    a_ruling_that_the_gate_cannot_yet_verify_can_be_redriven_and_a_refusal_stands,
    a_live_replay_reads_retractions_before_rulings,
    a_key_that_cannot_speak_for_the_producers_actor_is_found_at_start_up,
];

async fn a_handler_that_commits_by_itself_still_executes_once(world: World) {
    let careless = async |mut permit: Permit<'_, Credit, Db>| {
        note(permit.db(), "paid").await?;
        Ok(sqlx::query("COMMIT").execute(permit.db()).await.map(drop)?)
    };
    let bank = Bank::with(world, |gate| gate.in_database(careless).unwrap()).await;
    let ruling = bank.admitted("case", 50).await;

    assert_eq!(
        bank.gate.submit(&ruling).await.unwrap_err().kind(),
        ErrorKind::Handler
    );

    assert_eq!(bank.submit(&ruling).await, Some(Denial::AlreadyExecuted));
    assert_eq!(bank.paid().await, ["paid"]);
}

async fn a_business_key_ignores_the_order_of_fields_and_cannot_change_its_fields(world: World) {
    /// Refunds one line of an order.
    #[derive(Action)]
    #[action(executor = Accounts, name = "test.refund")]
    struct Refund {
        #[action(subject, key)]
        order: String,
        #[action(key, name = "line")]
        position: i64,
    }
    assert_eq!(
        Refund {
            order: "o".into(),
            position: 7
        }
        .key(),
        "7/o"
    );

    let bank = Bank::open(world).await;
    bank.pays(&bank.admitted("case", 50).await).await;
    bank.sql("UPDATE esp_actions SET key_fields = 'account,case'")
        .await;
    let error = bank
        .gate
        .submit(&bank.admitted("other", 50).await)
        .await
        .unwrap_err();
    assert!(
        error.kind() == ErrorKind::Config && error.to_string().contains("`account,case`"),
        "{error}"
    );
}

async fn a_ruling_that_the_gate_cannot_yet_verify_can_be_redriven_and_a_refusal_stands(
    world: World,
) {
    let bank = Bank::open(world).await;
    let (ruling, refused) = (
        bank.admitted("case", 50).await,
        bank.propose("other", 50).await,
    );
    let rulers: Vec<Key> = bank
        .read::<CreditRuled>(&ruling)
        .await
        .metadata()
        .signed_by()
        .cloned()
        .into_iter()
        .collect();
    let lagging = bank.world.deployment.clone().keyring(Keyring::new(rulers));
    let executor =
        Producer::builder(&lagging, Actor::service("accounts")).publishes::<CreditSettled>();
    let gate = gate_of(&bank.world, &executor.start().await.unwrap())
        .in_database(pay)
        .unwrap();
    let consumer = bank
        .world
        .consumer("executor")
        .execute(gate)
        .build()
        .unwrap();

    deliver(
        &consumer,
        [bank.rule(&refused, not_admissible()).await, ruling],
    )
    .await;
    let [letter] = bank.world.letters("executor").await.try_into().unwrap();
    assert!(
        letter.refusal.detail().contains("unknown-key"),
        "{letter:?}"
    );
    bank.world
        .outbox
        .redrive_dead_letter(&bank.world.name("executor"), letter.id, &operator())
        .await
        .unwrap();
    let _mended = bank.world.idle(&bank.consumer);

    assert_eq!(bank.world.journal_reaches(1).await, ["paid case 50"]);
    assert_eq!(
        bank.submit(&bank.rule(&refused, admissible()).await).await,
        Some(Denial::ProposalClosed)
    );
}

async fn a_live_replay_reads_retractions_before_rulings(world: World) {
    let bank = Bank::open(world).await;
    let proposal = bank.propose("case", 50).await;
    // In this consumer the retractions' topic sorts last.
    let late = bank.world.create_topic("z").await;
    let deployment = bank
        .world
        .deployment
        .clone()
        .rename_topic("retractions", &late);
    let consumer =
        esp_outbox::Consumer::builder(bank.world.name("c"), &bank.world.outbox, &deployment);
    let retraction = crate::records::RecordExt::on(&bank.retract(&proposal).await, &late);
    bank.world
        .send([retraction, bank.rule(&proposal, admissible()).await])
        .await;
    let (consumer, kafka) = (
        consumer
            .max_effects(1)
            .execute(bank.gate.clone())
            .build()
            .unwrap(),
        bank.world.stack.kafka(),
    );

    consumer
        .replay(&kafka, Range::all())
        .live(&operator())
        .await
        .unwrap();

    let denials: Vec<_> = bank
        .attempts()
        .await
        .iter()
        .map(|attempt| attempt.denial)
        .collect();
    assert_eq!(denials, [Denial::Retracted, Denial::ProposalClosed]);
}

async fn a_key_that_cannot_speak_for_the_producers_actor_is_found_at_start_up(world: World) {
    let key = world
        .keys
        .issue("accounts", "accounts", [ActorKind::Service]);
    let builder =
        Producer::<Accounts>::builder(&world.deployment, Actor::workflow("batch")).signer(key);
    let error = builder
        .publishes::<CreditSettled>()
        .start()
        .await
        .unwrap_err();
    assert!(
        error
            .to_string()
            .contains("may not speak for workflow:batch"),
        "{error}"
    );
}
