//! The producer-only service without esp: what a team compiles anyway to reach PostgreSQL and Kafka.

use std::{env, error::Error, time::Duration};

use rdkafka::ClientConfig;
use rdkafka::producer::{FutureProducer, FutureRecord};
use sqlx::PgPool;

#[tokio::main]
async fn main() -> Result<(), Box<dyn Error>> {
    let pool = PgPool::connect(&env::var("DATABASE_URL")?).await?;
    let mut config = ClientConfig::new();
    config.set("bootstrap.servers", env::var("ESP_KAFKA_BROKERS")?);
    let producer: FutureProducer = config.create()?;

    let pending = sqlx::query_as("SELECT id, topic, key, value FROM outbox ORDER BY id");
    let pending: Vec<(i64, String, Vec<u8>, Vec<u8>)> = pending.fetch_all(&pool).await?;
    for (id, topic, key, value) in pending {
        let record = FutureRecord::to(&topic).key(&key).payload(&value);
        let sent = producer.send(record, Duration::from_secs(30)).await;
        sent.map_err(|(error, _)| error)?;
        let delete = sqlx::query("DELETE FROM outbox WHERE id = $1");
        delete.bind(id).execute(&pool).await?;
    }
    Ok(())
}
