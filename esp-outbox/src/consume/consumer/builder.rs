//! Describing a consumer.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use esp_core::__private::{Catalogued, Subscriptions, Usage};
use esp_core::class::{Fact, Proposal};
use esp_core::{Access, Deployment, Error, ErrorKind, Event, EventClass, Input};
use esp_core::{Foreign, ForeignEvent, Product};
use sqlx::Pool;

use super::counts::Counters;
use super::sequence::{self, OnGap, Sequenced};
use super::state::{Chore, OnErasure, Tuning};
use super::{Consumer, ConsumerState};
use crate::backoff::{Backoff, bounded};
use crate::consume::gate_step::GateStep;
use crate::consume::handler::{
    Assessment, Effect, Erased, Handler, Projection, Reaction, Translation,
};
use crate::consume::patience::WAIT_FOR_MISSING;
use crate::keys::handle::Keys;
use crate::keys::store::ErasedPerson;
use crate::publish::outbox::Outbox;
use crate::publish::timers::firing::TimerJobs;
use crate::store::database::{Database, Dialect};
use crate::telemetry::Health;

/// Lists a [`Consumer`]'s handlers. Its topics follow from their event types.
#[must_use = "call `.build()` to get the consumer"]
pub struct ConsumerBuilder<Db: Database, S = ()> {
    parts: Parts<Db>,
    state: Arc<S>,
}

struct Parts<Db: Database> {
    name: String,
    outbox: Outbox<Db>,
    subscriptions: Subscriptions,
    handlers: Vec<Erased<Db>>,
    gates: Vec<Arc<dyn GateStep<Db>>>,
    timers: TimerJobs,
    chores: Vec<Chore>,
    on_erasure: Vec<OnErasure<Db>>,
    sequenced: Sequenced,
    tuning: Tuning,
}

impl<Db: Database> Consumer<Db> {
    /// Starts to describe a consumer whose inbox is in `outbox`'s database.
    ///
    /// `name` is its consumer group and names its inbox. Replicas share a name. Under a new name,
    /// every event is handled again.
    pub fn builder(
        name: impl Into<String>,
        outbox: &Outbox<Db>,
        deployment: &Deployment,
    ) -> ConsumerBuilder<Db> {
        ConsumerBuilder::new(name.into(), outbox.clone(), deployment)
    }
}

impl<Db: Database> ConsumerBuilder<Db> {
    fn new(name: String, outbox: Outbox<Db>, deployment: &Deployment) -> Self {
        let connections = outbox.pool().options().get_max_connections() as usize;
        let tuning = Tuning {
            transactions: match Db::DIALECT {
                // Leaves connections for the relay and for the rest of the service.
                Dialect::Postgres => connections.saturating_sub(2).clamp(1, 8),
                Dialect::Sqlite => 1,
            },
            events_per_transaction: 100,
            effects: 64,
            attempts: 8,
            backoff: Backoff {
                first: Duration::from_millis(250),
                longest: Duration::from_secs(60),
            },
            deadline: Duration::from_secs(30),
            schema_wait: WAIT_FOR_MISSING,
            inbox_margin: Duration::from_secs(14 * 24 * 3600),
        };
        let parts = Parts {
            name,
            outbox,
            subscriptions: Subscriptions::new(deployment),
            handlers: Vec::new(),
            gates: Vec::new(),
            timers: TimerJobs::default(),
            chores: Vec::new(),
            on_erasure: Vec::new(),
            sequenced: Sequenced::new(),
            tuning,
        };
        Self {
            parts,
            state: Arc::new(()),
        }
    }
}

