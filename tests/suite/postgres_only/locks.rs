//! Which writers wait for each other.

use futures_util::future::join_all;
use sqlx::Transaction;
use tokio::sync::Barrier;

use super::statistics::run;
use crate::contracts::*;
use crate::postgres::backend::{empty_database, someone_waits};
use crate::postgres::store::world::*;
use crate::wait::{until, within};

tests![
    an_open_import_holds_up_its_own_subjects_and_no_other,
    writers_of_disjoint_subjects_never_wait_for_each_other,
    a_released_writer_and_a_current_one_wait_for_each_other,
    a_lone_enqueue_locks_no_row_and_is_waited_for_by_every_kind_of_writer,
    a_writer_that_has_the_row_goes_ahead_of_those_that_wait_for_it,
    writers_of_every_kind_take_ids_in_commit_order_and_leave_no_lock_behind,
    large_imports_take_turns_and_leave_room_in_the_lock_table,
    imports_that_enqueue_one_event_at_a_time_take_turns_too,
    a_writer_of_one_subject_needs_no_turn_however_often_it_enqueues,
    a_writer_above_read_committed_waits_for_its_subject_and_has_no_conflict,
    a_role_that_could_enqueue_before_the_upgrade_can_lock_subjects,
    a_migration_that_waits_for_a_dump_lets_the_relays_past,
];

async fn open_with(
    world: &World,
    subjects: impl Iterator<Item = String>,
) -> Transaction<'static, Db> {
    let mut tx = world.pool.begin().await.unwrap();
    let drafts: Vec<_> = subjects
        .map(|it| world.accounts.event(deposited(&it, 1)))
        .collect();
    world.outbox.enqueue_all(&mut tx, drafts).await.unwrap();
    tx
}

async fn an_open_import_holds_up_its_own_subjects_and_no_other(world: World) {
    let import = open_with(&world, (0..10_000).map(|n| format!("imported{n}"))).await;

    for n in 0..50 {
        within(
            "another subject",
            world.commit([deposited(&format!("s{n}"), 1)]),
        )
        .await;
    }
    let finish = async {
        someone_waits(&world).await;
        assert_eq!(world.pending().await, 50);
        import.commit().await.unwrap();
    };
    tokio::join!(world.commit([deposited("imported9999", 2)]), finish);
}

async fn writers_of_disjoint_subjects_never_wait_for_each_other(world: World) {
    let all_are_open = Barrier::new(8);
    let write = async |writer| {
        let mut tx = world.pool.begin().await.unwrap();
        for n in 0..100 {
            let draft = world.accounts.event(deposited(&format!("{writer}-{n}"), n));
            world.outbox.enqueue(&mut tx, draft).await.unwrap();
        }
        all_are_open.wait().await;
        tx.commit().await.unwrap();
    };

    within("the writers", join_all((0..8).map(write))).await;

    assert_eq!(world.pending().await, 800);
}

async fn a_released_writer_and_a_current_one_wait_for_each_other(world: World) {
    const AS_RELEASED: &str =
        "SELECT pg_advisory_xact_lock('esp_outbox'::regclass::int, (lane & 4095)::int)
        FROM esp_outbox ORDER BY id LIMIT 1";
    world.commit([deposited("a", 0)]).await;
    let released = async || {
        let mut tx = world.pool.begin().await.unwrap();
        sqlx::query(AS_RELEASED).execute(&mut *tx).await.unwrap();
        tx
    };
    let commit_once_awaited = async |tx: Transaction<'static, Db>| {
        someone_waits(&world).await;
        tx.commit().await.unwrap();
    };

    for subjects in [&["a"][..], &["a", "b"]] {
        let current = async || open_with(&world, subjects.iter().map(ToString::to_string)).await;
        let (second, ()) = tokio::join!(current(), commit_once_awaited(released().await));
        let (third, ()) = tokio::join!(released(), commit_once_awaited(second));
        third.commit().await.unwrap();
    }

    assert_eq!(world.pending().await, 4);
}

