//! What a consumer reads, and the checks on that list at start-up.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;

use super::{Access, Opener, Subscribe, Topic, foreign, governed};
use crate::class::Class;
use crate::usage::{Declaration, Reading};
use crate::{Deployment, Draft, Envelope, Error, ErrorKind, Event, EventContract, ProductContract};

/// What a handler can take: an [`Envelope`] of an event, or a [`Foreign`](crate::Foreign) one.
#[diagnostic::on_unimplemented(
    message = "a handler cannot take `&{Self}`",
    note = "its first parameter is `&Envelope<YourEvent>`, or `&Foreign<YourType>` for another team's topic"
)]
pub trait Input: Subscribe {
    /// The event's class. A foreign event counts as an observation.
    type Class: Class;
}

impl<E: Event> Input for Envelope<E> {
    type Class = E::Class;
}

impl<E: Event> Subscribe for Envelope<E> {
    fn subscribe(to: &mut Subscriptions, route: usize) {
        to.reading.events.push(Declaration::of::<E>());
        let added = to.governed.handle::<E>(route, &to.deployment);
        to.note(added);
    }

    fn adopt(&self, draft: Draft) -> Draft {
        draft.emitted_for(&self.metadata)
    }
}

/// Collects what a consumer reads. Mistakes are reported when it is finished.
pub struct Subscriptions {
    pub(super) deployment: Deployment,
    pub(super) foreign: Vec<Box<dyn foreign::Route>>,
    pub(super) governed: governed::Declared,
    /// For the catalog.
    pub reading: Reading,
    routes: usize,
    mistake: Option<Error>,
}

impl Subscriptions {
    /// None yet.
    pub fn new(deployment: &Deployment) -> Self {
        Self {
            deployment: deployment.clone(),
            foreign: Vec::new(),
            governed: governed::Declared::default(),
            reading: Reading::default(),
            routes: 0,
            mistake: None,
        }
    }

    /// Subscribes to `I`. Routes are numbered from 0, in the order of these calls.
    pub fn add<I: Input>(&mut self) {
        I::subscribe(self, self.routes);
        self.routes += 1;
    }

    /// Demands a sequence number of a product's events. Those that have no handler count in it
    /// too, and take the next route with `()` for an input.
    pub fn sequence(&mut self, product: ProductContract) {
        self.governed.sequenced.push((product, self.routes));
        self.routes += 1;
    }

    /// Reads `Old` too, by way of `New`.
    pub fn upcast<Old: Event, New: Event>(
        &mut self,
        convert: impl Fn(Old) -> New + Send + Sync + 'static,
    ) {
        self.reading.events.push(Declaration::of::<Old>());
        let added = self.governed.upcast(convert, &self.deployment);
        self.note(added);
    }

    /// Adds to the origins that are accepted. With none, all are.
    pub fn accept_origin(&mut self, origin: String) {
        self.governed.origins.push(origin);
    }

    /// Declares the reader's purpose and clearance.
    pub fn access(&mut self, access: Access) {
        self.reading.access = access;
    }

    /// Skips the revisions of an event type, where otherwise they would be refused.
    pub fn ignore_revisions(&mut self, of: EventContract) {
        self.governed.unrevised.push(of.name());
    }

    /// Refuses an event type that has no business on these topics, where otherwise it would be
    /// skipped. A handler for it takes precedence.
    pub fn refuse(&mut self, stray: EventContract) {
        self.governed.strays.push(stray.name());
    }

    pub(super) fn note(&mut self, result: Result<(), Error>) {
        self.mistake = self.mistake.take().or(result.err());
    }

    /// Checks the list as a whole.
    pub fn finish(self) -> Result<Opener, Error> {
        if let Some(mistake) = self.mistake {
            return Err(mistake);
        }
        if self.routes == 0 {
            return Err(Error::config("it has no handler"));
        }
        let governed = self.governed.finish(&self.deployment)?;
        governed
            .products()
            .try_for_each(|product| self.reading.access.check_product(product))?;
        let mut topics = BTreeMap::new();
        for (topic, place) in governed.topics() {
            if topics
                .insert(topic.clone(), Topic::Governed(place))
                .is_some()
            {
                let message = format!("{topic} is listed as a topic of two products");
                return Err(Error::config(message));
            }
        }
        for route in self.foreign {
            let topic = route.topic();
            if self.reading.access.is_authoritative_only() {
                let message = format!(
                    "{topic} is a foreign topic, and only authoritative events are to be read"
                );
                return Err(Error::new(ErrorKind::Forbidden, message));
            }
            match topics.entry(topic.clone()) {
                Entry::Vacant(entry) => drop(entry.insert(Topic::Foreign(vec![route]))),
                Entry::Occupied(mut entry) => match entry.get_mut() {
                    Topic::Foreign(routes) if foreign::are_apart(routes, &*route) => {
                        routes.push(route);
                    }
                    Topic::Foreign(_) => {
                        let fix = "give each its own `ForeignEvent::TYPE`";
                        return Err(Error::config(format!(
                            "several handlers read {topic}: {fix}"
                        )));
                    }
                    Topic::Governed(_) => {
                        let message = format!("{topic} is a product's topic, so it is not foreign");
                        return Err(Error::config(message));
                    }
                },
            }
        }
        Ok(Opener {
            clock: self.deployment.clock,
            limits: self.deployment.limits,
            access: self.reading.access,
            topics,
            governed,
        })
    }
}
