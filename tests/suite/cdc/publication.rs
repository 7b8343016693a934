//! esp's tables in a database that Debezium captures with its default publication.

use esp_core::{Actor, EventRef};
use esp_outbox::archive::{Archive, Policy};
use esp_outbox::{Authorisation, Consumer, Outbox};
use sqlx::{AssertSqlSafe, PgPool};

use crate::contracts::*;
use crate::log::{deliver, record_of};
use crate::postgres::store::world::World;

#[tokio::test]
#[ignore = "needs real servers: run scripts/test"]
async fn erasure_works_under_a_publication_of_all_tables() {
    let world = World::new().await;
    let run = async |pool: &PgPool, statement: String| {
        let statement = sqlx::raw_sql(AssertSqlSafe(statement));
        statement.execute(pool).await.unwrap();
    };
    // Such a publication would cover every other test's schema too.
    let name = &world.place;
    run(&world.pool, format!("CREATE DATABASE {name}")).await;
    let options = (*world.pool.connect_options()).clone().database(name);
    let pool = PgPool::connect_with(options).await.unwrap();
    let publish = format!("CREATE SCHEMA {name}; CREATE PUBLICATION everything FOR ALL TABLES");
    run(&pool, publish).await;
    esp_outbox::migrate(&pool).await.unwrap();
    let outbox = Outbox::open(pool.clone()).await.unwrap();
    let archivist = Consumer::builder("archive", &outbox, &world.deployment);
    let archivist = archivist.archive::<Movements>(Policy::all());
    let draft = world.accounts.event(deposited("a", 1));
    let record = record_of(draft.evidence(EventRef::new("urn:bank", "line-9"))).await;
    deliver(&archivist.build().unwrap(), [record]).await;
    let links = async || {
        let count = sqlx::query_scalar::<_, i64>("SELECT count(*) FROM esp_archive_links");
        count.fetch_one(&pool).await.unwrap()
    };
    let before = links().await;

    let by = Authorisation::new(Actor::human("privacy"), "request 311");
    let archive = Archive::new(&outbox);
    let erasure = archive.erase_subject("urn:esp:accounts:movements", "a", &by);
    let (erasure, after) = (erasure.await, links().await);

    pool.close().await;
    run(&world.pool, format!("DROP DATABASE {name} WITH (FORCE)")).await;
    assert_eq!((erasure.unwrap().erased, before, after), (1, 1, 0));
}
