//! The commands for running services.

mod archive;
mod database;
mod foreign;
mod keygen;
mod lost_events;
mod personal;
mod tail;

use chrono::{DateTime, SubsecRound, TimeDelta, Utc};
use esp_core::transport::{Publish, Record};
use esp_core::{Deployment, Producer};
use esp_testkit::Stack;
use uuid::Uuid;

use crate::shop::*;

/// The order service, on a topic of its own.
struct Shop {
    stack: Stack,
    deployment: Deployment,
    topic: String,
    orders: Producer<OrderManagement>,
}

impl Shop {
    async fn on(stack: Stack) -> Self {
        // Apicurio can stall when several clients register the same new schema text at once.
        static REGISTRY: tokio::sync::Mutex<()> = tokio::sync::Mutex::const_new(());
        let prefix = format!("t{}.", Uuid::new_v4().simple());
        let deployment = Deployment::new()
            .registry(stack.registry())
            .topic_prefix(prefix);
        let topic = deployment.topic_of::<OrderLifecycle>();
        stack.create_topic(&topic, 1).await.unwrap();
        let _turn = REGISTRY.lock().await;
        let orders = order_producer(&deployment).start().await.unwrap();
        Self {
            stack,
            deployment,
            topic,
            orders,
        }
    }

    async fn record(&self, order_id: i64) -> Record {
        let sealed = self.orders.event(placed(order_id)).seal().await;
        sealed.unwrap().into_newest()
    }

    async fn send(&self, records: impl IntoIterator<Item = Record>) {
        let publisher = self.stack.kafka().publisher().unwrap();
        for record in records {
            publisher.publish(&record).await.unwrap();
        }
    }

    fn esp(&self, args: &str) -> std::process::Command {
        let mut command = crate::run::esp(args.split(' '));
        command.env("ESP_KAFKA_BROKERS", self.stack.brokers());
        command.env("ESP_REGISTRY_URL", self.stack.registry_url());
        command
    }
}

fn placed(order_id: i64) -> OrderPlaced {
    let (amount, currency) = ("49.90".parse().unwrap(), "EUR".into());
    OrderPlaced {
        order_id,
        total: Money { amount, currency },
        weight: 250,
        email: "someone@example.com".into(),
    }
}

/// For state in a database or a broker, which sends no signal.
async fn until(mut probe: impl AsyncFnMut() -> bool) {
    let waiting = async {
        while !probe().await {
            tokio::time::sleep(std::time::Duration::from_millis(20)).await;
        }
    };
    let waited = tokio::time::timeout(std::time::Duration::from_secs(90), waiting).await;
    waited.expect("it never happened");
}

/// A time after all that has been published and before all that will be, in Kafka's milliseconds.
async fn between_records() -> DateTime<Utc> {
    let edge = Utc::now().trunc_subsecs(3) + TimeDelta::milliseconds(1);
    until(async || Utc::now() >= edge).await;
    edge
}

/// A command that runs until it is told to stop, and is killed if its test fails first.
struct Running(std::process::Child);

impl Running {
    fn start(command: &mut std::process::Command) -> Self {
        Self(
            command
                .stdout(std::process::Stdio::piped())
                .spawn()
                .unwrap(),
        )
    }

    /// What it printed, once it has ended cleanly.
    fn stdout(mut self) -> String {
        let stdout = std::io::read_to_string(self.0.stdout.take().unwrap()).unwrap();
        assert!(self.0.wait().unwrap().success());
        stdout
    }

    fn terminate(self) -> String {
        let mut kill = std::process::Command::new("sh");
        kill.args(["-c", r#"kill "$0""#, &self.0.id().to_string()]);
        assert!(kill.status().unwrap().success());
        self.stdout()
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}
