//! The relay's reads and writes.

use std::collections::HashMap;

use esp_core::Error;
use sqlx::Pool;

use super::chain::{Chain, End, Sent};
use super::window::Scan;
use crate::backoff::Backoff;
use crate::database::{Column, Database, Session, Sql, sql};
use crate::outbox::parked;

/// The oldest rows of the subjects and topics that are not excluded. The byte limit cuts off a
/// suffix, so each subject still starts at its first row, and it never cuts off the first.
const FETCH: Sql = sql!(
    "SELECT id, lane, EXISTS (SELECT 1 FROM esp_parked p WHERE p.lane = o.lane AND p.id < o.id),"
    "topic, key, headers, value FROM ("
        "SELECT *, sum(length(value) + length(headers))"
        "OVER (ORDER BY id ROWS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING) AS bytes_before FROM ("
            "SELECT id, lane, topic, key, headers, value FROM esp_outbox"
            "WHERE lane NOT" (IN "$1") "AND topic NOT" (IN "$2") "ORDER BY id LIMIT $3"
        ") oldest"
    ") o WHERE coalesce(bytes_before, 0) < $4 ORDER BY id"
);

pub(super) async fn fetch<Db: Database>(pool: &Pool<Db>, scan: Scan) -> Result<Vec<Chain>, Error> {
    let topics = Column::Text(scan.skip_topics.iter().map(String::as_str).collect());
    let args = [
        Column::Int(scan.skip_lanes).into(),
        topics.into(),
        scan.rows.into(),
        scan.bytes.into(),
    ];
    let read = FETCH.list(pool, &args, |mut row| {
        Ok((row.get()?, row.get()?, row.get()?, row.record()?))
    });

    let mut chains = Vec::<Chain>::new();
    let mut places = HashMap::new();
    for (id, lane, held, record) in read.await? {
        let place = *places.entry(lane).or_insert(chains.len());
        match chains.get_mut(place) {
            Some(chain) if chain.held == held => chain.rows.push((id, record)),
            // Another relay parked a row in the middle. The next scan meets the rest.
            Some(_) => {}
            None => chains.push(Chain {
                lane,
                rows: vec![(id, record)],
                held,
            }),
        }
    }
    Ok(chains)
}

/// Records what became of these chains, however long the database takes to allow it.
pub(super) async fn settle<Db: Database>(pool: &Pool<Db>, sent: Vec<Sent>) -> Vec<Sent> {
    let mut failures = 0_u32;
    while let Err(error) = try_settle(pool, &sent).await {
        failures = failures.saturating_add(1);
        tracing::warn!("the relay cannot clear published rows, and will try again: {error:#}");
        tokio::time::sleep(Backoff::OUTAGE.after(failures)).await;
    }
    sent
}

async fn try_settle<Db: Database>(pool: &Pool<Db>, sent: &[Sent]) -> Result<(), Error> {
    let acknowledged: Vec<_> = sent
        .iter()
        .flat_map(|sent| &sent.acknowledged)
        .copied()
        .collect();
    if !acknowledged.is_empty() {
        let mut session = Session::open(pool).await?;
        parked::delete::<Db>(session.conn()?, acknowledged).await?;
        session.finish();
    }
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
