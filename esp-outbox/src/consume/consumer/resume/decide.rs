//! Where a partition goes on, given what the log's group and the database each say. No I/O here.

use std::ops::Range;

use esp_core::__private::positions::{Bookmark, GroupOffset};

use crate::consume::positions::random_name;

/// A bookmark that holds, unless the offsets of `unaccounted` turn out to hide a loss.
#[derive(Debug, PartialEq)]
pub(super) struct Proposed {
    pub(super) bookmark: Bookmark,
    pub(super) unaccounted: Option<Unaccounted>,
}

/// Offsets that the group has passed and the database has not.
#[derive(Debug, Clone, PartialEq)]
pub(super) struct Unaccounted {
    pub(super) offsets: Range<i64>,
    pub(super) cause: Cause,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) enum Cause {
    /// A later position was stored, so the database has gone back.
    PositionLost,
    /// The same, and it has gone back to before its first position.
    RowLost,
    /// An earlier release or Kafka's own tools may have moved the group.
    Unknown,
}

/// What reading those offsets showed.
#[derive(Debug, Clone, Copy, Default)]
pub(super) struct Findings {
    /// The first record that should have an inbox mark and has none.
    pub(super) first_unmarked: Option<i64>,
    /// Whether a record before that one has its mark.
    pub(super) follows_marked: bool,
    /// Whether retention has removed the first of them.
    pub(super) is_cut_short: bool,
}

pub(super) fn propose(group: &GroupOffset, row: Option<&Bookmark>) -> Proposed {
    let named_log = group.origin.and_then(|origin| origin.log_id);
    let mut bookmark = Bookmark {
        topic: group.topic.clone(),
        partition: group.partition,
        log_id: (named_log.or(row.map(|row| row.log_id))).unwrap_or_else(random_name),
        ..Bookmark::default()
    };
    let passed = group.committed.max(group.reached);
    let mut unaccounted = None;
    let followed = group.origin.map(|origin| origin.move_id);
    let is_moved = |row: &Bookmark| row.is_moved && followed != Some(row.move_id);
    // A row from before the topic was made again says nothing of this one.
    let row = row.filter(|row| is_moved(row) || row.log_id == bookmark.log_id);
    match (row.and_then(|row| Some((row, row.next?))), &group.restart) {
        (known, Some((from, _))) => {
            let start = known
                .and_then(|(row, _)| row.start)
                .map_or(*from, |start| start.min(*from));
            (bookmark.next, bookmark.start) = (Some(*from), Some(start));
            (bookmark.log_id, bookmark.move_id) = (random_name(), random_name());
            bookmark.is_moved = true;
        }
        (Some((row, _)), None) if is_moved(row) => bookmark = row.clone(),
        (Some((row, next)), None) => {
            bookmark = Bookmark {
                is_moved: false,
                catch_up_to: if next < row.catch_up_to {
                    row.catch_up_to
                } else {
                    0
                },
                ..row.clone()
            };
            match (group.origin, passed) {
                // It found its offsets gone and took itself for new, so it has passed nothing.
                (Some(origin), _) if origin.log_id.is_none() => {}
                (_, Some(passed)) if passed > next.max(row.catch_up_to) => {
                    let cause = named_log.map_or(Cause::Unknown, |_| Cause::PositionLost);
                    unaccounted = Some(Unaccounted {
                        offsets: next..passed,
                        cause,
                    });
                }
                // Somebody moved it back. Our own commits are merely a little behind.
                (None, Some(passed)) if passed < next => {
                    (bookmark.next, bookmark.anchor) = (Some(passed).max(row.start), None);
                }
                _ => {}
            }
        }
        (None, None) => match (group.origin, passed) {
            (Some(origin), Some(passed)) => {
                (bookmark.next, bookmark.start) = (Some(origin.start), Some(origin.start));
                let (offsets, cause) = (origin.start..passed, Cause::RowLost);
                unaccounted = (!offsets.is_empty()).then_some(Unaccounted { offsets, cause });
            }
            // Nobody knows what a group of an earlier release chose to skip, so it begins here.
            _ => (bookmark.next, bookmark.start) = (passed, passed),
        },
    }
    Proposed {
        bookmark,
        unaccounted,
    }
}

impl Unaccounted {
    /// Where to go on. If that has been removed from the log, the transport ends with an error.
    pub(super) fn resume_at(&self, found: Findings) -> i64 {
        let Range { start, end } = self.offsets;
        match self.cause {
            // Records that were refused have no mark, and their dead letters may be lost too.
            Cause::PositionLost => start,
            Cause::RowLost if !found.follows_marked => start,
            Cause::RowLost | Cause::Unknown => found.first_unmarked.unwrap_or(end),
        }
    }

