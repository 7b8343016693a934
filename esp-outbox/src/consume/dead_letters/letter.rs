//! One dead letter.

use chrono::{DateTime, Utc};
use esp_core::transport::{Position, Record};
use esp_core::{Error, EventRef, Reason, Refusal};

use crate::store::database::{Database, Row, fragment};

/// A record that was not handled, with its original bytes.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct DeadLetter {
    /// Its id among the dead letters.
    pub id: i64,
    /// The record, as it arrived.
    pub record: Record,
    /// Where it stood in its topic.
    pub position: Position,
    /// Its identity, if it is a genuine event. It then holds back its subject.
    pub event: Option<EventRef>,
    /// The subject that it holds back.
    pub subject: Option<String>,
    /// Why it is here.
    pub refusal: Refusal,
    /// Whether it will run by itself when its turn comes: it was redriven, or is merely held.
    pub waiting: bool,
    /// When it was stored.
    pub stored_at: DateTime<Utc>,
}

// What `DeadLetter::read` takes.
fragment!(LETTER_COLUMNS =
    "id, topic, key, headers, value, record_partition, record_offset,"
    "source, event_id, subject, reason, detail, waiting, stored_at"
);

impl DeadLetter {
    pub(super) fn read<Db: Database>(mut row: Row<Db>) -> Result<Self, Error> {
        Ok(Self {
            id: row.get()?,
            record: row.record()?,
            position: row.position()?,
            event: row.event()?,
            subject: row.nullable()?,
            refusal: Refusal::new(
                // A newer replica may know more reasons than this one.
                Reason::from_label(&row.get::<String>()?).unwrap_or(Reason::Rejected),
                row.get::<String>()?,
            ),
            waiting: row.get()?,
            stored_at: row.get()?,
        })
    }

    pub(super) fn describe(&self, consumer: &str) -> String {
        let (partition, offset) = (self.position.partition(), self.position.offset());
        let event = self
            .event
            .as_ref()
            .map_or("a record".into(), |e| format!("event {e}"));
        let (id, topic, refusal) = (self.id, self.record.topic(), &self.refusal);
        format!(
            "dead letter {id} of {consumer}: {event} at {topic}/{partition}/{offset} ({refusal})"
        )
    }
}
