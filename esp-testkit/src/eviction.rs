//! A group member that stops polling, as a measure of how long that is put up with.

use std::time::{Duration, Instant};

use esp_core::{Error, ErrorKind};
use rdkafka::ClientConfig;
use rdkafka::consumer::{BaseConsumer, Consumer};

const STEP: Duration = Duration::from_millis(20);
const LONGEST: Duration = Duration::from_secs(90);

pub(crate) async fn await_one(brokers: &str, topic: &str, interval_ms: u32) -> Result<(), Error> {
    let failed = || {
        Error::new(
            ErrorKind::Unavailable,
            "no member was evicted from its group",
        )
    };
    let mut config = ClientConfig::new();
    config
        .set("bootstrap.servers", brokers)
        .set("group.id", format!("idle-{topic}"))
        .set("heartbeat.interval.ms", "200")
        .set("session.timeout.ms", interval_ms.to_string())
        .set("max.poll.interval.ms", interval_ms.to_string());
    let topic = topic.to_owned();
    let evicted = tokio::task::spawn_blocking(move || {
        let (member, started): (BaseConsumer, _) = (config.create()?, Instant::now());
        member.subscribe(&[&topic])?;
        while member.assignment()?.count() == 0 && started.elapsed() < LONGEST {
            member.poll(STEP);
        }
        while !member.assignment_lost() && started.elapsed() < LONGEST {
            std::thread::sleep(STEP);
        }
        Ok::<_, rdkafka::error::KafkaError>(member.assignment_lost())
    });
    match evicted.await.map_err(|cause| failed().caused_by(cause))? {
        Ok(true) => Ok(()),
        Ok(false) => Err(failed()),
        Err(cause) => Err(failed().caused_by(cause)),
    }
}
