//! Taking business keys again from the outcomes that the gate has published.

use std::error::Error as _;
use std::time::Instant;

use chrono::{DateTime, Utc};
use esp_core::__private::positions::NotAuthorised;
use esp_core::transport::History;
use esp_core::{Action, Error, ErrorKind};
use futures_util::StreamExt;

use super::retake::KnownFrom;
use crate::govern::gate::barrier::log::bounds_since;
use crate::govern::gate::execution::Intent;
use crate::govern::gate::ledger::{self, OfKey};
use crate::govern::gate::rules::is_news;
use crate::govern::gate::{ExecutionState, GateState, Outcome, attempts};
use crate::store::database::{Database, Session};

impl<A: Action, Db: Database> GateState<A, Db> {
    pub(super) async fn retake_from_outcomes(&self, log: &dyn History) -> Result<(), Error> {
        let since = self.last_check().await?.at;
        let mut retaken = 0;
        let mut read = self.read_since(log, since, &mut retaken).await;
        // The embedded cluster, for one, cannot search by time.
        if since.is_some()
            && read
                .as_ref()
                .is_err_and(|it| it.kind() == ErrorKind::Invalid)
        {
            read = self.read_since(log, None, &mut retaken).await;
        }
        let topic = &self.outcomes.topic;
        self.report(
            retaken,
            &format!("outcomes, which were read again from `{topic}`"),
        )
        .await?;
        match read {
            Err(error) if error.source().is_some_and(|it| it.is::<NotAuthorised>()) => {
                tracing::warn!(
                    action = A::CONTRACT.name(),
                    "the gate cannot read its own outcomes, so it puts in doubt all that the database \
                     may have forgotten: grant its principal `Read` on the topic `{topic}`"
                );
            }
            // A topic that has yet to be created has no outcomes.
            Err(error) if error.kind() == ErrorKind::NotFound && retaken == 0 => {
                tracing::warn!(
                    action = A::CONTRACT.name(),
                    "the gate finds no outcomes: {error:#}"
                );
            }
            read => read?,
        }
        Ok(())
    }

    async fn read_since(
        &self,
        log: &dyn History,
        since: Option<DateTime<Utc>>,
        retaken: &mut usize,
    ) -> Result<(), Error> {
        let bounds = bounds_since(since);
        let topics = std::slice::from_ref(&self.outcomes.topic);
        let mut batches = log.read(topics, &bounds).await?.records.ready_chunks(500);
        let started = Instant::now();
        while let Some(batch) = batches.next().await {
            let mut published = Vec::new();
            for read in batch {
                published.extend(self.outcomes.open(&read?.1, started).await?);
                tokio::task::coop::consume_budget().await;
            }
            let keys = published.iter().map(|(intent, _)| &*intent.business_key);
            let states = ledger::states::<A, Db>(self.outbox.pool(), keys.collect()).await?;
            for (intent, told) in &published {
                let stored = states.get(&intent.ruling);
                if stored.is_none_or(|stored| *stored != told.state) {
                    *retaken += usize::from(self.take_outcome(intent, told).await?);
                }
            }
        }
        Ok(())
    }

    /// Says whether it was news.
    async fn take_outcome(&self, intent: &Intent, told: &Outcome) -> Result<bool, Error> {
        let mut session = Session::open(self.outbox.pool()).await?;
        let mut tx = session.begin().await?;
        let of_key = OfKey::lock::<A, Db>(&mut tx, &intent.business_key).await?;
        let is_news = match of_key.under(&intent.ruling) {
            None => self
                .retake(&mut tx, &of_key, intent, KnownFrom::Published(told))
                .await?
                .is_some(),
            // A late answer may have shown that failure to be a mistake, and taken the key back.
            Some(known)
                if told.state == ExecutionState::Failed
                    && attempts::has_conflict::<A, Db>(&mut tx, &known.ruling).await? =>
            {
                false
            }
            Some(known) if of_key.holder().is_some_and(|holder| holder.id != known.id) => false,
            Some(known) => {
                let is_news = is_news(known.state, told.state, self.is_outside());
                if is_news {
                    self.correct(&mut tx, known, told).await?;
                    self.note_loss(&mut tx).await?;
                }
                is_news
            }
        };
        tx.commit().await.map(|()| is_news)
    }
}
