//! The refunds story in the console, on a day when something waits on every page.
//!
//! The contracts and the services are those of `../refunds`. `mount` below is all that the console takes.

mod bad_day;
#[path = "../refunds/contracts.rs"]
mod contracts;
mod mail;
#[path = "../refunds/parties.rs"]
mod parties;
#[path = "../refunds/payments.rs"]
mod payments;
#[path = "../refunds/provider.rs"]
mod provider;
#[path = "../refunds/risk.rs"]
mod risk;
mod services;

use std::net::Ipv4Addr;

use anyhow::{Context, Result};
use clap::Parser;
use esp_console::{Console, Person};
use sqlx::Sqlite;
use tokio::net::TcpListener;
use tokio_util::sync::CancellationToken;

use crate::services::Services;

/// Serves the console on this machine, with no other server and no sign-in.
#[derive(Parser)]
struct Options {
    /// The port on 127.0.0.1, or 0 for any that is free
    #[arg(long, default_value_t = 8000)]
    port: u16,
}

fn mount(services: &Services) -> Console<Sqlite> {
    let console = Console::new("Refunds", &services.outbox, &services.parties.deployment)
        .ruler(&services.ruler, "refund-officer")
        .gate(&services.gate)
        .kafka(&services.servers.stack.kafka());
    services
        .healths
        .iter()
        .fold(console, |console, (name, health)| {
            console.health(name, health.clone())
        })
}

/// Gives the console's URL too.
async fn serve(port: u16, stop: &CancellationToken) -> Result<(String, Services)> {
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, port)).await;
    let listener = listener
        .with_context(|| format!("cannot listen on port {port}: choose another with --port"))?;
    let url = format!("http://{}", listener.local_addr()?);
    let mut services = services::start(stop).await?;
    bad_day::play(&services).await?;

    // In production, `.router(url, sign_in)` takes each person from your provider.
    let people = vec![
        Person::new("officer-1", ["viewer", "refund-officer"]).name("First officer"),
        Person::new("officer-2", ["viewer", "refund-officer"]).name("Second officer"),
        Person::new("on-call", ["operator"]).name("Operator"),
    ];
    let serving = mount(&services).danger_serve_without_sign_in(
        listener,
        people,
        stop.clone().cancelled_owned(),
    );
    services.running.spawn(serving);
    Ok((url, services))
}

#[tokio::main]
async fn main() -> Result<()> {
    let (options, stop) = (Options::parse(), CancellationToken::new());
    eprintln!("Starting the services, and giving them a bad day…");
    let (url, mut services) = serve(options.port, &stop).await?;
    // The bad day's own warnings would only alarm.
    tracing_subscriber::fmt()
        .with_max_level(tracing_subscriber::filter::LevelFilter::WARN)
        .init();
    println!(
        "The console is at {url}\nIts menu lets you act as either officer, or as the operator. Ctrl-C stops it."
    );
    tokio::select! {
        Some(ended) = services.running.join_next() => ended??,
        () = esp_kafka::shutdown_signal()? => {}
    }
    stop.cancel();
    Ok(services
        .running
        .join_all()
        .await
        .into_iter()
        .collect::<Result<(), _>>()?)
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn something_waits_on_every_page() -> Result<()> {
    let stop = CancellationToken::new();
    let (url, services) = serve(0, &stop).await?;
    let client = reqwest::Client::builder().no_proxy().build()?;
    for (path, words) in [
        ("/", "Records behind"),
        ("/approvals", "0 of 2 approved"),
        ("/executions?state=in-doubt", "ticket-1003"),
        ("/executions?subject=payment-1", "ticket-1001"),
        ("/denials?key=ticket-1004", "there is no such payment"),
        ("/dead-letters?reason=rejected", "has no template"),
        ("/dead-letters/1", "Held behind it"),
        ("/parked", "mail.notices"),
        ("/trace?id=ticket-1005", "Approved by"),
        ("/timers", "survey of ticket-1001"),
        ("/interventions", "officer-2"),
    ] {
        let page = client
            .get(format!("{url}{path}"))
            .send()
            .await?
            .error_for_status()?
            .text()
            .await?;
        anyhow::ensure!(page.contains(words), "{path} lacks {words:?}: {page}");
    }
    let rebound = client
        .get(&url)
        .header("host", "rebound.example.com")
        .send()
        .await?;
    anyhow::ensure!(rebound.status() == 403);
    stop.cancel();
    Ok(services
        .running
        .join_all()
        .await
        .into_iter()
        .collect::<Result<(), _>>()?)
}
