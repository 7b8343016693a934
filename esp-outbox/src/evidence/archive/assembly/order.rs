//! Which of a subject's events, or of an event's revisions, is the newest.

use std::cmp::Reverse;
use std::collections::HashSet;

use super::listing::Listed;

/// One row of each event that is no revision, newest first: by sequence, and then as they came.
pub(super) fn originals(listed: &[Listed]) -> Vec<&Listed> {
    let mut seen = HashSet::new();
    let originals = listed.iter().filter(|row| !row.is_revision);
    by_sequence(originals.filter(|row| seen.insert(&row.event_id)).collect())
}

/// By sequence, then by when its owner recorded it, and then as they came.
pub(super) fn latest_revision<'a>(listed: &'a [Listed], original: &Listed) -> Option<&'a Listed> {
    let id = Some(&original.event_id);
    let mut revisions: Vec<_> = listed
        .iter()
        .filter(|row| row.revises.as_ref() == id)
        .collect();
    revisions.sort_by_key(|row| Reverse(row.recorded_at));
    by_sequence(revisions).first().copied()
}

/// Takes and gives them newest first. An old state may have been sent again, so numbers overrule
/// the given order. A row with none is newer than all before it: it takes their highest number.
fn by_sequence(rows: Vec<&Listed>) -> Vec<&Listed> {
    let (mut numbered, mut highest) = (Vec::new(), None);
    for row in rows.into_iter().rev() {
        highest = highest.max(row.sequence);
        numbered.push((row.sequence.or(highest), row));
    }
    numbered.sort_by_key(|(number, _)| *number);
    numbered.into_iter().rev().map(|(_, row)| row).collect()
}
