//! The three services in one sandbox, and the support agent's view of them.

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use esp_core::{Access, Actor, End, Envelope, EventRef, Producer, ProposedAction, Retraction};
use esp_outbox::{Consumer, Page, Ruler};
use esp_testkit::Sandbox;
use sqlx::Sqlite;

use crate::contracts::*;
use crate::payments;
use crate::provider::Provider;
use crate::risk::RefundPolicy;

pub(crate) struct Desk {
    sandbox: Sandbox,
    support: Producer<Support>,
    pub(crate) ruler: Ruler<RefundProposed, Sqlite>,
    pub(crate) provider: Provider,
}

impl Desk {
    pub(crate) async fn open() -> Result<Self> {
        let (mut sandbox, provider) = (Sandbox::new().await?, Provider::default());
        let (outbox, deployment) = (sandbox.outbox().clone(), sandbox.deployment().clone());
        sqlx::raw_sql(payments::TABLES)
            .execute(outbox.pool())
            .await?;

        let support = sandbox.producer(Actor::service("support"))?;
        let support = support
            .publishes::<RefundProposed>()
            .publishes::<RefundRetracted>()
            .start()
            .await?;

        let risk = sandbox
            .producer(Actor::service("risk"))?
            .publishes::<RefundRuled>()
            .start()
            .await?;
        let ruler = Ruler::new::<RefundRuled>(&outbox, &risk, Access::default(), RefundPolicy)?;
        let ruling = Consumer::builder("risk", &outbox, &deployment)
            .assess::<Envelope<RefundProposed>>(ruler.clone());
        sandbox.add(&ruling.build()?);

        let executor = sandbox.producer(Actor::service("payments"))?;
        let executor = executor
            .publishes::<RefundSettled>()
            .publishes::<RefundEnded>()
            .start()
            .await?;
        let gate = payments::gate(&outbox, &executor, &provider, Duration::from_secs(30))?;
        sandbox.add(
            &Consumer::builder("payments", &outbox, &deployment)
                .execute(gate)
                .build()?,
        );
        Ok(Self {
            sandbox,
            support,
            ruler,
            provider,
        })
    }

    pub(crate) async fn propose(&self, payment: u8, ticket: &str, euros: i64) -> Result<EventRef> {
        let refund = Refund {
            payment: format!("payment-{payment}"),
            ticket: ticket.into(),
            euros,
        };
        let draft = (self.support.event(RefundProposed(ProposedAction::new(
            refund,
            "The parcel was lost.",
        ))))
        .actor(Actor::ai_agent("support-agent"))
        .on_behalf_of(&Actor::human("desk-clerk"));
        let mut tx = self.sandbox.outbox().pool().begin().await?;
        let proposal = self.sandbox.outbox().enqueue(&mut tx, draft).await?;
        tx.commit().await?;
        Ok(proposal)
    }

    pub(crate) async fn retract(&self, payment: u8, proposal: EventRef) -> Result<()> {
        let retraction = Retraction::new(
            proposal,
            format!("payment-{payment}"),
            "The parcel has turned up.",
            &Actor::human("desk-clerk"),
        );
        let mut tx = self.sandbox.outbox().pool().begin().await?;
        self.sandbox
            .outbox()
            .enqueue(&mut tx, self.support.event(RefundRetracted(retraction)))
            .await?;
        Ok(tx.commit().await?)
    }

    /// The id of the one proposal that waits for people.
    pub(crate) async fn escalation(&self) -> Result<i64> {
        let mut waiting = self.ruler.escalations(Page::first(2)).await?;
        ensure!(waiting.len() < 2, "several proposals wait");
        Ok(waiting.pop().context("no proposal waits")?.id)
    }

    pub(crate) async fn wait(&mut self, time: Duration) -> Result<()> {
        Ok(self.sandbox.advance(time).await?)
    }

    /// Runs the services until nothing more follows, and checks the ends that the agent has read.
    pub(crate) async fn expect(&mut self, expected: &[End]) -> Result<()> {
        let (settled, mut ends) = (self.sandbox.settle().await?, Vec::new());
        for event in settled.events::<RefundEnded>()? {
            let end = &event.data().0;
            let what = end.action().map_or("a refund".into(), |it| {
                format!("{} euros for {}", it.euros, it.ticket)
            });
            println!("    {what}: {}, {}", end.end(), end.detail());
            ends.push(end.end());
        }
        ensure!(
            settled.dead_letters().is_empty(),
            "{:?}",
            settled.dead_letters()
        );
        ensure!(
            ends == expected,
            "expected {expected:?}, and found {ends:?}"
        );
        Ok(())
    }
}
