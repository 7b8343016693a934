//! Bringing a ledger that went back in time up to what has happened in the world.
//!
//! Three things outlive the database: the calls that a process remembers, the `outcomes` in
//! Kafka, and the rulings that its consumer group has passed, which are put in `doubt`. After the
//! database has started anew, the `fence` keeps the gate shut until they have been looked at.
//! Every step can be done twice, and changes nothing where nothing was lost.

mod doubt;
mod fence;
mod outcomes;
pub(super) mod published;
pub(super) mod retake;
mod write_back;

use std::sync::Arc;
use std::time::Instant;

use async_trait::async_trait;
use esp_core::transport::{History, Record};
use esp_core::{Action, Error};

use super::{Gate, GateState};
use crate::consume::gate_step::GateRecovery;
use crate::store::database::Database;

#[async_trait]
impl<A: Action, Db: Database> GateRecovery for GateState<A, Db> {
    async fn write_back(&self, server_start: i64) -> Result<(), Error> {
        self.write_calls_back(server_start).await
    }

    async fn is_shut(&self, server_start: i64) -> Result<bool, Error> {
        let checked = self.last_check().await?.server_start;
        Ok(self.fence.is_shut(checked, server_start))
    }

    async fn read_outcomes(&self, log: &dyn History) -> Result<(), Error> {
        self.retake_from_outcomes(log).await
    }

    async fn doubt(&self, record: &Record) -> Result<bool, Error> {
        self.doubt_ruling(record).await
    }

    async fn doubt_unaccounted(&self) -> Result<usize, Error> {
        self.doubt_the_rest().await
    }

    async fn has_lost(&self) -> Result<bool, Error> {
        Ok(self.last_check().await?.has_lost)
    }

    async fn open_fence(
        &self,
        server_start: i64,
        consumer: &str,
        has_mended_loss: bool,
    ) -> Result<(), Error> {
        self.note_checked(server_start, Some(consumer), has_mended_loss)
            .await
    }

    async fn get_past_fence(&self) -> Result<(), Error> {
        self.recover_alone().await
    }

    fn calls_outside(&self) -> bool {
        self.is_outside()
    }

    fn busy_until(&self) -> Option<Instant> {
        self.calls.busy_until()
    }
}

impl<A: Action, Db: Database> Gate<A, Db> {
    /// Makes up for what the ledger has forgotten in a failover or a restore, from the outcomes in
    /// `log` and the calls that this process remembers. The gate keeps `log`, and from then on does
    /// this by itself whenever the database has started anew, before it executes anything. For that it
    /// looks at the database once a second, in a task that ends with the gate. It also reads ahead in
    /// `log` for retractions and refusals, so it needs the right to read their topics.
    ///
    /// Call it at start-up in each replica of a gate that is fed only by [`submit`](Self::submit).
    /// A consumer on Kafka does more than this for its gates.
    ///
    /// # Errors
    ///
    /// If the database, the log, the registry or the keyring is unavailable. Call it again.
    pub async fn recover(&self, log: impl History + 'static) -> Result<(), Error> {
        esp_core::__private::refuse_in_replay()?;
        self.shared.recover_with(Arc::new(log)).await
    }
}
