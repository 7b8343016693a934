//! The rights that a key store's readers need.

use esp_outbox::personal::{Erasable, KeyDatabase, Keys, LocalMasterKey};
use sqlx::{AssertSqlSafe, PgPool};

use crate::people::{email_of, registered};
use crate::postgres::store::personal::{MASTER, Office};
use crate::postgres::store::world::*;

tests![a_reader_needs_only_select];

async fn a_reader_needs_only_select(world: World) {
    let office = Office::open(world).await;
    let (schema, email) = (
        &office.key_place,
        registered(&office.keys, "ana").await.email,
    );
    let grants = format!(
        "CREATE ROLE {schema}; GRANT USAGE ON SCHEMA {schema} TO {schema}; GRANT SELECT ON esp_keys, esp_key_erasures TO {schema}"
    );
    sqlx::raw_sql(AssertSqlSafe(grants))
        .execute(&office.key_pool)
        .await
        .unwrap();
    let options = (*office.key_pool.connect_options())
        .clone()
        .options([("role", schema)]);
    let store = KeyDatabase::open(PgPool::connect_with(options).await.unwrap())
        .await
        .unwrap();
    let keys = Keys::new(store, LocalMasterKey::from_hex(MASTER).unwrap());

    assert_eq!(
        keys.open(&email).await.unwrap(),
        Erasable::Value(email_of("ana"))
    );
    office
        .mailer("mailer", &keys)
        .build()
        .unwrap()
        .follow_erasures()
        .await
        .unwrap();
    let refused = keys.encrypt("bo", "email", &1).await.unwrap_err();
    assert!(
        format!("{refused:#}").contains("permission denied"),
        "{refused:#}"
    );
}
