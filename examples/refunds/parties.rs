//! The three services' keys, topics and producers, for the examples that run them all in one process.

use anyhow::Result;
use esp_core::ActorKind::{AiAgent, Human, Service};
use esp_core::signing::{Key, Keyring, PrivateKey, Signer};
use esp_core::{Actor, Deployment, Producer};
use esp_testkit::Stack;

use crate::contracts::*;

pub(crate) struct Parties {
    pub(crate) deployment: Deployment,
    pub(crate) support: Producer<Support>,
    pub(crate) risk: Producer<Risk>,
    pub(crate) payments: Producer<Payments>,
}

pub(crate) async fn meet(stack: &Stack) -> Result<Parties> {
    let (support, risk, payments) = (
        PrivateKey::generate_ed25519()?,
        PrivateKey::generate_ed25519()?,
        PrivateKey::generate_ed25519()?,
    );
    let deployment = Deployment::new()
        .registry(stack.registry())
        .keyring(Keyring::new(vec![
            Key::new(
                support.public_key().clone(),
                "support",
                "support",
                [AiAgent],
            ),
            // These two also sign for the people who decide and who settle.
            Key::new(risk.public_key().clone(), "risk", "risk", [Service, Human]),
            Key::new(
                payments.public_key().clone(),
                "payments",
                "payments",
                [Service, Human],
            ),
        ]));
    for topic in [
        deployment.topic_of::<RefundProposals>(),
        deployment.topic_of::<RefundRetractions>(),
        deployment.topic_of::<RefundRulings>(),
        deployment.topic_of::<Refunds>(),
    ] {
        stack.create_topic(&topic, 1).await?;
    }
    let support = Producer::builder(&deployment, Actor::ai_agent("support")).signer(support);
    let risk = Producer::builder(&deployment, Actor::service("risk")).signer(risk);
    let payments = Producer::builder(&deployment, Actor::service("payments")).signer(payments);
    Ok(Parties {
        support: support.publishes::<RefundProposed>().start().await?,
        risk: risk.publishes::<RefundRuled>().start().await?,
        payments: payments
            .publishes::<RefundSettled>()
            .publishes::<RefundEnded>()
            .start()
            .await?,
        deployment,
    })
}
