//! An agent proposes to book an order, a policy rules, and a gate books it.

use std::time::Duration;

use anyhow::Result;
use esp_bench_codec::order::{OrderManagement, OrderPlaced};
use esp_core::signing::{Key, Keyring, PrivateKey, Signer};
use esp_core::{Access, Action, Actor, ActorKind, Context, Envelope, Event, Producer, Product};
use esp_core::{
    AdmissibilityOutcome, Deployment, ExecutionOutcome, ProposalEnd, ProposedAction, Ruling,
};
use esp_outbox::gate::{Check, Gate, GateBuilder, Permit};
use esp_outbox::{Consumer, Evaluator, HandlerError, Ruler};
use futures_util::future::try_join_all;
use sqlx::{PgConnection, Postgres};
use uuid::Uuid;

use crate::consume::builder;
use crate::orders::in_bulk;
use crate::store::{Engine, Store};
use crate::topics::Topics;

/// Books an order.
#[derive(Action)]
#[action(executor = OrderManagement, name = "com.acme.order.book")]
pub(crate) struct Book {
    #[action(subject, key)]
    order_id: Uuid,
    pub(crate) placed: OrderPlaced,
}

#[derive(Context)]
#[context(name = "sales", team = "Sales", contact = "sales@example.com")]
pub(crate) struct Sales;

/// The orders that the sales agent would like to book.
#[derive(Product)]
#[product(owner = Sales, topic = "sales.proposals", ordered_by = "order", proposals)]
#[product(retention = "30d", classification = internal)]
pub(crate) struct Proposals;

/// The sales agent proposes to book an order.
#[derive(Event)]
#[event(product = Proposals, class = ProposedAction, name = "com.acme.booking.proposed", version = "1.0")]
pub(crate) struct Proposed(pub(crate) ProposedAction<Book>);

/// Every ruling on a booking.
#[derive(Product)]
#[product(owner = Sales, topic = "sales.rulings", ordered_by = "order")]
#[product(retention = "30d", classification = internal)]
pub(crate) struct Rulings;

/// The sales policy has ruled on a booking.
#[derive(Event)]
#[event(product = Rulings, class = AdmissibilityOutcome, name = "com.acme.booking.ruled", version = "1.0")]
pub(crate) struct Ruled(pub(crate) AdmissibilityOutcome<Book>);

/// How each booking ended.
#[derive(Product)]
#[product(owner = OrderManagement, topic = "orders.bookings", ordered_by = "order")]
#[product(retention = "30d", classification = internal)]
pub(crate) struct Bookings;

/// We tried to book an order, and know how that ended.
#[derive(Event)]
#[event(product = Bookings, class = ExecutionOutcome, name = "com.acme.booking.settled", version = "1.0")]
pub(crate) struct Settled(pub(crate) ExecutionOutcome<Book>);

/// A proposal to book an order has ended.
#[derive(Event)]
#[event(product = Bookings, class = ExecutionOutcome, name = "com.acme.booking.ended", version = "1.0")]
pub(crate) struct Ended(pub(crate) ProposalEnd<Book>);

impl Book {
    pub(crate) fn sample(number: u32, events: u32) -> Self {
        let placed = OrderPlaced::sample(number, events);
        Self {
            order_id: placed.order_id,
            placed,
        }
    }
}

pub(crate) async fn book(mut permit: Permit<'_, Book, Postgres>) -> Result<(), HandlerError> {
    let placed = &permit.action().placed;
    Ok(Postgres::insert_order(permit.db(), placed).await?)
}

pub(crate) struct AdmitAll;

impl Evaluator<Proposed, Postgres> for AdmitAll {
    async fn evaluate(
        &self,
        _: &Envelope<Proposed>,
        _: &mut PgConnection,
    ) -> Result<Ruling, HandlerError> {
        Ok(Ruling::admissible(
            "sales/1",
            "It is in stock.",
            Duration::from_secs(3600),
        ))
    }
}

/// The three producers, and the deployment that trusts them.
pub(crate) struct Parties {
    pub(crate) deployment: Deployment,
    pub(crate) agent: Producer<Sales>,
    policy: Producer<Sales>,
    executor: Producer<OrderManagement>,
}

impl Parties {
    pub(crate) async fn new(topics: &mut Topics<'_>) -> Result<Self> {
        topics.add::<Proposals>().await?;
        topics.add::<Rulings>().await?;
        let (agents, policys) = (
            PrivateKey::generate_ed25519()?,
            PrivateKey::generate_ed25519()?,
        );
        let deployment = topics.deployment().keyring(Keyring::new(vec![
            Key::new(
                agents.public_key().clone(),
                "agent",
                "sales",
                [ActorKind::AiAgent],
            ),
            Key::new(
                policys.public_key().clone(),
                "policy",
                "sales",
                [ActorKind::Service],
            ),
        ]));
        let agent = Producer::builder(&deployment, Actor::ai_agent("agent")).signer(agents);
        let policy = Producer::builder(&deployment, Actor::service("policy")).signer(policys);
        let executor = Producer::builder(&deployment, Actor::service("orders"));
        Ok(Self {
            agent: agent.publishes::<Proposed>().start().await?,
            policy: policy.publishes::<Ruled>().start().await?,
            executor: executor
                .publishes::<Settled>()
                .publishes::<Ended>()
                .start()
                .await?,
            deployment,
        })
    }

    /// Fills a topic with signed proposals.
    pub(crate) async fn propose(&self, topics: &Topics<'_>, events: u32) -> Result<()> {
        let publisher = topics.stack.kafka().publisher()?;
        let propose = |number| {
            let proposal =
                ProposedAction::new(Book::sample(number, events), "The customer agreed.");
            self.agent.event(Proposed(proposal)).publish(&publisher)
        };
        for numbers in in_bulk(events) {
            try_join_all(numbers.map(propose)).await?;
        }
        Ok(())
    }

    pub(crate) fn ruler(
        &self,
        store: &Store,
        evaluator: impl Evaluator<Proposed, Postgres>,
    ) -> Result<Consumer<Postgres>> {
        let ruler = Ruler::new::<Ruled>(&store.outbox, &self.policy, Access::default(), evaluator)?;
        Ok(builder(store, &self.deployment).assess(ruler).build()?)
    }

    pub(crate) fn gate(&self, store: &Store) -> GateBuilder<Book, Postgres> {
        Gate::builder::<Settled>(&store.outbox, &self.executor)
            .proposals::<Proposed>()
            .rulings::<Ruled>(["policy"])
            .recheck(async |_: &Book, _: Check<'_, Book, Postgres>| Ok(()))
    }
}