/// Only a young transaction gets by with no row, and a busy machine may take a few tries to run one.
async fn open_with_no_row(world: &World) -> Transaction<'static, Db> {
    const OWN_ROW: &str =
        "SELECT FROM esp_subject_locks WHERE txid_current()::text IN (xmin::text, xmax::text)";
    let find = async {
        loop {
            let mut tx = open_with(world, ["a".into()].into_iter()).await;
            match sqlx::query(OWN_ROW).fetch_optional(&mut *tx).await.unwrap() {
                Some(_) => tx.rollback().await.unwrap(),
                None => return tx,
            }
        }
    };
    within("an enqueue that locks no row", find).await
}

/// While each kind of writer waits for `open`'s subject, that enqueues it again and commits.
async fn enqueue_again_while_awaited(
    world: &World,
    open: impl AsyncFn() -> Transaction<'static, Db>,
) {
    for subjects in [&["a"][..], &["a", "b"]] {
        let mut first = open().await;
        let finish = async {
            someone_waits(world).await;
            let draft = world.accounts.event(deposited("a", 2));
            world.outbox.enqueue(&mut first, draft).await.unwrap();
            first.commit().await.unwrap();
        };
        let second = open_with(world, subjects.iter().map(ToString::to_string));
        let (second, ()) = tokio::join!(second, finish);
        second.commit().await.unwrap();
    }
}

async fn a_lone_enqueue_locks_no_row_and_is_waited_for_by_every_kind_of_writer(world: World) {
    enqueue_again_while_awaited(&world, async || open_with_no_row(&world).await).await;

    assert_eq!(world.pending().await, 7);
}

async fn a_writer_that_has_the_row_goes_ahead_of_those_that_wait_for_it(world: World) {
    let open = async || open_with(&world, ["a".into(), "c".into()].into_iter()).await;
    // The first waiter prepares its statement, and so may be too old for an advisory lock.
    for _ in 0..3 {
        enqueue_again_while_awaited(&world, &open).await;
    }

    assert_eq!(world.pending().await, 27);
}

async fn writers_of_every_kind_take_ids_in_commit_order_and_leave_no_lock_behind(world: World) {
    // Two writers that held the subject at once would both count the same rows before theirs.
    const NOTE: &str = "INSERT INTO journal (entry) SELECT count(*)::text FROM journal";
    let write = async |kind: usize| {
        for n in 0..60 {
            let subjects = match kind % 3 {
                0 => vec![format!("{kind}-{n}"), "a".into()],
                _ => vec!["a".into()],
            };
            let mut tx = open_with(&world, subjects.into_iter()).await;
            sqlx::query(NOTE).execute(&mut *tx).await.unwrap();
            if kind % 3 == 1 {
                let draft = world.accounts.event(deposited("a", n));
                world.outbox.enqueue(&mut tx, draft).await.unwrap();
            }
            tx.commit().await.unwrap();
        }
    };

    within("the writers", join_all((0..6).map(write))).await;

    assert_eq!(
        world
            .count("SELECT count(DISTINCT entry) FROM journal")
            .await,
        360
    );
    let held = "SELECT count(*) FROM pg_locks JOIN pg_stat_activity USING (pid)
        WHERE locktype = 'advisory' AND application_name = current_setting('application_name')";
    assert_eq!(world.count(held).await, 0);
}

async fn large_imports_take_turns_and_leave_room_in_the_lock_table(world: World) {
    let import = async |name| open_with(&world, (0..5000).map(|n| format!("{name}{n}"))).await;
    let first = import("first").await;

    let finish = async {
        someone_waits(&world).await;
        let locks = "SELECT count(*) FROM pg_locks WHERE classid = 'esp_outbox'::regclass";
        assert!(world.count(locks).await <= 4096);
        first.commit().await.unwrap();
    };
    let (second, ()) = tokio::join!(import("second"), finish);

    second.commit().await.unwrap();
    assert_eq!(world.pending().await, 10_000);
}

async fn a_role_that_could_enqueue_before_the_upgrade_can_lock_subjects(mut world: World) {
    let role;
    (world.pool, role) = empty_database().await;
    for migration in esp_outbox::migrations::<Db>().take(5) {
        run(&world, migration.sql()).await;
    }
    let grant =
        format!("GRANT USAGE ON SCHEMA {role} TO {role}; GRANT INSERT ON esp_outbox TO {role}");
    run(&world, &format!("CREATE ROLE {role}; {grant}")).await;

    esp_outbox::migrate(&world.pool).await.unwrap();

    let mut tx = world.pool.begin().await.unwrap();
    let become_it = sqlx::query("SELECT set_config('role', $1, true)").bind(&role);
    become_it.execute(&mut *tx).await.unwrap();
    let draft = world.accounts.event(deposited("a", 1));
    world.outbox.enqueue(&mut tx, draft).await.unwrap();
    tx.commit().await.unwrap();
    assert_eq!(world.pending().await, 1);
}

