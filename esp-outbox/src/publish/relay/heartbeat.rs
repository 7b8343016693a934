//! Noticing that the database has gone back in time.
//!
//! The relay needs no such news to publish what is there. The owner needs it, because events of
//! the transactions that were lost may be in Kafka.

use esp_core::Error;

use super::Relay;
use crate::store::database::{Database, Sql, sql};
use crate::store::recoveries::{self, Part};

/// The last value to which this relay raised the database's counter.
#[derive(Default)]
pub(super) struct Heartbeat(i64);

impl Heartbeat {
    pub(super) async fn beat<Db: Database>(&mut self, relay: &Relay<Db>) -> Result<(), Error> {
        const RAISE: Sql = sql!("UPDATE esp_heartbeat SET beat = beat + 1 RETURNING beat");
        let pool = relay.outbox.pool();
        for beat in RAISE.list(pool, &[], |mut row| row.get::<i64>()).await? {
            if beat <= std::mem::replace(&mut self.0, beat) {
                let detail = "the database has lost commits; what it still has is being \
                              published, and Kafka may hold events of transactions that it lost";
                relay.health.note_recovery();
                recoveries::report(pool, Part::Relay, detail).await?;
            }
        }
        Ok(())
    }
}
