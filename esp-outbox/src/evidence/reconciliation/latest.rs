//! A table that turns a topic, which is in order of time, into states in order of subject.

use esp_core::__private::check_text;
use esp_core::{Error, ErrorKind};
use futures_util::stream::{self, BoxStream};
use futures_util::{StreamExt, TryStreamExt};
use sqlx::{Connection, Pool};

use super::State;
use crate::store::database::{Arg, Database, Planning, Row, Sql, sql};

const PAGE: usize = 1000;

/// The latest state of each subject, kept under a name in `esp_states`. A projection fills it.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct LatestStates<'a> {
    name: &'a str,
}

impl<'a> LatestStates<'a> {
    /// The states under this name. There are none until one is recorded.
    pub const fn named(name: &'a str) -> Self {
        Self { name }
    }

    /// Makes `state` its subject's latest, unless that has a higher sequence, or one of a higher
    /// epoch. To remove a subject, record [`State::removed`].
    ///
    /// # Errors
    ///
    /// [`Invalid`](ErrorKind::Invalid) if the name or the subject could not be an event's subject,
    /// or the sequence is over `i64::MAX`. Otherwise, if the database fails.
    pub async fn record<C>(self, conn: &mut C, state: State) -> Result<(), Error>
    where
        C: Connection<Database: Database>,
    {
        const UPSERT: Sql = sql!(
            "INSERT INTO esp_states (name, subject, digest, sequence, sequence_epoch, changed_at)"
            "VALUES ($1, $2, $3, $4, $5, $6) ON CONFLICT (name, subject) DO UPDATE"
            "SET digest = excluded.digest, sequence = excluded.sequence,"
            "sequence_epoch = excluded.sequence_epoch, changed_at = excluded.changed_at"
            "WHERE excluded.sequence IS NULL OR esp_states.sequence IS NULL"
            "OR (excluded.sequence_epoch, excluded.sequence) >= (esp_states.sequence_epoch, esp_states.sequence)"
        );
        let sequence = state.sequence.map(i64::try_from).transpose();
        let args = [
            text("name", self.name)?,
            text("subject", &state.subject)?,
            Arg::Bytes(state.digest.as_ref().map(|digest| &digest[..])),
            Arg::Int(sequence.map_err(|_| invalid("`sequence` is over 2^63 - 1".into()))?),
            i64::from(state.sequence_epoch).into(),
            state.changed_at.into(),
        ];
        UPSERT.run::<C::Database>(conn, &args).await
    }

    /// The states in order of subject, removals included: a side for [`reconcile`](super::reconcile).
    ///
    /// It reads a thousand at a time, and holds no connection or snapshot in between.
    pub fn read<Db: Database>(self, pool: &'a Pool<Db>) -> BoxStream<'a, Result<State, Error>> {
        let states = |page: Vec<State>| stream::iter(page).map(Ok);
        self.pages(pool).map_ok(states).try_flatten().boxed()
    }

    /// Deletes the states, a thousand at a time. Stop whatever records them first.
    ///
    /// # Errors
    ///
    /// If the database fails. Some may then be left, so call it again.
    pub async fn clear<Db: Database>(self, pool: &Pool<Db>) -> Result<(), Error> {
        const DELETE: Sql =
            sql!("DELETE FROM esp_states WHERE name = $1 AND subject BETWEEN $2 AND $3");
        let mut pages = self.pages(pool);
        while let Some(page) = pages.try_next().await? {
            if let Some((first, last)) = page.first().zip(page.last()) {
                let args = [self.name, &first.subject, &last.subject].map(Into::into);
                (DELETE.list_with(Planning::Afresh, pool, &args, |_| Ok(()))).await?;
            }
        }
        Ok(())
    }

    fn pages<Db: Database>(self, pool: &'a Pool<Db>) -> BoxStream<'a, Result<Vec<State>, Error>> {
        // With `name = $1` inside, a table that was just filled and has no statistics looks so
        // small that PostgreSQL may sort all the rest of it for each page.
        const AFTER: Sql = sql!(
            "SELECT subject, digest, sequence, sequence_epoch, changed_at FROM (SELECT * FROM esp_states"
            "WHERE (name, subject) > ($1, $2) ORDER BY name, subject LIMIT $3) page"
            "WHERE name = $1 ORDER BY subject"
        );
        // No subject is empty, so all come after that.
        let pages = stream::try_unfold(String::new(), move |after| async move {
            let args = [text("name", self.name)?, after.as_str().into(), PAGE.into()];
            let page = AFTER
                .list_with(Planning::Afresh, pool, &args, stored)
                .await?;
            let last = page.last().map(|state| state.subject.clone());
            Ok(last.map(|last| (page, last)))
        });
        pages.boxed()
    }
}

fn stored<Db: Database>(mut row: Row<Db>) -> Result<State, Error> {
    let subject = row.get()?;
    let digest = row.nullable::<Vec<u8>>()?.map(TryInto::try_into);
    let sequence = row.nullable::<i64>()?.map(TryInto::try_into);
    let (Ok(digest), Ok(sequence)) = (digest.transpose(), sequence.transpose()) else {
        let message = "a row of `esp_states` holds what esp never writes there";
        return Err(Error::new(ErrorKind::Database, message));
    };
    Ok(State {
        subject,
        digest,
        sequence,
        sequence_epoch: row.parse(|epoch: i64| epoch.try_into().ok())?,
        changed_at: row.nullable()?,
    })
}

fn text<'t>(what: &str, text: &'t str) -> Result<Arg<'t>, Error> {
    check_text(what, text).map_err(invalid)?;
    Ok(text.into())
}

fn invalid(why: String) -> Error {
    Error::new(ErrorKind::Invalid, why).during("cannot use the latest states")
}
