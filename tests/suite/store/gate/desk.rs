//! A bank whose gate publishes the ends of proposals, and a provider that answers as it is told to.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex};

use esp_core::transport::{Headers, Record};
use esp_core::{Access, Actor, End, Event, Producer, Product, ProposalEnd, Ruling};
use esp_outbox::gate::{Budget, Denial, Ending, Gate, GateBuilder, Outcome, OutsidePermit};
use esp_outbox::{HandlerError, Ruler, SetsTimers};

pub use super::bank::*;
use super::staleness::Always;
use crate::log::record_of;
use crate::wait::REGISTRY;

/// How each proposal ended.
#[derive(Product)]
#[product(owner = Accounts, topic = "ends", ordered_by = "account")]
#[product(retention = "30d", classification = internal)]
pub struct CreditEnds;

/// A proposed credit has ended.
#[derive(Event)]
#[event(product = CreditEnds, class = ExecutionOutcome, name = "test.credit-ended", version = "1.0")]
pub struct CreditEnded(pub ProposalEnd<Credit>);

pub type Builder = GateBuilder<Credit, Db>;

/// A bank whose gate also publishes ends.
pub async fn desk(world: World, finish: impl FnOnce(Builder) -> Gate<Credit, Db>) -> Bank {
    let mut bank = Bank::open(world).await;
    let executor = Producer::builder(&bank.world.deployment, Actor::service("accounts"));
    let executor = executor
        .publishes::<CreditSettled>()
        .publishes::<CreditEnded>()
        .publishes::<Deposited>();
    bank.executor = (REGISTRY.lock().await, executor.start().await).1.unwrap();
    bank.gate = finish(bank.builder());
    let consumer = bank.world.consumer("executor").execute(bank.gate.clone());
    bank.consumer = consumer.build().unwrap();
    bank
}

pub fn daily(limit: i64) -> Budget<Credit> {
    Budget::amount("daily", [("EUR", limit)], |credit: &Credit| {
        (
            if credit.case.starts_with('$') {
                "USD"
            } else {
                "EUR"
            },
            credit.cents,
        )
    })
    .sliding(24 * HOUR)
}

impl Bank {
    pub fn builder(&self) -> Builder {
        gate_of(&self.world, &self.executor).ends::<CreditEnded>()
    }

    /// The events of one type that are in the outbox.
    pub async fn enqueued<E: Event>(&self) -> Vec<Record> {
        type Row = (String, Vec<u8>, Vec<u8>, Vec<u8>);
        let rows = sqlx::query_as::<_, Row>(
            "SELECT topic, key, headers, value FROM esp_outbox ORDER BY id",
        );
        let record = |(topic, key, headers, value): Row| {
            Record::new(
                topic,
                Some(key.into()),
                Headers::from_packed(headers).unwrap(),
                Some(value.into()),
            )
        };
        let records = rows
            .fetch_all(&self.world.pool)
            .await
            .unwrap()
            .into_iter()
            .map(record);
        records
            .filter(|it| it.headers().get("ce_type") == Some(E::CONTRACT.name().as_bytes()))
            .collect()
    }

    /// Each end so far, with its denial and its amount.
    pub async fn ends(&self) -> Vec<(End, Option<Denial>, Option<i64>)> {
        let mut ends = Vec::new();
        for record in self.enqueued::<CreditEnded>().await {
            let ended = self.read::<CreditEnded>(&record).await;
            let end = &ended.data().0;
            ends.push((
                end.end(),
                end.denial().and_then(Denial::from_label),
                end.action().map(|it| it.cents),
            ));
        }
        ends
    }

    /// Submits every ruling that is in the outbox.
    pub async fn submit_rulings(&self) {
        for ruling in self.enqueued::<CreditRuled>().await {
            self.submit(&ruling).await;
        }
    }

    pub fn ruler(&self, ruling: Ruling) -> Ruler<CreditProposed, Db> {
        let policy = Always(ruling, Arc::default());
        Ruler::new::<CreditRuled>(&self.world.outbox, &self.risk, Access::default(), policy)
            .unwrap()
    }

    /// Lets time pass, and fires what is then due.
    pub async fn after(&self, time: std::time::Duration, timers: &impl SetsTimers<Db>) -> bool {
        self.world.outbox.age_executions(time).await.unwrap();
        self.world.deployment.clock().advance(time);
        timers
            .timer_jobs(&self.world.outbox)
            .fire_due()
            .await
            .unwrap()
    }

    /// Submits a new proposal's ruling.
    pub async fn attempt(&self, case: &str, cents: i64) -> Option<Denial> {
        self.submit(&self.admitted(case, cents).await).await
    }

    pub async fn execution(&self, case: &str, cents: i64) -> esp_outbox::gate::Execution {
        match self
            .gate
            .submit(&self.admitted(case, cents).await)
            .await
            .unwrap()
        {
            Ending::Executed(execution) => *execution,
            Ending::Denied(attempt) => panic!("{attempt:?}"),
        }
    }

    /// What counts against the gate's first budget.
    pub async fn used(&self) -> i64 {
        let proposal = record_of(self.world.support.event(proposed("a", "probe", 1))).await;
        self.gate
            .balances(&self.read::<CreditProposed>(&proposal).await)
            .await
            .unwrap()[0]
            .used
    }
}

/// Gives the answers that it was told to, in order, and then pays. `None` is an error.
#[derive(Clone, Default)]
pub struct Scripted {
    answers: Arc<Mutex<VecDeque<Option<Outcome>>>>,
    try_keys: Arc<Mutex<Vec<String>>>,
}

impl Scripted {
    pub fn will(&self, answers: impl IntoIterator<Item = Option<Outcome>>) {
        self.answers.lock().unwrap().extend(answers);
    }

    pub fn try_keys(&self) -> Vec<String> {
        self.try_keys.lock().unwrap().clone()
    }

    pub fn behind(&self, gate: Builder) -> Gate<Credit, Db> {
        let provider = self.clone();
        let call = async move |permit: OutsidePermit<'_, Credit>| {
            provider
                .try_keys
                .lock()
                .unwrap()
                .push(permit.try_key().into());
            let answer = provider.answers.lock().unwrap().pop_front();
            answer
                .unwrap_or(Some(Outcome::committed("paid")))
                .ok_or_else(|| HandlerError::retry("no answer"))
        };
        gate.deadline(HOUR / 60).outside(call).unwrap()
    }
}
