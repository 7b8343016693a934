//! A gate at home, for an action that was proposed and ruled on at the remote site.

use esp_core::__private::Subscriptions;
use esp_core::transport::Record;
use esp_core::{Actor, Deployment, Event};
use esp_outbox::gate::Denial;

use super::sites::*;
use crate::log::record_of;
use crate::postgres::store::gate::bank::*;

tests![a_copied_ruling_executes_its_embedded_proposal_once];

async fn a_copied_ruling_executes_its_embedded_proposal_once(mut sites: Sites) {
    let mut mirror = sites.mirror::<Rulings>().await;
    let (remote, agent, ruler) = (&sites.remote, Actor::ai_agent("eu"), Actor::service("risk"));
    let support = (sites.producer::<Support, CreditProposed>(remote, agent)).await;
    let risk = sites.producer::<Risk, CreditRuled>(remote, ruler).await;
    // The proposal is on no topic, so the gate can only have it from the ruling.
    let proposal = record_of(support.event(proposed("a", "case", 50))).await;
    let proposal = read::<CreditProposed>(remote, &proposal).await;
    let ruling = record_of(risk.ruling::<CreditRuled, _>(&proposal, admissible())).await;
    sites.copy(&mut mirror, [&ruling]).await;
    mirror.restart().await;

    sites.home.deployment = sites.federated::<Rulings>(&mirror);
    let bank = Bank::open(sites.home).await;
    let _running = bank.world.consume(&bank.consumer);
    let counts = ended(&bank.consumer, 2).await;
    assert_eq!(bank.attempts().await.len(), 0);
    assert_eq!((counts.handled, counts.duplicates), (1, 1));
    assert_eq!(bank.paid().await, ["paid case 50"]);

    // A ruler at home admits the same proposal.
    let again = bank.risk.ruling::<CreditRuled, _>(&proposal, admissible());
    bank.world.send([record_of(again).await]).await;
    ended(&bank.consumer, 3).await;
    let [attempt] = bank.attempts().await.try_into().unwrap();
    assert_eq!(attempt.denial, Denial::AlreadyExecuted);
    assert_eq!(bank.paid().await, ["paid case 50"]);

    let [outcome] = bank.outcomes().await.try_into().ok().unwrap();
    let settled = &outcome.data().0;
    assert_eq!(settled.proposal(), proposal.metadata().identity());
    assert_eq!(settled.ruling(), &identity(&ruling));
}

async fn read<E: Event>(deployment: &Deployment, record: &Record) -> Envelope<E> {
    let mut subscriptions = Subscriptions::new(deployment);
    subscriptions.add::<Envelope<E>>();
    let opened = subscriptions.finish().unwrap().open_unplaced(record).await;
    opened.unwrap().into_input().unwrap()
}
