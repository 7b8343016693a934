//! Several relays on one outbox, and backlogs that must not hold up other subjects.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use async_trait::async_trait;
use esp_core::transport::{Position, Publish, Record};
use esp_core::{Error, ErrorKind};
use esp_outbox::Page;
use tokio::sync::Notify;

use super::super::backend::MULTIPLY;
use super::world::*;
use crate::contracts::*;
use crate::log::{Fate, Tampering};
use crate::wait::{until, within};

tests![
    a_lease_whose_epoch_was_given_out_again_is_not_renewed,
    relays_share_the_shards_as_they_come_and_go_and_send_nothing_twice,
    a_dead_relays_shards_are_taken_over,
    a_relay_that_cannot_reach_the_broker_hands_its_shards_over,
    a_long_parked_queue_goes_back_whole_and_in_order,
    a_relay_that_wakes_after_a_takeover_only_repeats_a_record,
    a_huge_backlog_of_one_subject_or_one_topic_holds_up_no_other,
    half_a_million_rows_behind_a_parked_one_hold_up_no_other_subject,
];

fn brief(
    world: &World,
    publisher: impl Publish,
) -> impl FnOnce(
    tokio_util::sync::WaitForCancellationFutureOwned,
) -> futures_util::future::BoxFuture<'static, ()> {
    let relay = world.outbox.relay(publisher).lease(Duration::from_secs(1));
    |stop| Box::pin(relay.run(stop))
}

async fn shared_as(world: &World, expected: &[i64]) {
    let shares =
        "SELECT count(*) FROM esp_shards WHERE relay IS NOT NULL GROUP BY relay ORDER BY 1";
    let shares = async || {
        sqlx::query_scalar::<_, i64>(shares)
            .fetch_all(&world.pool)
            .await
            .unwrap()
    };
    until("the shares", async || shares().await == expected).await;
}

async fn relays_share_the_shards_as_they_come_and_go_and_send_nothing_twice(world: World) {
    let round = async |cents| {
        world
            .commit((0..200).map(|n| deposited(&format!("s{n:03}"), cents)))
            .await;
        world.drained().await;
    };
    let first = world.relay();
    shared_as(&world, &[64]).await;
    let _others = [world.relay(), world.relay()];
    shared_as(&world, &[21, 21, 22]).await;
    round(0).await;
    first.stop().await;
    round(1).await;
    shared_as(&world, &[32, 32]).await;

    let expected: Vec<_> = (0..400)
        .map(|n| format!("s{:03} {}", n / 2, n % 2))
        .collect();
    assert_eq!(world.published().await, expected);
}

async fn a_dead_relays_shards_are_taken_over(world: World) {
    let publisher = || world.stack.kafka().publisher().unwrap();
    let (doomed, _survivor) = (
        Running::spawn(brief(&world, publisher())),
        Running::spawn(brief(&world, publisher())),
    );
    shared_as(&world, &[32, 32]).await;

    doomed.kill().await;
    world
        .commit((0..200).map(|n| deposited(&format!("s{n}"), n)))
        .await;

    world.drained().await;
    shared_as(&world, &[64]).await;
    assert_eq!(world.count("SELECT count(*) FROM esp_relays").await, 1);
}

/// Signals its first send, and lets it go on only when told to.
struct Stalling(esp_kafka::Publisher, Arc<(Notify, Notify)>);

#[async_trait]
impl Publish for Stalling {
    async fn publish(&self, record: &Record) -> Result<Position, Error> {
        self.1.0.notify_one();
        self.1.1.notified().await;
        self.1.1.notify_one();
        self.0.publish(record).await
    }
}

async fn a_relay_that_wakes_after_a_takeover_only_repeats_a_record(world: World) {
    world.commit((1..=3).map(|n| deposited("a", n))).await;
    let signals = Arc::new((Notify::new(), Notify::new()));
    let stop = tokio_util::sync::CancellationToken::new();
    let mut frozen = brief(
        &world,
        Stalling(world.stack.kafka().publisher().unwrap(), signals.clone()),
    )(stop.clone().cancelled_owned());
    // A future that nobody polls is as frozen as a stopped process: it renews nothing.
    tokio::select! {
        () = &mut frozen => unreachable!(),
        () = within("the first send", signals.0.notified()) => {}
    }

    let _successor = world.relay();
    world.commit([deposited("a", 4)]).await;
    world.drained().await;
    signals.1.notify_one();
    stop.cancel();
    within("the frozen relay", frozen).await;

    assert_eq!(world.published().await, ["a 1", "a 2", "a 3", "a 4", "a 1"]);
}

