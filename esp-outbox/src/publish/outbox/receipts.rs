//! Publication receipts: which event went where and when.

use std::time::Duration;

use chrono::{DateTime, Utc};
use esp_core::__private::Sealed;
use esp_core::transport::{Position, Record};
use esp_core::{Error, ErrorKind, EventRef};
use sqlx::Pool;

use super::by_id::{self, RowKey};
use crate::publish::outbox::Outbox;
use crate::store::database::{Arg, Column, Database, Planning, Session, Sql, sql};
use crate::store::intervention::Authorisation;

/// The broker's acknowledgement of one record.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Receipt {
    /// The record, as it was sent.
    pub record: Record,
    /// Where the broker put it.
    pub position: Position,
    /// When the relay noted that.
    pub published_at: DateTime<Utc>,
}

/// An outbox row that the broker has acknowledged.
pub(crate) struct Acknowledged {
    pub(crate) key: RowKey,
    pub(crate) position: Position,
    /// Read only where receipts are kept.
    pub(crate) event_id: Option<String>,
}

/// Copies these rows, which must still be in the outbox, into receipts.
pub(crate) async fn write<Db: Database>(
    pool: &Pool<Db>,
    plan: Planning,
    rows: &[Acknowledged],
    keep: Duration,
) -> Result<(), Error> {
    const COPY: Sql = sql!(
        "INSERT INTO esp_receipts (id, event_id, topic, key, headers, value, record_partition, record_offset, expires_at)"
        "SELECT o.id, event_id, topic, o.key, headers, o.value, part, place,"
        NOW "+" (DURATION "$1") "FROM"
        ["unnest($2::bigint[], $3::timestamptz[], $4::text[], $5::bigint[], $6::bigint[])
            AS sent (id, enqueued_at, event_id, part, place)"
         | "(SELECT value ->> 0 AS id, value ->> 1 AS enqueued_at, value ->> 2 AS event_id,
            value ->> 3 AS part, value ->> 4 AS place FROM json_each($2)) sent"]
        "JOIN esp_outbox o ON o.id = sent.id WHERE o.enqueued_at = sent.enqueued_at ON CONFLICT DO NOTHING"
    );
    let [ids, times] = by_id::columns(&Vec::from_iter(rows.iter().map(|row| row.key)));
    let table = Arg::Table(vec![
        ids,
        times,
        Column::Text(
            rows.iter()
                .map(|row| row.event_id.as_deref().unwrap_or_default())
                .collect(),
        ),
        Column::Int(
            rows.iter()
                .map(|row| row.position.partition().into())
                .collect(),
        ),
        Column::Int(rows.iter().map(|row| row.position.offset()).collect()),
    ]);
    let args = [keep.into(), table];
    COPY.list_with(plan, pool, &args, |_| Ok(()))
        .await
        .map(drop)
}

/// Deletes the receipts whose time is up, a few thousand at a time.
pub(crate) async fn purge<Db: Database>(pool: &Pool<Db>) -> Result<(), Error> {
    const DELETE: Sql = sql!(
        "DELETE FROM esp_receipts WHERE id IN (SELECT id FROM esp_receipts WHERE expires_at <="
        ["now()" | "unixepoch('subsec') * 1e6"] "LIMIT 5000) RETURNING id"
    );
    while !DELETE.list(pool, &[], |_| Ok(())).await?.is_empty() {}
    Ok(())
}

impl<Db: Database> Outbox<Db> {
    /// Lists where an event went, oldest first: once for each major version, and for each resend.
    /// There are none unless the relay [keeps receipts](crate::Relay::keep_receipts).
    ///
    /// # Errors
    ///
    /// If the database is unavailable.
    pub async fn receipts(&self, event: &EventRef) -> Result<Vec<Receipt>, Error> {
        const LIST: Sql = sql!(
            "SELECT topic, key, headers, value, record_partition, record_offset, published_at"
            "FROM esp_receipts WHERE event_id = $1 ORDER BY id"
        );
        let mut receipts = LIST
            .list(self.pool(), &[event.id().into()], |mut row| {
                Ok(Receipt {
                    record: row.record()?,
                    position: row.position()?,
                    published_at: row.get()?,
                })
            })
            .await?;
        receipts.retain(|receipt| {
            receipt.record.headers().get("ce_source") == Some(event.source().as_bytes())
        });
        Ok(receipts)
    }

    /// Enqueues an event again from its receipts, byte for byte. Consumers that have it see a
    /// duplicate. Those that lack it get it after its subject's later events.
    ///
    /// # Errors
    ///
    /// [`NotFound`](ErrorKind::NotFound) if it has no receipt.
    pub async fn resend(&self, event: &EventRef, by: &Authorisation) -> Result<(), Error> {
        let mut records = Vec::new();
        for receipt in self.receipts(event).await? {
            if !records.contains(&receipt.record) {
                records.push(receipt.record);
            }
        }
        if records.is_empty() {
            return Err(Error::new(
                ErrorKind::NotFound,
                format!("there is no receipt for event {event}"),
            ));
        }
        let mut session = Session::open(self.pool()).await?;
        let mut tx = session.begin().await?;
        by.record::<Db>(&mut tx, "resend", &format!("event {event}"))
            .await?;
        self.insert(
            &mut tx,
            &[Sealed {
                identity: event.clone(),
                verdict: None,
                records,
            }],
        )
        .await?;
        tx.commit().await
    }
}
