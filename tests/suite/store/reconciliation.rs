use std::time::Duration;

use chrono::{DateTime, TimeDelta, Utc};
use esp_core::transport::Range;
use esp_core::{ErrorKind, Foreign, ForeignEvent, ForeignId, ForeignRecord, Json};
use esp_outbox::reconciliation::Difference::{self, *};
use esp_outbox::reconciliation::{LatestStates, Reconciliation, State, reconcile};
use esp_outbox::{HandlerError, Projection};
use futures_util::{Stream, StreamExt, TryStreamExt, stream};
use rust_decimal::Decimal;
use sqlx::AssertSqlSafe;

use super::world::*;
use crate::contracts::*;
use crate::log::record_of;
use crate::records::bare;
use crate::wait::until;

tests![
    a_table_and_its_projection_give_the_four_findings,
    a_legacy_topic_is_compared_with_its_owned_successor,
    latest_states_keep_the_newest_and_refuse_what_they_cannot_hold,
    a_large_table_is_compared_with_latest_states_page_by_page,
];

const GRACE: Duration = Duration::from_hours(1);
const LEGACY: LatestStates = LatestStates::named("legacy");
const OWNED: LatestStates = LatestStates::named("owned");

async fn run(world: &World, sql: impl Into<String>) {
    let statements = sqlx::raw_sql(AssertSqlSafe(sql.into()));
    statements.execute(&world.pool).await.unwrap();
}

async fn create_balances(world: &World, table: &str) {
    let columns = "account text PRIMARY KEY, cents bigint, version bigint, changed_at timestamptz";
    run(world, format!("CREATE TABLE {table} ({columns})")).await;
}

fn balances<'a>(
    world: &'a World,
    table: &str,
) -> impl Stream<Item = sqlx::Result<State>> + use<'a> {
    let bytes = match <Db as sqlx::Database>::NAME {
        "SQLite" => "BINARY",
        _ => r#""C""#,
    };
    let sql = format!("SELECT * FROM {table} ORDER BY account COLLATE {bytes}");
    let rows = sqlx::query_as::<_, (String, i64, i64, Option<DateTime<Utc>>)>(AssertSqlSafe(sql));
    (rows.fetch(&world.pool)).map_ok(|(account, cents, version, time)| {
        let state = State::new(account, cents).changed_at(time);
        state.sequence(version.cast_unsigned())
    })
}

async fn add(
    conn: &mut Connection,
    table: &str,
    deposit: &Deposited,
    time: DateTime<Utc>,
) -> sqlx::Result<()> {
    let sql = format!(
        "INSERT INTO {table} VALUES ($1, $2, 1, $3) ON CONFLICT (account) DO UPDATE
         SET cents = {table}.cents + $2, version = {table}.version + 1, changed_at = $3"
    );
    let upsert = sqlx::query(AssertSqlSafe(sql)).bind(&deposit.account);
    let upsert = upsert.bind(deposit.cents).bind(time);
    upsert.execute(conn).await.map(drop)
}

async fn expect(reconciliation: &mut Reconciliation<'_>, findings: &[(&str, Difference)]) {
    for expected in findings {
        let finding = reconciliation.next().await.unwrap().unwrap();
        assert_eq!((&*finding.subject, finding.difference), *expected);
    }
    assert_eq!(reconciliation.next().await.unwrap(), None);
}

