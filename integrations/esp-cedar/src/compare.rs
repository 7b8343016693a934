//! What a change of policy would do, by past proposals.

use std::fmt;
use std::sync::{Arc, Mutex, PoisonError};

use esp_core::class::Proposal;
use esp_core::transport::{History, Range};
use esp_core::{Action, Actor, Data, Envelope, Error, EventRef, Proposes, Ruling};
use esp_outbox::{
    Assessment, ConsumerBuilder, Database, Evaluator, Handler, HandlerError, WouldHave,
};

const MAX_DIFFERENCES: usize = 10_000;

/// Where two evaluators disagree. It displays as a report.
#[derive(Debug, Default)]
#[non_exhaustive]
pub struct Comparison {
    /// How many proposals both were asked about.
    pub proposals: u64,
    /// The first 10,000 on which they disagree, or on which either gives no verdict.
    pub differences: Vec<Difference>,
    /// How many more there are.
    pub omitted: u64,
    /// Where each record is that could not be compared, and why: up to 10,000.
    pub unread: Vec<String>,
    /// The topics and partitions from which retention may have removed proposals of the range.
    pub cut_short: Vec<(String, i32)>,
}

/// One proposal, and what each evaluator makes of it: a ruling, or why it has none.
#[derive(Debug)]
#[non_exhaustive]
pub struct Difference {
    /// The proposal.
    pub proposal: EventRef,
    /// Who made it.
    pub actor: Actor,
    /// Its action's business key.
    pub business_key: String,
    /// The action's fields, but for the sensitive ones.
    pub action: String,
    /// By the evaluator in use.
    pub current: Result<Ruling, String>,
    /// By the candidate.
    pub candidate: Result<Ruling, String>,
}

/// Puts each proposal in `range` before two evaluators, and lists those whose verdicts or quorums differ.
///
/// `log` is Kafka or an archive, and `reader` a consumer with no handler, which supplies the database, the keyring
/// and the access. It is a [simulation](esp_outbox::Replay::simulate): nothing is signed, published or kept.
/// On SQLite, other writers wait for it.
///
/// # Errors
///
/// If the proposals' product forbids a simulation, or the log or the database cannot be read.
pub async fn compare<P: Proposes<Class: Proposal>, Db: Database>(
    reader: ConsumerBuilder<Db>,
    log: &impl History,
    range: Range,
    current: impl Evaluator<P, Db>,
    candidate: impl Evaluator<P, Db>,
) -> Result<Comparison, Error> {
    let found = Arc::<Mutex<Comparison>>::default();
    let reader = reader
        .assess::<Envelope<P>>(Both {
            current,
            candidate,
            found: Arc::clone(&found),
        })
        .build()?;
    let simulation = reader.replay(log, range).simulate().await?;
    let unread = simulation
        .entries
        .into_iter()
        .filter_map(|entry| match entry.would_have {
            WouldHave::Failed(why) => Some(format!(
                "{} partition {} offset {}: {why}",
                entry.topic,
                entry.position.partition(),
                entry.position.offset()
            )),
            _ => None,
        });
    let found = std::mem::take(&mut *found.lock().unwrap_or_else(PoisonError::into_inner));
    Ok(Comparison {
        unread: unread.collect(),
        cut_short: simulation.cut_short,
        ..found
    })
}

struct Both<C, N> {
    current: C,
    candidate: N,
    found: Arc<Mutex<Comparison>>,
}

impl<P: Proposes, Db: Database, C: Evaluator<P, Db>, N: Evaluator<P, Db>>
    Handler<Envelope<P>, Assessment<'_, Db>> for Both<C, N>
{
    async fn handle(
        &self,
        proposal: &Envelope<P>,
        mut cx: Assessment<'_, Db>,
    ) -> Result<(), HandlerError> {
        // An outage is no difference of opinion.
        let answer = |evaluated: Result<Ruling, HandlerError>| match evaluated {
            Err(error) if !error.is_rejection() => Err(error),
            answer => Ok(answer.map_err(|it| it.to_string())),
        };
        let current = answer(self.current.evaluate(proposal, cx.db()).await)?;
        let candidate = answer(self.candidate.evaluate(proposal, cx.db()).await)?;
        let action = proposal.data().content().action();
        let mut found = self.found.lock().unwrap_or_else(PoisonError::into_inner);
        found.proposals += 1;
        match (&current, &candidate) {
            (Ok(old), Ok(new))
                if (old.verdict(), old.quorum()) == (new.verdict(), new.quorum()) => {}
            _ if found.differences.len() == MAX_DIFFERENCES => found.omitted += 1,
            _ => found.differences.push(Difference {
                proposal: proposal.metadata().identity().clone(),
                actor: proposal.metadata().actor().clone(),
                business_key: action.key(),
                action: format!("{:?}", fmt::from_fn(|f| Data::avro_show(action, f))),
                current,
                candidate,
            }),
        }
        Ok(())
    }
}

impl fmt::Display for Comparison {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let said = |ruling: &Result<Ruling, String>| match ruling {
            Ok(it) => {
                let quorum = it
                    .quorum()
                    .map(|quorum| format!(" to {quorum}"))
                    .unwrap_or_default();
                format!("{}{quorum}: {}", it.verdict(), it.reason())
            }
            Err(why) => format!("no verdict: {why}"),
        };
        for it in &self.differences {
            writeln!(
                f,
                "{}, proposed by {} as {}\n    {}",
                it.business_key,
                it.actor,
                it.proposal.id(),
                it.action
            )?;
            writeln!(
                f,
                "    current    {}\n    candidate  {}",
                said(&it.current),
                said(&it.candidate)
            )?;
        }
        for record in &self.unread {
            writeln!(f, "Not compared: {record}")?;
        }
        for (topic, partition) in &self.cut_short {
            writeln!(
                f,
                "Retention may have removed proposals from {topic} partition {partition}."
            )?;
        }
        if self.omitted > 0 {
            writeln!(f, "{} more are not listed.", self.omitted)?;
        }
        let (differing, unread) = (
            self.differences.len() as u64 + self.omitted,
            self.unread.len(),
        );
        write!(
            f,
            "{differing} of {} proposals differ in verdict or quorum, or have no verdict. Times and reasons are not compared. \
             {unread} more could not be read.",
            self.proposals
        )
    }
}
