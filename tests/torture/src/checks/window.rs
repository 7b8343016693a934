//! The window in which a gate may call again: the database forgot the first call, and nothing else
//! could tell of it.

use crate::chronicle::{Chronicle, SECOND, Setback, Time};
use crate::history::{Call, History, Status};

/// How long gates wait for a process that the database knows, and for one that it does not.
const WAIT_FOR_KNOWN: Time = 10 * SECOND;
const WAIT_FOR_UNKNOWN: Time = 2 * SECOND;
/// A process that had the database for less than this has had no chance to write to it.
const CHANCE: Time = SECOND;

pub(super) fn covers(history: &History, first: &Call, again: &Call) -> bool {
    let (mut is_at_risk, mut settled) = (false, Time::MIN);
    for setback in &history.chronicle.setbacks {
        // What was written back after one setback can be undone by the next.
        is_at_risk = setback.may_undo(&first.span) || (is_at_risk && setback.safe <= settled);
        settled = setback.back + WAIT_FOR_KNOWN + WAIT_FOR_UNKNOWN;
        if is_at_risk
            && setback.down < again.span.start
            && !was_announced(history, setback, first)
            && !was_passed(history, setback, first, again)
            && could_not_tell(history, setback, &first.process)
        {
            return first.idempotency_key == again.idempotency_key;
        }
    }
    false
}

fn was_announced(history: &History, setback: &Setback, call: &Call) -> bool {
    (history.outcomes.iter())
        .filter(|it| it.execution.key == call.execution.key)
        .filter(|it| it.execution == call.execution || it.status == Status::Committed)
        .any(|outcome| outcome.place.is_below(&setback.announced))
}

/// Whether its ruling lay below the group's committed offset, and no reset by hand changed that.
fn was_passed(history: &History, setback: &Setback, first: &Call, again: &Call) -> bool {
    let resets = (history.chronicle.resets.iter())
        .filter(|(at, _)| (setback.down..again.span.start).contains(at));
    let mut offsets = resets.map(|(_, to)| to).chain([&setback.committed]);
    let ruling = history.rulings.get(&first.execution.ruling);
    ruling.is_some_and(|ruling| offsets.all(|offsets| ruling.place.is_below(offsets)))
}

/// Whether the process ended before the gates' wait for it did, or was away throughout.
fn could_not_tell(history: &History, setback: &Setback, process: &str) -> bool {
    let is_known =
        (history.calls.iter()).any(|it| it.process == process && it.span.end < setback.safe);
    let wait = if is_known {
        WAIT_FOR_KNOWN
    } else {
        WAIT_FOR_UNKNOWN
    };
    let (chronicle, limit) = (&history.chronicle, setback.back + wait);
    chronicle.ends.get(process).is_some_and(|&end| end < limit)
        || first_chance(chronicle, process, setback.back) > limit
}

fn first_chance(chronicle: &Chronicle, process: &str, from: Time) -> Time {
    let absences = (chronicle.absences.iter())
        .filter(|absence| absence.process.as_deref().is_none_or(|it| it == process));
    let mut spans = Vec::from_iter(absences.map(|absence| &absence.span));
    spans.sort_by_key(|span| span.start);
    spans
        .iter()
        .fold(from, |free, span| match span.start < free + CHANCE {
            true => free.max(span.end),
            false => free,
        })
}
