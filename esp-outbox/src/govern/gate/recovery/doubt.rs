//! Putting in doubt the rulings that may have been acted on in a time that the database forgot.

use std::time::Instant;

use esp_core::transport::Record;
use esp_core::{Action, Error};
use futures_util::StreamExt;

use super::retake::KnownFrom;
use crate::govern::gate::barrier::log::{CLOCK_SKEW, read_since};
use crate::govern::gate::case::Case;
use crate::govern::gate::holds::IfHookFails;
use crate::govern::gate::input::Received;
use crate::govern::gate::ledger::{self, Change, OfKey};
use crate::govern::gate::rules::{self, Uses};
use crate::govern::gate::unsent::unsent_kind;
use crate::govern::gate::{Denial, Execution, GateState, Outcome, attempts};
use crate::publish::outbox::seal_all;
use crate::publish::timers::table;
use crate::store::database::{Database, Session};

impl<A: Action, Db: Database> GateState<A, Db> {
    /// Says whether it did. It does not if the ledger knows what came of the ruling.
    pub(super) async fn doubt_ruling(&self, record: &Record) -> Result<bool, Error> {
        let case = self.prepare_case(record, None, Instant::now()).await?;
        let Some(intent) = case.ruled().filter(|_| case.admits()).map(|it| it.intent()) else {
            return Ok(false);
        };
        let mut session = Session::open(self.outbox.pool()).await?;
        let mut tx = session.begin().await?;
        ledger::lock::<A, Db>(&mut tx, [&case.about]).await?;
        let snapshot = ledger::read_facts::<A, Db>(&mut tx, &[&case.about], false).await?;
        // A call may have been made before the proposal was closed, and is not undone with the database.
        let is_spent = (snapshot.facts.iter())
            .any(|it| it.ruling_spent || (it.proposal_closed && !self.is_outside()));
        let of_key = OfKey::read::<A, Db>(&mut tx, &intent.business_key).await?;
        let mut doubted = None;
        match of_key.under(&intent.ruling) {
            Some(known) if known.ruling_record.value().is_none() => {
                self.complete(&mut tx, known.clone(), record).await?
            }
            // The key is taken for good, so the ruling is denied when it comes again.
            None if of_key.holder().is_some_and(|it| !it.state.is_unsettled()) => {}
            None if !is_spent => {
                doubted = self
                    .retake(&mut tx, &of_key, &intent, KnownFrom::Ruling)
                    .await?;
                let is_open = (snapshot.facts.iter()).all(|it| rules::is_an_end(*it, Uses::Ruling));
                if let Some(holder) = of_key.holder().filter(|_| self.is_outside()) {
                    self.share_doubt(&mut tx, &case, holder, is_open).await?;
                }
            }
            _ => {}
        }
        tx.commit().await.map(|()| doubted.is_some())
    }

    /// For a ruling that was spent with no row, because an unsettled execution has its key.
    async fn share_doubt(
        &self,
        conn: &mut Db::Connection,
        case: &Case<A>,
        holder: &Execution,
        is_open: bool,
    ) -> Result<(), Error> {
        let denied = Denial::Conflict.because(format_args!(
            "execution {} has its business key, and if that one failed, the database may have \
             forgotten a call under this ruling",
            holder.id
        ));
        attempts::log::<A, Db>(conn, &case.about, &denied).await?;
        let end = Vec::from_iter(self.end_by_denial(case, &denied).filter(|_| is_open));
        self.outbox.insert(conn, &seal_all(end).await?).await
    }

    /// Does for an execution that was known only by its outcome all that needs its action.
    async fn complete(
        &self,
        conn: &mut Db::Connection,
        mut known: Execution,
        ruling: &Record,
    ) -> Result<(), Error> {
        ledger::attach_ruling::<Db>(conn, known.id, ruling).await?;
        known.ruling_record = ruling.clone();
        let is_reserved = rules::holds(known.state) && self.hold_again(conn, &known).await?;
        let outcome = Outcome::new(known.state, &known.detail);
        let drafts = self
            .settle_holds(
                conn,
                &Change::new(&known, &outcome),
                is_reserved,
                IfHookFails::LogConflict,
            )
            .await?;
        self.outbox.insert(conn, &seal_all(drafts).await?).await
    }

    /// Doubts the rulings that waited to be tried again, and completes what is known only by its outcome.
    /// If outside calls hold more than their keys, it also doubts every other ruling that was alive: an
    /// idempotency key keeps one from being paid twice, but not others from spending what it has spent.
    pub(super) async fn doubt_the_rest(&self) -> Result<usize, Error> {
        let (mut doubted, mut after) = (0, String::new());
        while let Some(timer) =
            table::next_of_kind(self.outbox.pool(), &unsent_kind::<A>(), &after).await?
        {
            for ruling in &timer.records {
                doubted += usize::from(self.doubt_ruling(ruling).await?);
            }
            after = timer.key;
        }
        let Some(source) = self
            .barrier
            .source()
            .filter(|_| self.has_holds() || self.ends.is_some())
        else {
            return Ok(doubted);
        };
        let whole_until = self.last_check().await?.at.map(|at| at - CLOCK_SKEW);
        let mut batches = read_since(source, None).ready_chunks(200);
        while let Some(batch) = batches.next().await {
            let (mut records, mut names) = (Vec::new(), Vec::new());
            for read in batch {
                let (_, record) = read?;
                if let Some(Received::Ruling(ruling)) = self.peek(&record).await?
                    && ruling.metadata().expires_at() > whole_until
                {
                    names.push(
                        [ruling.metadata().identity(), ruling.content().proposal()]
                            .map(Clone::clone),
                    );
                    records.push(record);
                }
            }
            let standings = ledger::ruling_standings::<A, Db>(self.outbox.pool(), &names).await?;
            for (record, (is_spent, lacks_its_record)) in records.iter().zip(standings) {
                if lacks_its_record || (!is_spent && self.is_outside() && self.has_holds()) {
                    doubted += usize::from(self.doubt_ruling(record).await?);
                }
            }
        }
        Ok(doubted)
    }
}
