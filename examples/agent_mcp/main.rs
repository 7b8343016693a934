//! The refunds story, for an agent of your own: it proposes over MCP, Cedar policies rule, and you are the officers.
//!
//! The contracts and the payments service are those of `../refunds`. Read `services.rs` and `refunds.cedar`.

#[path = "../refunds/contracts.rs"]
mod contracts;
mod desk;
#[path = "../refunds/parties.rs"]
mod parties;
#[path = "../refunds/payments.rs"]
mod payments;
#[path = "../refunds/provider.rs"]
mod provider;
#[path = "../refunds/risk.rs"]
#[allow(dead_code, reason = "Cedar takes the place of its policy")]
mod risk;
mod services;
#[cfg(test)]
mod story;

use std::net::Ipv4Addr;

use anyhow::{Context, Result};
use clap::Parser;
use esp_core::Actor;
use esp_mcp::Server;
use esp_outbox::proposer::Caller;
use tokio::net::TcpListener;
use tokio::sync::mpsc;
use tokio_util::sync::CancellationToken;

use crate::services::{POLICIES, Running, Services};

/// Serves refunds to MCP clients on this machine, with no other server and no token.
#[derive(Parser)]
struct Options {
    /// The port on 127.0.0.1, or 0 for any that is free
    #[arg(long, default_value_t = 8000)]
    port: u16,
}

/// Gives the server's URL too.
async fn serve(port: u16, stop: &CancellationToken) -> Result<(String, Services, Running)> {
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, port)).await;
    let listener = listener
        .with_context(|| format!("cannot listen on port {port}: choose another with --port"))?;
    let url = format!("http://{}/mcp", listener.local_addr()?);
    let (services, mut running) = services::start(stop).await?;

    // In production, `.router(url, verifier)` takes these two from each request's token.
    let caller = Caller::new(
        Actor::ai_agent("support-agent"),
        Some(Actor::human("desk-clerk")),
    );
    let server = Server::new().offer(&services.refunds, "refunds:propose");
    running.spawn(server.danger_serve_without_tokens(
        listener,
        caller,
        stop.clone().cancelled_owned(),
    ));
    Ok((url, services, running))
}

#[tokio::main]
async fn main() -> Result<()> {
    let (options, stop) = (Options::parse(), CancellationToken::new());
    tracing_subscriber::fmt()
        .with_max_level(tracing_subscriber::filter::LevelFilter::WARN)
        .init();
    let (url, services, mut running) = serve(options.port, &stop).await?;
    println!(
        r#"Serving MCP at {url}. Add that to your agent as a streamable HTTP server, or `pip install mcp` and run:

import asyncio, mcp

async def main():
    async with mcp.Client("{url}") as client:
        refund = {{"payment": "payment-1", "ticket": "ticket-1", "euros": 40}}
        answer = await client.call_tool("com_acme_refund_send", {{"action": refund, "rationale": "The parcel was lost."}})
        print(answer.structured_content)

asyncio.run(main())

The payments are payment-1 to payment-9, of 1,000 euros each, and the last is in dispute. The agent may refund 2,000 a day.
Above 900, two officers must approve. The policies are in {POLICIES}.
Ctrl-C stops it. Until then, you can type:

    {}
"#,
        desk::COMMANDS
    );

    // A thread of its own, for the runtime would wait at its end for a read of the terminal.
    let (typed, mut lines) = mpsc::channel(1);
    std::thread::spawn(move || {
        std::io::stdin()
            .lines()
            .map_while(Result::ok)
            .try_for_each(|line| typed.blocking_send(line))
    });
    let mut interrupted = Box::pin(esp_kafka::shutdown_signal()?);
    loop {
        tokio::select! {
            Some(line) = lines.recv() => println!("{}", desk::obey(&services, &line).await.unwrap_or_else(|why| format!("{why:#}"))),
            Some(ended) = running.join_next() => return Ok(ended??),
            () = &mut interrupted => break,
        }
    }
    stop.cancel();
    Ok(running
        .join_all()
        .await
        .into_iter()
        .collect::<Result<(), _>>()?)
}
