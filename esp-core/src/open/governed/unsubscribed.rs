//! Types that have no handler. Most are skipped, but some must not pass in silence.

use super::{Route, Routes};
use crate::EventClass;
use crate::open::{Arrival, Unopened};
use crate::wire::{Attribute, Quoted, Reason, Refusal, read_metadata};

impl Routes {
    pub(super) async fn unsubscribed(&self, event_type: &str, arrival: &Arrival<'_>) -> Unopened {
        let class = arrival
            .event
            .get(Attribute::Class)
            .and_then(EventClass::from_label);
        if arrival.placed && self.is_stray_proposal(event_type, class, arrival.record.topic()) {
            let detail = "it is a proposal, on a topic that is not for proposals";
            return Refusal::new(Reason::WrongTopic, detail).into();
        }
        match arrival.event.get(Attribute::Revises) {
            Some(original) if self.unrevised.contains(&original) => Unopened::Skipped,
            Some(original) => self.revision(event_type, original, arrival).await,
            None if class == Some(EventClass::Revision) => Refusal::new(
                Reason::BadAttribute,
                "it is a revision with no `esprevises`",
            )
            .into(),
            None => Unopened::Skipped,
        }
    }

    fn is_stray_proposal(&self, event_type: &str, class: Option<EventClass>, topic: &str) -> bool {
        let for_proposals =
            |route: &Route| &*route.topic == topic && route.contract.product().carries_proposals();
        (class == Some(EventClass::ProposedAction) || self.strays.contains(&event_type))
            && !self
                .types
                .values()
                .flat_map(|majors| majors.values())
                .any(for_proposals)
    }

    /// A revision is on its original's product, so the original's route can show it to be genuine.
    /// It then holds back its subject, whose later events would build on what it corrects.
    async fn revision(&self, event_type: &str, original: &str, arrival: &Arrival<'_>) -> Unopened {
        let route = self
            .types
            .get(original)
            .and_then(|majors| majors.values().next_back());
        if route.is_none() && !self.strays.contains(&original) {
            return Unopened::Skipped;
        }
        let fix = "add a handler for it, or call `.ignore_revisions`";
        let detail = format!("{} revises {original}: {fix}", Quoted(event_type));
        let refusal = Refusal::new(Reason::UnhandledRevision, detail);
        let (Some(route), Ok(mut metadata)) = (route, read_metadata(&arrival.event, None)) else {
            return refusal.into();
        };
        match self
            .verify(route, EventClass::Revision, &mut metadata, arrival)
            .await
        {
            Ok(identity) => Unopened::Unreadable(identity.into(), refusal),
            Err(Unopened::Refused(_)) => refusal.into(),
            Err(other) => other,
        }
    }
}
