//! What the running replicas of one consumer tell each other, through a table.
//!
//! `presence` keeps this replica's row. The other rows say which types have a handler elsewhere, as
//! in a rolling deploy, and whether their processes have written back the calls that they remember.

pub(super) mod presence;

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::{Duration, Instant};

use esp_core::__private::{Identity, Unopened};
use esp_core::Error;
use esp_core::transport::Record;
use tokio::time::sleep;

use super::ConsumerState;
use super::elsewhere::Reading;
use crate::store::database::{Database, Sql, sql};

/// How long a replica that has gone silent still counts as running.
const LEASE: Duration = Duration::from_secs(30);
/// How long a gate waits for replicas that a restored database does not know to announce
/// themselves, and for those that it knows. Each looks at the database once a second.
const WAIT_FOR_UNKNOWN: Duration = Duration::from_secs(2);
const WAIT_FOR_KNOWN: Duration = Duration::from_secs(10);

/// Who a record is for, when it has no handler here.
pub(super) enum HandledBy {
    Nobody,
    /// Another replica. A foreign record cannot be identified without its type.
    Elsewhere(Option<Identity>),
}

impl<Db: Database> ConsumerState<Db> {
    /// Reads the types that are handled elsewhere, and gives the database's start.
    async fn read_replicas(&self) -> Result<i64, Error> {
        const READ: Sql = sql!(
            "SELECT" SERVER_START ", (SELECT" ["string_agg" | "group_concat"] "(event_types, '\n')"
            "FROM esp_replicas WHERE consumer = $1)"
        );
        let (began, args) = (Instant::now(), [self.name.as_str().into()]);
        let rows = READ.list(self.outbox.pool(), &args, |mut row| {
            Ok((row.get::<i64>()?, row.nullable::<String>()?))
        });
        let (server_start, listed) = rows.await?.pop().unwrap_or_default();
        let listed = listed.iter().flat_map(|lines| lines.lines());
        let unhandled =
            listed.filter(|name| !name.is_empty() && !self.handled_types.contains(*name));
        let mut types: BTreeSet<_> = unhandled.map(String::from).collect();

        let mut reading = self.elsewhere.reading();
        let doubted_until = match &*reading {
            Some(last) if last.began > began => return Ok(server_start),
            Some(last) if last.server_start != server_start => began + LEASE,
            Some(last) => last.doubted_until,
            None => began,
        };
        if began < doubted_until {
            types.extend(reading.iter().flat_map(|last| last.types.iter().cloned()));
        }
        *reading = Some(Reading {
            types: Arc::new(types),
            began,
            server_start,
            doubted_until,
        });
        Ok(server_start)
    }

    /// Says who handles a record that has no handler here. The answer is from no earlier than
    /// `arrived`, so one read of the table serves all the records that are waiting.
    pub(super) async fn handler_of(
        &self,
        record: &Record,
        arrived: Instant,
    ) -> Result<HandledBy, Unopened> {
        if self.replaying.is_some() {
            return Ok(HandledBy::Nobody);
        }
        let is_fresh = (self.elsewhere.reading().as_ref()).is_some_and(|it| it.began >= arrived);
        if !is_fresh {
            self.read_replicas().await.map_err(Unopened::Unavailable)?;
        }
        let types = self.elsewhere.types();
        if types.is_empty() {
            return Ok(HandledBy::Nobody);
        }
        match self.opener.type_of(record).await? {
            Some(name) if types.contains(&name) => {
                self.opener.identify(record).await.map(HandledBy::Elsewhere)
            }
            _ => Ok(HandledBy::Nobody),
        }
    }

    /// Gives the other replicas time to write back the calls that they remember, and all the time
    /// that they need once they have begun.
    pub(super) async fn await_replicas(&self, server_start: i64) -> Result<(), Error> {
        const BEHIND: Sql = sql!(
            "SELECT is_writing AND expires_at >" NOW "FROM esp_replicas WHERE consumer = $1 AND server_start <> $2"
        );
        let (began, args) = (
            Instant::now(),
            [self.name.as_str().into(), server_start.into()],
        );
        sleep(WAIT_FOR_UNKNOWN).await;
        loop {
            let are_writing = BEHIND
                .list(self.outbox.pool(), &args, |mut row| row.get::<bool>())
                .await?;
            if are_writing.is_empty() {
                return Ok(());
            }
            if began.elapsed() >= WAIT_FOR_KNOWN && !are_writing.contains(&true) {
                tracing::warn!(
                    consumer = self.name,
                    "a replica has not been heard from since the database started, and is taken to have stopped"
                );
                return Ok(());
            }
            sleep(Duration::from_millis(100)).await;
        }
    }
}
