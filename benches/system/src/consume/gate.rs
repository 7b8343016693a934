//! Rulings executed through the gate, beside the hand-written loop and the effects that have none.

use std::time::Duration;

use anyhow::Result;
use esp_bench_codec::order::{OrderManagement, OrderPlaced};
use esp_core::signing::{Key, Keyring, PrivateKey, Signer};
use esp_core::{Access, Action, Actor, ActorKind, Context, Envelope, Event, Producer, Product};
use esp_core::{
    AdmissibilityOutcome, Deployment, ExecutionOutcome, ProposalEnd, ProposedAction, Ruling,
};
use esp_outbox::gate::{Budget, Check, Gate, Outcome, OutsidePermit, Permit};
use esp_outbox::{Evaluator, HandlerError, Ruler};
use futures_util::future::try_join_all;
use sqlx::{PgConnection, Postgres};
use tokio_util::sync::CancellationToken;
use uuid::Uuid;

use super::effect::{Service, effects};
use super::{builder, by_hand, filled, project, time};
use crate::Bench;
use crate::figure::{Figure, Goal};
use crate::orders::{SUBJECTS, in_bulk};
use crate::rounds::{alternate, reach};
use crate::store::{Engine, Store};
use crate::topics::Topics;

/// Books an order.
#[derive(Action)]
#[action(executor = OrderManagement, name = "com.acme.order.book")]
struct Book {
    #[action(subject, key)]
    order_id: Uuid,
    placed: OrderPlaced,
}

#[derive(Context)]
#[context(name = "sales", team = "Sales", contact = "sales@example.com")]
struct Sales;

/// The orders that the sales agent would like to book.
#[derive(Product)]
#[product(owner = Sales, topic = "sales.proposals", ordered_by = "order", proposals)]
#[product(retention = "30d", classification = internal)]
struct Proposals;

/// The sales agent proposes to book an order.
#[derive(Event)]
#[event(product = Proposals, class = ProposedAction, name = "com.acme.booking.proposed", version = "1.0")]
struct Proposed(ProposedAction<Book>);

/// Every ruling on a booking.
#[derive(Product)]
#[product(owner = Sales, topic = "sales.rulings", ordered_by = "order")]
#[product(retention = "30d", classification = internal)]
struct Rulings;

/// The sales policy has ruled on a booking.
#[derive(Event)]
#[event(product = Rulings, class = AdmissibilityOutcome, name = "com.acme.booking.ruled", version = "1.0")]
struct Ruled(AdmissibilityOutcome<Book>);

/// How each booking ended.
#[derive(Product)]
#[product(owner = OrderManagement, topic = "orders.bookings", ordered_by = "order")]
#[product(retention = "30d", classification = internal)]
struct Bookings;

/// We tried to book an order, and know how that ended.
#[derive(Event)]
#[event(product = Bookings, class = ExecutionOutcome, name = "com.acme.booking.settled", version = "1.0")]
struct Settled(ExecutionOutcome<Book>);

/// A proposal to book an order has ended.
#[derive(Event)]
#[event(product = Bookings, class = ExecutionOutcome, name = "com.acme.booking.ended", version = "1.0")]
struct Ended(ProposalEnd<Book>);

#[derive(Debug, Clone, Copy)]
enum Side {
    /// In the database, sharing transactions, with ends and one budget for all.
    Budgeted,
    InDatabase {
        shares: bool,
    },
    Outside {
        shares: bool,
    },
    ByHand,
    Effects,
}

