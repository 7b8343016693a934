//! Dead letters: records that a consumer kept from its handlers, or that they failed on.

pub(crate) mod queue;

use chrono::{DateTime, Utc};
use esp_core::transport::{Position, Record};
use esp_core::{Error, ErrorKind, EventRef, Reason, Refusal};

use crate::publish::outbox::Outbox;
use crate::store::database::{Database, Row, Session, Sql, sql};
use crate::store::intervention::{Authorisation, Page};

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

/// A statement with the columns that [`DeadLetter::read`] takes between two runs of parts.
macro_rules! with_columns {
    ([$($before:tt)+] $($after:tt)*) => {
        sql!(
            $($before)+
            "id, topic, key, headers, value, record_partition, record_offset,"
            "source, event_id, subject, reason, detail, waiting, stored_at"
            $($after)*
        )
    };
}
use with_columns;

impl DeadLetter {
    fn read<Db: Database>(mut row: Row<Db>) -> Result<Self, Error> {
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

    fn describe(&self, consumer: &str) -> String {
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

impl<Db: Database> Outbox<Db> {
    /// Lists a consumer's dead letters, with the events held behind them.
    ///
    /// # Errors
    ///
    /// If the database is unavailable.
    pub async fn dead_letters(&self, consumer: &str, page: Page) -> Result<Vec<DeadLetter>, Error> {
        const LIST: Sql = with_columns!(
            ["SELECT"] "FROM esp_dead_letters WHERE consumer = $1 AND id > $2 ORDER BY id LIMIT $3"
        );
        let args = [consumer.into(), page.after.into(), page.size.into()];
        LIST.list(self.pool(), &args, DeadLetter::read).await
    }

    /// Marks a dead letter to be tried again. The running consumer does that, in the order of its
    /// subject, with every check made afresh. The events held behind it then follow.
    ///
    /// # Errors
    ///
    /// [`NotFound`](ErrorKind::NotFound) if the consumer has no such dead letter.
    pub async fn redrive_dead_letter(
        &self,
        consumer: &str,
        id: i64,
        by: &Authorisation,
    ) -> Result<(), Error> {
        const MARK: Sql = with_columns!([
            "UPDATE esp_dead_letters SET waiting = true WHERE consumer = $1 AND id = $2 RETURNING"
        ]);
        self.intervene(&MARK, "redrive-dead-letter", consumer, id, by)
            .await
    }

    /// Gives a dead letter up for good. The events held behind it then run, and further copies of
    /// it count as duplicates.
    ///
    /// # Errors
    ///
    /// [`NotFound`](ErrorKind::NotFound) if the consumer has no such dead letter.
    pub async fn discard_dead_letter(
        &self,
        consumer: &str,
        id: i64,
        by: &Authorisation,
    ) -> Result<(), Error> {
        const DELETE: Sql = with_columns!([
            "DELETE FROM esp_dead_letters WHERE consumer = $1 AND id = $2 RETURNING"
        ]);
        self.intervene(&DELETE, "discard-dead-letter", consumer, id, by)
            .await
    }

    async fn intervene(
        &self,
        change: &Sql,
        operation: &str,
        consumer: &str,
        id: i64,
        by: &Authorisation,
    ) -> Result<(), Error> {
        let mut session = Session::open(self.pool()).await?;
        let mut tx = session.begin().await?;
        let row = change
            .row::<Db>(&mut tx, &[consumer.into(), id.into()])
            .await?;
        let absent = || {
            Error::new(
                ErrorKind::NotFound,
                format!("{consumer:?} has no dead letter {id}"),
            )
        };
        let letter = DeadLetter::read(row.ok_or_else(absent)?)?;
        by.record::<Db>(&mut tx, operation, &letter.describe(consumer))
            .await?;
        queue::advance::<Db>(&mut tx, consumer, &letter).await?;
        tx.commit().await
    }
}
