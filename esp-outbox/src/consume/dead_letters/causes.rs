//! Dead letters by their cause. Every listing goes from group to group, so none reads what it does not give.

use chrono::{DateTime, Utc};
use esp_core::transport::Headers;
use esp_core::{Classification, Error, EventRef, Reason};
use serde::Serialize;

use super::DeadLetter;
use crate::publish::outbox::Outbox;
use crate::store::database::{Arg, Column, Database, Planning, Sql, fragment, sql};
use crate::store::page::Page;

/// Which dead letters. All that is set must hold, and the default is all of them.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
#[must_use]
pub struct DeadLetterFilter {
    consumer: Option<String>,
    reason: Option<Reason>,
    event_type: Option<String>,
}

impl DeadLetterFilter {
    /// Only this consumer's.
    pub fn consumer(mut self, name: impl Into<String>) -> Self {
        self.consumer = Some(name.into());
        self
    }

    /// Only those that are here for this reason.
    pub fn reason(mut self, reason: Reason) -> Self {
        self.reason = Some(reason);
        self
    }

    /// Only those of this type. Pass `""` for records that are no genuine events, or that release 0.1.0 stored.
    pub fn event_type(mut self, name: impl Into<String>) -> Self {
        self.event_type = Some(name.into());
        self
    }

    fn takes(&self, group: &DeadLetterGroup) -> bool {
        self.consumer
            .as_ref()
            .is_none_or(|it| *it == group.consumer)
            && self.reason.is_none_or(|it| it == group.reason)
            && self
                .event_type
                .as_ref()
                .is_none_or(|it| *it == group.event_type)
    }
}

/// One consumer's dead letters of one type, with one reason.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct DeadLetterGroup {
    /// The consumer's name.
    pub consumer: String,
    /// Why they are here.
    pub reason: Reason,
    /// Their type, as [a filter](DeadLetterFilter::event_type) takes it.
    pub event_type: String,
    /// How many there are, as far as they were counted.
    pub count: i64,
    /// When the first was stored.
    pub oldest: DateTime<Utc>,
    /// A newer replica may know more reasons than this one.
    #[serde(skip)]
    stored_reason: String,
}

impl DeadLetterGroup {
    fn args(&self) -> [Arg<'_>; 3] {
        [&self.consumer, &self.stored_reason, &self.event_type].map(|it| it.as_str().into())
    }
}

/// A dead letter, with its place.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct FoundDeadLetter {
    /// Whose it is.
    pub consumer: String,
    /// The letter.
    pub letter: DeadLetter,
    /// How many later events of its subject wait behind it, counted up to 100.
    pub held_behind: i64,
}

pub(crate) struct Match {
    pub(crate) id: i64,
    pub(crate) version: Version,
    pub(crate) classification: Option<Classification>,
    /// Its index.
    pub(crate) group: usize,
}

/// When a dead letter was stored, and how often it has been redriven.
pub(crate) type Version = (DateTime<Utc>, i64);

// To PostgreSQL the consumer is then no constant, so only the groups' index has the order. It would otherwise walk the
// primary key, in the hope that a large group's rows come early.
fragment!(IN_GROUP = "consumer" ["= ANY (ARRAY[$1])" | "= $1"] "AND reason = $2 AND coalesce(event_type, '') = $3");
fragment!(IN_ORDER = "consumer, id");

impl<Db: Database> Outbox<Db> {
    /// Groups dead letters by consumer, reason and type. It counts up to `count_to` in each, and takes that long.
    ///
    /// # Errors
    ///
    /// If the database is unavailable.
    pub async fn dead_letter_groups(
        &self,
        filter: &DeadLetterFilter,
        count_to: usize,
    ) -> Result<Vec<DeadLetterGroup>, Error> {
        const NEXT: Sql = sql!(
            "SELECT consumer, reason, coalesce(event_type, ''), stored_at FROM esp_dead_letters"
            "WHERE (consumer, reason, coalesce(event_type, '')) > ($1, $2, $3) ORDER BY 1, 2, 3, id LIMIT 1"
        );
        const COUNT: Sql = sql!("SELECT count(*) FROM (SELECT 1 FROM esp_dead_letters WHERE" IN_GROUP "ORDER BY" IN_ORDER "LIMIT $4) few");
        let mut groups = Vec::<DeadLetterGroup>::new();
        loop {
            let after = groups
                .last()
                .map_or_else(|| ["", "", ""].map(Into::into), DeadLetterGroup::args);
            let next = NEXT.list_with(Planning::Afresh, self.pool(), &after, |mut row| {
                let (consumer, stored_reason) = (row.get()?, row.get::<String>()?);
                let reason = Reason::from_label(&stored_reason).unwrap_or(Reason::Rejected);
                Ok(DeadLetterGroup {
                    consumer,
                    reason,
                    stored_reason,
                    event_type: row.get()?,
                    oldest: row.get()?,
                    count: 0,
                })
            });
            let Some(next) = next.await?.pop() else { break };
            groups.push(next);
        }
        groups.retain(|it| filter.takes(it));
        for group in groups.iter_mut().filter(|_| count_to > 0) {
            let args = Vec::from_iter(group.args().into_iter().chain([count_to.into()]));
            let count = COUNT
                .list_with(Planning::Afresh, self.pool(), &args, |mut row| {
                    row.get::<i64>()
                })
                .await?;
            group.count = count.into_iter().sum();
        }
        Ok(groups)
    }

