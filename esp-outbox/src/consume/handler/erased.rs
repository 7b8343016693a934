//! Handlers with their input and state types forgotten, so that one consumer can hold many.

use std::any::Any;
use std::sync::Arc;

use esp_core::__private::Opened;
use esp_core::{Draft, Input};
use futures_util::future::BoxFuture;

use super::{Assessment, Effect, Handler, HandlerError, Projection, Reaction, Scope, Translation};
use crate::consume::gate_step::GateStep;
use crate::store::database::Database;

type AnyInput = dyn Any + Send + Sync;
type Run<'a> = BoxFuture<'a, Result<(), HandlerError>>;

pub(crate) enum Erased<Db: Database> {
    Transactional {
        only_projects: bool,
        takes_batches: bool,
        run: Box<RunInTransaction<Db>>,
    },
    Effect(Box<RunEffect>),
    Execution {
        gate: Arc<dyn GateStep<Db>>,
        /// Which of the consumer's gates that is.
        number: usize,
        retracts: bool,
        /// Its ledger is on another pool, so it runs as an effect does.
        is_apart: bool,
    },
    /// For events that have no handler, and only move their subject's sequence on.
    Passing,
}

type RunEffect = dyn for<'a> Fn(&'a AnyInput, &'a str) -> Run<'a> + Send + Sync;
type RunInTransaction<Db> =
    dyn for<'a> Fn(&'a [&'a Opened], Scope<'a, Db>) -> Run<'a> + Send + Sync;

macro_rules! transactional {
    ($($constructor:ident($context:ident, only_projects: $only_projects:literal),)+) => {$(
        pub(crate) fn $constructor<I: Input, S: Send + Sync + 'static>(
            handler: impl for<'a> Handler<I, $context<'a, Db, S>>,
            state: Arc<S>,
            mark: fn(&I, Vec<Draft>) -> Vec<Draft>,
        ) -> Self {
            let shared = Arc::new((handler, state));
            let run: Box<RunInTransaction<Db>> = Box::new(move |events, Scope { conn, emitted }| {
                let shared = Arc::clone(&shared);
                Box::pin(async move {
                    let [opened] = events else { return Err(HandlerError::misrouted()) };
                    let (event, mut drafts) = (downcast::<I>(&*opened.input)?, Vec::new());
                    let scope = Scope { conn, emitted: &mut drafts };
                    shared.0.handle(event, $context { scope, state: &*shared.1 }).await?;
                    emitted.extend(mark(event, drafts).into_iter().map(|draft| event.adopt(draft)));
                    Ok(())
                })
            });
            Self::Transactional { only_projects: $only_projects, takes_batches: false, run }
        }
    )+};
}

impl<Db: Database> Erased<Db> {
    transactional! {
        projection(Projection, only_projects: true),
        reaction(Reaction, only_projects: false),
        translation(Translation, only_projects: false),
        assessment(Assessment, only_projects: false),
    }

    pub(crate) fn batch<I: Input, S: Send + Sync + 'static>(
        handler: impl for<'a> Handler<[Arc<I>], Projection<'a, Db, S>>,
        state: Arc<S>,
    ) -> Self {
        let shared = Arc::new((handler, state));
        let run: Box<RunInTransaction<Db>> = Box::new(move |events, Scope { conn, emitted }| {
            let shared = Arc::clone(&shared);
            let batch: Result<Vec<Arc<I>>, _> = events
                .iter()
                .map(|event| Arc::clone(&event.input).downcast())
                .collect();
            Box::pin(async move {
                let batch = batch.map_err(|_| HandlerError::misrouted())?;
                let cx = Projection {
                    scope: Scope { conn, emitted },
                    state: &*shared.1,
                };
                shared.0.handle(&batch, cx).await
            })
        });
        Self::Transactional {
            only_projects: true,
            takes_batches: true,
            run,
        }
    }

    pub(crate) fn calls_outside(&self) -> bool {
        matches!(self, Self::Execution { gate, .. } if gate.calls_outside())
    }

    pub(crate) fn retracts(&self) -> bool {
        matches!(self, Self::Execution { retracts: true, .. })
    }

    pub(crate) fn takes_batches(&self) -> bool {
        matches!(
            self,
            Self::Transactional {
                takes_batches: true,
                ..
            }
        )
    }

    pub(crate) fn effect<I: Input, S: Send + Sync + 'static>(
        handler: impl for<'a> Handler<I, Effect<'a, S>>,
        state: Arc<S>,
    ) -> Self {
        let shared = Arc::new((handler, state));
        Self::Effect(Box::new(move |input, idempotency_key| {
            let shared = Arc::clone(&shared);
            Box::pin(async move {
                let cx = Effect {
                    idempotency_key,
                    state: &*shared.1,
                };
                shared.0.handle(downcast::<I>(input)?, cx).await
            })
        }))
    }
}

fn downcast<I: Input>(input: &AnyInput) -> Result<&I, HandlerError> {
    input.downcast_ref().ok_or_else(HandlerError::misrouted)
}
