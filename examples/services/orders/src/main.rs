//! The orders service: an HTTP server and a relay, in one process.

use chassis::Chassis;
use orders::{api, events};

#[tokio::main]
async fn main() -> anyhow::Result<()> {
    let chassis = Chassis::start("127.0.0.1:8080", include_str!("../schema.sql")).await?;
    let producer = events::producer(&chassis.deployment).start().await?;
    let relay = chassis.outbox.relay(chassis.kafka.publisher()?);
    let routes = api::routes(chassis.outbox, producer);

    // The relay outlasts the server, so that it is there for the last orders. What it has not sent
    // by then stays in the outbox, for another replica or the next start.
    let serving = chassis
        .server
        .serve(routes, relay.health(), esp_kafka::shutdown_signal()?);
    let (drained, stop_relay) = tokio::sync::oneshot::channel();
    let relaying = tokio::spawn(relay.run(async { stop_relay.await.unwrap_or(()) }));
    let served = serving.await;
    drained.send(()).ok();
    relaying.await?;
    served
}
