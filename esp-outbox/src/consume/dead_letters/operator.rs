//! What an operator does with dead letters: list, redrive and discard.

use esp_core::{Error, ErrorKind};

use super::causes::Version;
use super::{DeadLetter, queue};
use crate::publish::outbox::Outbox;
use crate::store::database::{Database, Session, Sql, fragment, sql};
use crate::store::intervention::{Authorisation, Remedy};
use crate::store::page::Page;

impl<Db: Database> Outbox<Db> {
    /// Lists a consumer's dead letters, with the events held behind them.
    ///
    /// # Errors
    ///
    /// If the database is unavailable.
    pub async fn dead_letters(&self, consumer: &str, page: Page) -> Result<Vec<DeadLetter>, Error> {
        const LIST: Sql = sql!(
            "SELECT" LETTER_COLUMNS "FROM esp_dead_letters WHERE consumer = $1 AND id > $2 ORDER BY id LIMIT $3"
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
        self.remedy_letter((consumer, id, None), Remedy::Redrive, by)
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
        self.remedy_letter((consumer, id, None), Remedy::Discard, by)
            .await
    }

    /// Given a version, it takes only that, and only while it is stuck.
    pub(crate) async fn remedy_letter(
        &self,
        (consumer, id, version): (&str, i64, Option<Version>),
        remedy: Remedy,
        by: &Authorisation,
    ) -> Result<(), Error> {
        fragment!(
            CHOSEN = "consumer = $1 AND id = $2 AND ($3 IS NULL OR stored_at = $3 AND redrives = $4 AND NOT waiting)"
        );
        const MARK: Sql = sql!(
            "UPDATE esp_dead_letters SET waiting = true, redrives = redrives + 1 WHERE" CHOSEN "RETURNING" LETTER_COLUMNS);
        const DELETE: Sql = sql!(
            "DELETE FROM esp_dead_letters WHERE" CHOSEN "RETURNING" LETTER_COLUMNS);
        let (change, operation) = match remedy {
            Remedy::Redrive => (&MARK, "redrive-dead-letter"),
            Remedy::Discard => (&DELETE, "discard-dead-letter"),
        };
        let mut session = Session::open(self.pool()).await?;
        let mut tx = session.begin().await?;
        let row = change
            .row::<Db>(
                &mut tx,
                &[
                    consumer.into(),
                    id.into(),
                    version.map(|it| it.0).into(),
                    version.map(|it| it.1).into(),
                ],
            )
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
