//! The transactional outbox, relay and idempotent consumer of esp.
