//! How far down each part of the graph goes.
//!
//! Owners stand in a column, each around its products. Consumers stand in another, each near what
//! it reads. So no line passes behind a box, however many there are.

use std::collections::BTreeMap;

use crate::estate::{Estate, Reader, Stream};
use crate::model::Context;

pub(super) const STREAM_HEIGHT: usize = 28;
pub(super) const CONSUMER_HEIGHT: usize = 42;
const HEADING_HEIGHT: usize = 32;
const GAP: usize = 10;

/// What can be read, or derived from.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Node<'a> {
    Source(&'a str),
    Foreign(&'a str),
}

pub(super) struct Group<'a> {
    /// `None` for the streams that no catalog lists.
    pub(super) owner: Option<&'a Context>,
    pub(super) top: usize,
    pub(super) height: usize,
}

pub(super) struct Placed<'a> {
    pub(super) reader: &'a Reader<'a>,
    /// Its position in the estate.
    pub(super) number: usize,
    pub(super) top: usize,
    /// The middle of each stream that it reads.
    pub(super) reads: Vec<usize>,
}

#[derive(Default)]
pub(super) struct Layout<'a> {
    pub(super) groups: Vec<Group<'a>>,
    /// The middle of each.
    pub(super) streams: BTreeMap<Node<'a>, usize>,
    pub(super) consumers: Vec<Placed<'a>>,
    pub(super) height: usize,
}

impl<'a> Layout<'a> {
    pub(super) fn of(estate: &'a Estate<'a>) -> Self {
        let mut layout = Self::default();
        // In order of source, an owner's products are together.
        let streams: Vec<&Stream<'_>> = estate.streams.values().collect();
        for owned in streams.chunk_by(|a, b| a.owner.name == b.owner.name) {
            let nodes = owned.iter().map(|it| Node::Source(&it.source));
            layout.add_group(owned.first().map(|it| it.owner), nodes);
        }

        let upstream = streams.iter().flat_map(|it| it.product.upstream());
        let mut unlisted: Vec<_> = upstream.map(Node::Source).collect();
        unlisted.extend(estate.readers.iter().flat_map(read_by));
        unlisted.retain(|stream| !layout.streams.contains_key(stream));
        unlisted.sort();
        unlisted.dedup();
        if !unlisted.is_empty() {
            layout.add_group(None, unlisted);
        }
        layout.add_consumers(&estate.readers);
        layout
    }

    fn add_group(
        &mut self,
        owner: Option<&'a Context>,
        streams: impl IntoIterator<Item = Node<'a>>,
    ) {
        let top = self.height + GAP;
        self.height = top + HEADING_HEIGHT;
        for stream in streams {
            self.streams.insert(stream, self.height + STREAM_HEIGHT / 2);
            self.height += STREAM_HEIGHT + GAP;
        }
        self.groups.push(Group {
            owner,
            top,
            height: self.height - top,
        });
    }

    fn add_consumers(&mut self, readers: &'a [Reader<'a>]) {
        for (number, reader) in readers.iter().enumerate() {
            let reads = read_by(reader).filter_map(|stream| self.streams.get(&stream).copied());
            let reads: Vec<_> = reads.collect();
            let middle = reads.iter().sum::<usize>() / reads.len().max(1);
            let top = middle.saturating_sub(CONSUMER_HEIGHT / 2);
            self.consumers.push(Placed {
                reader,
                number,
                top,
                reads,
            });
        }
        self.consumers.sort_by_key(|it| it.top);

        let pitch = CONSUMER_HEIGHT + GAP;
        self.height = self.height.max(readers.len() * pitch) + GAP;
        let mut free = GAP;
        for (to_come, placed) in (1..=readers.len()).rev().zip(&mut self.consumers) {
            placed.top = placed.top.min(self.height - to_come * pitch).max(free);
            free = placed.top + pitch;
        }
    }
}

fn read_by<'a>(reader: &Reader<'a>) -> impl Iterator<Item = Node<'a>> + use<'a> {
    let foreign = reader.consumer.foreign_topics.iter();
    let sources = reader.consumer.sources().into_iter().map(Node::Source);
    sources.chain(foreign.map(|topic| Node::Foreign(topic)))
}
