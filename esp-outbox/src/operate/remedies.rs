//! Redriving or discarding all that match a filter.
//!
//! The rows are picked first. An event that was only held may fail once its turn comes, and must not be
//! discarded by an order that was given before that.

use std::sync::Arc;

use esp_core::{Classification, Error, ErrorKind};

use crate::consume::dead_letters::causes::{DeadLetterFilter, Match, Version};
use crate::publish::outbox::Outbox;
use crate::publish::outbox::parked::ParkedFilter;
use crate::store::database::Database;
use crate::store::intervention::{Authorisation, Remedy};
use crate::store::page::Page;

/// A dead letter or a parked event that needs an operator.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Stuck {
    id: i64,
    version: Version,
    classification: Option<Classification>,
    /// A parked event has none.
    consumer: Option<Arc<str>>,
}

impl Stuck {
    /// Its id in its listing.
    pub fn id(&self) -> i64 {
        self.id
    }

    /// Differs from an earlier one if the dead letter has been redriven since, or if a database that has gone back has
    /// given its id to another.
    pub fn stamp(&self) -> String {
        format!(
            "{} {} {}",
            self.id,
            self.version.0.timestamp_micros(),
            self.version.1
        )
    }

    /// What its record [claims](Classification::claimed_by).
    pub fn classification(&self) -> Option<Classification> {
        self.classification
    }
}

impl<Db: Database> Outbox<Db> {
    /// Picks the dead letters that a filter takes, oldest first, but for those that only wait their turn.
    ///
    /// # Errors
    ///
    /// If the database is unavailable.
    pub async fn pick_dead_letters(
        &self,
        filter: &DeadLetterFilter,
        page: Page,
    ) -> Result<Vec<Stuck>, Error> {
        let (groups, matches) = self.match_dead_letters(filter, page, false).await?;
        let consumers = Vec::from_iter(groups.into_iter().map(|it| Arc::from(it.consumer)));
        let stuck = |it: Match| Stuck {
            id: it.id,
            version: it.version,
            classification: it.classification,
            consumer: consumers.get(it.group).cloned(),
        };
        Ok(matches.into_iter().map(stuck).collect())
    }

    /// Picks the parked events that a filter takes, oldest first.
    ///
    /// # Errors
    ///
    /// If the database is unavailable.
    pub async fn pick_parked(
        &self,
        filter: &ParkedFilter,
        page: Page,
    ) -> Result<Vec<Stuck>, Error> {
        let mut picked = Vec::<Stuck>::new();
        loop {
            // Rows hold whole records, so few are read at a time.
            let next = Page::first((page.size - picked.len()).min(20))
                .after(picked.last().map_or(page.after, Stuck::id));
            let some = self.find_parked(filter, next).await?;
            if some.is_empty() {
                return Ok(picked);
            }
            picked.extend(some.iter().map(|it| Stuck {
                id: it.id,
                version: (it.enqueued_at, 0),
                classification: Classification::claimed_by(it.record.headers()),
                consumer: None,
            }));
        }
    }

    /// Redrives or discards one that was picked, and records that. `false` means that it is no longer stuck,
    /// as when somebody else was first, and that nothing was done.
    ///
    /// # Errors
    ///
    /// [`Invalid`](ErrorKind::Invalid) if `by` has no reason, and [`Unavailable`](ErrorKind::Unavailable) if the database is.
    pub async fn remedy(
        &self,
        stuck: &Stuck,
        remedy: Remedy,
        by: &Authorisation,
    ) -> Result<bool, Error> {
        let done = match &stuck.consumer {
            Some(consumer) => {
                self.remedy_letter((consumer, stuck.id, Some(stuck.version)), remedy, by)
                    .await
            }
            None => {
                self.unpark((stuck.id, Some(stuck.version.0)), remedy, by)
                    .await
            }
        };
        match done {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(false),
            done => done.map(|()| true),
        }
    }
}
