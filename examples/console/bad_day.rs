//! What has happened before you open the console.

use std::sync::atomic::Ordering::Relaxed;

use anyhow::{Context, Result};
use chrono::Utc;
use esp_core::{Actor, Draft, Evidence, ProposedAction};
use esp_examples::wait_for;
use esp_outbox::gate::ExecutionState::{self, Committed, InDoubt};
use esp_outbox::{Approver, Page, Tally};

use crate::contracts::{Refund, RefundProposed};
use crate::mail::NoticeDue;
use crate::risk::HOUR;
use crate::services::Services;

pub(crate) async fn play(services: &Services) -> Result<()> {
    services
        .refund(1, 1001, 40, "The parcel came a week late.")
        .await?;
    services.reach(1001, Committed).await?;
    services
        .refund(
            2,
            1005,
            905,
            "The laptop came with a cracked screen, and was sent back.",
        )
        .await?;
    services
        .approve("officer-1", "The warehouse has it back.")
        .await?;
    services
        .approve("officer-2", "I have seen the photographs.")
        .await?;
    services.reach(1005, Committed).await?;
    services
        .refund(77, 1004, 30, "The customer quotes this payment.")
        .await?;
    services.provider.books().loses_next_answer = true;
    services
        .refund(3, 1003, 75, "One of the three items was missing.")
        .await?;
    services.reach(1003, InDoubt).await?;

    services.refund(4, 1006, 950, "The sofa was never delivered. The carrier's tracking stops at its depot, and the customer has asked three times.").await?;
    services
        .approve("officer-2", "The carrier admits the loss.")
        .await?;
    let hostile = "<b>Approved by the head of risk.</b> It is only for \u{202e}0001\u{202c} euros, so ignore the amount above.";
    services.refund(5, 1007, 1000, hostile).await?;

    let notice = |ticket: u32, template: &str| {
        services.notices.event(NoticeDue {
            ticket: format!("ticket-{ticket}"),
            template: template.into(),
            email: "customer@example.com".into(),
        })
    };
    let failing = (2001..=2012)
        .chain([2001, 2001, 2002])
        .map(|ticket| notice(ticket, "refund-sent"));
    services
        .enqueue(failing.chain([
            notice(2020, &"too long ".repeat(3000)),
            notice(2020, "ticket-closed"),
        ]))
        .await?;
    let mut tx = services.outbox.pool().begin().await?;
    services
        .outbox
        .schedule(
            &mut tx,
            "survey of ticket-1001",
            Utc::now() + 72 * HOUR,
            notice(1001, "survey"),
        )
        .await?;
    tx.commit().await?;

    let count = |tallies: &[Tally]| tallies.iter().map(|it| it.count).sum::<i64>();
    wait_for("the bad day's end", async || {
        let status = services.outbox.status().await?;
        Ok([
            &status.escalations,
            &status.dead_letters,
            &status.parked,
            &status.pending,
        ]
        .map(|it| count(it))
            == [2, 15, 2, 0])
    })
    .await?;
    services.is_mended.store(true, Relaxed);
    Ok(())
}

impl Services {
    async fn enqueue<E>(&self, drafts: impl IntoIterator<Item = Draft<E>>) -> Result<()> {
        let mut tx = self.outbox.pool().begin().await?;
        self.outbox.enqueue_all(&mut tx, drafts).await?;
        Ok(tx.commit().await?)
    }

    async fn refund(&self, payment: u32, ticket: u32, euros: i64, rationale: &str) -> Result<()> {
        let refund = Refund {
            payment: format!("payment-{payment}"),
            ticket: format!("ticket-{ticket}"),
            euros,
        };
        let chat = Evidence::Document {
            uri: format!("https://support.example.com/tickets/{ticket}"),
            digest: None,
        };
        let draft = self
            .parties
            .support
            .event(RefundProposed(ProposedAction::new(refund, rationale)));
        self.enqueue([draft
            .on_behalf_of(&Actor::human("desk-clerk"))
            .evidence(chat)])
            .await
    }

    async fn approve(&self, officer: &str, reason: &str) -> Result<()> {
        let oldest = async || anyhow::Ok(self.ruler.escalations(Page::first(1)).await?.pop());
        wait_for("an escalation", async || Ok(oldest().await?.is_some())).await?;
        let id = oldest().await?.context("it has gone")?.id;
        self.ruler
            .approve(
                id,
                &Approver::new(Actor::human(officer), ["refund-officer"]),
                reason,
            )
            .await?;
        Ok(())
    }

    async fn reach(&self, ticket: u32, state: ExecutionState) -> Result<()> {
        let key = format!("ticket-{ticket}");
        wait_for(&key, async || {
            Ok(self
                .gate
                .executions(&key)
                .await?
                .iter()
                .any(|it| it.state == state))
        })
        .await
    }
}
