//! An agent that proposes credits, a risk service that rules, and the accounts service's gate.

use std::time::Duration;

use esp_core::__private::Subscriptions;
use esp_core::transport::Record;
use esp_core::{Actor, ActorKind, AdmissibilityOutcome, Data, Draft, Event, EventRef};
use esp_core::{ExecutionOutcome, ExecutionStatus, Producer, Product, Retraction, Ruling};
use esp_outbox::gate::{Attempt, Check, Denial, Gate, GateBuilder, Permit};
use esp_outbox::{Consumer, HandlerError, Page};
use tokio::sync::OnceCell;

pub use super::world::*;
pub use crate::contexts::Risk;
pub use crate::contracts::*;
use crate::log::{deliver, record_of};
use crate::records::RecordExt;
use crate::wait::{REGISTRY, until};

/// What risk has ruled.
#[derive(Product)]
#[product(owner = Risk, topic = "rulings", ordered_by = "account")]
#[product(retention = "30d", classification = internal)]
pub struct Rulings;

/// Risk ruled on a credit.
#[derive(Event)]
#[event(product = Rulings, class = AdmissibilityOutcome, name = "test.credit-ruled", version = "1.0")]
pub struct CreditRuled(pub AdmissibilityOutcome<Credit>);

/// A credit was executed, or failed.
#[derive(Event)]
#[event(product = Movements, class = ExecutionOutcome, name = "test.credit-settled", version = "1.0")]
pub struct CreditSettled(pub ExecutionOutcome<Credit>);

/// What support has thought better of.
#[derive(Product)]
#[product(owner = Support, topic = "retractions", ordered_by = "account")]
#[product(retention = "30d", classification = internal)]
pub struct Retractions;

/// Support withdrew a proposal.
#[derive(Event)]
#[event(product = Retractions, class = Revision, name = "test.credit-withdrawn", version = "1.0")]
pub struct CreditWithdrawn(pub Retraction<CreditProposed>);

#[derive(Data)]
#[data(name = "test.AtMost")]
pub struct AtMost {
    pub cents: i64,
}

pub const HOUR: Duration = Duration::from_secs(3600);

pub fn admissible() -> Ruling {
    Ruling::admissible("credit policy 3", "within the limit", HOUR)
}

pub fn not_admissible() -> Ruling {
    Ruling::not_admissible("credit policy 3", "over the limit")
}

pub struct Bank {
    pub world: World,
    pub risk: Producer<Risk>,
    pub executor: Producer<Accounts>,
    pub gate: Gate<Credit, Db>,
    pub consumer: Consumer<Db>,
    running: OnceCell<Running>,
}

pub async fn pay(mut permit: Permit<'_, Credit, Db>) -> Result<(), HandlerError> {
    let credit = permit.action();
    note(
        permit.db(),
        &format!("paid {} {}", credit.case, credit.cents),
    )
    .await?;
    if credit.cents < 0 {
        Err(HandlerError::reject("a credit cannot be negative"))
    } else {
        Ok(())
    }
}

async fn within_limit(limit: &AtMost, cx: Check<'_, Credit, Db>) -> Result<(), HandlerError> {
    if cx.action().cents <= limit.cents {
        Ok(())
    } else {
        Err(HandlerError::reject("it is more"))
    }
}

async fn is_open(credit: &Credit, mut cx: Check<'_, Credit, Db>) -> Result<(), HandlerError> {
    let closed = sqlx::query("SELECT 1 FROM journal WHERE entry = $1")
        .bind(format!("closed {}", credit.account));
    match closed.fetch_optional(cx.db()).await? {
        Some(_) => Err(HandlerError::reject("the account is closed")),
        None => Ok(()),
    }
}

/// All but the execution.
pub fn gate_of(world: &World, executor: &Producer<Accounts>) -> GateBuilder<Credit, Db> {
    Gate::builder::<CreditSettled>(&world.outbox, executor)
        .proposals::<CreditProposed>()
        .rulings::<CreditRuled>(["risk"])
        .retractions::<CreditWithdrawn, _>()
        .condition(within_limit)
        .recheck(is_open)
}

/// A producer of rulings under a new key.
pub async fn ruler(world: &World, principal: &str) -> Producer<Risk> {
    let key = world
        .keys
        .issue(principal, "risk", [ActorKind::Service, ActorKind::Human]);
    let builder = Producer::builder(&world.deployment, Actor::service(principal)).signer(key);
    let _turn = REGISTRY.lock().await;
    builder.publishes::<CreditRuled>().start().await.unwrap()
}

impl Bank {
    pub async fn open(world: World) -> Self {
        Self::with(world, |gate| gate.in_database(pay).unwrap()).await
    }

    pub async fn with(
        world: World,
        finish: impl FnOnce(GateBuilder<Credit, Db>) -> Gate<Credit, Db>,
    ) -> Self {
        tokio::join!(
            world.create_topic("rulings"),
            world.create_topic("retractions")
        );
        let executor = Producer::builder(&world.deployment, Actor::service("accounts"))
            .publishes::<CreditSettled>();
        let executor = async { (REGISTRY.lock().await, executor.start().await.unwrap()).1 }.await;
        let gate = finish(gate_of(&world, &executor));
        Self {
            risk: ruler(&world, "risk").await,
            consumer: world
                .consumer("executor")
                .execute(gate.clone())
                .build()
                .unwrap(),
            running: OnceCell::new(),
            executor,
            gate,
            world,
        }
    }

