//! What has been drawn on each budget.
//!
//! An account's total is the sum of its draws, and its row is its lock. Draws that have left their
//! window are removed only when their room is needed.

use std::collections::{BTreeMap, HashMap};

use chrono::{DateTime, Utc};
use esp_core::Error;

use super::rule::Claim;
use crate::consume::handler::HandlerError;
use crate::govern::gate::denial::Denied;
use crate::govern::gate::{Denial, rules};
use crate::store::database::{Arg, Column, Database, Sql, sql};

/// With room for this many transactions like itself, one need not lock an account until it ends.
const AMPLE: i64 = 16;
const EXPIRED_AT_ONCE: usize = 1000;

/// The accounts that one transaction draws on.
#[derive(Default)]
pub(in crate::govern::gate) struct Accounts<'a> {
    totals: HashMap<String, i64>,
    is_locked: bool,
    draws: Vec<Draw<'a>>,
}

pub(in crate::govern::gate) struct Draw<'a> {
    pub(in crate::govern::gate) execution: i64,
    pub(in crate::govern::gate) claim: &'a Claim,
    pub(in crate::govern::gate) at: DateTime<Utc>,
}

impl<'a> Accounts<'a> {
    /// Reads the accounts of `claims`. If the transaction `may_start_over` and all have ample room, it
    /// locks none, and [`write_draws`](Self::write_draws) finds out whether that was right.
    pub(in crate::govern::gate) async fn open<Db: Database>(
        conn: &mut Db::Connection,
        claims: &[&Claim],
        may_start_over: bool,
    ) -> Result<Self, Error> {
        let mut wanted = BTreeMap::new();
        for claim in claims {
            let (_, sum) = wanted.entry(&*claim.account).or_insert((*claim, 0_i64));
            *sum = sum.saturating_add(claim.amount);
        }
        let mut accounts = Self::default();
        if may_start_over && !wanted.is_empty() {
            accounts.totals = read::<Db>(conn, wanted.keys().copied().collect()).await?;
            let is_ample = |(claim, sum): &(&Claim, i64)| {
                rules::fits(accounts.used(claim), sum.saturating_mul(AMPLE), claim.limit)
            };
            if wanted.values().all(is_ample) {
                return Ok(accounts);
            }
        }
        accounts.totals = add::<Db>(
            conn,
            &Vec::from_iter(wanted.keys().map(|it| (it.to_string(), 0))),
        )
        .await?;
        accounts.is_locked = true;
        for (claim, sum) in wanted.into_values() {
            while !rules::fits(accounts.used(claim), sum, claim.limit)
                && accounts.expire::<Db>(conn, claim).await?
            {}
        }
        Ok(accounts)
    }

    pub(in crate::govern::gate) fn used(&self, claim: &Claim) -> i64 {
        self.totals.get(&claim.account).copied().unwrap_or_default()
    }

    /// Removes some of the draws that have left the window of a locked account. Says whether there
    /// may be more.
    pub(super) async fn expire<Db: Database>(
        &mut self,
        conn: &mut Db::Connection,
        claim: &Claim,
    ) -> Result<bool, Error> {
        const EXPIRE: Sql = sql!(
            "DELETE FROM esp_budget_draws WHERE" ["ctid = ANY (ARRAY(SELECT ctid" | "rowid IN (SELECT rowid"]
            "FROM esp_budget_draws d WHERE account = $1 AND drawn_at < $2"
            "AND (SELECT state FROM esp_executions WHERE id = d.execution) NOT IN ('running', 'in-doubt', 'pending')"
            "ORDER BY drawn_at LIMIT $3" ["))" | ")"] "RETURNING account, amount"
        );
        let args = [
            claim.account.as_str().into(),
            claim.since.into(),
            EXPIRED_AT_ONCE.into(),
        ];
        let (count, totals) = remove::<Db>(conn, &EXPIRE, &args).await?;
        self.totals.extend(totals);
        Ok(count == EXPIRED_AT_ONCE)
    }

    /// The denial of an action that does not fit.
    pub(in crate::govern::gate) fn check(&self, claims: &[Claim]) -> Option<Denied> {
        let claim = (claims.iter()).find(|it| !rules::fits(self.used(it), it.amount, it.limit))?;
        let Claim {
            budget,
            currency,
            limit,
            ..
        } = claim;
        let left = limit.saturating_sub(self.used(claim)).max(0);
        // "100 EUR" would mislead, for the amounts are probably cents.
        let unit = match currency.is_empty() {
            true => String::new(),
            false => format!(" for {currency}, in the action's own unit"),
        };
        let detail = format!("the budget {budget:?} has too little left: {left} of {limit}{unit}");
        Some(Denial::OverBudget.because(detail))
    }

    pub(in crate::govern::gate) fn draw(
        &mut self,
        execution: i64,
        claims: &'a [Claim],
        at: DateTime<Utc>,
    ) {
        for claim in claims {
            self.totals.insert(
                claim.account.clone(),
                self.used(claim).saturating_add(claim.amount),
            );
            self.draws.push(Draw {
                execution,
                claim,
                at,
            });
        }
    }

