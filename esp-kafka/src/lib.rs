//! The Kafka publisher and consumer loop of esp.