async fn a_table_and_its_projection_give_the_four_findings(world: World) {
    create_balances(&world, "ledger").await;
    create_balances(&world, "copied").await;
    let deposit = async |account, time| {
        let (mut tx, event) = (world.pool.begin().await.unwrap(), deposited(account, 100));
        add(&mut tx, "ledger", &event, time).await.unwrap();
        let draft = world.accounts.event(event).occurred_at(time);
        world.outbox.enqueue(&mut tx, draft).await.unwrap();
        tx.commit().await.unwrap();
    };
    let copy = async |event: &Envelope<Deposited>, mut cx: Projection<'_, Db>| {
        let time = event.metadata().occurred_at();
        Ok::<_, HandlerError>(add(cx.db(), "copied", event.data(), time).await?)
    };
    let consumer = world.consumer("c").project(copy).build().unwrap();
    let handled = async |n| until("the events", async || consumer.counts().handled == n).await;
    let compare = || {
        reconcile(
            balances(&world, "ledger"),
            balances(&world, "copied"),
            GRACE,
        )
    };
    let (relay, _consuming) = (world.relay(), world.consume(&consumer));
    for account in ["agreed", "Closed", "lagging", "lost"] {
        deposit(account, Utc::now() - TimeDelta::days(1)).await;
    }
    deposit("édited", Utc::now()).await;
    handled(5).await;
    expect(&mut compare(), &[]).await;

    relay.stop().await;
    deposit("lagging", Utc::now()).await;
    run(&world, "DELETE FROM ledger WHERE account = 'Closed'").await;
    run(&world, "DELETE FROM copied WHERE account = 'lost'").await;
    run(
        &world,
        "UPDATE copied SET cents = 1 WHERE account = 'édited'",
    )
    .await;
    let [extra, missing, different] = [("Closed", Extra), ("lost", Missing), ("édited", Different)];
    expect(
        &mut compare(),
        &[extra, ("lagging", InFlight), missing, different],
    )
    .await;

    let _relay = world.relay();
    handled(6).await;
    expect(&mut compare(), &[extra, missing, different]).await;
}

#[derive(serde::Deserialize)]
struct BalanceUpdated {
    account: String,
    /// None for an account that was closed.
    balance: Option<Decimal>,
}

impl ForeignEvent for BalanceUpdated {
    type Format = Json;
    const TOPIC: &'static str = "legacy";

    fn identify(&self, record: &ForeignRecord<'_>) -> Option<ForeignId> {
        Some(ForeignId::new(record.position().offset(), &self.account))
    }
}

async fn keep_legacy(
    event: &Foreign<BalanceUpdated>,
    mut cx: Projection<'_, Db>,
) -> Result<(), HandlerError> {
    let state = match event.data().balance {
        Some(balance) => State::new(event.subject(), balance),
        None => State::removed(event.subject()),
    };
    Ok(LEGACY.record(cx.db(), state).await?)
}

async fn keep_owned(
    event: &Envelope<Deposited>,
    mut cx: Projection<'_, Db>,
) -> Result<(), HandlerError> {
    let state = State::new(&event.data().account, Decimal::new(event.data().cents, 2));
    Ok(OWNED.record(cx.db(), state.as_of(event.metadata())).await?)
}

async fn a_legacy_topic_is_compared_with_its_owned_successor(world: World) {
    let topic = world.create_topic("legacy").await;
    let legacy = [
        r#"{"account": "same", "balance": "9"}"#,
        r#"{"account": "same", "balance": "1.5"}"#,
        r#"{"account": "rounded", "balance": "0.105"}"#,
        r#"{"account": "forgotten", "balance": "3"}"#,
        r#"{"account": "closed", "balance": "4"}"#,
        r#"{"account": "closed"}"#,
        r#"{"account": "gone"}"#,
    ];
    world.send(legacy.map(|value| bare(&topic, value))).await;
    let publish = async |account, cents, sequence| {
        let draft = world.accounts.event(deposited(account, cents));
        world
            .send([record_of(draft.sequence(sequence)).await])
            .await;
    };
    publish("same", 150, 2).await;
    publish("same", 900, 1).await;
    publish("rounded", 10, 1).await;
    publish("closed", 400, 1).await;

    let (past, kafka) = (
        world.consumer("past").project(keep_legacy),
        world.stack.kafka(),
    );
    let past = past.build().unwrap();
    let replay = past.replay(&kafka, Range::all());
    replay.analyse("migration").await.unwrap();
    let live = world.consumer("live").project(keep_owned).build().unwrap();
    let _running = world.consume(&live);
    until("the events", async || live.counts().handled == 4).await;

    // With no grace, only what happens after this call is in flight.
    let mut findings = reconcile(
        LEGACY.read(&world.pool),
        OWNED.read(&world.pool),
        Duration::ZERO,
    );
    publish("new", 1, 1).await;
    until("the new event", async || live.counts().handled == 5).await;

    let expected = [
        ("closed", Extra),
        ("forgotten", Missing),
        ("new", InFlight),
        ("rounded", Different),
    ];
    expect(&mut findings, &expected).await;
    assert_eq!(findings.summary().await.unwrap().agreed, 2);
}

