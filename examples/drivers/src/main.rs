//! An orders service on a database driver other than sqlx.
//!
//! It migrates with that driver's own tool, saves an order for each `ID CENTS` line on its input, and
//! publishes an event for each. It ends when its input has ended and its outbox is empty.
//!
//! It needs the topic `orders.lifecycle`: `echo '1 4990' | cargo run -p esp-example-drivers --features drivers -- sea-orm`.

mod events;
mod on_diesel;
mod on_diesel_async;
mod on_sea_orm;
mod on_tokio_postgres;

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use clap::{Parser, ValueEnum};
use esp_core::{Actor, Deployment, Producer};
use esp_kafka::{Kafka, Registry};
use esp_outbox::Outbox;
use sqlx::{PgPool, Postgres};
use tokio::io::{AsyncBufReadExt, BufReader, stdin};

use crate::events::{OrderManagement, OrderPlaced};

const ORDERS: &str =
    "CREATE TABLE IF NOT EXISTS orders (id bigint PRIMARY KEY, cents bigint NOT NULL)";

#[derive(Parser)]
struct Options {
    driver: Driver,
    #[arg(long, env = "DATABASE_URL", hide_env_values = true)]
    database: String,
    #[arg(long, default_value = "")]
    topic_prefix: String,
}

#[derive(Clone, Copy, ValueEnum)]
enum Driver {
    Diesel,
    DieselAsync,
    SeaOrm,
    TokioPostgres,
}

/// The part of the service that knows its driver.
trait Orders: Sized {
    /// Connects, and applies esp's migrations.
    async fn connect(url: &str) -> Result<Self>;

    async fn place(
        &mut self,
        outbox: &Outbox<Postgres>,
        producer: &Producer<OrderManagement>,
        order: OrderPlaced,
    ) -> Result<()>;
}

#[tokio::main]
async fn main() -> Result<()> {
    let options = Options::parse();
    match options.driver {
        Driver::Diesel => serve::<on_diesel::Store>(options).await,
        Driver::DieselAsync => serve::<on_diesel_async::Store>(options).await,
        Driver::SeaOrm => serve::<on_sea_orm::Store>(options).await,
        Driver::TokioPostgres => serve::<on_tokio_postgres::Store>(options).await,
    }
}

async fn serve<S: Orders>(options: Options) -> Result<()> {
    let mut store = S::connect(&options.database).await?;
    // The relay has a pool of its own, on sqlx.
    let outbox = Outbox::open(PgPool::connect(&options.database).await?).await?;
    let deployment = Deployment::new()
        .registry(Registry::from_env()?)
        .topic_prefix(options.topic_prefix);
    let producer = Producer::builder(&deployment, Actor::service("orders"))
        .publishes::<OrderPlaced>()
        .start()
        .await?;
    let (stop, stopped) = tokio::sync::oneshot::channel::<()>();
    let relay = outbox.relay(Kafka::from_env()?.publisher()?);
    let relaying = tokio::spawn(relay.run(async { drop(stopped.await) }));

    let mut failures = 0;
    let mut lines = BufReader::new(stdin()).lines();
    while let Some(line) = lines.next_line().await? {
        let (id, cents) = line
            .trim()
            .split_once(' ')
            .context("write an order as ID CENTS")?;
        let order = OrderPlaced {
            order_id: id.parse()?,
            cents: cents.trim().parse()?,
        };
        if let Err(error) = store.place(&outbox, &producer, order).await {
            eprintln!("order {id} is not placed: {error:#}");
            failures += 1;
        }
    }
    while !outbox.status().await?.pending.is_empty() {
        tokio::time::sleep(Duration::from_millis(50)).await;
    }
    drop(stop);
    relaying.await?;
    ensure!(failures == 0, "{failures} of the orders were not placed");
    Ok(())
}
