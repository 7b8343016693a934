//! A service that serves MCP as a real one would, in a process that a test can kill.
//!
//! Its arguments are its public URL, its schema, and the three keys. It prints its port, and ends with its input.

mod contracts;

use std::env;
use std::future::pending;

use anyhow::{Result, bail};
use esp_core::signing::PrivateKey;
use esp_core::{Actor, Deployment, Producer};
use esp_kafka::{Kafka, Registry};
use esp_mcp::{Server, Verifier};
use esp_outbox::proposer::Proposer;
use esp_outbox::{Consumer, Outbox};
use sqlx::postgres::{PgConnectOptions, PgPool};
use tokio::io::{copy, sink, stdin};
use tokio::net::TcpListener;

use crate::contracts::*;

#[tokio::main]
async fn main() -> Result<()> {
    tracing_subscriber::fmt()
        .with_max_level(tracing_subscriber::filter::LevelFilter::WARN)
        .with_writer(std::io::stderr)
        .init();
    let [url, name, support, risk, payments] = &Vec::from_iter(env::args().skip(1))[..] else {
        bail!("it takes five arguments")
    };
    let keys = [
        PrivateKey::from_pem(support)?,
        PrivateKey::from_pem(risk)?,
        PrivateKey::from_pem(payments)?,
    ];
    let deployment = Deployment::new()
        .registry(Registry::from_env()?)
        .keyring(keyring(&keys))
        .topic_prefix(format!("{name}."));
    let options = env::var("DATABASE_URL")?
        .parse::<PgConnectOptions>()?
        .options([("search_path", name)]);
    let pool = PgPool::connect_with(options).await?;
    esp_outbox::migrate(&pool).await?;
    let (outbox, [key, ..]) = (Outbox::open(pool).await?, keys);
    let support = Producer::builder(&deployment, Actor::ai_agent("support")).signer(key);
    let support = support.publishes::<Proposed>().start().await?;

    let refunds = Proposer::new::<Proposed, Ruled, Ended>(&outbox, &support)?;
    let consumer = Consumer::builder(name, &outbox, &deployment)
        .follow(&refunds)
        .build()?;
    let tokens = Verifier::discover(&env::var("ESP_TEST_ISSUER")?, url).await?;
    let router = Server::new().offer(&refunds, SCOPE).router(url, tokens)?;

    // A killed replica is soon out of the group.
    let kafka = Kafka::from_env()?
        .set("session.timeout.ms", "6000")
        .set("heartbeat.interval.ms", "1000");
    let listener = TcpListener::bind("127.0.0.1:0").await?;
    println!("{}", listener.local_addr()?.port());
    let (mut input, mut nowhere) = (stdin(), sink());
    tokio::select! {
        () = outbox.relay(kafka.publisher()?).run(pending()) => {}
        consumed = kafka.consume(consumer, pending()) => consumed?,
        served = axum::serve(listener, router).into_future() => served?,
        _ = copy(&mut input, &mut nowhere) => {}
    }
    Ok(())
}
