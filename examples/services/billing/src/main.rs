//! The billing service: a consumer, and an HTTP server for its metrics and probes.

use axum::Router;
use chassis::Chassis;

#[tokio::main]
async fn main() -> anyhow::Result<()> {
    let chassis = Chassis::start("127.0.0.1:8090", include_str!("../schema.sql")).await?;
    let consumer = billing::invoicing(&chassis.outbox, &chassis.deployment).build()?;

    // A consumer ends early only for what waiting cannot cure, and then so does the process.
    let stop = esp_kafka::shutdown_signal()?;
    let serving = chassis
        .server
        .serve(Router::new(), consumer.health(), stop.clone());
    let consuming = async { Ok(chassis.kafka.consume(consumer, stop).await?) };
    tokio::try_join!(serving, consuming)?;
    Ok(())
}
