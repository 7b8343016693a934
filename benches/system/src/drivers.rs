//! The enqueue's run on the other drivers. Each writes its own statements as its manual shows.
//!
//! Each writer has a connection. Diesel's other statements come from its query builder and SeaORM's
//! are raw, and both stay prepared. Those of tokio-postgres are `execute_typed`, which like an
//! enqueue takes one round trip.

use anyhow::Result;
use diesel::pg::Pg;
use diesel::query_builder::{QueryFragment, QueryId};
use diesel::query_dsl::RunQueryDslSupport;
use diesel::{Connection, ExpressionMethods, PgConnection};
use diesel_async::{AsyncConnection, AsyncPgConnection};
use esp_bench_codec::order::OrderPlaced;
use esp_core::transport::Record;
use esp_outbox::Outbox;
use sea_orm::{
    ConnectOptions, ConnectionTrait, DatabaseConnection, DbBackend, Statement, TransactionTrait,
    Value,
};
use sqlx::Postgres;
use tokio_postgres::types::{ToSql, Type};

use crate::Bench;
use crate::enqueue::{Client, Share, Side, compare};
use crate::figure::{Figure, Goal};
use crate::orders::{Orders, SUBJECTS};
use crate::store::{INSERT_ORDER, INSERT_RECORD, Store};
use crate::topics::Topics;

pub(crate) async fn measure(bench: &Bench) -> Result<Vec<Figure>> {
    let topics = Topics::create(&bench.stack, 1).await?;
    let (orders, events) = (&Orders::new(&topics, SUBJECTS).await?, bench.events(20_000));
    let figures = vec![
        figure::<PgConnection>("enqueue-diesel", orders, events).await?,
        figure::<AsyncPgConnection>("enqueue-diesel-async", orders, events).await?,
        figure::<DatabaseConnection>("enqueue-sea-orm", orders, events).await?,
        figure::<tokio_postgres::Client>("enqueue-tokio-postgres", orders, events).await?,
    ];
    topics.remove().await?;
    Ok(figures)
}

async fn figure<C: Client<Postgres>>(
    name: &'static str,
    orders: &Orders,
    events: u32,
) -> Result<Figure> {
    let sides = [(Side::Enqueue, orders), (Side::Bare, orders)];
    let [ours, bare] = compare::<Postgres, C, _>(5, sides, events).await?;
    Ok(Figure::new(name, &ours, "a bare INSERT", &bare).goal(Goal::AtLeast(0.9)))
}

fn url(store: &Store) -> Result<String> {
    let server = std::env::var("DATABASE_URL")?;
    let joint = if server.contains('?') { '&' } else { '?' };
    Ok(format!(
        "{server}{joint}options=-csearch_path%3D{}",
        store.name
    ))
}

diesel::table! {
    orders (number) {
        number -> BigInt,
        customer -> Text,
        cents -> BigInt,
        currency -> Text,
    }
}

diesel::table! {
    bare_outbox (id) {
        id -> BigInt,
        topic -> Text,
        key -> Nullable<Binary>,
        headers -> Binary,
        value -> Nullable<Binary>,
    }
}

fn insert_order(
    placed: &OrderPlaced,
) -> impl QueryFragment<Pg> + QueryId + RunQueryDslSupport + Send {
    diesel::insert_into(orders::table).values((
        orders::number.eq(placed.number),
        orders::customer.eq(&placed.customer_id),
        orders::cents.eq(placed.total_cents),
        orders::currency.eq(&placed.currency),
    ))
}

fn insert_record(record: &Record) -> impl QueryFragment<Pg> + QueryId + RunQueryDslSupport + Send {
    diesel::insert_into(bare_outbox::table).values((
        bare_outbox::topic.eq(record.topic()),
        bare_outbox::key.eq(record.key()),
        bare_outbox::headers.eq(record.headers().as_packed()),
        bare_outbox::value.eq(record.value()),
    ))
}

impl Client<Postgres> for PgConnection {
    async fn connect(store: &Store) -> Result<Self> {
        Ok(Self::establish(&url(store)?)?)
    }