    /// Lists the dead letters of any consumer that a filter takes.
    ///
    /// # Errors
    ///
    /// If the database is unavailable.
    pub async fn find_dead_letters(
        &self,
        filter: &DeadLetterFilter,
        page: Page,
    ) -> Result<Vec<FoundDeadLetter>, Error> {
        const READ: Sql = sql!(
            "SELECT consumer, (SELECT count(*) FROM (SELECT 1 FROM esp_dead_letters b WHERE b.consumer = d.consumer"
            "AND b.source = d.source AND b.subject = d.subject AND b.id > d.id LIMIT 100) few),"
            LETTER_COLUMNS "FROM esp_dead_letters d WHERE id" (IN "$1") "ORDER BY id"
        );
        let (_, matches) = self.match_dead_letters(filter, page, true).await?;
        let ids = [Column::Int(matches.iter().map(|it| it.id).collect()).into()];
        let read = READ.list_with(Planning::Afresh, self.pool(), &ids, |mut row| {
            Ok(FoundDeadLetter {
                consumer: row.get()?,
                held_behind: row.get()?,
                letter: DeadLetter::read(row)?,
            })
        });
        read.await
    }

    /// Lists the events that wait behind a dead letter.
    ///
    /// # Errors
    ///
    /// If the database is unavailable.
    pub async fn dead_letters_behind(
        &self,
        found: &FoundDeadLetter,
        page: Page,
    ) -> Result<Vec<DeadLetter>, Error> {
        const LIST: Sql = sql!(
            "SELECT" LETTER_COLUMNS "FROM esp_dead_letters WHERE consumer = $1 AND source = $2 AND subject = $3"
            "AND id > $4 ORDER BY id LIMIT $5"
        );
        let FoundDeadLetter {
            consumer, letter, ..
        } = found;
        let (source, after) = (
            letter.event.as_ref().map(EventRef::source),
            page.after.max(letter.id),
        );
        let args = [
            consumer.as_str().into(),
            source.into(),
            letter.subject.as_deref().into(),
            after.into(),
            page.size.into(),
        ];
        LIST.list_with(Planning::Afresh, self.pool(), &args, DeadLetter::read)
            .await
    }

    pub(crate) async fn match_dead_letters(
        &self,
        filter: &DeadLetterFilter,
        page: Page,
        with_waiting: bool,
    ) -> Result<(Vec<DeadLetterGroup>, Vec<Match>), Error> {
        const LIST: Sql = sql!(
            "SELECT id, stored_at, redrives, headers FROM esp_dead_letters WHERE" IN_GROUP "AND id > $4 AND ($5 OR NOT waiting) ORDER BY" IN_ORDER "LIMIT $6"
        );
        let (groups, mut matches) = (
            self.dead_letter_groups(filter, 0).await?,
            Vec::<Match>::new(),
        );
        for (index, group) in groups
            .iter()
            .enumerate()
            .filter(|it| with_waiting || it.1.reason != Reason::Held)
        {
            let (mut after, mut left) = (page.after, page.size);
            while left > 0 {
                let most = left.min(2000);
                let args = Vec::from_iter(group.args().into_iter().chain([
                    after.into(),
                    with_waiting.into(),
                    most.into(),
                ]));
                let some = LIST
                    .list_with(Planning::Afresh, self.pool(), &args, |mut row| {
                        let (id, version) = (row.get()?, (row.get()?, row.get()?));
                        Ok(Match {
                            id,
                            version,
                            classification: Classification::claimed_by(
                                &row.parse(Headers::from_packed)?,
                            ),
                            group: index,
                        })
                    })
                    .await?;
                (after, left) = (
                    some.last().map_or(after, |it| it.id),
                    if some.len() < most { 0 } else { left - most },
                );
                matches.extend(some);
            }
            // It merges runs that are in order.
            matches.sort_by_key(|it| it.id);
            matches.truncate(page.size);
        }
        Ok((groups, matches))
    }
}
