//! A gate, as a consumer knows it: a step of its transaction, and a part in its recovery.

use std::any::Any;
use std::sync::Arc;
use std::time::{Duration, Instant};

use async_trait::async_trait;
use esp_core::__private::{Opened, Opener};
use esp_core::transport::{History, Record};
use esp_core::{Error, Refusal};
use futures_util::future::BoxFuture;
use sqlx::Pool;

use super::handler::HandlerError;
use crate::publish::timers::firing::TimerJobs;
use crate::store::database::Database;

/// Begins the detail of a dead letter whose action has more in it than this build can read.
pub(crate) const AWAITS_UPGRADE: &str = "it waits for an upgrade";

/// A record that has had every check which needs no database. Only its own gate can read it.
pub(crate) struct Prepared {
    pub(crate) case: Box<dyn Any + Send + Sync>,
    /// Set if it is denied for what the gate lacks, such as a key. As a dead letter, it can be
    /// redriven once the gate has that.
    pub(crate) refusal: Option<Refusal>,
    /// Whether it may lead to an execution.
    pub(crate) admits: bool,
    /// Hashes of its proposal, ruling and business key. If two cases share one, the second depends
    /// on how the first ends.
    pub(crate) concerns: Vec<u64>,
}

/// An outside call and the recording of its answer. Its intent has committed, so it must be run.
pub(crate) type OutsideCall = BoxFuture<'static, Result<(), HandlerError>>;

/// What a gate has written in a transaction that has yet to commit.
pub(crate) trait Decided: Send {
    /// How many of the first cases it has decided. Of the rest it has written nothing.
    fn count(&self) -> usize;

    /// Follows the commit. Gives the call of each decided case, if it has one.
    fn committed(self: Box<Self>) -> Vec<Option<OutsideCall>>;
}

#[async_trait]
pub(crate) trait GateStep<Db: Database>: GateRecovery {
    fn action(&self) -> &'static str;

    fn shares_transactions(&self) -> bool;

    fn pool(&self) -> &Pool<Db>;

    /// Puts a record before the gate in a transaction on its own pool, for a consumer on another.
    async fn submit_apart(self: Arc<Self>, record: &Record) -> Result<(), HandlerError>;

    /// How long the application's code may take at a time.
    fn deadline(&self) -> Duration;

    /// A schema or a key that is missing is waited for, counting from `since`.
    async fn prepare(
        &self,
        opened: &Opened,
        record: &Record,
        since: Instant,
    ) -> Result<Prepared, Error>;

    /// Gives it the log in which to look for withdrawals, on the topics as `reader` names them.
    fn read_ahead_in(&self, log: Arc<dyn History>, reader: &Opener);

    /// Finds the withdrawals that are in that log by now. Call it before the transaction.
    async fn read_ahead(&self) -> Result<(), Error>;

    fn timer_jobs(self: Arc<Self>) -> TimerJobs;

    /// Decides cases that share no concern, in order. Call it after the transaction's other writes,
    /// so that an action which commits by mistake finds them complete.
    ///
    /// `None` means that the database has started anew: roll back, and
    /// [get past the fence](GateRecovery::get_past_fence).
    async fn decide(
        self: Arc<Self>,
        conn: &mut Db::Connection,
        cases: &[Prepared],
    ) -> Result<Option<Box<dyn Decided>>, HandlerError>;

    /// Logs the denial of a case that becomes a dead letter.
    async fn log_denial(&self, conn: &mut Db::Connection, case: &Prepared) -> Result<(), Error>;

    /// Logs a record that the consumer refused, if it was meant for this gate.
    async fn log_refusal(
        &self,
        conn: &mut Db::Connection,
        record: &Record,
        refusal: &Refusal,
    ) -> Result<(), Error>;
}

/// The steps of a gate's recovery, for its consumer to take in this order.
#[async_trait]
pub(crate) trait GateRecovery: Send + Sync {
    /// Restores the calls that this process made. It costs nothing unless the database has started
    /// anew or an answer is unrecorded.
    async fn write_back(&self, server_start: i64) -> Result<(), Error>;

    /// Whether the database has started anew since the ledger was last checked.
    async fn is_shut(&self, server_start: i64) -> Result<bool, Error>;

    /// Takes the keys of the executions whose outcomes are in `log`.
    async fn read_outcomes(&self, log: &dyn History) -> Result<(), Error>;

    /// Puts in doubt a ruling that may have been acted on, unless the ledger knows what came of it.
    /// Says whether it did.
    async fn doubt(&self, ruling: &Record) -> Result<bool, Error>;

    /// After a loss, does the same for the rulings that its consumer's offsets do not account for.
    /// Says for how many.
    async fn doubt_unaccounted(&self) -> Result<usize, Error>;

    /// Whether any process has found a call or an outcome that the ledger lacked.
    async fn has_lost(&self) -> Result<bool, Error>;

    /// Lets every process execute again, unless the database has started anew once more.
    async fn open_fence(
        &self,
        server_start: i64,
        consumer: &str,
        has_mended_loss: bool,
    ) -> Result<(), Error>;

    /// Does as much of the recovery as the gate can by itself, and fails if that is not enough.
    async fn get_past_fence(&self) -> Result<(), Error>;

    fn calls_outside(&self) -> bool;

    /// Until when a call under way may need for its answer and the record of it.
    fn busy_until(&self) -> Option<Instant>;
}