async fn latest_states_keep_the_newest_and_refuse_what_they_cannot_hold(world: World) {
    let mut conn = world.pool.acquire().await.unwrap();
    let odd = "'; DROP TABLE esp_states; --";
    for state in [
        State::removed("closed").sequence(2),
        State::new("closed", "late").sequence(1),
        State::removed("reopened").sequence(2),
        State::new("reopened", "first").sequence(3),
        State::new("reopened", "second").sequence(3),
        State::new(odd, "odd"),
    ] {
        OWNED.record(&mut *conn, state).await.unwrap();
    }
    for (states, state, cause) in [
        (OWNED, State::new("", 1), "`subject` is empty"),
        (OWNED, State::new("a\0", 1), "`subject` contains a control"),
        (OWNED, State::new("a", 1).sequence(u64::MAX), "`sequence`"),
        (
            LatestStates::named(""),
            State::new("a", 1),
            "`name` is empty",
        ),
    ] {
        let error = states.record(&mut *conn, state).await.unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Invalid);
        assert!(error.to_string().contains(cause), "{error}");
    }
    drop(conn);
    let authority = || {
        let states = [State::new(odd, "odd"), State::new("reopened", "second")];
        stream::iter(states).map(Ok::<_, sqlx::Error>)
    };
    expect(
        &mut reconcile(authority(), OWNED.read(&world.pool), GRACE),
        &[],
    )
    .await;

    let mut absent = reconcile(authority(), balances(&world, "absent"), GRACE);
    assert_eq!(absent.next().await.unwrap_err().kind(), ErrorKind::Database);
    drop(absent);
    world.pool.close().await;
    let mut closed = reconcile(authority(), OWNED.read(&world.pool), GRACE);
    assert_eq!(
        closed.next().await.unwrap_err().kind(),
        ErrorKind::Unavailable
    );
}

/// `ESP_RECONCILE_SUBJECTS` sets the size, for measuring memory.
async fn a_large_table_is_compared_with_latest_states_page_by_page(world: World) {
    let subjects = std::env::var("ESP_RECONCILE_SUBJECTS").map_or(2500, |n| n.parse().unwrap());
    create_balances(&world, "ledger").await;
    // The rows of `OWNED` lie between those of other names, and take their digest from one.
    let mut conn = world.pool.acquire().await.unwrap();
    for states in [LEGACY, LatestStates::named("successor")] {
        states.record(&mut *conn, State::new("a", 7)).await.unwrap();
    }
    drop(conn);
    let fill = format!(
        "WITH RECURSIVE numbers (n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM numbers WHERE n < {subjects})
         INSERT INTO ledger (account, cents, version) SELECT 'account-' || n, 7, 1 FROM numbers;
         INSERT INTO esp_states (name, subject, digest)
         SELECT 'owned', account, digest FROM ledger, esp_states WHERE name = 'legacy';
         DELETE FROM esp_states WHERE subject LIKE '%01';
         DELETE FROM ledger WHERE account LIKE '%02';
         UPDATE ledger SET cents = 8 WHERE account LIKE '%03'"
    );
    run(&world, fill).await;

    let started = std::time::Instant::now();
    let findings = reconcile(balances(&world, "ledger"), OWNED.read(&world.pool), GRACE);
    let summary = findings.summary().await.unwrap();
    println!("{summary:?} in {:?}", started.elapsed());

    let planted: u64 = (subjects - 3) / 100;
    assert_eq!(
        [summary.missing, summary.extra, summary.different],
        [planted; 3]
    );
    assert_eq!(summary.agreed, subjects - 3 * planted);

    OWNED.clear(&world.pool).await.unwrap();
    assert_eq!(world.count("SELECT count(*) FROM esp_states").await, 2);
    run(&world, "DROP TABLE ledger").await;
}
