//! Exporting a product's events as an Avro object container file.

use apache_avro::types::Value;
use apache_avro::{Codec, DeflateSettings, Schema, Writer};
use chrono::{DateTime, Utc};
use esp_core::transport::Headers;
use esp_core::{Error, ErrorKind};
use tokio::io::{AsyncWrite, AsyncWriteExt};
use uuid::Uuid;

use super::window::Windows;
use super::{Archive, acts};
use crate::store::database::{Column, Database, Row, Session, Sql, sql};
use crate::store::intervention::Authorisation;

const SCHEMA: &str = include_str!("archived-event.avsc");

const EVENTS: Sql = sql!(
    "SELECT a.id, a.erased_by, a.chain_position, a.source, a.event_id, a.major, a.event_type, a.class, a.classification,"
    "a.verification, a.recorded_at, a.archived_at, a.read_from, a.record_partition, a.record_offset,"
    "b.subject, b.signer, b.signer_key, b.key, b.headers, b.value, a.schema_digest IS NOT NULL, s.definition"
    "FROM esp_archive a LEFT JOIN esp_archive_bodies b ON b.entry = a.id"
    "LEFT JOIN esp_archive_schemas s ON s.digest = a.schema_digest"
    "WHERE a.kind = 'event' AND a.id" (IN "$1") "ORDER BY a.id"
);

impl<Db: Database> Archive<Db> {
    /// Writes the events of the product `source` to `out` as an Avro object container file, a few
    /// megabytes at a time, and says how many there were. An erased one is there without its body.
    ///
    /// The file holds the original bytes, sensitive fields and all, and no later erasure reaches
    /// it. So `by` is recorded first, among the [interventions](crate::Outbox::interventions).
    ///
    /// # Errors
    ///
    /// [`NotFound`](ErrorKind::NotFound) if the archive has nothing from `source`, and
    /// [`Unavailable`](ErrorKind::Unavailable) if the database goes back in time. After any error,
    /// throw away what was written: it may be a valid file that lacks events.
    pub async fn export(
        &self,
        source: &str,
        mut out: impl AsyncWrite + Unpin,
        by: &Authorisation,
    ) -> Result<u64, Error> {
        acts::check_scope(source, None)?;
        let mut session = Session::open(&self.pool).await?;
        acts::check_known::<Db>(session.conn()?, source).await?;
        (by.record::<Db>(session.conn()?, "archive-export", source)).await?;
        session.finish();

        let unwritten =
            |cause| Error::new(ErrorKind::Unavailable, "cannot write the export").caused_by(cause);
        let (marker, mut count) = (Uuid::new_v4().into_bytes(), 0);
        let mut windows = Windows::start(&self.pool).await?;
        while let Some(ids) = windows.next(&self.pool, Some(source)).await? {
            let args = [Column::Int(ids).into()];
            let events = EVENTS.list(&self.pool, &args, event).await?;
            windows.check(&self.pool).await?;
            if events.is_empty() {
                continue;
            }
            let has_header = count > 0;
            count += events.len() as u64;
            let blocks = tokio::task::spawn_blocking(move || encode(events, marker, has_header));
            let blocks = blocks.await.map_err(unencoded)?.map_err(unencoded)?;
            out.write_all(&blocks).await.map_err(unwritten)?;
        }
        out.flush().await.map_err(unwritten)?;
        Ok(count)
    }
}

/// The cause is dropped, because it may quote a value.
fn unencoded<E>(_: E) -> Error {
    Error::new(ErrorKind::Invalid, "cannot encode the archive's events")
}

fn encode(
    events: Vec<Value>,
    marker: [u8; 16],
    has_header: bool,
) -> Result<Vec<u8>, apache_avro::Error> {
    let schema = Schema::parse_str(SCHEMA)?;
    let mut writer = Writer::builder()
        .schema(&schema)
        .writer(Vec::new())
        .codec(Codec::Deflate(DeflateSettings::default()))
        .block_size(1 << 20)
        .marker(marker)
        .has_header(has_header)
        .build()?;
    writer.extend(events)?;
    writer.into_inner()
}

fn record<const N: usize>(fields: [(&str, Value); N]) -> Value {
    Value::Record(fields.map(|(name, value)| (name.into(), value)).into())
}

fn event<Db: Database>(mut row: Row<Db>) -> Result<Value, Error> {
    let time = |time: DateTime<Utc>| Value::TimestampMicros(time.timestamp_micros());
    let (entry, erased_by) = (row.get::<i64>()?, row.nullable::<i64>()?);
    let damaged = |error: Error| error.during(format!("the archive's entry {entry} is damaged"));
    Ok(record([
        ("entry", entry.into()),
        ("chain_position", row.nullable::<i64>()?.into()),
        ("source", row.get::<String>()?.into()),
        ("id", row.get::<String>()?.into()),
        ("major", row.get::<i64>()?.into()),
        ("type", row.get::<String>()?.into()),
        ("class", row.get::<String>()?.into()),
        ("classification", row.get::<String>()?.into()),
        ("verification", row.get::<String>()?.into()),
        ("recorded_at", time(row.get()?)),
        ("archived_at", time(row.get()?)),
        ("topic", row.get::<String>()?.into()),
        ("partition", row.get::<i64>()?.into()),
        ("offset", row.get::<i64>()?.into()),
        ("erased_by", erased_by.into()),
        ("body", {
            let body = erased_by.is_none().then(|| body(row)).transpose();
            body.map_err(damaged)?.into()
        }),
    ]))
}

fn body<Db: Database>(mut row: Row<Db>) -> Result<Value, Error> {
    let header = |(name, value): (&[u8], Option<&[u8]>)| {
        record([("name", name.into()), ("value", value.into())])
    };
    let headers = |headers: Headers| Value::Array(headers.iter().map(header).collect());
    Ok(record([
        ("subject", row.get::<String>()?.into()),
        ("signer", row.nullable::<String>()?.into()),
        ("signer_key", row.nullable::<String>()?.into()),
        ("key", Value::Bytes(row.get()?)),
        ("headers", headers(row.parse(Headers::from_packed)?)),
        ("value", Value::Bytes(row.get()?)),
        ("schema", {
            let is_avro = row.get::<bool>()?;
            is_avro.then(|| row.get::<String>()).transpose()?.into()
        }),
    ]))
}