    pub async fn propose(&self, case: &str, cents: i64) -> Record {
        self.world
            .support
            .event(proposed("a", case, cents))
            .sign()
            .await
            .unwrap()
    }

    pub async fn read<E: Event>(&self, record: &Record) -> Envelope<E> {
        let mut subscriptions = Subscriptions::new(&self.world.deployment);
        subscriptions.add::<Envelope<E>>();
        subscriptions.access(esp_core::Access::new(
            "test",
            esp_core::Classification::Restricted,
        ));
        let opened = subscriptions.finish().unwrap().open_unplaced(record).await;
        opened.unwrap().into_input().unwrap()
    }

    pub async fn draft(
        &self,
        by: &Producer<Risk>,
        proposal: &Record,
        ruling: Ruling,
    ) -> Draft<CreditRuled> {
        by.ruling(&self.read::<CreditProposed>(proposal).await, ruling)
    }

    pub async fn rule(&self, proposal: &Record, ruling: Ruling) -> Record {
        record_of(self.draft(&self.risk, proposal, ruling).await).await
    }

    /// A new proposal, admitted.
    pub async fn admitted(&self, case: &str, cents: i64) -> Record {
        self.rule(&self.propose(case, cents).await, admissible())
            .await
    }

    pub async fn retract(&self, proposal: &Record) -> Record {
        let (key, lead) = (
            self.world
                .keys
                .issue("support-desk", "support", [ActorKind::Human]),
            Actor::human("lead"),
        );
        let desk = Producer::<Support>::builder(&self.world.deployment, lead.clone()).signer(key);
        let desk = async {
            (
                REGISTRY.lock().await,
                desk.publishes::<CreditWithdrawn>().start().await,
            )
                .1
        }
        .await;
        let retraction =
            Retraction::new(identity(proposal), "a", "the agent misread the case", &lead);
        record_of(desk.unwrap().event(CreditWithdrawn(retraction))).await
    }

    /// Gets a record to the executor's consumer and waits for its ending. On real servers it goes
    /// through Kafka; the embedded cluster would only add seconds.
    pub async fn send(&self, record: &Record) {
        if self.world.stack.test_cluster().is_some() {
            return deliver(&self.consumer, [record.clone()]).await;
        }
        let ended = || {
            let counts = self.consumer.counts();
            counts.handled + counts.duplicates + counts.skipped + counts.dead_letters + counts.held
        };
        let before = ended();
        self.running
            .get_or_init(async || self.world.consume(&self.consumer))
            .await;
        self.world.send([record.clone()]).await;
        until("the record's ending", async || ended() > before).await;
    }

    /// Sends a record that must lead to one logged denial, and to no payment.
    pub async fn refuses(&self, record: &Record, denial: Denial) -> Attempt {
        let (paid, logged) = (self.paid().await, self.attempts().await.len());
        self.send(record).await;
        assert_eq!(self.paid().await, paid);
        let [attempt] = self.attempts().await.split_off(logged).try_into().unwrap();
        assert_eq!(attempt.denial, denial, "{attempt:?}");
        attempt
    }

    /// Sends a ruling that must lead to one payment.
    pub async fn pays(&self, ruling: &Record) {
        let paid = self.paid().await.len();
        self.send(ruling).await;
        assert_eq!(
            self.paid().await.len(),
            paid + 1,
            "{:?}",
            self.attempts().await
        );
    }

    /// Submits a record as a request handler would, and gives the denial, if any.
    pub async fn submit(&self, record: &Record) -> Option<Denial> {
        match self.gate.submit(record).await.unwrap() {
            esp_outbox::gate::Ending::Denied(attempt) => Some(attempt.denial),
            _ => None,
        }
    }

    pub async fn attempts(&self) -> Vec<Attempt> {
        self.gate.attempts(Page::first(1000)).await.unwrap()
    }

    pub async fn paid(&self) -> Vec<String> {
        let mut entries = self.world.journal().await;
        entries.retain(|entry| entry.starts_with("paid"));
        entries
    }

    /// Relays the outbox, and reads the outcomes that are then in Kafka.
    pub async fn outcomes(&self) -> Vec<Envelope<CreditSettled>> {
        let relay = self.world.relay();
        self.world.drained().await;
        relay.stop().await;
        let mut outcomes = Vec::new();
        for record in self.world.records("movements").await {
            outcomes.push(self.read(&record).await);
        }
        outcomes
    }

    pub async fn statuses(&self) -> Vec<ExecutionStatus> {
        self.outcomes()
            .await
            .iter()
            .map(|outcome| outcome.data().0.status())
            .collect()
    }

    pub async fn sql(&self, statement: &'static str) {
        sqlx::query(statement)
            .execute(&self.world.pool)
            .await
            .unwrap();
    }
}

pub fn identity(record: &Record) -> EventRef {
    EventRef::new(
        record.header("ce_source").unwrap(),
        record.header("ce_id").unwrap(),
    )
}
