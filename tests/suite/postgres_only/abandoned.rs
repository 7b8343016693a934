//! A statement that we stop waiting for does not stay on the server.

use esp_outbox::Outbox;
use futures_util::future::select_all;
use sqlx::postgres::PgPoolOptions;
use sqlx::{Postgres, Transaction};

use super::statistics::run;
use crate::contracts::*;
use crate::postgres::backend::someone_waits;
use crate::postgres::store::world::*;
use crate::wait::until;

tests![
    a_relay_behind_a_table_lock_leaves_no_session_waiting_and_cancels_no_enqueue,
    calls_that_are_dropped_early_leave_no_session_waiting,
];

async fn waiting(world: &World) -> Vec<i32> {
    const WAITING: &str =
        "SELECT pid FROM pg_locks WHERE relation = 'esp_outbox'::regclass AND NOT granted";
    let pids = sqlx::query_scalar(WAITING).fetch_all(&world.pool);
    pids.await.unwrap()
}

/// No other test's service cancels its statements. As with credentials from a vault, it works
/// under another role than it logs in with.
async fn under_a_login_of_its_own(world: &World) -> Outbox<Postgres> {
    let (role, login) = (&world.place, format!("{}_login", world.place));
    let grants = format!(
        "CREATE ROLE {role}; GRANT USAGE ON SCHEMA {role} TO {role};
        GRANT ALL ON ALL TABLES IN SCHEMA {role} TO {role};
        CREATE ROLE {login} LOGIN PASSWORD '{login}' IN ROLE {role}"
    );
    run(world, &grants).await;
    let options = (*world.pool.connect_options()).clone();
    let options = options.username(&login).password(&login);
    let pool = PgPoolOptions::new().connect_lazy_with(options.options([("role", role)]));
    Outbox::open(pool).await.unwrap()
}

async fn lock_the_outbox(world: &World) -> Transaction<'static, Postgres> {
    let mut maintenance = world.pool.begin().await.unwrap();
    let lock = sqlx::query("LOCK esp_outbox").execute(&mut *maintenance);
    lock.await.unwrap();
    maintenance
}

async fn a_relay_behind_a_table_lock_leaves_no_session_waiting_and_cancels_no_enqueue(
    world: World,
) {
    let waiting = async || waiting(&world).await;
    let outbox = under_a_login_of_its_own(&world).await;
    let maintenance = lock_the_outbox(&world).await;

    let meanwhile = async {
        someone_waits(&world).await;
        let [writer] = waiting().await.try_into().unwrap();
        let publisher = world.stack.kafka().publisher().unwrap();
        let relay = Running::spawn(|stop| outbox.relay(publisher).run(stop));
        until("the relay to wait", async || waiting().await.len() > 1).await;
        let first = waiting().await;
        until("its first statements to leave the queue", async || {
            let mut left = waiting().await;
            left.retain(|pid| first.contains(pid));
            left == [writer]
        })
        .await;
        maintenance.commit().await.unwrap();
        relay
    };
    let ((), _relay) = tokio::join!(world.commit([deposited("a", 1)]), meanwhile);

    world.drained().await;
    assert_eq!(world.published().await, ["a 1"]);
}

async fn calls_that_are_dropped_early_leave_no_session_waiting(world: World) {
    let outbox = under_a_login_of_its_own(&world).await;
    let _maintenance = lock_the_outbox(&world).await;
    let calls = select_all([(); 3].map(|()| Box::pin(outbox.status())));
    tokio::select! {
        (status, ..) = calls => panic!("it did not wait: {status:?}"),
        () = until("all to wait", async || waiting(&world).await.len() == 3) => {}
    }

    until("their statements to leave the queue", async || {
        waiting(&world).await.is_empty()
    })
    .await;
}
