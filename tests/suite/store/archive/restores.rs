//! The database goes back in time in the middle of a long read or erasure, and uses its ids again.

use std::fmt::Debug;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};

use chrono::Utc;
use esp_core::transport::{Bounds, History};
use esp_core::{Error, ErrorKind, EventRef};
use esp_outbox::Outbox;
use esp_outbox::archive::Need;
use futures_util::TryStreamExt;
use sqlx::pool::PoolOptions;

use super::*;

tests![
    an_export_never_holds_the_events_that_took_its_ids,
    a_history_never_ends_early_in_silence,
    a_verification_never_reports_a_mixture_of_two_archives,
    a_context_never_holds_the_event_that_took_its_id,
    a_story_never_has_the_links_of_the_event_that_took_its_id,
    an_erasure_by_age_never_passes_for_done_when_its_first_batches_were_lost,
];

const TABLES: [&str; 3] = ["esp_archive", "esp_archive_bodies", "esp_archive_links"];

/// Copies the archive, and gives the statements that put the copy in its place.
async fn back_up(world: &World, name: &str) -> String {
    let copy = |table| format!("CREATE TABLE {name}_{table} AS SELECT * FROM {table};");
    tamper(world, &TABLES.map(copy).concat()).await;
    let put =
        |table| format!("DELETE FROM {table}; INSERT INTO {table} SELECT * FROM {name}_{table};");
    TABLES.map(put).concat()
}

/// Two archives that have other events under the same ids, as the statements that restore them.
struct Fork {
    lost: String,
    surviving: String,
    first_lost: EventRef,
}

async fn fork(world: &World) -> Fork {
    let sealed = async |account: &str, cents| {
        let draft = world.accounts.event(deposited(account, cents));
        record_of(draft.evidence(EventRef::new("urn:bank", account))).await
    };
    let score = record_of(world.accounts.event(scored("b", 0.5))).await;
    let archive = keep(world, [&sealed("b", 70).await, &score]).await;
    archive.seal().await.unwrap();
    let surviving = back_up(world, "surviving").await;

    let empty = TABLES.map(|table| format!("DELETE FROM {table};")).concat();
    let reuse_ids = match <Db as sqlx::Database>::NAME {
        "SQLite" => "DELETE FROM sqlite_sequence WHERE name = 'esp_archive'",
        _ => "ALTER TABLE esp_archive ALTER id RESTART",
    };
    tamper(world, &(empty + reuse_ids)).await;
    let records = [
        sealed("a", 1).await,
        sealed("a", 2).await,
        sealed("a", 3).await,
    ];
    keep(world, &records).await.seal().await.unwrap();
    Fork {
        lost: back_up(world, "lost").await,
        surviving,
        first_lost: identity(&records[0]),
    }
}

/// Runs `work` once for each moment between two of its uses of the database, and at that moment goes
/// from `lost` to `surviving`. It must fail as unavailable, or give what one of the two alone gives.
async fn at_each_moment<T: Debug + PartialEq>(
    world: &World,
    (lost, surviving): (&str, &str),
    work: impl AsyncFn(Archive<Db>) -> Result<T, Error>,
) {
    let mut whole = Vec::new();
    for state in [lost, surviving] {
        tamper(world, state).await;
        let ended = work(Archive::new(&world.outbox)).await;
        whole.push(ended.map_err(|error| error.kind()));
    }
    assert!(whole[0].is_ok(), "{whole:?}");

    let mut noticed = false;
    for moment in 0.. {
        tamper(world, lost).await;
        let (uses, is_armed) = (
            Arc::new(AtomicUsize::new(0)),
            Arc::new(AtomicBool::new(false)),
        );
        let shared = (uses.clone(), is_armed.clone(), surviving.to_owned());
        // With one connection, each use but the first takes it from the pool, and so passes here.
        let pool = PoolOptions::<Db>::new().max_connections(1);
        let pool = pool.before_acquire(move |conn, _| {
            let (uses, is_armed, surviving) = shared.clone();
            Box::pin(async move {
                if is_armed.load(SeqCst) && uses.fetch_add(1, SeqCst) == moment {
                    let restore = sqlx::raw_sql(AssertSqlSafe(surviving));
                    restore.execute(conn).await.unwrap();
                }
                Ok(true)
            })
        });
        let pool = pool.connect_with((*world.pool.connect_options()).clone());
        let pool = pool.await.unwrap();
        let archive = Archive::new(&Outbox::open(pool.clone()).await.unwrap());
        is_armed.store(true, SeqCst);
        let ended = work(archive).await.map_err(|error| error.kind());
        pool.close().await;

        let gave_up = ended == Err(ErrorKind::Unavailable);
        assert!(
            gave_up || whole.contains(&ended),
            "at {moment}: {ended:?}, not {whole:?}"
        );
        noticed |= gave_up;
        if uses.load(SeqCst) <= moment {
            break;
        }
    }
    assert!(noticed, "no moment fell inside the work");
}

impl Fork {
    fn states(&self) -> (&str, &str) {
        (&self.lost, &self.surviving)
    }
}

async fn an_export_never_holds_the_events_that_took_its_ids(world: World) {
    at_each_moment(&world, fork(&world).await.states(), async |archive| {
        archive.export(MOVEMENTS, Vec::new(), &operator()).await
    })
    .await;
}

async fn a_history_never_ends_early_in_silence(world: World) {
    let topics = [world.name("movements")];
    at_each_moment(&world, fork(&world).await.states(), async |archive| {
        let history = archive.history(&world.deployment);
        let records = history.read(&topics, &Bounds::All).await?.records;
        let cents = records.map_ok(|(_, record)| read_deposit(&record).cents);
        cents.try_collect::<Vec<_>>().await
    })
    .await;
}

async fn a_verification_never_reports_a_mixture_of_two_archives(world: World) {
    at_each_moment(&world, fork(&world).await.states(), async |archive| {
        let report = archive.verify(&[]).await?;
        Ok((report.entries, report.head, report.findings))
    })
    .await;
}

async fn a_context_never_holds_the_event_that_took_its_id(world: World) {
    at_each_moment(&world, fork(&world).await.states(), async |archive| {
        let intent = archive.intent("credit", &world.deployment);
        let intent = intent.needs::<Deposited>(Need::required().newest(3));
        let context = intent.build()?.assemble("a", Utc::now()).await?;
        let cents = context.events::<Deposited>().map(|it| it.data().cents);
        Ok(Vec::from_iter(cents))
    })
    .await;
}

async fn a_story_never_has_the_links_of_the_event_that_took_its_id(world: World) {
    let fork = fork(&world).await;
    at_each_moment(&world, fork.states(), async |archive| {
        let story = archive.trace(fork.first_lost.id()).run().await?;
        let links = story.steps.into_iter().flat_map(|step| step.links);
        Ok(Vec::from_iter(links.map(|link| link.id)))
    })
    .await;
}

async fn an_erasure_by_age_never_passes_for_done_when_its_first_batches_were_lost(world: World) {
    let records = world.sealed((0..501).map(|n| deposited("a", n))).await;
    deliver(&archivist(&world, "archive"), records).await;
    let unerased = back_up(&world, "unerased").await;
    at_each_moment(&world, (&unerased, &unerased), async |archive| {
        (archive.erase_before(MOVEMENTS, Utc::now(), &operator())).await?;
        Ok(world.count("SELECT count(*) FROM esp_archive_bodies").await)
    })
    .await;
}
