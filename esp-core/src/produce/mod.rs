//! From a struct to records: `producer.event(..)` makes a draft, and sealing it gives the bytes.

mod builder;
mod deferred;
mod deprecation;
mod draft;
mod emission;
mod objectives;
mod provenance;
mod sealing;
mod stamp;
mod writer;

use std::any::{Any, TypeId};
use std::collections::BTreeMap;
use std::fmt;
use std::marker::PhantomData;
use std::sync::Arc;
use std::time::Duration;

pub use builder::ProducerBuilder;
pub use deferred::{Deferred, Stamper};
pub use draft::{AnyEvent, Draft};
pub use emission::Emission;
pub use objectives::with_max_lags;
pub(crate) use provenance::Formation;
pub use provenance::stable_id;
pub use sealing::{Sealed, Unpublished};
use writer::Publication;

use crate::class::Authored;
use crate::signing::{AnySigner, Key};
use crate::{Actor, Context, Deployment, Error, OwnedBy};

/// Turns the events of context `C` into drafts. It is cheap to clone.
///
/// Its schemas are registered when it starts, so making and enqueueing a draft never calls the
/// network, unless its signer does.
///
/// ```
/// # include!(concat!(env!("CARGO_MANIFEST_DIR"), "/../tests/doctests.rs"));
/// # #[tokio::main] async fn main() -> Done {
/// # let (mut sandbox, outbox, deployment) = sandbox().await?;
/// let shop = Producer::<Shop>::builder(&deployment, Actor::service("shop")).publishes::<OrderPlaced>().start().await?;
/// let draft = shop.event(OrderPlaced { order_id: 7, cents: 4990 }).correlation_id("checkout-1");
///
/// let mut tx = outbox.pool().begin().await?;
/// outbox.enqueue(&mut tx, draft).await?;
/// tx.commit().await?;
/// let published = sandbox.settle().await?.events::<OrderPlaced>()?;
/// assert_eq!(published[0].metadata().correlation_id(), Some("checkout-1"));
/// # Ok(()) }
/// ```
pub struct Producer<C> {
    shared: Arc<Shared>,
    context: PhantomData<fn() -> C>,
}

struct Shared {
    deployment: Deployment,
    actor: Actor,
    signer: Option<Arc<dyn AnySigner>>,
    signer_timeout: Duration,
    /// The signer's entry in the keyring, if the deployment has one.
    key: Option<Key>,
    /// The kinds of deferred event that it can finish.
    is_signed_by_kind: BTreeMap<String, bool>,
    /// A `Publication<E>` under the id of each `E`.
    publications: BTreeMap<TypeId, Box<dyn Any + Send + Sync>>,
}

impl<C: Context> Producer<C> {
    /// Starts to describe a producer, whose events come from `actor` unless a draft names another.
    pub fn builder(deployment: &Deployment, actor: Actor) -> ProducerBuilder<C> {
        ProducerBuilder::new(deployment.clone(), actor)
    }

    /// Makes a draft of `event`, to enqueue or to emit from a handler.
    ///
    /// If the event is invalid or too large, the call that takes the draft says so.
    pub fn event<E: OwnedBy<C, Class: Authored>>(&self, event: E) -> Draft<E> {
        self.draft(&event)
    }

    /// As `event`, for the classes that only the library makes.
    #[doc(hidden)]
    pub fn draft<E: crate::Event>(&self, event: &E) -> Draft<E> {
        let body = self
            .publication()
            .and_then(|publication| publication.draft(event, &self.shared));
        Draft::new(E::CONTRACT.name(), body)
    }

    #[doc(hidden)]
    pub fn check_publishes<E: crate::Event>(&self) -> Result<(), Error> {
        self.publication::<E>().map(drop)
    }

    #[doc(hidden)]
    pub fn deployment(&self) -> &Deployment {
        &self.shared.deployment
    }

    fn publication<E: crate::Event>(&self) -> Result<&Publication<E>, Error> {
        let publication = self.shared.publications.get(&TypeId::of::<E>());
        publication
            .and_then(|any| any.downcast_ref())
            .ok_or_else(|| {
                let fix = format!("add `.publishes::<{}>()`", std::any::type_name::<E>());
                let message = format!("the producer was started without this type: {fix}");
                Error::config(message)
            })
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
