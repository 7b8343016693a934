//! Choosing one type's newest events, and applying their revisions.

use std::any::Any;
use std::fmt;
use std::sync::Arc;
use std::time::{Duration, Instant};

use chrono::{DateTime, Utc};
use esp_core::transport::{Headers, Record};
use esp_core::{Error, Metadata, Reason, Refusal};

use super::listing::{self, Listed};
use super::wants::{IntentState, View, Want};
use super::{Lack, order};
use crate::consume::patience;
use crate::evidence::archive::Archive;
use crate::evidence::archive::entry::Body;
use crate::store::database::Database;

/// An archived event that was opened.
pub(super) struct Read {
    input: Arc<dyn Any + Send + Sync>,
    view: View,
    /// The archive's salted digest of it.
    pub(super) digest: Vec<u8>,
}

impl Read {
    pub(super) fn view(&self) -> Option<(&Metadata, Option<&dyn Any>)> {
        (self.view)(&*self.input)
    }
}

/// An event, and the latest revision of it.
pub(super) struct Selected {
    pub(super) event: Read,
    pub(super) revision: Option<Read>,
    pub(super) age: Duration,
    pub(super) is_authoritative: bool,
}

impl Selected {
    pub(super) fn reads(&self) -> impl Iterator<Item = &Read> {
        [&self.event].into_iter().chain(&self.revision)
    }

    /// What it says once it is revised, unless it is retracted.
    pub(super) fn data(&self) -> Option<&dyn Any> {
        self.reads().last()?.view()?.1
    }
}

#[derive(Default)]
pub(super) struct Selection {
    /// Newest first, retracted ones included.
    pub(super) events: Vec<Selected>,
    /// What is known to exist, and cannot be seen.
    pub(super) hidden: Option<Lack>,
}

pub(super) async fn select<Db: Database>(
    intent: &IntentState<Db>,
    want: &Want,
    subject: &str,
    as_of: DateTime<Utc>,
) -> Result<Selection, Error> {
    let mut selection = Selection::default();
    // First, so that an event which moves from there to the archive is seen in one of the two.
    if listing::is_held_up(&intent.archive, want.contract, subject, as_of).await? {
        selection.hidden = Some(Lack::HeldUp);
    }
    let listed = listing::list(&intent.archive, want.contract, subject, as_of).await?;
    match choose(intent, want, &listed, as_of, &mut selection.events).await {
        Ok(()) => {}
        Err(Unread::Refused(refusal)) => selection.hidden = Some(Lack::Unreadable(refusal)),
        Err(Unread::Failed(error)) => return Err(error),
    }
    Ok(selection)
}

/// It stops at the first that it cannot read, because an older event must not pass for the newest.
async fn choose<Db: Database>(
    intent: &IntentState<Db>,
    want: &Want,
    listed: &[Listed],
    as_of: DateTime<Utc>,
    chosen: &mut Vec<Selected>,
) -> Result<(), Unread> {
    // Only an intact revision can be believed about which event it revises, and when.
    for revision in listed.iter().filter(|row| row.is_revision) {
        intact(&intent.archive, revision).await?;
        if revision.revises.is_none() {
            let id = &revision.event_id;
            return Err(damaged(format!(
                "revision {id} has no link to its original"
            )));
        }
    }
    let mut standing = 0;
    for original in order::originals(listed) {
        let event = read(intent, listed, original).await?;
        let revision = match order::latest_revision(listed, original) {
            Some(revision) => Some(read(intent, listed, revision).await?),
            None => None,
        };
        let selected = qualify(intent, want, event, revision, as_of);
        standing += usize::from(selected.data().is_some());
        chosen.push(selected);
        if standing == want.need.most {
            break;
        }
    }
    Ok(())
}

enum Unread {
    Refused(Refusal),
    Failed(Error),
}

fn damaged(how: impl fmt::Display) -> Unread {
    let detail = format!("the archive is damaged: {how}");
    Unread::Refused(Refusal::new(Reason::BadData, detail))
}

/// The record and its entry's digest, if they match. `None` if it was erased since it was listed.
async fn intact<Db: Database>(
    archive: &Archive<Db>,
    listed: &Listed,
) -> Result<Option<(Record, Vec<u8>)>, Unread> {
    let stored = archive.stored(vec![listed.entry.id]).await;
    let stored = stored.map_err(Unread::Failed)?.pop();
    let stored = stored.filter(|stored| stored.digest == listed.entry.digest);
    let stored = stored.ok_or_else(|| Unread::Failed(listed.entry.lost()))?;
    if let Some(damage) = stored.damage {
        return Err(damaged(stored.finding(damage)));
    }
    let Body {
        key,
        headers,
        value,
        ..
    } = stored.body;
    let (key, value) = (key.map(Into::into), value.map(Into::into));
    let headers = headers.and_then(Headers::from_packed);
    Ok(headers.map(|headers| (Record::new("", key, headers, value), stored.digest)))
}

/// Opens the first of an event's copies, one for each major version, that can be read.
async fn read<Db: Database>(
    intent: &IntentState<Db>,
    listed: &[Listed],
    event: &Listed,
) -> Result<Read, Unread> {
    let detail = format!("event {} was erased, or has no type here", event.event_id);
    let mut refusal = Refusal::new(Reason::UnsupportedVersion, detail);
    for copy in listed
        .iter()
        .rev()
        .filter(|it| it.event_id == event.event_id)
    {
        let Some((record, digest)) = intact(&intent.archive, copy).await? else {
            continue;
        };
        let open = || intent.opener.open_unplaced(&record);
        match patience::open(open, Instant::now(), Duration::ZERO).await {
            Ok(opened) => {
                return Ok(Read {
                    input: opened.input,
                    view: intent.views[opened.route],
                    digest,
                });
            }
            Err(unopened) => match unopened.into_refusal().map_err(Unread::Failed)? {
                Some(why) if why.reason() == Reason::UnhandledRevision => {
                    let fix = "call `.revisions::<..>()` with its type";
                    let detail = format!("event {} is a revision: {fix}", event.event_id);
                    refusal = Refusal::new(why.reason(), detail);
                }
                why => refusal = why.unwrap_or(refusal),
            },
        }
    }
    Err(Unread::Refused(refusal))
}

fn qualify<Db: Database>(
    intent: &IntentState<Db>,
    want: &Want,
    event: Read,
    revision: Option<Read>,
    as_of: DateTime<Utc>,
) -> Selected {
    let (product, purpose) = (want.contract.product(), intent.purpose.as_deref());
    let both = [&event].into_iter().chain(&revision);
    let is_authoritative = both
        .filter_map(Read::view)
        .all(|(it, _)| product.is_authority(it.authority(), purpose));
    // It cannot have occurred after it was written down, whatever it says.
    let occurred = event
        .view()
        .map(|(it, _)| it.occurred_at().min(it.recorded_at()));
    let age = occurred.and_then(|occurred| (as_of - occurred).to_std().ok());
    Selected {
        age: age.unwrap_or_default(),
        is_authoritative,
        event,
        revision,
    }
}
