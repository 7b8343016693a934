//! Every pair of types that a datum could bring together, without a datum.

use std::collections::{HashSet, VecDeque};

use super::matching;
use crate::error::clip;
use crate::schema::{Model, Node};

/// A chain of named types can make a path as long as its schema.
const MAX_PATH_BYTES: usize = 512;

/// One of the writer's types, never a union, and what the reader has in its place.
pub(super) struct Meeting<'m> {
    /// The shortest way to it, in the reader's names.
    pub(super) path: String,
    pub(super) written: &'m Node,
    /// The type or the branch that takes it or, if none does, all that the reader has there.
    pub(super) wanted: &'m Node,
    pub(super) is_taken: bool,
}

/// Outermost first. Two named types meet once, however often they are used, so recursion ends.
pub(super) fn meetings<'m>(writer: &'m Model, reader: &'m Model) -> Vec<Meeting<'m>> {
    let (mut meetings, mut met) = (Vec::new(), HashSet::new());
    let mut pending = VecDeque::from([(String::new(), writer.root, reader.root)]);
    while let Some((path, written, wanted)) = pending.pop_front() {
        let (sources, targets) = (writer.branches(&written), reader.branches(&wanted));
        let choices = matching::branches((writer, sources), (reader, targets));
        for (&source, choice) in sources.iter().zip(choices) {
            let target = choice.map_or(wanted, |index| targets[index]);
            if choice.is_some() && !met.insert((source, target)) {
                continue;
            }
            let meeting = Meeting {
                path: path.clone(),
                written: &writer[source],
                wanted: &reader[target],
                is_taken: choice.is_some(),
            };
            match (meeting.written, meeting.wanted) {
                _ if !meeting.is_taken => {}
                (Node::Record(written), Node::Record(wanted)) => {
                    for (from, to) in matching::paired_fields(written, wanted) {
                        pending.push_back((below(&path, &to.name), from.node, to.node));
                    }
                }
                (Node::Array(from), Node::Array(to)) | (Node::Map(from), Node::Map(to)) => {
                    pending.push_back((below(&path, "[*]"), *from, *to));
                }
                _ => {}
            }
            meetings.push(meeting);
        }
    }
    meetings
}

/// The path of a field, or with `[*]` of every item, as [`Error::field`](crate::Error::field)
/// spells it.
pub(super) fn below(path: &str, name: &str) -> String {
    if path.len() > MAX_PATH_BYTES {
        return format!("{}…", path.trim_end_matches('…'));
    }
    let is_bare = path.is_empty() || name.starts_with('[');
    format!("{path}{}{}", if is_bare { "" } else { "." }, clip(name))
}