pub(crate) async fn measure(bench: &Bench) -> Result<Vec<Figure>> {
    use Side::*;
    let events = bench.events(SUBJECTS);
    let (mut topics, _) = filled(bench, events * 3).await?;
    let deployment = rule_on_bookings(&mut topics, events).await?;
    let executor = Producer::builder(&deployment, Actor::service("orders"));
    let executor = executor
        .publishes::<Settled>()
        .publishes::<Ended>()
        .start()
        .await?;
    let gate = |store: &Store, shares| {
        let gate = Gate::builder::<Settled>(&store.outbox, &executor)
            .proposals::<Proposed>()
            .rulings::<Ruled>(["policy"])
            .recheck(async |_: &Book, _: Check<'_, Book, Postgres>| Ok(()));
        if shares {
            gate.share_transactions()
        } else {
            gate
        }
    };

    let run = async |side| {
        let store: Store = Store::create().await?;
        store.settle().await?;
        let consumer = builder(&store, &deployment);
        let sample = match side {
            ByHand => by_hand::run(&topics, &store, events * 2).await?,
            Effects => effects(&topics, events * 3, SUBJECTS).await?,
            Budgeted => {
                let budget =
                    Budget::amount("sales", [("EUR", 1_000_000_000_000)], |book: &Book| {
                        ("EUR", book.placed.total_cents)
                    });
                let gate = gate(&store, true)
                    .ends::<Ended>()
                    .budget(budget.sliding(Duration::from_secs(24 * 3600)));
                project(
                    &bench.stack,
                    &store,
                    consumer.execute(gate.in_database(book)?),
                    events,
                )
                .await?
            }
            InDatabase { shares } => {
                let consumer = consumer.execute(gate(&store, shares).in_database(book)?);
                project(&bench.stack, &store, consumer, events).await?
            }
            Outside { shares } => {
                let service = Service::expecting(events, events);
                let called = service.clone();
                let call = async move |permit: OutsidePermit<'_, Book>| {
                    called
                        .call(&permit.action().placed)
                        .await
                        .map_err(HandlerError::reject)?;
                    Ok(Outcome::committed("booked"))
                };
                let consumer = consumer.execute(gate(&store, shares).outside(call)?);
                let sample = time(&bench.stack, consumer.build()?, events).await?;
                service.check_complete().await.map(|()| sample)?
            }
        };
        if let Budgeted = side {
            store
                .check_count("SELECT count(*) FROM esp_budget_draws", events)
                .await?;
            store
                .check_count("SELECT count(*) FROM esp_outbox", events * 2)
                .await?;
        } else if let InDatabase { .. } | Outside { .. } = side {
            let committed = "SELECT count(*) FROM esp_executions WHERE state = 'committed'";
            store.check_count(committed, events).await?;
            store
                .check_count("SELECT count(*) FROM esp_outbox", events)
                .await?;
        }
        store.remove().await.map(|()| sample)
    };
    // These take seconds, in which the machine's speed varies widely, so they get more rounds.
    let quick = [InDatabase { shares: true }, ByHand, Budgeted];
    let [shared, hand, budgeted] = alternate(9, quick, &run).await?;
    let slow = [
        ByHand,
        InDatabase { shares: false },
        Outside { shares: true },
        Effects,
        Outside { shares: false },
    ];
    let [hand_again, alone, calls_shared, effects, calls_alone] = alternate(3, slow, &run).await?;
    topics.remove().await?;

    let (by_hand, as_effects) = ("a hand-written loop with no gate", "effects of 5 ms");
    Ok(vec![
        Figure::new("gate-shared", &shared.values, by_hand, &hand.values).goal(Goal::AtLeast(0.6)),
        Figure::new("gate-budget", &budgeted.values, by_hand, &hand.values)
            .goal(Goal::AtLeast(0.4)),
        Figure::new("gate", &alone.values, by_hand, &hand_again.values).goal(Goal::AtLeast(0.25)),
        Figure::new(
            "gate-outside-shared",
            &calls_shared.values,
            as_effects,
            &effects.values,
        )
        .goal(Goal::AtLeast(0.3)),
        Figure::new(
            "gate-outside",
            &calls_alone.values,
            as_effects,
            &effects.values,
        )
        .goal(Goal::AtLeast(0.3)),
    ])
}

async fn book(mut permit: Permit<'_, Book, Postgres>) -> Result<(), HandlerError> {
    let placed = &permit.action().placed;
    Ok(Postgres::insert_order(permit.db(), placed).await?)
}

struct AdmitAll;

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

/// Fills a topic with signed rulings on signed proposals, and returns the deployment that trusts them.
async fn rule_on_bookings(topics: &mut Topics<'_>, events: u32) -> Result<Deployment> {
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
    let agent = Producer::<Sales>::builder(&deployment, Actor::ai_agent("agent")).signer(agents);
    let agent = agent.publishes::<Proposed>().start().await?;
    let policy = Producer::<Sales>::builder(&deployment, Actor::service("policy")).signer(policys);
    let policy = policy.publishes::<Ruled>().start().await?;

    let publisher = topics.stack.kafka().publisher()?;
    let propose = |number| {
        let placed = OrderPlaced::sample(number, events);
        let order_id = placed.order_id;
        let proposal = ProposedAction::new(Book { order_id, placed }, "The customer agreed.");
        agent.event(Proposed(proposal)).publish(&publisher)
    };
    for numbers in in_bulk(events) {
        try_join_all(numbers.map(propose)).await?;
    }

    let (store, stop): (Store, _) = (Store::create().await?, CancellationToken::new());
    let ruler = Ruler::new::<Ruled>(&store.outbox, &policy, Access::default(), AdmitAll)?;
    time(
        topics.stack,
        builder(&store, &deployment).assess(ruler).build()?,
        events,
    )
    .await?;
    let relay = tokio::spawn(
        store
            .outbox
            .relay(publisher)
            .run(stop.clone().cancelled_owned()),
    );
    let sent = async || {
        let pending = Postgres::number(store.pool(), "SELECT count(*) FROM esp_outbox").await?;
        Ok(u64::try_from(i64::from(events) - pending)?)
    };
    reach(events, Duration::from_millis(100), sent).await?;
    stop.cancel();
    relay.await?;
    store.remove().await.map(|()| deployment)
}
