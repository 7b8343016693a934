use esp_core::ErrorKind;
use esp_outbox::{Outbox, migrate, migrations};

use super::super::backend::{KEYLESS_TABLES, empty_database};
use super::world::*;
use crate::contracts::*;

tests![
    migrating_again_keeps_what_is_stored,
    replicas_may_migrate_at_the_same_time,
    exported_sql_gives_a_database_that_needs_no_migration,
    every_table_has_a_primary_key,
];

async fn migrating_again_keeps_what_is_stored(world: World) {
    world.commit([deposited("a", 1)]).await;
    migrate(&world.pool).await.unwrap();
    assert_eq!(world.pending().await, 1);
}

async fn replicas_may_migrate_at_the_same_time(_: World) {
    let (pool, _place) = empty_database().await;
    tokio::try_join!(migrate(&pool), migrate(&pool), migrate(&pool)).unwrap();

    let applied = sqlx::query_scalar::<_, i64>("SELECT version FROM esp_migrations ORDER BY 1");
    let versions: Vec<_> = migrations::<Db>().map(|step| step.version()).collect();
    assert_eq!(applied.fetch_all(&pool).await.unwrap(), versions);
}

async fn exported_sql_gives_a_database_that_needs_no_migration(_: World) {
    let (pool, _place) = empty_database().await;
    let error = Outbox::open(pool.clone()).await.unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Config);
    assert!(error.to_string().contains("esp_outbox::migrate"), "{error}");

    for step in migrations::<Db>() {
        sqlx::raw_sql(step.sql()).execute(&pool).await.unwrap();
    }

    Outbox::open(pool.clone()).await.unwrap();
    migrate(&pool).await.unwrap();
}

/// Under a publication of all tables, PostgreSQL refuses to delete from one that has none.
async fn every_table_has_a_primary_key(world: World) {
    let keyless = sqlx::query("CREATE TABLE esp_keyless (n bigint UNIQUE)");
    keyless.execute(&world.pool).await.unwrap();
    let found = sqlx::query_scalar::<_, String>(KEYLESS_TABLES).fetch_all(&world.pool);
    assert_eq!(found.await.unwrap(), ["esp_keyless"]);
}
