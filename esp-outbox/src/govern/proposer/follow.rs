//! Keeping a proposer's rows up to date from the rulings and the ends.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::Arc;

use esp_core::__private::one_line;
use esp_core::class::Fact;
use esp_core::{Ends, Envelope, ExecutionStatus, RulesOn, Verdict};
use tokio::sync::watch;

use super::{State, table};
use crate::consume::consumer::ConsumerBuilder;
use crate::consume::handler::{HandlerError, Projection};
use crate::store::database::Database;

type Following<Db> = ConsumerBuilder<Db, Arc<News>>;
pub(super) type Subscribe<Db> = fn(Following<Db>) -> Following<Db>;

/// Tells those who wait in this process that news of their proposal is about to be committed. Proposals
/// share channels, so news can be another's, or be overwritten.
pub(super) struct News(Vec<watch::Sender<Option<Executed>>>);

/// An execution stands whether or not our note of it commits, so nobody need wait for that.
#[derive(Clone)]
pub(super) struct Executed {
    pub(super) proposal: String,
    pub(super) detail: String,
}

impl News {
    pub(super) fn new() -> Self {
        Self(Vec::from_iter((0..1024).map(|_| watch::Sender::new(None))))
    }

    pub(super) fn of(&self, proposal: &str) -> &watch::Sender<Option<Executed>> {
        let mut hasher = DefaultHasher::new();
        proposal.hash(&mut hasher);
        &self.0[hasher.finish() as usize % self.0.len()]
    }
}

pub(super) fn subscribe<R: RulesOn<Class: Fact>, E: Ends<Class: Fact>, Db: Database>(
    consumer: Following<Db>,
) -> Following<Db> {
    consumer
        .project(note_ruling::<R, Db>)
        .project(note_end::<E, Db>)
}

async fn note_ruling<R: RulesOn, Db: Database>(
    event: &Envelope<R>,
    mut cx: Projection<'_, Db, Arc<News>>,
) -> Result<(), HandlerError> {
    let ruling = event.data().content();
    let (state, reason) = match ruling.verdict() {
        Verdict::Escalate => (State::Escalated, ruling.reason()),
        Verdict::InsufficientInformation => (State::LacksInformation, ruling.reason()),
        // An admission's reason names its approvers.
        _ => (State::Pending, ""),
    };
    table::note_ruling::<Db>(cx.db(), ruling.proposal(), state, reason).await?;
    if state == State::Escalated {
        cx.state().of(ruling.proposal().id()).send_replace(None);
    }
    Ok(())
}

async fn note_end<E: Ends, Db: Database>(
    event: &Envelope<E>,
    mut cx: Projection<'_, Db, Arc<News>>,
) -> Result<(), HandlerError> {
    let end = event.data().content();
    let (id, is_executed) = (
        end.proposal().id(),
        end.status() == Some(ExecutionStatus::Committed),
    );
    if is_executed {
        cx.state().of(id).send_replace(Some(Executed {
            proposal: id.into(),
            detail: one_line(end.detail()),
        }));
    }
    table::note_end::<_, Db>(cx.db(), end).await?;
    if !is_executed {
        cx.state().of(id).send_replace(None);
    }
    Ok(())
}
