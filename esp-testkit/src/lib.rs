//! An embedded Kafka cluster and schema registry for testing esp services.
