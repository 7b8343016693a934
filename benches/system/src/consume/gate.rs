//! Rulings executed through the gate, beside the hand-written loop and the effects that have none.
//!
//! Each ruling is admissible. Its action inserts an order in the gate's transaction or makes the
//! call, and its outcome is enqueued. The gate's first reading ahead is timed too.

use std::time::Duration;

use anyhow::Result;
use esp_outbox::HandlerError;
use esp_outbox::gate::{Budget, Outcome, OutsidePermit};
use sqlx::Postgres;
use tokio_util::sync::CancellationToken;

use super::effect::{Service, effects};
use super::{builder, by_hand, filled, project, time};
use crate::Bench;
use crate::bookings::{AdmitAll, Book, Ended, Parties, book};
use crate::figure::{Figure, Goal};
use crate::orders::SUBJECTS;
use crate::rounds::{alternate, reach};
use crate::store::{Engine, Store};
use crate::topics::Topics;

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
    let parties = Parties::new(&mut topics).await?;
    rule_on_bookings(&topics, &parties, events).await?;
    let gate = |store: &Store, shares| {
        let gate = parties.gate(store);
        if shares {
            gate.share_transactions()
        } else {
            gate
        }
    };

    let run = async |side| {
        let store: Store = Store::create().await?;
        store.settle().await?;
        let consumer = builder(&store, &parties.deployment);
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

/// Fills a topic with signed rulings on signed proposals.
async fn rule_on_bookings(topics: &Topics<'_>, parties: &Parties, events: u32) -> Result<()> {
    parties.propose(topics, events).await?;
    let (store, stop): (Store, _) = (Store::create().await?, CancellationToken::new());
    time(topics.stack, parties.ruler(&store, AdmitAll)?, events).await?;
    let publisher = topics.stack.kafka().publisher()?;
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
    store.remove().await
}
