//! From a struct to records: `producer.event(..)` makes a draft, and sealing it gives the bytes.

mod builder;
mod draft;
mod writer;

use std::any::{Any, TypeId};
use std::collections::HashMap;
use std::fmt;
use std::marker::PhantomData;
use std::sync::Arc;

pub use builder::ProducerBuilder;
pub use draft::{AnyEvent, Draft, Sealed};
use writer::Publication;

use crate::{Actor, Context, Deployment, Error, ErrorKind, OwnedBy};

/// Turns the events of context `C` into drafts. It is cheap to clone.
///
/// Its schemas are registered when it starts, so making and enqueueing a draft never calls the
/// network.
pub struct Producer<C> {
    shared: Arc<Shared>,
    context: PhantomData<fn() -> C>,
}

struct Shared {
    deployment: Deployment,
    actor: Actor,
    /// A `Publication<E>` under the id of each `E`.
    publications: HashMap<TypeId, Box<dyn Any + Send + Sync>>,
}

impl<C: Context> Producer<C> {
    /// Starts to describe a producer, whose events come from `actor` unless a draft names another.
    pub fn builder(deployment: &Deployment, actor: Actor) -> ProducerBuilder<C> {
        ProducerBuilder::new(deployment.clone(), actor)
    }

    /// Makes a draft of `event`, to enqueue or to emit from a handler.
    ///
    /// If the event is invalid or too large, the call that takes the draft says so.
    pub fn event<E: OwnedBy<C>>(&self, event: E) -> Draft<E> {
        let publication = self.shared.publications.get(&TypeId::of::<E>());
        let body = match publication.and_then(|any| any.downcast_ref::<Publication<E>>()) {
            Some(publication) => publication.draft(&event, &self.shared),
            None => {
                let fix = format!("add `.publishes::<{}>()`", std::any::type_name::<E>());
                let message = format!("the producer was started without this type: {fix}");
                Err(Error::new(ErrorKind::Config, message))
            }
        };
        Draft::new(E::CONTRACT.name(), body)
    }
}

impl<C> Clone for Producer<C> {
    fn clone(&self) -> Self {
        Self {
            shared: Arc::clone(&self.shared),
            context: PhantomData,
        }
    }
}

impl<C: Context> fmt::Debug for Producer<C> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Producer")
            .field("context", &C::CONTRACT.name())
            .field("actor", &self.shared.actor)
            .finish_non_exhaustive()
    }
}