impl<Db: Database, S: Send + Sync + 'static> ConsumerBuilder<Db, S> {
    /// Lends `state` to the handlers that are added after this call.
    pub fn state<T: Send + Sync + 'static>(self, state: T) -> ConsumerBuilder<Db, T> {
        ConsumerBuilder {
            parts: self.parts,
            state: Arc::new(state),
        }
    }

    /// Adds a handler that writes a fact to the database.
    pub fn project<I: Input<Class: Fact>>(
        self,
        handler: impl for<'a> Handler<I, Projection<'a, Db, S>>,
    ) -> Self {
        self.add::<I>(|state| Erased::projection(handler, state, |_, none| none))
    }

    /// Adds a projection that takes the events which share a transaction in one call, so that it
    /// can write them with one statement.
    ///
    /// A batch has no duplicates, may have several events of a subject, and has those in order.
    /// If it fails, each of its events is tried again in a batch of its own.
    pub fn project_batch<I: Input<Class: Fact>>(
        self,
        handler: impl for<'a> Handler<[Arc<I>], Projection<'a, Db, S>>,
    ) -> Self {
        self.add::<I>(|state| Erased::batch(handler, state))
    }

    /// Adds a handler that writes to the database and may publish further events.
    pub fn react<I: Input<Class: Fact>>(
        self,
        handler: impl for<'a> Handler<I, Reaction<'a, Db, S>>,
    ) -> Self {
        self.add::<I>(|state| Erased::reaction(handler, state, |_, drafts| drafts))
    }

    /// Adds an anti-corruption layer: a handler that forms zero or more governed events from a
    /// legacy record or a database change. Their products must be `translated_from` its topic.
    pub fn translate<T: ForeignEvent>(
        self,
        handler: impl for<'a> Handler<Foreign<T>, Translation<'a, Db, S>>,
    ) -> Self {
        self.add::<Foreign<T>>(|state| Erased::translation(handler, state, Foreign::form))
    }

    /// Adds a handler that calls the outside world for something routine, at least once.
    pub fn effect<I: Input<Class: Fact>>(
        self,
        handler: impl for<'a> Handler<I, Effect<'a, S>>,
    ) -> Self {
        self.add::<I>(|state| Erased::effect(handler, state))
    }

    /// Adds a handler that reads a proposal and may rule on it. No other kind is ever given one.
    pub fn assess<I: Input<Class: Proposal>>(
        mut self,
        handler: impl for<'a> Handler<I, Assessment<'a, Db, S>>,
    ) -> Self {
        self.parts.timers.0.extend(handler.timers_to_fire().0);
        self.add::<I>(|state| Erased::assessment(handler, state, |_, drafts| drafts))
    }

    /// Adds the handler that clears an erased person's data from your own tables.
    ///
    /// It is called twice for each erasure in the key store's log: within seconds, and again once no replica
    /// can still have the key. One that fails is tried again for as long as it takes, and later ones wait.
    pub fn on_erasure(
        mut self,
        keys: &Keys,
        handler: impl for<'a> Handler<ErasedPerson, Projection<'a, Db, S>>,
    ) -> Self {
        let (handler, state) = (Arc::new(handler), Arc::clone(&self.state));
        self.parts.on_erasure.push(OnErasure {
            keys: keys.clone(),
            cleared_up_to: 0.into(),
            handle: Box::new(move |erased, scope| {
                let (handler, state) = (Arc::clone(&handler), Arc::clone(&state));
                Box::pin(async move {
                    handler
                        .handle(
                            erased,
                            Projection {
                                scope,
                                state: &*state,
                            },
                        )
                        .await
                })
            }),
        });
        self
    }

    /// Lends `state` to the handlers that `add` adds, and to no others.
    pub(crate) fn with_state<T: Send + Sync + 'static>(
        self,
        state: T,
        add: impl FnOnce(ConsumerBuilder<Db, T>) -> ConsumerBuilder<Db, T>,
    ) -> Self {
        let own = Arc::clone(&self.state);
        Self {
            parts: add(self.state(state)).parts,
            state: own,
        }
    }

    pub(crate) fn add_chore(mut self, chore: Chore) -> Self {
        self.parts.chores.push(chore);
        self
    }

    /// `subscribe` adds the gate's routes, and gives the class of each.
    pub(crate) fn add_gate(
        mut self,
        gate: Arc<dyn GateStep<Db>>,
        subscribe: impl FnOnce(&mut Subscriptions) -> Vec<EventClass>,
    ) -> Self {
        let parts = &mut self.parts;
        // A pool's clones share their options, and no other pool does.
        let [ours, its] = [parts.outbox.pool(), gate.pool()].map(Pool::connect_options);
        for class in subscribe(&mut parts.subscriptions) {
            parts.handlers.push(Erased::Execution {
                gate: Arc::clone(&gate),
                number: parts.gates.len(),
                retracts: class == EventClass::Revision,
                is_apart: !Arc::ptr_eq(&ours, &its),
            });
        }
        parts.timers.0.extend(Arc::clone(&gate).timer_jobs().0);
        parts.gates.push(gate);
        self
    }

    /// Declares why the consumer reads, and how much it may see. It does not start on a product
    /// that forbids either, and refuses a record that is classified above its clearance.
    pub fn access(mut self, access: Access) -> Self {
        self.parts.subscriptions.access(access);
        self
    }

    /// Says that corrections and retractions of `E` do not matter to this consumer. Without this,
    /// or a handler for them, they become dead letters.
    pub fn ignore_revisions<E: Event>(mut self) -> Self {
        self.parts.subscriptions.ignore_revisions(E::CONTRACT);
        self
    }

    /// Follows each subject's [sequence](esp_core::Draft::sequence) in product `P`, so that no
    /// handler is given an event older than one that it has had. An event with no number is refused.
    pub fn in_sequence<P: Product>(mut self, on_gap: OnGap) -> Self {
        self.parts.subscriptions.sequence(P::CONTRACT);
        self.parts.handlers.push(Erased::Passing);
        self.parts.sequenced.insert(P::CONTRACT.source(), on_gap);
        self
    }

    fn add<I: Input>(mut self, erase: impl FnOnce(Arc<S>) -> Erased<Db>) -> Self {
        self.parts.subscriptions.add::<I>();
        self.parts.handlers.push(erase(Arc::clone(&self.state)));
        self
    }

    /// Reads an earlier major version too, by converting it for the later one's handler.
    /// Upcasters chain, and must keep the subject.
    pub fn upcast<Old, New>(mut self, convert: impl Fn(Old) -> New + Send + Sync + 'static) -> Self
    where
        Old: Event<Product = New::Product, Class = New::Class>,
        New: Event,
    {
        self.parts.subscriptions.upcast(convert);
        self
    }

    /// Accepts events first published in this [environment](Deployment::origin), and refuses
    /// those from any that is not accepted. By default the origin is not checked.
    pub fn accept_origin(mut self, origin: impl Into<String>) -> Self {
        self.parts.subscriptions.accept_origin(origin.into());
        self
    }

    /// Sets how many transactions run at once. The default is 8 on PostgreSQL, or fewer to leave
    /// two of the pool's connections free, and 1 on SQLite.
    pub fn max_transactions(mut self, count: usize) -> Self {
        self.parts.tuning.transactions = count.max(1);
        self
    }

    /// Sets how many waiting events may share a transaction. The default is 100, and fewer do if
    /// together they would take over 250 ms. Use 1 if the handlers of different subjects lock the same rows.
    ///
    /// A few quick events wait to share the next transaction, for up to 2 ms for each one that is running.
    pub fn max_events_per_transaction(mut self, count: usize) -> Self {
        self.parts.tuning.events_per_transaction = count.max(1);
        self
    }

    /// Sets how many effects and gates' outside calls run at once. The default is 64.
    pub fn max_effects(mut self, count: usize) -> Self {
        self.parts.tuning.effects = count.max(1);
        self
    }

    /// Sets how often a handler may fail on one event, and the wait after its first failure, which
    /// then doubles up to a minute. The default, 8 and 250 ms, gives up after about half a minute.
    pub fn retries(mut self, attempts: u32, first_wait: Duration) -> Self {
        let backoff = &mut self.parts.tuning.backoff;
        backoff.first = first_wait;
        backoff.longest = first_wait.max(Duration::from_secs(60));
        self.parts.tuning.attempts = attempts.max(1);
        self
    }

    /// Sets how long a handler may take over one event before that counts as a failure. The
    /// default is 30 s. PostgreSQL ends the statement, or the idle transaction, just after it.
    pub fn handler_deadline(mut self, deadline: Duration) -> Self {
        self.parts.tuning.deadline = bounded(deadline);
        self
    }

    /// Sets how long after a record arrives its schema or its key may still turn up, in a
    /// registry or a keyring that lags behind. The default is 5 s.
    pub fn schema_wait(mut self, wait: Duration) -> Self {
        self.parts.tuning.schema_wait = wait;
        self
    }

    /// Sets how long the inbox remembers an event beyond its product's retention. The default, 14
    /// days, allows for Kafka deleting whole segments and for a relay that was late.
    pub fn inbox_margin(mut self, margin: Duration) -> Self {
        self.parts.tuning.inbox_margin = margin;
        self
    }

    /// Checks the description.
    ///
    /// # Errors
    ///
    /// [`Config`](ErrorKind::Config) if it has no handler, two for one type, an upcaster that leads
    /// nowhere, an Avro type but no registry, a signed one but no keyring, or an unusable name.
    /// [`Forbidden`](ErrorKind::Forbidden) if a product does not allow its [access](Self::access).
    pub fn build(self) -> Result<Consumer<Db>, Error> {
        let Parts {
            name,
            outbox,
            subscriptions,
            handlers,
            gates,
            timers,
            chores,
            mut on_erasure,
            sequenced,
            tuning,
        } = self.parts;
        if on_erasure.len() > 1 {
            return Err(Error::new(
                ErrorKind::Config,
                format!("the consumer {name:?} has two handlers of erasures"),
            ));
        }
        let opener = (check_name(&name).and_then(|()| subscriptions.finish()))
            .and_then(|opener| sequence::check_handlers(opener, &handlers));
        let opener =
            opener.map_err(|error| error.during(format!("cannot build the consumer {name:?}")))?;
        let shared = Arc::new(ConsumerState {
            counters: Counters::new(&name, None),
            health: Health::new(),
            is_hurried: false.into(),
            name,
            outbox,
            handled_types: opener.handled_types(),
            elsewhere: Default::default(),
            pauses: Default::default(),
            inferred_outages: Default::default(),
            opener: Arc::new(opener),
            handlers: handlers.into(),
            gates,
            timers,
            chores,
            on_erasure: on_erasure.pop(),
            sequenced,
            replaying: None,
            tuning,
            deprecations: Default::default(),
            letter_due: Default::default(),
        });
        Ok(Consumer { shared })
    }
}

impl<Db: Database, S> Catalogued for ConsumerBuilder<Db, S> {
    fn usage(&self) -> Usage {
        let reading = self.parts.subscriptions.reading.clone();
        Usage::Consumes(self.parts.name.clone(), reading)
    }
}

pub(super) fn check_name(name: &str) -> Result<(), Error> {
    if (1..=255).contains(&name.len()) && !name.contains(char::is_control) {
        return Ok(());
    }
    let rule = "its name must be 1 to 255 bytes long, with no control characters";
    Err(Error::new(ErrorKind::Config, rule))
}

impl<Db: Database, S> fmt::Debug for ConsumerBuilder<Db, S> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ConsumerBuilder")
            .field("name", &self.parts.name)
            .finish_non_exhaustive()
    }
}
