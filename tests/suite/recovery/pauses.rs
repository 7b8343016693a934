//! One event whose failure looks like an outage.

use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use esp_core::Producer;
use esp_outbox::{ConsumerBuilder, HandlerError, Projection, Reaction};
use sqlx::QueryBuilder;

use super::stage::*;

on_real_kafka![
    a_statement_with_too_many_binds_is_a_dead_letter_and_holds_up_no_other_subject,
    an_outage_that_only_one_event_meets_is_a_dead_letter_and_holds_up_no_other_subject,
    an_emission_that_the_database_refuses_is_a_dead_letter_and_holds_up_no_other_subject,
    a_pause_that_the_handler_asks_for_makes_no_dead_letter_though_other_events_succeed,
];

const ROOM: usize = 8;
const OTHERS: usize = 40;

/// Sends enough events of the subject `bad` to fill their partition's room, and then others.
async fn start<S>(world: &World, consumer: ConsumerBuilder<Db, S>) -> Running
where
    S: Send + Sync + 'static,
{
    let bad = (0..2 * ROOM).map(|n| deposited("bad", n as i64));
    let others = (0..OTHERS).map(|n| deposited(&format!("other-{n}"), 1));
    world.send(world.sealed(bad.chain(others)).await).await;
    let kafka = world.stack.kafka().max_in_flight(ROOM, usize::MAX);
    consume_on(&kafka, consumer.retries(2, SOON).build().unwrap())
}

/// Only events that succeed show that the database is up.
async fn until_amid_traffic(world: &World, what: &str, mut probe: impl AsyncFnMut() -> bool) {
    until(what, async || {
        let passing = deposited(&format!("passing-{}", fastrand::u64(..)), 1);
        world.send(world.sealed([passing]).await).await;
        probe().await
    })
    .await;
}

async fn has_a_dead_letter(world: &World) -> bool {
    !world.letters("c").await.is_empty()
}

async fn assert_only_the_bad_subject_waits(world: &World) {
    until("the other events", async || {
        let journal = world.journal().await;
        let others = journal.iter().filter(|it| it.starts_with("other"));
        others.count() == OTHERS && world.letters("c").await.len() >= 2 * ROOM
    })
    .await;
    let letters = world.letters("c").await;
    assert_eq!(letters[0].refusal.reason(), Reason::Exhausted);
    assert!(
        letters
            .iter()
            .all(|it| it.subject.as_deref() == Some("bad"))
    );
}

async fn a_statement_with_too_many_binds_is_a_dead_letter_and_holds_up_no_other_subject(
    world: World,
) {
    let handler = async |event: &Envelope<Deposited>, mut cx: Projection<'_, Db>| {
        if event.data().account == "bad" {
            let mut query = QueryBuilder::<Db>::new("SELECT 1 WHERE 0 IN (");
            let mut list = query.separated(",");
            for n in 0..70_000 {
                list.push_bind(n);
            }
            query.push(")").build().execute(cx.db()).await?;
        }
        journal_deposit(event, cx).await
    };

    let _consuming = start(&world, world.consumer("c").project(handler)).await;

    until("a dead letter", async || has_a_dead_letter(&world).await).await;
    assert_only_the_bad_subject_waits(&world).await;
}

async fn an_outage_that_only_one_event_meets_is_a_dead_letter_and_holds_up_no_other_subject(
    world: World,
) {
    let handler = async |event: &Envelope<Deposited>, cx: Projection<'_, Db>| {
        if event.data().account == "bad" {
            Err(sqlx::Error::Io(io::ErrorKind::ConnectionReset.into()))?;
        }
        journal_deposit(event, cx).await
    };

    let _consuming = start(&world, world.consumer("c").project(handler)).await;

    until_amid_traffic(&world, "a dead letter", async || {
        has_a_dead_letter(&world).await
    })
    .await;
    assert_only_the_bad_subject_waits(&world).await;
}

async fn an_emission_that_the_database_refuses_is_a_dead_letter_and_holds_up_no_other_subject(
    world: World,
) {
    (sqlx::raw_sql(REFUSE_BAD_ROWS).execute(&world.pool).await).unwrap();
    let freeze = async |event: &Envelope<Deposited>,
                        mut cx: Reaction<'_, Db, Producer<Accounts>>| {
        let account = event.data().account.clone();
        cx.emit(cx.state().event(Frozen { account }));
        Ok::<_, HandlerError>(note(cx.db(), &line(event.data())).await?)
    };

    let consumer = world.consumer("c").state(world.accounts.clone());
    let _consuming = start(&world, consumer.react(freeze)).await;

    until_amid_traffic(&world, "a dead letter", async || {
        has_a_dead_letter(&world).await
    })
    .await;
    assert_only_the_bad_subject_waits(&world).await;
}

async fn a_pause_that_the_handler_asks_for_makes_no_dead_letter_though_other_events_succeed(
    world: World,
) {
    const PAUSES: usize = 5;
    let tries = Arc::new(AtomicUsize::new(0));
    let handler = async move |event: &Envelope<Deposited>, cx: Projection<'_, Db>| {
        if event.data().account == "bad" && tries.fetch_add(1, SeqCst) < PAUSES {
            return Err(HandlerError::pause("its tenant's server is down"));
        }
        journal_deposit(event, cx).await
    };

    let _consuming = start(&world, world.consumer("c").project(handler)).await;

    until_amid_traffic(&world, "the event that paused", async || {
        assert_eq!(world.reasons("c").await, []);
        world.journal().await.contains(&"bad 0".into())
    })
    .await;
}
