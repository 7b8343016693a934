//! Reading the log to its end.

use std::sync::Arc;
use std::time::{Duration, Instant};

use chrono::Utc;
use esp_core::__private::Opener;
use esp_core::transport::{History, Record};
use esp_core::{Action, Error, ErrorKind, EventClass, Verdict};
use futures_util::{StreamExt, TryStreamExt, future};
use tokio::time::timeout;

use super::log::read_since;
use super::memory::{Pass, Reader, Source, View, overtaken};
use crate::consume::patience::WAIT_FOR_MISSING;
use crate::govern::gate::case::Matter;
use crate::govern::gate::denial::{Denied, Withdrawal};
use crate::govern::gate::execution::About;
use crate::govern::gate::input::Received;
use crate::govern::gate::{Denial, GateState};
use crate::store::database::Database;

/// A transaction begins on a reading no older than this, so that it seldom needs another.
const FRESH: Duration = Duration::from_millis(400);
/// No permit is lent on one that is older than this.
const STALE: Duration = Duration::from_millis(900);
/// A log that takes longer than that to read may just have had a backlog.
const MOST_PASSES: u32 = 4;

impl<A: Action, Db: Database> GateState<A, Db> {
    /// The topics of its rulings and retractions, as `reader` names them.
    pub(in crate::govern::gate) fn source(&self, log: Arc<dyn History>, reader: &Opener) -> Source {
        let contracts = self.inputs.iter().map(|input| input.contract);
        let facts = contracts.filter(|it| it.class() != EventClass::ProposedAction);
        let topics = reader.topics_of(&Vec::from_iter(facts.map(|it| it.product())));
        Source { log, topics }
    }

    /// Brings the barrier up to date. It needs connections, so call it outside any transaction.
    pub(in crate::govern::gate) async fn catch_up(&self) -> Result<(), Error> {
        if self.barrier.view().is_none() || self.barrier.memory().is_younger_than(FRESH) {
            return Ok(());
        }
        let mut passes = 0;
        while passes < MOST_PASSES {
            passes += u32::from(self.read_on(FRESH, true).await.map_err(cannot_read)?);
            self.store_withdrawals().await?;
            if self.barrier.memory().is_younger_than(STALE) {
                return Ok(());
            }
        }
        Err(too_slow())
    }

    /// The last look before a permit is lent, at what the transaction could not see when it began.
    pub(in crate::govern::gate) async fn withdrawn_since(
        &self,
        view: Option<View>,
        about: &About,
    ) -> Result<Option<Denied>, Error> {
        let Some(view) = view else {
            return Ok(None);
        };
        if !self.barrier.memory().is_younger_than(STALE) {
            let read = timeout(self.deadline.max(STALE), self.read_on(FRESH, false)).await;
            if !read.map_err(|_| too_slow())?.map_err(cannot_read)? {
                return Err(overtaken());
            }
            if !self.barrier.memory().is_younger_than(STALE) {
                return Err(too_slow());
            }
        }
        self.barrier.memory().find(view, about)
    }

    /// Finishes a pass, unless the last is younger than `age`. `false` means that it needs the database
    /// first: to store what it has found, or to learn where to start.
    async fn read_on(&self, age: Duration, may_connect: bool) -> Result<bool, Error> {
        let mut slot = self.barrier.reader.lock().await;
        let Some(source) = self
            .barrier
            .source()
            .filter(|_| !self.barrier.memory().is_younger_than(age))
        else {
            return Ok(true);
        };
        // It is out of its slot while it reads, so that a failure or a cancellation discards it.
        let mut kept = slot.take().filter(|it| Arc::ptr_eq(&it.source, &source));
        if self.barrier.memory().server_start.is_none() {
            if !may_connect {
                return Ok(false);
            }
            self.load_offsets().await?;
            kept = None;
        }
        let mut reader = match kept {
            Some(reader) => reader,
            None => {
                let tail = source
                    .log
                    .tail(&source.topics, &self.barrier.memory().offsets)?;
                Reader {
                    source,
                    tail,
                    pass: None,
                }
            }
        };
        let mut pass = match reader.pass.take() {
            Some(interrupted) => interrupted,
            None => {
                self.verify_again().await?;
                self.begin_pass(&mut reader).await?
            }
        };
        while self.barrier.memory().has_room() {
            let Some((position, record)) = pass.records.try_next().await? else {
                self.barrier.memory().whole_at = Some(pass.began);
                *slot = Some(reader);
                return Ok(true);
            };
            let found = self.withdrawals_in(&record, pass.began).await?;
            self.barrier.memory().note(record, position, found);
            tokio::task::coop::consume_budget().await;
        }
        reader.pass = Some(pass);
        *slot = Some(reader);
        Ok(false)
    }

    async fn begin_pass(&self, reader: &mut Reader) -> Result<Pass, Error> {
        let began = Instant::now();
        if let Some(tail) = &mut reader.tail {
            return Ok(Pass {
                began,
                records: tail.read_on(),
            });
        }
        let (known, whole_at) = {
            let memory = self.barrier.memory();
            (memory.offsets.clone(), memory.whole_at)
        };
        let since = whole_at.map(|at| Utc::now() - at.elapsed());
        let records =
            read_since(Arc::clone(&reader.source), since).try_filter(move |(position, record)| {
                future::ready(
                    known.get(&(record.topic().into(), position.partition()))
                        <= Some(&position.offset()),
                )
            });
        Ok(Pass {
            began,
            records: records.boxed(),
        })
    }

    async fn verify_again(&self) -> Result<(), Error> {
        let now = Instant::now();
        let without_waiting = now.checked_sub(WAIT_FOR_MISSING).unwrap_or(now);
        let unverified = self.barrier.memory().unverified.list();
        for (position, record) in unverified {
            if let Some(found) = self.withdrawals_in(&record, without_waiting).await? {
                let mut memory = self.barrier.memory();
                memory.found.extend(found);
                memory.unverified.remove(position, &record);
            }
        }
        self.barrier.memory().unverified.give_up_on_old();
        Ok(())
    }

    /// Gives `None` if the record cannot be verified yet.
    async fn withdrawals_in(
        &self,
        record: &Record,
        since: Instant,
    ) -> Result<Option<Vec<Withdrawal>>, Error> {
        // Most records withdraw nothing, and are not worth verifying here.
        match self.peek(record).await? {
            Some(Received::Ruling(it)) if it.content().verdict() == Verdict::NotAdmissible => {}
            Some(Received::Ruling(_) | Received::Proposal(_)) => return Ok(Some(Vec::new())),
            Some(Received::Retraction(..)) | None => {}
        }
        let case = self.prepare_case(record, None, since).await?;
        Ok(match &case.matter {
            Matter::Denied(it) if it.may_mend && it.denial == Denial::NotGenuine => None,
            _ => Some(Vec::from_iter(
                case.closed_proposal().into_iter().chain(case.closed_key),
            )),
        })
    }
}

const NOTHING_RUNS: &str =
    "nothing is executed until the gate can read ahead for retractions and refusals";

fn cannot_read(cause: Error) -> Error {
    Error::new(ErrorKind::Unavailable, NOTHING_RUNS).caused_by(cause)
}

fn too_slow() -> Error {
    Error::new(
        ErrorKind::Unavailable,
        format!("{NOTHING_RUNS}, and that takes over a second"),
    )
}