    /// Writes the draws that are new. It fails if others have used the room meanwhile.
    pub(in crate::govern::gate) async fn write_draws<Db: Database>(
        &mut self,
        conn: &mut Db::Connection,
    ) -> Result<(), HandlerError> {
        let draws = std::mem::take(&mut self.draws);
        let totals = write::<Db>(conn, &draws)
            .await
            .map_err(HandlerError::ours)?;
        let is_within = |it: &Draw<'_>| totals.get(&it.claim.account) <= Some(&it.claim.limit);
        match self.is_locked || draws.iter().all(is_within) {
            true => Ok(()),
            false => Err(HandlerError::retry("others used up a budget meanwhile")),
        }
    }
}

/// Writes those that are not there yet, whatever the limits. Gives the totals that changed.
pub(in crate::govern::gate) async fn write<Db: Database>(
    conn: &mut Db::Connection,
    draws: &[Draw<'_>],
) -> Result<HashMap<String, i64>, Error> {
    const INSERT: Sql = sql!(
        "INSERT INTO esp_budget_draws (execution, account, amount, drawn_at) SELECT"
        ["* FROM unnest((SELECT $1::bigint[]), (SELECT $2::text[]), (SELECT $3::bigint[]), (SELECT $4::timestamptz[]))"
         | "value ->> 0, value ->> 1, value ->> 2, value ->> 3 FROM json_each($1)"]
        "WHERE true ON CONFLICT DO NOTHING RETURNING account, amount"
    );
    if draws.is_empty() {
        return Ok(HashMap::new());
    }
    let table = Arg::Table(vec![
        Column::Int(draws.iter().map(|it| it.execution).collect()),
        Column::Text(draws.iter().map(|it| &*it.claim.account).collect()),
        Column::Int(draws.iter().map(|it| it.claim.amount).collect()),
        Column::Time(draws.iter().map(|it| Some(it.at)).collect()),
    ]);
    let written = amounts::<Db>(conn, &INSERT, &[table]).await?;
    add::<Db>(conn, &written).await
}

/// Gives back all that these executions have drawn.
pub(in crate::govern::gate) async fn release<Db: Database>(
    conn: &mut Db::Connection,
    executions: Vec<i64>,
) -> Result<(), Error> {
    const RELEASE: Sql = sql!(
        "DELETE FROM esp_budget_draws WHERE execution"
        ["= ANY ((SELECT $1::bigint[])::bigint[])" | "IN (SELECT value ->> 0 FROM json_each($1))"] "RETURNING account, amount"
    );
    if !executions.is_empty() {
        remove::<Db>(conn, &RELEASE, &[Column::Int(executions).into()]).await?;
    }
    Ok(())
}

/// Gives how many draws `delete` removed, and the totals that this changed.
async fn remove<Db: Database>(
    conn: &mut Db::Connection,
    delete: &Sql,
    args: &[Arg<'_>],
) -> Result<(usize, HashMap<String, i64>), Error> {
    let mut gone = amounts::<Db>(conn, delete, args).await?;
    gone.iter_mut().for_each(|(_, amount)| *amount = -*amount);
    let totals = add::<Db>(conn, &gone).await?;
    Ok((gone.len(), totals))
}

async fn read<Db: Database>(
    conn: &mut Db::Connection,
    accounts: Vec<&str>,
) -> Result<HashMap<String, i64>, Error> {
    const READ: Sql = sql!(
        "SELECT account, total FROM esp_budgets WHERE account"
            ["= ANY ((SELECT $1::text[])::text[])" | "IN (SELECT value ->> 0 FROM json_each($1))"]
    );
    let totals = amounts::<Db>(conn, &READ, &[Column::Text(accounts).into()]).await?;
    Ok(totals.into_iter().collect())
}

/// Locks the accounts, in one order, adds to them and gives their totals.
async fn add<Db: Database>(
    conn: &mut Db::Connection,
    changes: &[(String, i64)],
) -> Result<HashMap<String, i64>, Error> {
    const ADD: Sql = sql!(
        "INSERT INTO esp_budgets (account, total) SELECT"
        ["* FROM unnest((SELECT $1::text[]), (SELECT $2::bigint[]))" | "value ->> 0, value ->> 1 FROM json_each($1)"]
        "WHERE true ON CONFLICT (account) DO UPDATE SET total = esp_budgets.total + excluded.total RETURNING account, total"
    );
    let mut sums = BTreeMap::<&str, i64>::new();
    for (account, change) in changes {
        let sum = sums.entry(account).or_default();
        *sum = sum.saturating_add(*change);
    }
    if sums.is_empty() {
        return Ok(HashMap::new());
    }
    let (accounts, changes) = sums.into_iter().unzip();
    let table = Arg::Table(vec![Column::Text(accounts), Column::Int(changes)]);
    Ok(amounts::<Db>(conn, &ADD, &[table])
        .await?
        .into_iter()
        .collect())
}

async fn amounts<Db: Database>(
    conn: &mut Db::Connection,
    statement: &Sql,
    args: &[Arg<'_>],
) -> Result<Vec<(String, i64)>, Error> {
    let rows = statement.rows::<Db>(conn, args).await?;
    rows.into_iter()
        .map(|mut row| Ok((row.get()?, row.get()?)))
        .collect()
}
