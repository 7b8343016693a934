//! The graph of owners, products, consumers and lineage, as inline SVG.

use maud::{Markup, html};

use super::layout::{CONSUMER_HEIGHT, Group, Layout, Node, Placed, STREAM_HEIGHT};
use super::page::path_of;
use crate::estate::Estate;

const WIDTH: usize = 1040;
/// Lineage curves through the space before it.
const GROUP_LEFT: usize = 110;
const GROUP_WIDTH: usize = 400;
const PADDING: usize = 12;
const STREAM_LEFT: usize = GROUP_LEFT + PADDING;
const STREAM_WIDTH: usize = GROUP_WIDTH - 2 * PADDING;
const CONSUMER_WIDTH: usize = 300;
const CONSUMER_LEFT: usize = WIDTH - CONSUMER_WIDTH - 2;
/// Of the stylesheet's monospace font, rounded up.
const CHARACTER_WIDTH: usize = 8;

pub(super) fn figure(estate: &Estate<'_>) -> Markup {
    let layout = Layout::of(estate);
    html! {
        figure {
            svg viewBox={ "0 0 " (WIDTH) " " (layout.height) } aria-label="Owners, products, consumers and lineage" {
                defs { (arrowhead("reads")) (arrowhead("lineage")) }
                @for owner in &layout.groups { (group(owner)) }
                @for (at, middle) in &layout.streams { (stream(estate, &layout, *at, *middle)) }
                @for placed in &layout.consumers { (consumer(placed)) }
            }
            figcaption {
                "Each owner holds its products. A solid arrow leads to a consumer, and a dashed one to \
                 a product that is derived. Point at a box for its full name and its arrows."
            }
        }
    }
}

fn arrowhead(kind: &str) -> Markup {
    html! {
        marker id=(kind) viewBox="0 0 8 8" refX="8" refY="4" markerWidth="8" markerHeight="8"
            markerUnits="userSpaceOnUse" orient="auto" { path d="M0 0L8 4L0 8z" {} }
    }
}

fn group(group: &Group<'_>) -> Markup {
    let name = match group.owner {
        Some(owner) => format!("{} · {}", owner.name, owner.team),
        None => "Not in these catalogs".into(),
    };
    html! {
        g.owner.unlisted[group.owner.is_none()] {
            title { (name) }
            rect x=(GROUP_LEFT) y=(group.top) width=(GROUP_WIDTH) height=(group.height) rx="8" {}
            (label(&name, GROUP_LEFT, group.top + 17, GROUP_WIDTH))
        }
    }
}

fn stream(estate: &Estate<'_>, layout: &Layout<'_>, node: Node<'_>, middle: usize) -> Markup {
    let drawn = |name: &str| {
        html! {
            title { (name) }
            rect x=(STREAM_LEFT) y=(middle - STREAM_HEIGHT / 2) width=(STREAM_WIDTH) height=(STREAM_HEIGHT) rx="4" {}
            (label(name, STREAM_LEFT, middle, STREAM_WIDTH))
        }
    };
    let listed = match node {
        Node::Source(source) => estate.streams.get(source).ok_or_else(|| source.to_owned()),
        Node::Foreign(topic) => Err(format!("{topic} (foreign topic)")),
    };
    let stream = match listed {
        Ok(stream) => stream,
        Err(name) => return html! { g.stream.unlisted { (drawn(&name)) } },
    };
    let product = stream.product;
    let upstream = product.upstream().into_iter();
    let upstream = upstream.filter_map(|source| layout.streams.get(&Node::Source(source)).copied());
    let name = match product.deprecated {
        Some(_) => format!("{} (deprecated)", product.name),
        None => product.name.to_string(),
    };
    html! {
        a.stream.deprecated[product.deprecated.is_some()] href=(path_of(stream)) {
            @for from in upstream { path.lineage d=(arc(from, middle)) marker-end="url(#lineage)" {} }
            (drawn(&name))
        }
    }
}

/// A longer one swings wider, so that arcs nest. It leaves below a box's middle and arrives above.
fn arc(from: usize, to: usize) -> String {
    let turn = GROUP_LEFT.saturating_sub(30 + from.abs_diff(to) / 6);
    let (from, to) = (from + 5, to - 5);
    format!("M{STREAM_LEFT} {from}C{turn} {from} {turn} {to} {STREAM_LEFT} {to}")
}

fn consumer(placed: &Placed<'_>) -> Markup {
    let (reader, top) = (placed.reader, placed.top);
    let home = format!("{} in {}", reader.service, reader.context.name);
    let (start, to) = (STREAM_LEFT + STREAM_WIDTH, top + CONSUMER_HEIGHT / 2);
    let turn = start.midpoint(CONSUMER_LEFT);
    html! {
        a.consumer href={ "#consumer-" (placed.number) } {
            title { (reader.consumer.name) ", of " (home) }
            @for from in &placed.reads {
                path.reads d=(format!("M{start} {from}C{turn} {from} {turn} {to} {CONSUMER_LEFT} {to}")) marker-end="url(#reads)" {}
            }
            rect x=(CONSUMER_LEFT) y=(top) width=(CONSUMER_WIDTH) height=(CONSUMER_HEIGHT) rx="12" {}
            (label(&reader.consumer.name, CONSUMER_LEFT, top + 13, CONSUMER_WIDTH))
            g.quiet { (label(&home, CONSUMER_LEFT, top + 29, CONSUMER_WIDTH)) }
        }
    }
}

/// The inner `svg` clips a script whose letters are wider than was allowed for.
fn label(text: &str, left: usize, middle: usize, width: usize) -> Markup {
    let width = width - 2 * PADDING;
    html! {
        svg x=(left + PADDING) y=(middle - 9) width=(width) height="18" {
            text y="13" { (shortened(text, width / CHARACTER_WIDTH)) }
        }
    }
}

/// Long names tend to differ at their ends, so the middle goes.
fn shortened(text: &str, room: usize) -> String {
    let length = text.chars().count();
    if length <= room {
        return text.into();
    }
    let kept = (room - 1) / 2;
    let (start, end) = (text.chars().take(kept), text.chars().skip(length - kept));
    start.chain(['…']).chain(end).collect()
}
