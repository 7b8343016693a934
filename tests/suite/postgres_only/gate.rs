//! The gate's transaction, and the plans of its statements.

use std::time::Duration;

use esp_outbox::gate::{Outcome, OutsidePermit, Permit};

use super::statistics::{on_one_connection, rows_read, run};
use crate::log::deliver;
use crate::postgres::store::gate::bank::*;
use crate::postgres::store::gate::batches::rulings;

tests![
    the_marks_the_ledger_the_actions_and_the_outcomes_commit_together,
    an_action_is_planned_as_the_application_has_configured,
    an_action_whose_statement_outlasts_the_deadline_becomes_a_dead_letter,
    no_statement_scans_tables_that_were_never_analysed,
    no_statement_scans_tables_that_were_analysed_when_empty,
    no_statement_scans_tables_that_were_analysed_when_large,
];

async fn the_marks_the_ledger_the_actions_and_the_outcomes_commit_together(world: World) {
    let act = async |mut permit: Permit<'_, Credit, Db>| {
        let note = sqlx::query("INSERT INTO journal (entry) VALUES (txid_current())");
        Ok(note.execute(permit.db()).await.map(drop)?)
    };
    let bank = Bank::with(world, |gate| {
        gate.share_transactions().in_database(act).unwrap()
    })
    .await;
    let consumer = bank.world.consumer("c").max_transactions(1);
    let consumer = consumer.execute(bank.gate.clone()).build().unwrap();

    deliver(
        &consumer,
        rulings(&bank, &[("a", 1), ("b", 2), ("c", 3)]).await,
    )
    .await;

    let writers = "SELECT count(*), count(DISTINCT writer) FROM (SELECT xmin::text FROM esp_inbox
        UNION ALL SELECT xmin::text FROM esp_executions UNION ALL SELECT xmin::text FROM esp_outbox
        UNION ALL SELECT entry FROM journal) written (writer)";
    let written: (i64, i64) = sqlx::query_as(writers)
        .fetch_one(&bank.world.pool)
        .await
        .unwrap();
    assert_eq!(written, (12, 1));
}

async fn an_action_is_planned_as_the_application_has_configured(world: World) {
    let act = async |mut permit: Permit<'_, Credit, Db>| {
        let note = "INSERT INTO journal (entry) VALUES (current_setting('enable_seqscan'))";
        Ok(sqlx::query(note).execute(permit.db()).await.map(drop)?)
    };
    let bank = Bank::with(world, |gate| gate.in_database(act).unwrap()).await;

    assert_eq!(bank.submit(&bank.admitted("case", 50).await).await, None);

    assert_eq!(bank.world.journal().await, ["on"]);
}

async fn an_action_whose_statement_outlasts_the_deadline_becomes_a_dead_letter(world: World) {
    let hang = async |mut permit: Permit<'_, Credit, Db>| {
        let sleep = sqlx::query("SELECT pg_sleep(3600)");
        Ok(sleep.execute(permit.db()).await.map(drop)?)
    };
    let deadline = Duration::from_millis(100);
    let bank = Bank::with(world, |gate| {
        gate.deadline(deadline).in_database(hang).unwrap()
    })
    .await;
    let consumer = bank.world.consumer("c").retries(2, SOON);

    deliver(
        &consumer.execute(bank.gate.clone()).build().unwrap(),
        [bank.admitted("case", 1).await],
    )
    .await;

    assert_eq!(bank.world.reasons("c").await, [Reason::Exhausted]);
    assert!(bank.gate.executions("case").await.unwrap().is_empty());
}

const TABLES: [&str; 3] = ["esp_executions", "esp_used_up", "esp_inbox"];
const ROWS: i64 = 5000;

/// Runs two gates and a projection until their plans are cached, fills the tables behind those
/// plans, and runs them again. `analyse` says whether statistics are gathered before or after the fill.
async fn reads_few_rows(mut world: World, analyse: [bool; 2]) {
    world.outbox = on_one_connection(&world).await;
    let bank = Bank::open(world).await;
    let world = &bank.world;
    let call = async |_: OutsidePermit<'_, Credit>| Ok(Outcome::committed("paid"));
    let outside = gate_of(world, &bank.executor).outside(call).unwrap();
    let caller = world.consumer("caller").execute(outside).build().unwrap();
    let projector = world.consumer("projector").max_events_per_transaction(1);
    let projector = projector.project(journal_deposit).build().unwrap();
    let work = async |round: &str| {
        let cases: Vec<_> = (0..24).map(|n| format!("{round}{n}")).collect();
        let credits: Vec<_> = cases.iter().map(|case| (&**case, 1)).collect();
        deliver(&bank.consumer, rulings(&bank, &credits[..12]).await).await;
        deliver(&caller, rulings(&bank, &credits[12..]).await).await;
        deliver(
            &projector,
            world.sealed((0..12).map(|n| deposited(round, n))).await,
        )
        .await;
    };
    let gather = async |is_wanted| {
        for table in TABLES {
            run(
                world,
                &format!("ALTER TABLE {table} SET (autovacuum_enabled = off)"),
            )
            .await;
            if is_wanted {
                run(world, &format!("VACUUM ANALYZE {table}")).await;
            }
        }
    };

    gather(analyse[0]).await;
    work("first").await;
    let many = format!("generate_series(1, {ROWS}) n");
    run(world, &format!(
        "INSERT INTO esp_executions (executor, action, business_key, subject, proposal_source, proposal_id,
            ruling_source, ruling_id, classification, correlation_id, topic, headers, state, detail, deadline)
         SELECT executor, action, n, n, proposal_source, n, ruling_source, n, classification, n, topic, '', state, '', now()
         FROM (SELECT * FROM esp_executions LIMIT 1) model, {many};
         INSERT INTO esp_used_up SELECT executor, action, source, n FROM (SELECT * FROM esp_used_up LIMIT 1) model, {many};
         INSERT INTO esp_inbox (consumer, source, event_id) SELECT consumer, source, n
         FROM (SELECT DISTINCT consumer, source FROM esp_inbox) model, {many}"
    )).await;
    if analyse[1] {
        gather(true).await;
    }
    let read = async || {
        let mut counts = Vec::new();
        for table in TABLES {
            counts.push(rows_read(world.outbox.pool(), table).await);
        }
        counts
    };
    let before = read().await;
    work("second").await;

    // The gauges, which are read once in a while, may scan a table whose statistics are that old.
    for ((table, before), after) in TABLES.iter().zip(before).zip(read().await) {
        assert!(
            after - before < 5 * ROWS,
            "{table}: {} rows",
            after - before
        );
    }
    assert_eq!(bank.paid().await.len(), 24);
}

async fn no_statement_scans_tables_that_were_never_analysed(world: World) {
    reads_few_rows(world, [false, false]).await;
}

async fn no_statement_scans_tables_that_were_analysed_when_empty(world: World) {
    reads_few_rows(world, [true, false]).await;
}

async fn no_statement_scans_tables_that_were_analysed_when_large(world: World) {
    reads_few_rows(world, [false, true]).await;
}
