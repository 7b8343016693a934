//! Business transactions that enqueue events, and mostly commit.

use std::ops::Range;
use std::time::Duration;

use anyhow::Result;
use esp_core::{Actor, Draft, EventRef, Producer, ProposedAction, Retraction};
use esp_outbox::Outbox;
use esp_torture::history::{Fate, Number};
use fastrand::Rng;
use sqlx::{Postgres, Transaction};
use tokio::time::{Instant, sleep_until};

use super::{REPLICAS, THROTTLE, Worker, sabotage};
use crate::contracts::*;
use crate::journal::Journal;
use crate::options::Sabotage;

const ENTRY_ACCOUNTS: Range<i32> = 0..2_000;
/// These get half of the small transactions, so that writers contend for a subject.
const BUSY_ACCOUNTS: Range<i32> = 0..4;
/// Order holds within a topic, so proposals and fees have subjects of their own.
const PROPOSAL_ACCOUNTS: Range<i32> = 2_000..2_020;
const FEE_ACCOUNTS: Range<i32> = 3_000..3_020;
const NUMBERS_PER_INCARNATION: Number = 1_000_000_000;

/// Runs after the enqueue, so that only esp's locks order the outbox. The row lock lasts until
/// the commit, which makes `turn` the commit order whatever esp does.
const RECORD: &str = "
    WITH batch AS (SELECT * FROM unnest($1::bigint[], $2::int[]) AS batch (number, account)),
    turns AS (
        INSERT INTO accounts SELECT DISTINCT account, 1 FROM batch ORDER BY account
        ON CONFLICT (account) DO UPDATE SET turn = accounts.turn + 1 RETURNING account, turn)
    INSERT INTO writes SELECT number, account, turn FROM batch JOIN turns USING (account)";

pub(super) async fn run(worker: &Worker) -> Result<()> {
    let setting = &worker.assignment.setting;
    let mut writer = Writer::start(worker).await?;
    let per_event = Duration::from_secs(REPLICAS as u64) / setting.options.rate;
    while !worker.is_stopped() {
        let (began, rng) = (Instant::now(), &mut writer.rng);
        let (size, range) = match rng.u8(..4) {
            0 => (rng.u32(1..=4), BUSY_ACCOUNTS),
            1 => (rng.u32(1..=4), ENTRY_ACCOUNTS),
            _ => (rng.u32(1..=200), ENTRY_ACCOUNTS),
        };
        let throttled = setting.directory.join(THROTTLE).exists();
        let entries = 0..if throttled { 1 } else { size };
        let mut accounts: Vec<_> = entries.map(|_| rng.i32(range.clone())).collect();
        for range in [PROPOSAL_ACCOUNTS, FEE_ACCOUNTS] {
            if rng.bool() {
                accounts.push(rng.i32(range));
            }
        }
        let commits = rng.u8(..20) > 0;
        writer
            .write(&worker.outbox, &accounts, async { commits })
            .await?;
        sleep_until(began + per_event * size).await;
    }
    Ok(())
}

/// Takes an outbox id and commits long after later ones have been published.
pub(super) async fn run_slowly(worker: &Worker) -> Result<()> {
    // Nobody else writes this subject, and its lock would stall the writers that share it.
    let account = -i32::try_from(worker.assignment.incarnation)?;
    let outbox = worker.outbox.danger_without_subject_locks();
    let at_the_end = async {
        if worker.assignment.setting.options.sabotage == Some(Sabotage::IdCursor) {
            sabotage::until_overtaken(worker).await;
        }
        worker.stop.clone().await;
        true
    };
    let mut writer = Writer::start(worker).await?;
    writer.write(&outbox, &[account], at_the_end).await?;
    // An outage may have ended the transaction early, and an early exit counts as a death.
    worker.stop.clone().await;
    Ok(())
}

fn is_payout(number: Number, account: i32) -> bool {
    PROPOSAL_ACCOUNTS.contains(&account) && number % 2 == 0
}

struct Writer {
    bank: Producer<Bank>,
    journal: Journal,
    rng: Rng,
    next: Number,
}

impl Writer {
    async fn start(worker: &Worker) -> Result<Self> {
        let (setting, incarnation) = (&worker.assignment.setting, worker.assignment.incarnation);
        let bank = worker.producer("bank", |bank| {
            let bank = bank.publishes::<Posted>().publishes::<CreditProposed>();
            let bank = bank.publishes::<Adjusted>().publishes::<Billed>();
            let bank = bank.publishes::<Charged>().publishes::<PayoutProposed>();
            bank.publishes::<PayoutRetracted>()
        });
        Ok(Self {
            bank: bank.await?,
            journal: Journal::create(&setting.directory, incarnation)?,
            rng: Rng::with_seed(setting.options.seed ^ (u64::from(incarnation) << 32)),
            next: Number::from(incarnation) * NUMBERS_PER_INCARNATION,
        })
    }

