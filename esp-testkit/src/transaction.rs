//! Writing as a transactional producer does, which esp itself never is.

use esp_core::Error;
use esp_core::transport::Record;
use rdkafka::message::{Header, OwnedHeaders};
use rdkafka::producer::{BaseRecord, DefaultProducerContext, Producer, ThreadedProducer};

use crate::topics::{TIMEOUT, on_topic};

pub(crate) async fn write(brokers: &str, record: Record) -> Result<(), Error> {
    const DOING: &str = "write in a transaction";
    let topic = record.topic().to_owned();
    on_topic(DOING, brokers, &topic, move |mut config, topic| {
        let producer: ThreadedProducer<DefaultProducerContext> = config
            .set("transactional.id", format!("esp-testkit-{topic}"))
            .set("partitioner", "murmur2_random")
            .create()?;
        let mut headers = OwnedHeaders::new();
        for (name, value) in record.headers().iter() {
            let key = &String::from_utf8_lossy(name);
            headers = headers.insert(Header { key, value });
        }
        let mut message = BaseRecord::to(topic).headers(headers);
        (message.key, message.payload) = (record.key(), record.value());

        producer.init_transactions(TIMEOUT)?;
        producer.begin_transaction()?;
        producer.send(message).map_err(|(error, _)| error)?;
        producer.commit_transaction(TIMEOUT)
    })
    .await
}
