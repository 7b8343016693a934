//! What a gate was first declared with, where a change would make the ledger miss what it holds.

use esp_core::{Action, Error, ErrorKind};

use super::Snapshot;
use crate::govern::gate::Budget;
use crate::store::database::{Database, Sql, sql};

/// Gives what is stored under `name`. If nothing is, it stores `declared`.
async fn declare<A: Action, Db: Database>(
    conn: &mut Db::Connection,
    name: &str,
    declared: &str,
) -> Result<Option<String>, Error> {
    const NOTE: Sql = sql!(
        "INSERT INTO esp_actions (executor, action, key_fields) VALUES ($1, $2, $3) ON CONFLICT DO NOTHING RETURNING true"
    );
    const READ: Sql =
        sql!("SELECT key_fields FROM esp_actions WHERE executor = $1 AND action = $2");
    let args = [A::CONTRACT.executor().name(), name, declared].map(Into::into);
    if NOTE.row::<Db>(conn, &args).await?.is_some() {
        return Ok(None);
    }
    READ.one::<Db>(conn, &args[..2]).await?.get().map(Some)
}

/// Fails if the ledger's business keys were made from other fields, and so would not be recognised.
pub(in crate::govern::gate) async fn check_key_fields<A: Action, Db: Database>(
    conn: &mut Db::Connection,
    snapshot: &Snapshot,
) -> Result<(), Error> {
    let declared = A::CONTRACT.key_fields();
    if snapshot.key_fields.as_deref() == Some(declared) {
        return Ok(());
    }
    let stored = declare::<A, Db>(conn, A::CONTRACT.name(), declared).await?;
    let Some(stored) = stored.filter(|it| it != declared) else {
        return Ok(());
    };
    let message = format!(
        "the ledger's business keys are made of `{stored}`, and this build's of `{declared}`, so an \
         action could run again: restore the key, or rewrite `esp_executions` and `esp_actions`"
    );
    Err(Error::new(ErrorKind::Config, message))
}

/// Fails if a budget's draws were counted in another way. Says whether all were stored before this
/// transaction, and so need no further check.
pub(in crate::govern::gate) async fn check_budgets<A: Action, Db: Database>(
    conn: &mut Db::Connection,
    budgets: &[Budget<A>],
) -> Result<bool, Error> {
    let mut were_stored = true;
    for (name, declared) in budgets.iter().map(Budget::terms) {
        let row = format!("{} budget {name}", A::CONTRACT.name());
        match declare::<A, Db>(conn, &row, &declared).await? {
            Some(stored) if stored != declared => {
                let message = format!(
                    "the budget {name:?} was drawn on as {stored}, and this build has {declared}, so it \
                     would miss what is spent: restore it, or give it a new name to start from nothing"
                );
                return Err(Error::new(ErrorKind::Config, message));
            }
            stored => were_stored &= stored.is_some(),
        }
    }
    Ok(were_stored)
}
