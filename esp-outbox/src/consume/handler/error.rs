//! How a handler fails.

use std::error::Error as StdError;
use std::fmt;

use esp_core::{Error, ErrorKind};

use crate::keys::lookup::KeysUnavailable;
use crate::store::database::classify;

type Cause = Box<dyn StdError + Send + Sync>;

/// A handler's failure, which says what comes next. Whatever the handler wrote is rolled back.
///
/// `?` turns any error into a [retry](Self::retry), except that a database or esp error that
/// reports an outage becomes a [pause](Self::pause), a deadlock is retried without counting,
/// and what esp forbids is [rejected](Self::reject). Such a pause counts as a retry once other
/// events succeed while this one keeps failing.
///
/// Its text is logged, and stored with a dead letter. Keep sensitive values out of it.
///
/// ```
/// # include!(concat!(env!("CARGO_MANIFEST_DIR"), "/../tests/doctests.rs"));
/// # #[tokio::main] async fn main() -> Done {
/// # let (mut sandbox, outbox, deployment) = sandbox().await?;
/// let picky = async |_: &Envelope<OrderPlaced>, _: Projection<'_, Sqlite>| Err(HandlerError::reject("no such customer"));
/// sandbox.add(&Consumer::builder("invoicing", &outbox, &deployment).project(picky).build()?);
///
/// let settled = sandbox.given([OrderPlaced { order_id: 7, cents: 4990 }]).await?;
/// assert_eq!(settled.dead_letters()[0].refusal.reason(), Reason::Rejected);
/// # Ok(()) }
/// ```
pub struct HandlerError {
    pub(crate) next: Next,
    pub(crate) dismisses: bool,
    cause: Cause,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Next {
    Retry,
    /// Nobody is at fault, so it does not count as an attempt.
    Again,
    Pause,
    /// It looks like an outage, but the event may be what brings it about.
    Outage,
    Reject,
}

impl HandlerError {
    /// It may work next time. The event is tried again after a wait, and becomes a dead letter
    /// when its attempts run out. Other subjects go on meanwhile.
    pub fn retry(cause: impl Into<Cause>) -> Self {
        Self::new(Next::Retry, cause)
    }

    /// Something that the handler needs is down. The consumer slows to a probe now and then, for
    /// as long as it takes, and nothing becomes a dead letter.
    ///
    /// Return it yourself for an outage that only some events meet, because `?` would count that as retries.
    pub fn pause(cause: impl Into<Cause>) -> Self {
        Self::new(Next::Pause, cause)
    }

    /// It will never work. The event becomes a dead letter at once.
    pub fn reject(cause: impl Into<Cause>) -> Self {
        Self::new(Next::Reject, cause)
    }

    /// From an [`Evaluator`](crate::Evaluator): the proposal itself is at fault, and can never be judged. The ruler
    /// ends it as dismissed, with this text for its proposer, so that it holds up no other. As after a refusal, what the
    /// evaluator wrote stays. Elsewhere it is a rejection.
    pub fn dismiss(cause: impl Into<Cause>) -> Self {
        Self {
            dismisses: true,
            ..Self::reject(cause)
        }
    }

    /// Whether it says that another try would fail too.
    pub fn is_rejection(&self) -> bool {
        self.next == Next::Reject
    }

    fn new(next: Next, cause: impl Into<Cause>) -> Self {
        Self {
            next,
            dismisses: false,
            cause: cause.into(),
        }
    }

    /// A failure of our own bookkeeping. The event can be to blame only if a statement failed.
    pub(crate) fn ours(error: Error) -> Self {
        let is_conflict = error.kind() == ErrorKind::Conflict;
        let mut ours = Self::pause(error);
        if is_conflict {
            ours.next = Next::Again;
        } else if ours.chain().any(|cause| cause.is::<sqlx::Error>()) {
            ours.next = Next::Outage;
        }
        ours
    }

    /// What a broken invariant gives, in place of a panic.
    pub(crate) fn misrouted() -> Self {
        Self::reject("esp routed it to the wrong handler; please report this")
    }

    /// For a handler that ruined its transaction and said nothing.
    pub(crate) fn aborted() -> Self {
        Self::retry(
            "the handler returned Ok, but its transaction was aborted: did it ignore an SQL error, \
             or roll back? What it wrote after a rollback has committed, and each try repeats that",
        )
    }

    /// For a caller that is not a consumer.
    pub(crate) fn into_error(self) -> Error {
        let (kind, message) = match self.next {
            Next::Pause | Next::Outage => (
                ErrorKind::Unavailable,
                "something that is needed is unavailable",
            ),
            Next::Again => (ErrorKind::Conflict, "it lost to a concurrent transaction"),
            Next::Retry | Next::Reject => (ErrorKind::Handler, "the application's code failed"),
        };
        match self.cause.downcast::<Error>() {
            Ok(ours) => *ours,
            Err(cause) => Error::new(kind, message).caused_by(cause),
        }
    }

    fn chain(&self) -> impl Iterator<Item = &(dyn StdError + 'static)> {
        let first: &(dyn StdError + 'static) = &*self.cause;
        std::iter::successors(Some(first), |&error| error.source()).take(32)
    }
}

impl<E: Into<Cause>> From<E> for HandlerError {
    fn from(cause: E) -> Self {
        let mut error = Self::retry(cause);
        let kind = error.chain().find_map(|cause| match cause.downcast_ref() {
            Some(database) => Some(classify(database)),
            None => cause.downcast_ref().map(Error::kind),
        });
        error.next = match kind {
            _ if error.chain().any(|cause| cause.is::<KeysUnavailable>()) => Next::Pause,
            Some(ErrorKind::Unavailable) => Next::Outage,
            Some(ErrorKind::Conflict) => Next::Again,
            Some(ErrorKind::Forbidden) => Next::Reject,
            _ => Next::Retry,
        };
        error
    }
}

/// The cause and its own causes, leaving out those that it already quotes.
impl fmt::Display for HandlerError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut text = String::new();
        for cause in self.chain().map(ToString::to_string) {
            if !text.ends_with(&cause) {
                text += if text.is_empty() { "" } else { ": " };
                text += &cause;
            }
        }
        f.write_str(&text)
    }
}

impl fmt::Debug for HandlerError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?}: {self}", self.next)
    }
}