    pub(super) fn is_loss(&self, found: Findings) -> bool {
        found.first_unmarked.is_some()
            || (found.is_cut_short && self.resume_at(found) == self.offsets.start)
    }
}

#[cfg(test)]
mod tests {
    use esp_core::__private::positions::Origin;

    use super::*;

    const OURS: Option<Origin> = Some(Origin {
        start: 10,
        log_id: Some(7),
        move_id: 0,
    });

    fn group(committed: Option<i64>, origin: Option<Origin>) -> GroupOffset {
        GroupOffset {
            committed,
            origin,
            ..GroupOffset::default()
        }
    }

    fn row() -> Bookmark {
        Bookmark {
            next: Some(50),
            start: Some(10),
            log_id: 7,
            ..Bookmark::default()
        }
    }

    fn outcome(
        group: &GroupOffset,
        row: Option<Bookmark>,
    ) -> (Option<i64>, Option<(Range<i64>, Cause)>) {
        let proposed = propose(group, row.as_ref());
        (
            proposed.bookmark.next,
            proposed.unaccounted.map(|it| (it.offsets, it.cause)),
        )
    }

    #[test]
    fn the_stored_position_holds_unless_the_group_was_moved_back_by_hand() {
        let at = |committed, origin| outcome(&group(committed, origin), Some(row()));
        assert_eq!(at(Some(40), OURS), (Some(50), None));
        assert_eq!(at(None, None), (Some(50), None));
        assert_eq!(at(Some(40), None), (Some(40), None));
        assert_eq!(at(Some(0), None), (Some(10), None));
        let anew = Some(Origin {
            start: 90,
            log_id: None,
            move_id: 0,
        });
        assert_eq!(at(Some(90), anew), (Some(50), None));
    }

    #[test]
    fn a_group_that_is_ahead_has_offsets_to_account_for_once() {
        let (ours, by_hand) = (group(Some(80), OURS), group(Some(80), None));
        assert_eq!(
            outcome(&ours, Some(row())),
            (Some(50), Some((50..80, Cause::PositionLost)))
        );
        assert_eq!(
            outcome(&by_hand, Some(row())),
            (Some(50), Some((50..80, Cause::Unknown)))
        );
        let running = GroupOffset {
            reached: Some(60),
            ..group(Some(50), OURS)
        };
        assert_eq!(
            outcome(&running, Some(row())),
            (Some(50), Some((50..60, Cause::PositionLost)))
        );

        let catching_up = Bookmark {
            catch_up_to: 80,
            ..row()
        };
        assert_eq!(outcome(&ours, Some(catching_up)), (Some(50), None));
    }

    #[test]
    fn with_no_row_of_this_log_it_goes_by_the_groups_commit() {
        let lost = (Some(10), Some((10..80, Cause::RowLost)));
        assert_eq!(outcome(&group(Some(80), OURS), None), lost);
        assert_eq!(
            outcome(
                &group(Some(80), OURS),
                Some(Bookmark { log_id: 6, ..row() })
            ),
            lost
        );
        assert_eq!(outcome(&group(Some(80), None), None), (Some(80), None));
        assert_eq!(outcome(&group(None, None), None), (None, None));
        assert_eq!(
            propose(&group(Some(80), None), None).bookmark.start,
            Some(80)
        );
    }

    #[test]
    fn a_move_holds_only_until_the_group_has_followed_it() {
        let skipped = Bookmark {
            is_moved: true,
            move_id: 3,
            ..row()
        };
        assert_eq!(
            outcome(&group(Some(80), OURS), Some(skipped.clone())),
            (Some(50), None)
        );
        let followed = OURS.map(|origin| Origin {
            move_id: 3,
            ..origin
        });
        let lost = Some((50..80, Cause::PositionLost));
        assert_eq!(
            outcome(&group(Some(80), followed), Some(skipped)),
            (Some(50), lost)
        );
    }

    #[test]
    fn retention_is_a_loss_only_where_the_database_is_known_to_have_gone_back() {
        let judge = |cause, follows_marked| {
            let found = Findings {
                first_unmarked: None,
                follows_marked,
                is_cut_short: true,
            };
            let unaccounted = Unaccounted {
                offsets: 50..80,
                cause,
            };
            (unaccounted.resume_at(found), unaccounted.is_loss(found))
        };
        assert_eq!(judge(Cause::PositionLost, true), (50, true));
        assert_eq!(judge(Cause::RowLost, false), (50, true));
        assert_eq!(judge(Cause::RowLost, true), (80, false));
        assert_eq!(judge(Cause::Unknown, false), (80, false));
    }
}
