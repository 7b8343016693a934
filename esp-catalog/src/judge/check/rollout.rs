//! In what order a changed action is deployed.

use esp_core::EventClass;

use super::change::{Change, Succession};
use crate::estate::{Estate, Reader};
use crate::finding::listed;

/// No ruler or gate acts on part of an action, so a proposal that uses what is new waits for both.
pub(super) fn of_event(events: &Succession<'_>, known: &Estate<'_>) -> Option<Change> {
    let (old, new) = (events.old, events.new);
    let action = new.action.as_ref()?;
    if new.class != EventClass::ProposedAction || old.schema.equals_apart_from_docs(&new.schema) {
        return None;
    }
    let named = |is_one: &dyn Fn(&Reader<'_>) -> bool| match listed(
        known.kafka_readers().filter(|it| is_one(it)),
    ) {
        none if none.is_empty() => "none is known".into(),
        names => names,
    };
    let gates = named(&|it| it.consumer.executes.contains(&action.name));
    let rulers =
        named(&|it| (it.consumer.reads.iter()).any(|read| read.identity() == new.identity()));
    let what = format!(
        "{} changed: deploy its gates ({gates}), then its rulers ({rulers}), and the proposer last",
        action.name
    );
    let consequence = "until then a proposal that uses what is new waits among their dead letters";
    Some(Change::note("deploy-order", what).so(consequence))
}
