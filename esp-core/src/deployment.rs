//! What differs from one environment to the next.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::sync::Arc;

use crate::clock::Clock;
use crate::open::Registries;
use crate::registry::SchemaRegistry;
use crate::signing::Keyring;
use crate::{Error, Limits, Product, ProductContract};

/// The settings that a service's producers and consumers share: its registry, keyring, topic names and
/// limits. Contracts stay the same in every environment; this is what does not.
///
/// ```
/// # include!(concat!(env!("CARGO_MANIFEST_DIR"), "/../tests/doctests.rs"));
/// # #[tokio::main] async fn main() -> Done {
/// let deployment = Deployment::new().topic_prefix("staging.");
/// assert_eq!(deployment.topic_of::<Orders>(), "staging.shop.orders");
/// # Ok(()) }
/// ```
#[derive(Clone, Default)]
pub struct Deployment {
    pub(crate) registry: Option<Arc<dyn SchemaRegistry>>,
    fallbacks: Vec<Arc<dyn SchemaRegistry>>,
    pub(crate) keyring: Option<Keyring>,
    topic_prefix: String,
    topics: BTreeMap<String, String>,
    /// By declared topic.
    replicas: BTreeMap<String, BTreeSet<String>>,
    pub(crate) origin: Option<String>,
    pub(crate) limits: Limits,
    pub(crate) clock: Clock,
}

impl Deployment {
    /// Topics under their declared names, default limits, and no registry, which serves JSON only.
    pub fn new() -> Self {
        Self::default()
    }

    /// Sets the schema registry, which Avro needs.
    #[must_use]
    pub fn registry(mut self, registry: impl SchemaRegistry) -> Self {
        self.registry = Some(Arc::new(registry));
        self
    }

    /// Adds a registry in which to look for a schema that the [first](Self::registry) lacks, such
    /// as that of the cluster from which a [replica](Self::replica) is copied. It is only read, and
    /// a schema from it counts only if it has the fingerprint that the event names.
    #[must_use]
    pub fn fallback_registry(mut self, registry: impl SchemaRegistry) -> Self {
        self.fallbacks.push(Arc::new(registry));
        self
    }

    /// Sets the keyring, which a consumer of signed events needs. A producer checks its own key
    /// against it.
    #[must_use]
    pub fn keyring(mut self, keyring: Keyring) -> Self {
        self.keyring = Some(keyring);
        self
    }

    /// Puts `prefix` in front of every declared topic that is not [renamed](Self::rename_topic).
    #[must_use]
    pub fn topic_prefix(mut self, prefix: impl Into<String>) -> Self {
        self.topic_prefix = prefix.into();
        self
    }

    /// Says that the topic `declared` in code is called `actual` on this cluster.
    #[must_use]
    pub fn rename_topic(mut self, declared: impl Into<String>, actual: impl Into<String>) -> Self {
        self.topics.insert(declared.into(), actual.into());
        self
    }

    /// Says that the topic `actual` on this cluster is a copy of the product's topic `declared` on
    /// another. Consumers of the product read it too, and handle each event once.
    ///
    /// Where the product has no topic of its own here, also [rename](Self::rename_topic) it to `actual`.
    #[must_use]
    pub fn replica(mut self, declared: impl Into<String>, actual: impl Into<String>) -> Self {
        let replicas = self.replicas.entry(declared.into()).or_default();
        replicas.insert(actual.into());
        self
    }

    /// Names this environment, such as `prod-eu`. Events published here carry it as their origin.
    #[must_use]
    pub fn origin(mut self, origin: impl Into<String>) -> Self {
        self.origin = Some(origin.into());
        self
    }

    /// Sets the limits on size and depth.
    #[must_use]
    pub fn limits(mut self, limits: Limits) -> Self {
        self.limits = limits;
        self
    }

    #[doc(hidden)]
    pub fn clock(&self) -> &Clock {
        &self.clock
    }

    /// The name of a product's topic on this cluster.
    pub fn topic_of<P: Product>(&self) -> String {
        self.map_topic(P::CONTRACT.topic())
    }

    fn map_topic(&self, declared: &str) -> String {
        let renamed = self.topics.get(declared).cloned();
        renamed.unwrap_or_else(|| format!("{}{declared}", self.topic_prefix))
    }

    /// The mapped name, if Kafka would take it.
    #[doc(hidden)]
    pub fn topic(&self, declared: &str) -> Result<Arc<str>, Error> {
        topic_name(&self.map_topic(declared))
    }

    /// The names of a declared topic's replicas.
    #[doc(hidden)]
    pub fn replicas(&self, declared: &str) -> Result<Vec<Arc<str>>, Error> {
        let replicas = self.replicas.get(declared).into_iter().flatten();
        replicas.map(|name| topic_name(name)).collect()
    }

    /// Fails if two of these products would share a topic.
    pub(crate) fn check_apart(
        &self,
        products: impl IntoIterator<Item = ProductContract>,
    ) -> Result<(), Error> {
        let mut owners = BTreeMap::new();
        for product in products {
            let (topic, source) = (self.map_topic(product.topic()), product.source());
            let kind = (source, product.carries_proposals());
            let first = owners.entry(topic.clone()).or_insert_with(|| kind.clone());
            if *first != kind {
                let message = format!(
                    "the products {} and {} would share the topic {topic}: give each its own",
                    first.0, kind.0
                );
                return Err(Error::config(message));
            }
        }
        Ok(())
    }

    pub(crate) fn registries(&self, user: &str) -> Result<Registries, Error> {
        let with_fallbacks = |own| Registries::new(own, self.fallbacks.clone());
        self.registry.clone().map(with_fallbacks).ok_or_else(|| {
            let fix = "call `Deployment::registry`";
            let message = format!("{user} is written in Avro, which needs a registry: {fix}");
            Error::config(message)
        })
    }
}

fn topic_name(name: &str) -> Result<Arc<str>, Error> {
    if is_topic_name(name) {
        return Ok(name.into());
    }
    let rule = "use 1 to 249 ASCII letters, digits, `.`, `_` and `-`";
    let message = format!("{name:?} is not a Kafka topic name: {rule}");
    Err(Error::config(message))
}

/// Whether Kafka would take this as a topic's name.
#[inline]
pub fn is_topic_name(name: &str) -> bool {
    let legal = |byte: u8| byte.is_ascii_alphanumeric() || matches!(byte, b'.' | b'_' | b'-');
    name.len() < 250 && name.bytes().all(legal) && !["", ".", ".."].contains(&name)
}

impl fmt::Debug for Deployment {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Deployment")
            .field("topic_prefix", &self.topic_prefix)
            .field("topics", &self.topics)
            .field("replicas", &self.replicas)
            .field("origin", &self.origin)
            .field("limits", &self.limits)
            .finish_non_exhaustive()
    }
}
