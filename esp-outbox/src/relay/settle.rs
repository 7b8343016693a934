//! Recording what became of the rows that were sent.

use std::time::Duration;

use esp_core::Error;
use futures_util::TryFutureExt;
use sqlx::Pool;

use super::chain::{End, Sent};
use crate::backoff::Backoff;
use crate::database::{Database, Session};
use crate::outbox::{parked, receipts};

/// Takes as long as the database makes it. `keep_receipts` is for how long, if at all.
pub(super) async fn settle<Db: Database>(
    pool: &Pool<Db>,
    sent: Vec<Sent>,
    keep_receipts: Option<Duration>,
) -> Vec<Sent> {
    let mut failures = 0_u32;
    while let Err(error) = clear(pool, &sent, keep_receipts)
        .and_then(|()| park(pool, &sent))
        .await
    {
        failures = failures.saturating_add(1);
        tracing::warn!("the relay cannot clear published rows, and will try again: {error:#}");
        tokio::time::sleep(Backoff::OUTAGE.after(failures)).await;
    }
    sent
}

/// The receipts come first, and can be written twice, so the two need no transaction.
async fn clear<Db: Database>(
    pool: &Pool<Db>,
    sent: &[Sent],
    keep_receipts: Option<Duration>,
) -> Result<(), Error> {
    let rows: Vec<_> = sent.iter().flat_map(|sent| &sent.acknowledged).collect();
    if rows.is_empty() {
        return Ok(());
    }
    let mut session = Session::open(pool).await?;
    if let Some(keep) = keep_receipts {
        receipts::write::<Db>(session.conn()?, &rows, keep).await?;
    }
    parked::delete::<Db>(session.conn()?, rows.iter().map(|row| row.id).collect()).await?;
    session.finish();
    Ok(())
}

async fn park<Db: Database>(pool: &Pool<Db>, sent: &[Sent]) -> Result<(), Error> {
    let mut held = Vec::new();
    for chain in sent {
        match &chain.end {
            End::Refused(id, error) => {
                parked::park(pool, &[*id], Some(&format!("{error:#}"))).await?;
                tracing::error!(
                    id,
                    "parked an event, which holds back its subject: {error:#}"
                );
            }
            End::Held(ids) => held.extend(ids),
            End::Clean | End::Failed(_) => {}
        }
    }
    if !held.is_empty() {
        parked::park(pool, &held, None).await?;
    }
    Ok(())
}