/// Never answers for the keys with this prefix, and passes on the rest.
struct Deaf(esp_kafka::Publisher, &'static [u8]);

#[async_trait]
impl Publish for Deaf {
    async fn publish(&self, record: &Record) -> Result<Position, Error> {
        if record.key().is_some_and(|key| key.starts_with(self.1)) {
            std::future::pending::<()>().await;
        }
        self.0.publish(record).await
    }
}

async fn multiply_last(world: &World, copies: i64) {
    sqlx::query(MULTIPLY)
        .bind(copies)
        .execute(&world.pool)
        .await
        .unwrap();
}

async fn a_huge_backlog_of_one_subject_or_one_topic_holds_up_no_other(world: World) {
    for hot in ["hot1", "hot2", "hot3", "hot4"] {
        world.commit([deposited(hot, 0)]).await;
        multiply_last(&world, 10_000).await;
    }
    let mut tx = world.pool.begin().await.unwrap();
    world
        .outbox
        .enqueue(&mut tx, world.accounts.event(scored("stuck", 0.0)))
        .await
        .unwrap();
    tx.commit().await.unwrap();
    multiply_last(&world, 40_000).await;
    // More subjects than one visit takes in, each with several rows.
    world
        .commit((0..4500).map(|n| deposited(&format!("s{:04}", n % 1500), n / 1500)))
        .await;

    let _relay = world.relay_to(Tampering(
        Deaf(world.stack.kafka().publisher().unwrap(), b"hot"),
        |record: &Record| match record.topic().ends_with("signals") {
            true => Fate::Fail(Error::new(ErrorKind::Unavailable, "no such topic")),
            false => Fate::Pass,
        },
    ));

    until("the other subjects", async || {
        world.pending().await == 80_005
    })
    .await;
    let expected: Vec<_> = (0..4500)
        .map(|n| format!("s{:04} {}", n / 3, n % 3))
        .collect();
    assert_eq!(world.published().await, expected);
}

async fn half_a_million_rows_behind_a_parked_one_hold_up_no_other_subject(world: World) {
    world.commit([deposited("a", 1), deposited("a", 2)]).await;
    // Only the rows' number matters here.
    sqlx::query("UPDATE esp_outbox SET headers = substr(headers, 1, 0)")
        .execute(&world.pool)
        .await
        .unwrap();
    multiply_last(&world, 499_999).await;
    world.commit([deposited("b", 1)]).await;
    let (passed, pool) = (Arc::new(AtomicBool::new(false)), world.pool.clone());
    let noted = passed.clone();
    let relay = world.relay_to(Tampering(
        world.stack.kafka().publisher().unwrap(),
        move |record: &Record| {
            if record.key() == Some(b"a") {
                return Fate::Fail(Error::new(ErrorKind::Invalid, "too large"));
            }
            noted.store(true, Relaxed);
            Fate::Pass
        },
    ));

    until("the other subject", async || passed.load(Relaxed)).await;
    let any_left = async || {
        sqlx::query("SELECT 1 FROM esp_outbox WHERE key = $1 LIMIT 1")
            .bind(&b"a"[..])
            .fetch_optional(&pool)
            .await
    };
    assert!(
        any_left().await.unwrap().is_some(),
        "it did not wait for the backlog to be moved aside"
    );
    // The whole move takes as long as the machine makes it, so each step of it is waited for.
    let first = async || {
        world
            .count("SELECT coalesce(min(id), 0) FROM esp_outbox")
            .await
    };
    while let seen @ 1.. = first().await {
        until("the move", async || first().await != seen).await;
    }
    world.commit([deposited("b", 2)]).await;
    world.drained().await;
    relay.stop().await;

    assert_eq!(world.published().await, ["b 1", "b 2"]);
    assert_eq!(
        world.outbox.parked(Page::first(2)).await.unwrap()[0].waiting,
        500_000
    );
}

async fn a_relay_that_cannot_reach_the_broker_hands_its_shards_over(world: World) {
    let publisher = || world.stack.kafka().publisher().unwrap();
    let cut_off = Tampering(publisher(), |_: &Record| {
        Fate::Fail(Error::new(ErrorKind::Unavailable, "bad credentials"))
    });
    let _relays = (
        Running::spawn(brief(&world, cut_off)),
        Running::spawn(brief(&world, publisher())),
    );
    shared_as(&world, &[32, 32]).await;

    world
        .commit((0..200).map(|n| deposited(&format!("s{n}"), n)))
        .await;

    world.drained().await;
    assert_eq!(world.published().await.len(), 200);
}

async fn a_long_parked_queue_goes_back_whole_and_in_order(world: World) {
    world.commit([deposited("a", 1)]).await;
    multiply_last(&world, 25_000).await;
    let ids = async || {
        sqlx::query_scalar::<_, i64>("SELECT id FROM esp_outbox ORDER BY id")
            .fetch_all(&world.pool)
            .await
            .unwrap()
    };
    let before = ids().await;
    let refusing = Tampering(world.stack.kafka().publisher().unwrap(), |_: &Record| {
        Fate::Fail(Error::new(ErrorKind::Invalid, "too large"))
    });
    let relay = world.relay_to(refusing);
    world.drained().await;
    relay.stop().await;

    world
        .outbox
        .discard_parked(before[0], &operator())
        .await
        .unwrap();

    assert_eq!(ids().await, before[1..]);
    assert_eq!(world.count("SELECT count(*) FROM esp_parked").await, 0);
}

/// Otherwise two relays count one shard towards their shares, and nobody takes another.
async fn a_lease_whose_epoch_was_given_out_again_is_not_renewed(world: World) {
    let relay = world.outbox.relay(world.stack.kafka().publisher().unwrap());
    let relay = relay.lease(Duration::from_secs(2));
    let _relaying = Running::spawn(|stop| relay.run(stop));
    let held = "SELECT count(*) FROM esp_shards WHERE relay <> 'another'";
    until("all shards", async || world.count(held).await == 64).await;

    let give_away = sqlx::query("UPDATE esp_shards SET relay = 'another' WHERE shard = 7");
    give_away.execute(&world.pool).await.unwrap();

    until("the takeover", async || world.count(held).await == 64).await;
}
