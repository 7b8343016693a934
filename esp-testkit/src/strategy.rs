//! Strategies for proptest: envelopes around your data, and the ways in which Kafka repeats itself.

use std::fmt::Debug;

use chrono::DateTime;
use esp_core::class::Authored;
use esp_core::transport::Position;
use esp_core::{Actor, Draft, Envelope, Event, EventRef};
use proptest::collection::{btree_map, vec};
use proptest::option;
use proptest::prelude::{Strategy, any};
use proptest::sample::{Index, select};

use crate::sandbox::{owners, settled};

/// Any text that an attribute may hold.
const NAME: &str = "\\PC{1,24}";

/// Genuine events around `data`, with any actor that may publish them, any time of occurrence, and
/// with or without a flow, a trace, evidence and extensions. Data that its owner could not publish
/// is passed over.
///
/// Each one's [record](Envelope::record) is good in any [`Sandbox`](crate::Sandbox).
pub fn envelopes<E>(data: impl Strategy<Value = E>) -> impl Strategy<Value = Envelope<E>>
where
    E: Event<Class: Authored> + Debug,
{
    let kinds = select(vec![
        Actor::service as fn(String) -> Actor,
        Actor::human,
        Actor::workflow,
        Actor::ai_agent,
    ]);
    let envelope = (
        (kinds, NAME).prop_map(|(kind, id)| kind(id)),
        // From 1970 to 2100.
        (0..4_102_444_800_000_000_i64).prop_map(DateTime::from_timestamp_micros),
        option::of(NAME),
        option::of("00-[1-9a-f][0-9a-f]{31}-[1-9a-f][0-9a-f]{15}-0[01]"),
        vec((NAME, NAME), 0..3),
        btree_map("x[a-z0-9]{0,12}", NAME, 0..3),
    );
    (data, envelope).prop_filter_map("its owner could not publish it", |(data, envelope)| {
        let (actor, time, flow, trace, evidence, extensions) = envelope;
        let deployment = owners::deployment(&Default::default());
        let mut draft = owners::draft(&deployment, &data)
            .ok()?
            .actor(actor)
            .occurred_at(time?);
        draft = flow.into_iter().fold(draft, Draft::correlation_id);
        draft = trace
            .into_iter()
            .fold(draft, |it, parent| it.trace(parent, None));
        draft = (evidence.into_iter()).fold(draft, |it, (source, id)| {
            it.evidence(EventRef::new(source, id))
        });
        draft = (extensions.into_iter()).fold(draft, |it, (name, value)| it.extension(name, value));
        let record = owners::at_once(draft.seal()).ok()?.into_newest();
        settled::open(&deployment, [&(Position::new(0, 0), record)].into_iter())
            .ok()?
            .pop()
    })
}

/// `items` as a consumer may get them: all of them, in order, but going back now and then to repeat
/// some that it has had.
pub fn redeliveries<T: Clone + Debug>(items: Vec<T>) -> impl Strategy<Value = Vec<T>> {
    vec(option::weighted(0.3, any::<Index>()), items.len()).prop_map(move |crashes| {
        let mut delivered = Vec::new();
        for (last, crash) in crashes.into_iter().enumerate() {
            delivered.extend(items.get(last).cloned());
            let again = crash.and_then(|back_to| items.get(back_to.index(last + 1)..=last));
            delivered.extend_from_slice(again.unwrap_or_default());
        }
        delivered
    })
}
