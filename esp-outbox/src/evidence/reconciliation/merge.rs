//! Walking two sorted streams side by side.

use std::cmp::Ordering;
use std::error::Error as StdError;
use std::fmt;
use std::time::Duration;

use chrono::{DateTime, TimeDelta, Utc};
use esp_core::Error;
use futures_util::Stream;

use super::decide::decide;
use super::side::Side;
use super::{Finding, State, Summary};

/// Compares `copy` with `authority`. Each must give a subject once, in the byte order of its text.
///
/// A difference is in flight if the change behind it was made at most `grace` before this call, or
/// since. Allow for the lag of delivery, and for the skew between clocks.
pub fn reconcile<'a, A, C>(
    authority: impl Stream<Item = Result<State, A>> + Send + 'a,
    copy: impl Stream<Item = Result<State, C>> + Send + 'a,
    grace: Duration,
) -> Reconciliation<'a>
where
    A: Into<Box<dyn StdError + Send + Sync>>,
    C: Into<Box<dyn StdError + Send + Sync>>,
{
    Reconciliation {
        authority: Side::new("authority", authority),
        copy: Side::new("copy", copy),
        started_at: Utc::now(),
        grace: TimeDelta::from_std(grace).unwrap_or(TimeDelta::MAX),
        summary: Summary::default(),
        failure: None,
        name: None,
    }
}

/// A comparison under way. It reads only when asked for a finding, and holds one state of each side.
#[must_use = "nothing is compared until you call `next` or `summary`"]
pub struct Reconciliation<'a> {
    authority: Side<'a>,
    copy: Side<'a>,
    started_at: DateTime<Utc>,
    grace: TimeDelta,
    summary: Summary,
    name: Option<String>,
    /// Kept, because a stream that has failed goes on to look like one that has ended.
    failure: Option<Error>,
}

impl Reconciliation<'_> {
    /// Reports its counts under this name once both sides have ended, as the metric
    /// `esp_reconciliation_discrepancies`.
    pub fn named(mut self, name: impl Into<String>) -> Self {
        self.name = Some(name.into());
        self
    }

    fn report(&self) {
        let (Some(name), counts) = (&self.name, self.summary) else {
            return;
        };
        for (difference, count) in [
            ("missing", counts.missing),
            ("extra", counts.extra),
            ("different", counts.different),
            ("in-flight", counts.in_flight),
        ] {
            let labels = [
                ("reconciliation", name.clone()),
                ("difference", difference.into()),
            ];
            metrics::gauge!(crate::telemetry::names::DISCREPANCIES, &labels).set(count as f64);
        }
    }

    /// The next finding in order of subject, or `None` once both sides have ended. Cancelling it
    /// loses nothing.
    ///
    /// # Errors
    ///
    /// If a side fails, or with [`Invalid`](esp_core::ErrorKind::Invalid) if one is out of order
    /// or repeats a subject. Every later call gives the same error.
    pub async fn next(&mut self) -> Result<Option<Finding>, Error> {
        if let Some(failure) = &self.failure {
            return Err(failure.clone());
        }
        let found = self.find().await;
        found.inspect_err(|error| self.failure = Some(error.clone()))
    }

    /// Compares whatever is left, and gives the counts of the whole.
    ///
    /// # Errors
    ///
    /// As [`next`](Self::next), also if that failed earlier. A part of a comparison has no summary.
    pub async fn summary(mut self) -> Result<Summary, Error> {
        while self.next().await?.is_some() {}
        Ok(self.summary)
    }

    async fn find(&mut self) -> Result<Option<Finding>, Error> {
        loop {
            // Streams that are always ready, and agree, would otherwise keep the thread.
            tokio::task::coop::consume_budget().await;
            self.authority.fill().await?;
            self.copy.fill().await?;

            let (authority, copy) = self.take_first_subject();
            let (authority, copy) = (authority.as_ref(), copy.as_ref());
            let Some(State { subject, .. }) = authority.or(copy) else {
                self.report();
                return Ok(None);
            };
            let difference = decide(authority, copy, |time| self.is_young(time));
            self.summary.count(difference);
            if let Some(difference) = difference {
                return Ok(Some(Finding {
                    subject: subject.clone(),
                    difference,
                    authority_sequence: authority.and_then(|state| state.sequence),
                    copy_sequence: copy.and_then(|state| state.sequence),
                }));
            }
        }
    }

    fn take_first_subject(&mut self) -> (Option<State>, Option<State>) {
        let (authority, copy) = (&mut self.authority.head, &mut self.copy.head);
        let both = authority.as_ref().zip(copy.as_ref());
        match both.map(|(authority, copy)| authority.subject.cmp(&copy.subject)) {
            Some(Ordering::Less) => (authority.take(), None),
            Some(Ordering::Greater) => (None, copy.take()),
            Some(Ordering::Equal) | None => (authority.take(), copy.take()),
        }
    }

    /// Age counts from the start, since a side may be a snapshot from then. A time far in the
    /// future is not young, or it would hide its subject's drift until it came.
    fn is_young(&self, time: DateTime<Utc>) -> bool {
        self.started_at - time <= self.grace && time - Utc::now() <= self.grace
    }
}

impl fmt::Debug for Reconciliation<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Reconciliation")
            .field("so_far", &self.summary)
            .finish_non_exhaustive()
    }
}
