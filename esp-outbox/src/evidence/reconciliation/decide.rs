//! What two states of one subject amount to.

use std::cmp::Ordering;

use chrono::{DateTime, Utc};

use super::{Difference, State};

/// `None` if they agree. A side that does not list the subject is `None` too.
pub(super) fn decide(
    authority: Option<&State>,
    copy: Option<&State>,
    is_young: impl FnOnce(DateTime<Utc>) -> bool,
) -> Option<Difference> {
    let drift = match [authority, copy].map(|state| state?.digest) {
        [owned, copied] if owned == copied => return None,
        [_, None] => Difference::Missing,
        [None, _] => Difference::Extra,
        _ => Difference::Different,
    };
    Some(match unshared_change(authority, copy) {
        Some(time) if is_young(time) => Difference::InFlight,
        _ => drift,
    })
}

/// The time of the newest change that one side has and the other may lack.
fn unshared_change(authority: Option<&State>, copy: Option<&State>) -> Option<DateTime<Utc>> {
    let [owned_at, copied_at] = [authority, copy].map(|state| state?.changed_at);
    let [owned, copied] =
        [authority, copy].map(|state| Some((state?.sequence_epoch, state?.sequence?)));
    match owned.zip(copied).map(|(owned, copied)| owned.cmp(&copied)) {
        // Both have seen the same changes, so waiting mends nothing.
        Some(Ordering::Equal) => None,
        // The side that is ahead changed no earlier than the other, whose time can stand in.
        Some(Ordering::Greater) => owned_at.or(copied_at),
        Some(Ordering::Less) => copied_at.or(owned_at),
        None => owned_at.max(copied_at),
    }
}