    async fn write(mut self, outbox: Outbox<Postgres>, share: Share) -> Result<Self> {
        use diesel::RunQueryDsl;
        let outbox = outbox.diesel();
        let writing = tokio::task::spawn_blocking(move || {
            for (placed, bare) in share.transactions() {
                self.transaction(|conn| {
                    insert_order(&placed).execute(conn)?;
                    match bare {
                        Some(record) => drop(insert_record(record).execute(conn)?),
                        None => drop(outbox.enqueue(conn, share.draft(placed))?),
                    }
                    anyhow::Ok(())
                })?;
            }
            Ok(self)
        });
        writing.await?
    }
}

impl Client<Postgres> for AsyncPgConnection {
    async fn connect(store: &Store) -> Result<Self> {
        Ok(Self::establish(&url(store)?).await?)
    }

    async fn write(mut self, outbox: Outbox<Postgres>, share: Share) -> Result<Self> {
        use diesel_async::RunQueryDsl;
        let outbox = outbox.diesel_async();
        for (placed, bare) in share.transactions() {
            let writing = self.transaction(async |conn| {
                insert_order(&placed).execute(conn).await?;
                match bare {
                    Some(record) => drop(insert_record(record).execute(conn).await?),
                    None => drop(outbox.enqueue(conn, share.draft(placed)).await?),
                }
                anyhow::Ok(())
            });
            writing.await?;
        }
        Ok(self)
    }
}

impl Client<Postgres> for DatabaseConnection {
    async fn connect(store: &Store) -> Result<Self> {
        let mut options = ConnectOptions::new(url(store)?);
        options.max_connections(1).test_before_acquire(false);
        Ok(sea_orm::Database::connect(options).await?)
    }

    async fn write(self, outbox: Outbox<Postgres>, share: Share) -> Result<Self> {
        let outbox = outbox.sea_orm();
        let statement = |sql, values: [Value; 4]| {
            Statement::from_sql_and_values(DbBackend::Postgres, sql, values)
        };
        for (placed, bare) in share.transactions() {
            let tx = self.begin().await?;
            let order = [
                placed.number.into(),
                (&placed.customer_id).into(),
                placed.total_cents.into(),
                (&placed.currency).into(),
            ];
            tx.execute_raw(statement(INSERT_ORDER, order)).await?;
            match bare {
                Some(record) => {
                    let [key, value] =
                        [record.key(), record.value()].map(|it| it.map(Vec::from).into());
                    let values = [
                        record.topic().into(),
                        key,
                        record.headers().as_packed().into(),
                        value,
                    ];
                    tx.execute_raw(statement(INSERT_RECORD, values)).await?;
                }
                None => drop(outbox.enqueue(&tx, share.draft(placed)).await?),
            }
            tx.commit().await?;
        }
        Ok(self)
    }
}

type Typed<'a> = [(&'a (dyn ToSql + Sync), Type); 4];

impl Client<Postgres> for tokio_postgres::Client {
    async fn connect(store: &Store) -> Result<Self> {
        let (client, connection) =
            tokio_postgres::connect(&url(store)?, tokio_postgres::NoTls).await?;
        tokio::spawn(connection);
        Ok(client)
    }

    async fn write(mut self, outbox: Outbox<Postgres>, share: Share) -> Result<Self> {
        let outbox = outbox.tokio_postgres();
        for (placed, bare) in share.transactions() {
            let tx = self.transaction().await?;
            // `execute` would prepare each statement in a round trip of its own, which an enqueue does not.
            let order: Typed<'_> = [
                (&placed.number, Type::INT8),
                (&placed.customer_id, Type::TEXT),
                (&placed.total_cents, Type::INT8),
                (&placed.currency, Type::TEXT),
            ];
            tx.execute_typed(INSERT_ORDER, &order).await?;
            match bare {
                Some(record) => {
                    let values: Typed<'_> = [
                        (&record.topic(), Type::TEXT),
                        (&record.key(), Type::BYTEA),
                        (&record.headers().as_packed(), Type::BYTEA),
                        (&record.value(), Type::BYTEA),
                    ];
                    tx.execute_typed(INSERT_RECORD, &values).await?;
                }
                None => drop(outbox.enqueue(&tx, share.draft(placed)).await?),
            }
            tx.commit().await?;
        }
        Ok(self)
    }
}
