//! How late timers fire, with a great many more pending.
//!
//! Lateness ends at the commit that enqueues the event.

use std::time::Duration;

use anyhow::{Result, ensure};
use sqlx::Postgres;
use sqlx::types::chrono::Utc;
use tokio_util::sync::CancellationToken;

use crate::Bench;
use crate::figure::{Figure, Goal};
use crate::orders::{Orders, SUBJECTS};
use crate::rounds::reach;
use crate::store::{Engine, Store};
use crate::topics::Topics;

const DUE: u32 = 2000;
const SPACING: Duration = Duration::from_millis(5);

/// Copies the one timer, for tomorrow.
const FILL: &str = "INSERT INTO esp_timers (key, kind, purpose, token, records, due_at, next_at)
    SELECT 'pending ' || n, kind, purpose, n, records, due_at, next_at FROM esp_timers, generate_series(2, $count) n";
/// Notes how late each timer is, as the transaction that fires it commits.
const WATCH: &str = "CREATE TABLE lateness (micros bigint);
    CREATE FUNCTION note() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
        INSERT INTO lateness VALUES (extract(epoch FROM clock_timestamp() - OLD.due_at) * 1e6); RETURN NULL; END $$;
    CREATE CONSTRAINT TRIGGER note AFTER DELETE ON esp_timers INITIALLY DEFERRED FOR EACH ROW EXECUTE FUNCTION note()";

pub(crate) async fn measure(bench: &Bench) -> Result<Vec<Figure>> {
    let topics = Topics::create(&bench.stack, 6).await?;
    let (orders, store): (_, Store) = (
        Orders::new(&topics, SUBJECTS).await?,
        Store::create().await?,
    );
    let schedule = async |numbers: std::ops::Range<u32>, first: Duration| {
        let (mut tx, start) = (store.pool().begin().await?, Utc::now() + first);
        for number in numbers {
            let (key, draft) = (number.to_string(), orders.draft(orders.sample(number)));
            store
                .outbox
                .schedule(&mut tx, &key, start + SPACING * number, draft)
                .await?;
        }
        anyhow::Ok(tx.commit().await?)
    };
    schedule(DUE..DUE + 1, Duration::from_secs(24 * 3600)).await?;
    store
        .run(&FILL.replace("$count", &bench.events(1_000_000).to_string()))
        .await?;
    store.run(WATCH).await?;
    store.settle().await?;

    let (stop, mut relays) = (CancellationToken::new(), tokio::task::JoinSet::new());
    for _ in 0..3 {
        let relay = store.outbox.relay(bench.stack.kafka().publisher()?);
        relays.spawn(
            relay
                .timers(&orders.producer)
                .run(stop.clone().cancelled_owned()),
        );
    }
    schedule(0..DUE, Duration::from_secs(5)).await?;
    let number = async |sql| anyhow::Ok(Postgres::number(store.pool(), sql).await?);
    let fired = async || {
        Ok(u64::try_from(
            number("SELECT count(*) FROM lateness").await?,
        )?)
    };
    reach(DUE, Duration::from_millis(500), fired).await?;
    stop.cancel();
    relays.join_all().await;
    ensure!(
        number("SELECT min(micros) FROM lateness").await? >= 0,
        "a timer fired early"
    );
    store
        .check_count("SELECT count(*) FROM lateness", DUE)
        .await?;
    let latest = number("SELECT max(micros) FROM lateness").await? as f64 / 1000.0;
    store.remove().await?;
    topics.remove().await?;
    let figure = Figure::new("timer-lateness", &[latest], "the limit", &[1000.0]);
    Ok(vec![figure.unit("ms").goal(Goal::AtMost(1.0))])
}
