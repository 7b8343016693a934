//! The ruler and the gate behind the tests' servers.

use std::time::Duration;

use esp_cedar::Policies;
use esp_core::{Access, Actor, Producer, Quorum};
use esp_outbox::gate::{Budget, Check, Gate, Outcome, OutsidePermit};
use esp_outbox::{Approver, Database, HandlerError, Outbox, Page, Ruler};
use rust_decimal::prelude::ToPrimitive;
use std::sync::{Arc, Mutex};

use crate::contracts::*;

pub const POLICIES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/refunds.cedar");

pub struct Office<Db: Database> {
    pub ruler: Ruler<Proposed, Db>,
    pub gate: Gate<Refund, Db>,
    paid: Arc<Mutex<Vec<String>>>,
}

impl<Db: Database> Office<Db> {
    /// Each agent may refund 1,000 euros a day.
    pub async fn open(
        outbox: &Outbox<Db>,
        risk: &Producer<Bank>,
        payments: &Producer<Bank>,
    ) -> Self {
        let policies = Policies::load(POLICIES).await.unwrap();
        let euros = Budget::amount("daily", [("EUR", 1000)], |it: &Refund| {
            ("EUR", it.amount.ceil().to_i64().unwrap())
        });
        let paid = Arc::<Mutex<Vec<String>>>::default();
        let calls = Arc::clone(&paid);
        let gate = Gate::builder::<Settled>(outbox, payments)
            .proposals::<Proposed>()
            .rulings::<Ruled>(["risk"])
            .ends::<Ended>()
            .quorum(Quorum::new(2, "officer"), |it| it.amount > 500.into())
            .budget(
                euros
                    .per_actor_of(["support"])
                    .sliding(Duration::from_secs(24 * 3600)),
            )
            .recheck(async |_: &Refund, _: Check<'_, Refund, Db>| Ok(()))
            .outside(async move |permit: OutsidePermit<'_, Refund>| {
                let refund = permit.action();
                calls.lock().unwrap().push(format!(
                    "{} {}",
                    refund.ticket,
                    refund.amount.normalize()
                ));
                match refund.ticket.starts_with("unanswered") {
                    true => Err(HandlerError::retry("the provider did not answer")),
                    false => Ok(Outcome::committed("receipt 7")),
                }
            });
        Self {
            ruler: Ruler::new::<Ruled>(outbox, risk, Access::default(), policies).unwrap(),
            gate: gate.unwrap(),
            paid,
        }
    }

    /// Every call of the provider, which would not notice a repeat.
    pub fn paid(&self) -> Vec<String> {
        self.paid.lock().unwrap().clone()
    }

    /// Approves the one proposal that waits.
    pub async fn approve(&self, person: &str) -> Result<(), esp_core::Error> {
        let [waiting] = &self.ruler.escalations(Page::first(2)).await?[..] else {
            panic!("not one proposal waits")
        };
        self.ruler
            .approve(
                waiting.id,
                &Approver::new(Actor::human(person), ["officer"]),
                "It is owed.",
            )
            .await
            .map(drop)
    }
}
