//! An event as a handler sees it: the data, and all that travels with it.

mod actor;
mod metadata;
mod reference;

use std::fmt;

use esp_avro::Redacted;

pub use actor::{Actor, ActorKind};
pub use metadata::Cause;
pub use metadata::{Authority, Metadata};
pub use reference::{EventRef, Evidence};

use crate::Event;
use crate::transport::{Position, Record};

/// An event that was read from a topic and agrees with its declared contract.
///
/// ```
/// # include!(concat!(env!("CARGO_MANIFEST_DIR"), "/../tests/doctests.rs"));
/// # #[tokio::main] async fn main() -> Done {
/// # let (mut sandbox, outbox, deployment) = sandbox().await?;
/// # let (shop, mut tx) = (producer(&sandbox, "shop").await?, outbox.pool().begin().await?);
/// # outbox.enqueue(&mut tx, shop.event(OrderPlaced { order_id: 7, cents: 4990 })).await?;
/// # tx.commit().await?;
/// # let placed = sandbox.settle().await?.events::<OrderPlaced>()?.remove(0);
/// assert_eq!(placed.data().cents, 4990);
/// assert_eq!((placed.metadata().subject(), placed.metadata().class()), ("7", EventClass::StateChange));
/// # Ok(()) }
/// ```
pub struct Envelope<E> {
    /// Boxed, because it is large and is moved at each step of opening.
    pub(crate) metadata: Box<Metadata>,
    pub(crate) data: E,
    pub(crate) record: Record,
    pub(crate) position: Position,
}

impl<E> Envelope<E> {
    /// The event itself, after any upcasting.
    pub fn data(&self) -> &E {
        &self.data
    }

    /// Its identity, actor, times and the rest, as they were published.
    pub fn metadata(&self) -> &Metadata {
        &self.metadata
    }

    /// The record that it came in.
    pub fn record(&self) -> &Record {
        &self.record
    }

    /// Where that record stands in its topic. Copies of one event stand in different places.
    pub fn position(&self) -> Position {
        self.position
    }
}

/// Hides sensitive fields, whatever the event's own `Debug` would show.
impl<E: Event> fmt::Debug for Envelope<E> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Envelope")
            .field("metadata", &self.metadata)
            .field("data", &Redacted::new(&self.data))
            .field("position", &self.position)
            .finish_non_exhaustive()
    }
}
