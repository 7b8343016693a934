//! Removing from the outbox the rows that are done.

use std::time::Duration;

use esp_core::Error;
use sqlx::Pool;

use crate::backoff::Backoff;
use crate::publish::outbox::by_id::{self, RowKey};
use crate::publish::outbox::parked;
use crate::publish::outbox::receipts::{self, Acknowledged};
use crate::store::database::{Database, Planning};

/// Rows that are done, and what is to become of each.
#[derive(Default)]
pub(super) struct Settlement {
    pub(super) acknowledged: Vec<Acknowledged>,
    /// The broker will never take these.
    pub(super) refused: Vec<(RowKey, Error)>,
    /// These belong behind a parked row.
    pub(super) held: Vec<RowKey>,
    /// The lane of each.
    pub(super) lanes: Vec<i64>,
}

impl Settlement {
    pub(super) fn len(&self) -> usize {
        self.lanes.len()
    }

    pub(super) fn delete(&mut self, lane: i64, row: Acknowledged) {
        self.lanes.push(lane);
        self.acknowledged.push(row);
    }

    pub(super) fn park(&mut self, lane: i64, key: RowKey, refusal: Error) {
        self.lanes.push(lane);
        self.refused.push((key, refusal));
    }

    pub(super) fn hold(&mut self, lane: i64, key: RowKey) {
        self.lanes.push(lane);
        self.held.push(key);
    }

    /// Takes as long as the database makes it, and returns each row's lane.
    pub(super) async fn carry_out<Db: Database>(
        self,
        pool: Pool<Db>,
        mut plan: Planning,
        keep_receipts: Option<Duration>,
    ) -> Vec<i64> {
        let mut failures = 0_u32;
        while let Err(error) = self.attempt(&pool, plan, keep_receipts).await {
            // An old plan may be why it timed out.
            (plan, failures) = (Planning::Afresh, failures.saturating_add(1));
            tracing::warn!("the relay cannot clear published rows, and will try again: {error:#}");
            tokio::time::sleep(Backoff::OUTAGE.after(failures)).await;
        }
        self.lanes
    }

    /// The receipts come first, and each step can be done twice, so they need no common transaction.
    async fn attempt<Db: Database>(
        &self,
        pool: &Pool<Db>,
        plan: Planning,
        keep_receipts: Option<Duration>,
    ) -> Result<(), Error> {
        if !self.acknowledged.is_empty() {
            if let Some(keep) = keep_receipts {
                receipts::write(pool, plan, &self.acknowledged, keep).await?;
            }
            let keys = self.acknowledged.iter().map(|row| row.key).collect();
            by_id::DELETE
                .pick(plan)
                .list_with(plan, pool, &[by_id::deletion::<Db>(keys)], |_| Ok(()))
                .await?;
        }
        for (key, error) in &self.refused {
            parked::park(pool, &[*key], Some(&format!("{error:#}"))).await?;
            tracing::error!(
                id = key.id,
                "parked an event, which holds back its subject: {error:#}"
            );
        }
        if !self.held.is_empty() {
            parked::park(pool, &self.held, None).await?;
        }
        Ok(())
    }
}
