//! Choosing one type's newest events, and applying their revisions.

use std::any::Any;
use std::cmp::Reverse;
use std::collections::HashSet;
use std::sync::Arc;
use std::time::{Duration, Instant};

use chrono::{DateTime, Utc};
use esp_core::{Error, Metadata, Reason, Refusal};

use super::listing::{self, Listed};
use super::{Lack, Shared, View, Want};
use crate::database::Database;
use crate::patience;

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
    intent: &Shared<Db>,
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
    let mut standing = 0;
    for original in originals(&listed) {
        let id = Some(&original.event_id);
        let revision = listed.iter().find(|row| row.revises.as_ref() == id);
        let reading = async {
            let event = read(intent, &listed, original).await?;
            let revision = match revision {
                Some(revision) => Some(read(intent, &listed, revision).await?),
                None => None,
            };
            Ok(qualify(intent, want, event, revision, as_of))
        };
        match reading.await {
            Ok(selected) => {
                standing += usize::from(selected.data().is_some());
                selection.events.push(selected);
            }
            // An older event must not pass for the newest.
            Err(Unread::Refused(refusal)) => {
                selection.hidden = Some(Lack::Unreadable(refusal));
                break;
            }
            Err(Unread::Failed(error)) => return Err(error),
        }
        if standing == want.need.most {
            break;
        }
    }
    Ok(selection)
}

/// One row of each event that is no revision, newest first: by sequence if all have one, because
/// an old state may have been sent again, and otherwise as they came.
fn originals(listed: &[Listed]) -> Vec<&Listed> {
    let mut seen = HashSet::new();
    let originals = listed.iter().filter(|row| !row.is_revision);
    let mut originals: Vec<_> = originals.filter(|row| seen.insert(&row.event_id)).collect();
    if originals.iter().all(|row| row.sequence.is_some()) {
        originals.sort_by_key(|row| Reverse(row.sequence));
    }
    originals
}

enum Unread {
    Refused(Refusal),
    Failed(Error),
}

/// Opens the first of an event's copies, one for each major version, that can be read.
async fn read<Db: Database>(
    intent: &Shared<Db>,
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
        let record = listing::record(&intent.archive, copy).await;
        let Some(record) = record.map_err(Unread::Failed)? else {
            continue;
        };
        let open = || intent.opener.open_unplaced(&record);
        match patience::open(open, Instant::now(), Duration::ZERO).await {
            Ok(opened) => {
                return Ok(Read {
                    input: opened.input,
                    view: intent.views[opened.route],
                    digest: copy.digest.clone(),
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
    intent: &Shared<Db>,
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