async fn imports_that_enqueue_one_event_at_a_time_take_turns_too(world: World) {
    let import = async |name| {
        let mut tx = world.pool.begin().await.unwrap();
        // Those of its first 10 ms do not count.
        for n in 0..800 {
            let draft = world.accounts.event(deposited(&format!("{name}{n}"), n));
            world.outbox.enqueue(&mut tx, draft).await.unwrap();
        }
        tx
    };
    let first = import("first").await;
    let batch = open_with(&world, (0..500).map(|n| format!("batch{n}")));
    within("a smaller batch", batch)
        .await
        .commit()
        .await
        .unwrap();

    let finish = async {
        someone_waits(&world).await;
        first.commit().await.unwrap();
    };
    let (second, ()) = tokio::join!(import("second"), finish);

    second.commit().await.unwrap();
    assert_eq!(world.pending().await, 2100);
}

async fn a_writer_of_one_subject_needs_no_turn_however_often_it_enqueues(world: World) {
    let mut tx = open_with(&world, ["0".into()].into_iter()).await;
    let finish = async {
        someone_waits(&world).await;
        for n in 0..800 {
            let draft = world.accounts.event(deposited("0", n));
            world.outbox.enqueue(&mut tx, draft).await.unwrap();
        }
        tx.commit().await.unwrap();
    };

    let import = open_with(&world, (0..1000).map(|n| n.to_string()));
    let (import, ()) = tokio::join!(import, finish);

    import.commit().await.unwrap();
    assert_eq!(world.pending().await, 1801);
}

async fn a_writer_above_read_committed_waits_for_its_subject_and_has_no_conflict(world: World) {
    let commit_once_awaited = async |tx: Transaction<'static, Db>| {
        someone_waits(&world).await;
        tx.commit().await.unwrap();
    };
    for (begin, subjects) in [
        ("BEGIN ISOLATION LEVEL REPEATABLE READ", &["a"][..]),
        ("BEGIN ISOLATION LEVEL SERIALIZABLE", &["b", "c"]),
    ] {
        let usual = async || open_with(&world, subjects.iter().map(ToString::to_string)).await;
        let strict = async {
            let mut tx = world.pool.begin_with(begin).await.unwrap();
            let drafts = subjects
                .iter()
                .map(|it| world.accounts.event(deposited(it, 2)));
            world.outbox.enqueue_all(&mut tx, drafts).await.unwrap();
            tx
        };
        let first = usual().await;
        let (second, ()) = tokio::join!(strict, commit_once_awaited(first));
        let (third, ()) = tokio::join!(usual(), commit_once_awaited(second));
        third.commit().await.unwrap();
    }

    assert_eq!(world.pending().await, 9);
}

async fn a_migration_that_waits_for_a_dump_lets_the_relays_past(mut world: World) {
    const IS_WAITING: &str =
        "SELECT count(*) FROM pg_locks WHERE relation = 'esp_relays'::regclass AND NOT granted";
    (world.pool, _) = empty_database().await;
    for migration in esp_outbox::migrations::<Db>().take(5) {
        run(&world, migration.sql()).await;
    }
    let mut dump = world.pool.begin().await.unwrap();
    sqlx::query("LOCK esp_relays IN ACCESS SHARE MODE")
        .execute(&mut *dump)
        .await
        .unwrap();

    let meanwhile = async {
        until("the migration to wait", async || {
            world.count(IS_WAITING).await > 0
        })
        .await;
        within("a relay's round", run(&world, "DELETE FROM esp_relays")).await;
        dump.commit().await.unwrap();
    };
    let (migrated, ()) = tokio::join!(esp_outbox::migrate(&world.pool), meanwhile);

    migrated.unwrap();
    esp_outbox::Outbox::open(world.pool.clone()).await.unwrap();
}