    /// One transaction, with an event for each account. Fails only if the journal does.
    async fn write(
        &mut self,
        outbox: &Outbox<Postgres>,
        accounts: &[i32],
        commits: impl Future<Output = bool>,
    ) -> Result<()> {
        let numbers = self.next..self.next + Number::try_from(accounts.len())?;
        self.next = numbers.end;
        self.journal.note(&numbers, Fate::RolledBack)?;
        let tx = match self
            .prepare(outbox, numbers.clone().collect(), accounts)
            .await
        {
            Ok(tx) => tx,
            Err(error) => {
                tracing::warn!("{numbers:?} rolled back: {error:#}");
                return Ok(());
            }
        };
        if !commits.await {
            return Ok(());
        }
        self.journal.note(&numbers, Fate::Unknown)?;
        match tx.commit().await {
            Ok(()) => self.journal.note(&numbers, Fate::Committed)?,
            Err(error) => tracing::warn!("{numbers:?} may have committed: {error}"),
        }
        Ok(())
    }

    async fn prepare(
        &mut self,
        outbox: &Outbox<Postgres>,
        numbers: Vec<Number>,
        accounts: &[i32],
    ) -> Result<Transaction<'static, Postgres>> {
        let events = numbers.iter().zip(accounts);
        let drafts: Vec<_> = events
            .map(|(&number, &account)| self.draft(number, account))
            .collect();
        let mut tx = outbox.pool().begin().await?;
        let events = outbox.enqueue_all(&mut tx, drafts).await?;
        for ((&number, &account), event) in numbers.iter().zip(accounts).zip(events) {
            if is_payout(number, account) && self.rng.u8(..4) == 0 {
                self.retract_later(outbox, &mut tx, (number, account), event)
                    .await?;
            }
        }
        let record = sqlx::query(RECORD).bind(numbers).bind(accounts);
        record.execute(&mut *tx).await?;
        Ok(tx)
    }

    /// Sets a timer whose retraction races the payout. It cancels a third of them, and moves a third.
    async fn retract_later(
        &mut self,
        outbox: &Outbox<Postgres>,
        tx: &mut Transaction<'static, Postgres>,
        (number, account): (Number, i32),
        proposal: EventRef,
    ) -> Result<()> {
        let retraction = Retraction::new(
            proposal,
            account.to_string(),
            "It is not owed.",
            &Actor::service("bank"),
        );
        let (key, due) = (
            number.to_string(),
            chrono::Utc::now() + Duration::from_millis(self.rng.u64(..300)),
        );
        let draft = self
            .bank
            .event(PayoutRetracted(retraction))
            .correlation_id(&key);
        outbox.schedule(tx, &key, due, draft).await?;
        let is_cancelled = match self.rng.u8(..3) {
            0 => outbox.cancel_timer(tx, &key).await?,
            1 => outbox
                .move_timer(tx, &key, due + Duration::from_secs(2))
                .await?
                .is_none(),
            _ => false,
        };
        let note = sqlx::query("INSERT INTO timers VALUES ($1, $2)")
            .bind(number)
            .bind(is_cancelled);
        Ok(note.execute(&mut **tx).await.map(drop)?)
    }

    fn draft(&mut self, number: Number, account: i32) -> Draft {
        let draft = if PROPOSAL_ACCOUNTS.contains(&account) {
            self.proposal(number, account)
        } else if FEE_ACCOUNTS.contains(&account) {
            self.bank.event(Charged { account, number }).erase()
        } else {
            match self.rng.u8(..50) {
                0 => self.bank.event(Adjusted { account, number }).erase(),
                1 => self.bank.event(Billed { account, number }).erase(),
                _ => self.bank.event(Posted { account, number }).erase(),
            }
        };
        // A header lets the checks read the log with no decoder, and what it causes inherits this one.
        draft.correlation_id(number.to_string())
    }

    fn proposal(&mut self, number: Number, account: i32) -> Draft {
        // Keys from the clock make writers propose one action at once, on different partitions.
        // Some are from a while ago, and so may be of an execution that the database has forgotten.
        let age = if self.rng.u8(..4) == 0 {
            self.rng.i64(1..20)
        } else {
            0
        };
        let claim = format!(
            "{}-{}",
            chrono::Utc::now().timestamp() - age,
            self.rng.u8(..2)
        );
        let (cents, why) = (self.rng.i64(1..=100), "It is owed.");
        if !is_payout(number, account) {
            let key = format!("credit-{claim}");
            let credit = ProposedAction::new(
                Credit {
                    account,
                    key,
                    cents,
                },
                why,
            );
            self.bank.event(CreditProposed(credit)).erase()
        } else {
            let key = format!("payout-{claim}");
            let payout = ProposedAction::new(
                Payout {
                    account,
                    key,
                    cents,
                },
                why,
            );
            self.bank.event(PayoutProposed(payout)).erase()
        }
    }
}
