//! Storing what was read ahead together with how far that was, so that both go back in time together.

use std::time::Duration;

use esp_core::{Action, Error};

use crate::govern::gate::GateState;
use crate::govern::gate::ledger::{self, scoped};
use crate::store::database::{Arg, Column, Database, Session, Sql, server_start, sql};

/// How often the offsets are stored while nothing is withdrawn.
const INTERVAL: Duration = Duration::from_secs(5);

impl<A: Action, Db: Database> GateState<A, Db> {
    pub(super) async fn load_offsets(&self) -> Result<(), Error> {
        const READ: Sql = sql!(
            "SELECT topic, record_partition, next_offset FROM esp_read_ahead WHERE executor = $1 AND action = $2"
        );
        // First, so that if the database starts anew in between, the offsets are taken for the old one's.
        let server_start = self.outbox.server_start().await?;
        let args = scoped::<A>([]);
        let offsets = READ.list(self.outbox.pool(), &args, |mut row| {
            let (topic, next) = (row.get()?, row.position()?);
            Ok(((topic, next.partition()), next.offset()))
        });
        let offsets = offsets.await?.into_iter().collect();
        self.barrier.memory().start_over(server_start, offsets);
        Ok(())
    }

    pub(super) async fn store_withdrawals(&self) -> Result<(), Error> {
        const STORE: Sql = sql!(
            "INSERT INTO esp_read_ahead (executor, action, topic, record_partition, next_offset) SELECT $1, $2,"
            ["* FROM unnest($3::text[], $4::bigint[], $5::bigint[])" | "value ->> 0, value ->> 1, value ->> 2 FROM json_each($3)"]
            "WHERE true ON CONFLICT (executor, action, topic, record_partition) DO UPDATE SET next_offset = excluded.next_offset"
        );
        let _turn = self.barrier.storing.lock().await;
        let ((unstored, view), offsets, stored_at) = {
            let memory = self.barrier.memory();
            let offsets = memory.unverified.hold_back(memory.offsets.clone());
            (memory.unstored(), offsets, memory.stored_at)
        };
        if unstored.is_empty() && stored_at.is_some_and(|at| at.elapsed() < INTERVAL) {
            return Ok(());
        }
        let mut session = Session::open(self.outbox.pool()).await?;
        let mut tx = session.begin().await?;
        if !self
            .barrier
            .holds_under(view, server_start::<Db>(&mut tx).await?)
        {
            return tx.commit().await;
        }
        let table = Arg::Table(vec![
            Column::Text(offsets.keys().map(|it| &*it.0).collect()),
            Column::Int(offsets.keys().map(|it| it.1.into()).collect()),
            Column::Int(offsets.values().copied().collect()),
        ]);
        STORE.run::<Db>(&mut tx, &scoped::<A>([table])).await?;
        ledger::withdraw::<A, Db>(&mut tx, &unstored).await?;
        tx.commit().await?;
        self.barrier.memory().note_stored(view);
        Ok(())
    }
}
