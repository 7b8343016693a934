//! The ids of events that are made in answer to another. If the database forgets the answer and it
//! is made again, it has the same id, and so is a copy downstream.

use std::collections::HashMap;

use uuid::{Builder, Uuid};

use super::Draft;
use super::provenance::digest_of;
use crate::{Authority, EventRef};

/// The events that one maker, such as a consumer, makes for one cause.
pub struct Emission<'a> {
    maker: &'a str,
    cause: &'a EventRef,
    /// How many of each type and subject it has made.
    made: HashMap<(String, String), u64>,
}

impl<'a> Emission<'a> {
    /// None yet.
    pub fn new(maker: &'a str, cause: &'a EventRef) -> Self {
        let made = HashMap::new();
        Self { maker, cause, made }
    }

    /// Gives the next draft its id. A translated event has one already.
    pub fn identify(&mut self, draft: Draft) -> Draft {
        draft.try_with(|body| {
            let event = &mut body.metadata;
            if event.authority == Authority::Translated {
                return Ok(());
            }
            let (event_type, subject) = (event.event_type(), event.subject());
            let made = (self.made.entry((event_type.into(), subject.into()))).or_default();
            *made += 1;
            let (ordinal, cause) = (made.to_string(), self.cause);
            let origin = [self.maker, cause.source(), cause.id()];
            let place = [event_type, subject, &ordinal, &body.decision];
            let id = derived_id(cause.id(), &[&origin[..], &place].concat());
            event.identity = EventRef::copied(event.identity.source(), &id.to_string());
            Ok(())
        })
    }
}

impl<E> Draft<E> {
    /// Says what the event decides, so that another decision on the same cause gets another id.
    #[doc(hidden)]
    pub fn deciding(self, decision: String) -> Self {
        self.try_with(|body| {
            body.decision = decision;
            Ok(())
        })
    }
}

/// Inboxes keep the name-based versions of UUID for ever, so this is none of those. It takes the
/// time in its cause's id if that has one, which keeps new ids close together in an index.
fn derived_id(cause: &str, parts: &[&str]) -> Uuid {
    let mut bytes = digest_of(parts);
    let timed = Uuid::try_parse(cause).ok();
    let Some(cause) = timed.filter(|cause| cause.get_version_num() == 7) else {
        return Builder::from_random_bytes(bytes).into_uuid();
    };
    bytes[..6].copy_from_slice(&cause.as_bytes()[..6]);
    let id = Builder::from_random_bytes(bytes).with_version(uuid::Version::SortRand);
    id.into_uuid()
}

#[cfg(test)]
mod tests {
    use super::*;

    // The expected digits are SHA-256 of the length-prefixed parts, worked out with Python's hashlib.
    #[test]
    fn an_id_never_changes_and_is_of_no_version_that_inboxes_keep() {
        let timed = derived_id("01900000-0001-7000-8000-000000000000", &["a", "b"]);
        assert_eq!(timed.to_string(), "01900000-0001-7876-b9d0-399bbfb05c6a");
        assert_eq!(
            derived_id("row 7", &["a", "b"]).to_string(),
            "3c9d5910-45bc-4876-b9d0-399bbfb05c6a"
        );
    }
}
