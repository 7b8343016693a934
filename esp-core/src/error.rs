//! The one error type of the SDK.

use std::error::Error as StdError;
use std::fmt;
use std::sync::Arc;

/// What went wrong, sorted by what the caller should do next.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum ErrorKind {
    /// The program or its deployment is set up wrongly. Fix it and restart.
    Config,
    /// The input can never be accepted as it is. Repeating the call cannot help.
    Invalid,
    /// What was asked for does not exist, or does not exist yet.
    NotFound,
    /// A database, broker or registry is down or is turning us away. Try again later.
    Unavailable,
    /// The transaction lost to a concurrent one. Roll it back and run all of it again.
    Conflict,
    /// The database refused a statement for some other reason.
    Database,
    /// A rule of governance forbids it: a purpose, a clearance, an actor's kind or a replay.
    Forbidden,
    /// The application's own code failed, and what it wrote was rolled back.
    Handler,
}

/// An error from any esp crate.
///
/// Branch on [`kind`](Self::kind). The message says what happened and, where it can, what to do.
/// It never holds a credential or the value of a sensitive field. The alternate form, `{:#}`,
/// appends the chain of causes.
#[derive(Clone)]
pub struct Error(Box<Parts>);

/// Boxed, so that a result is no larger than its value.
#[derive(Clone)]
struct Parts {
    kind: ErrorKind,
    message: String,
    source: Option<Arc<dyn StdError + Send + Sync>>,
}

impl Error {
    /// Makes an error, for implementors of this crate's traits.
    pub fn new(kind: ErrorKind, message: impl Into<String>) -> Self {
        Self(Box::new(Parts {
            kind,
            message: message.into(),
            source: None,
        }))
    }

    pub(crate) fn config(message: impl Into<String>) -> Self {
        Self::new(ErrorKind::Config, message)
    }

    /// Attaches the error that caused this one.
    #[must_use]
    pub fn caused_by(mut self, source: impl Into<Box<dyn StdError + Send + Sync>>) -> Self {
        self.0.source = Some(Arc::from(source.into()));
        self
    }

    /// Says where the error happened, in front of its message.
    #[must_use]
    pub fn during(mut self, activity: impl fmt::Display) -> Self {
        self.0.message = format!("{activity}: {}", self.0.message);
        self
    }

    /// What the caller should do next.
    pub fn kind(&self) -> ErrorKind {
        self.0.kind
    }

    /// Whether the same work may succeed if it is tried again, unchanged.
    pub fn is_retryable(&self) -> bool {
        matches!(self.0.kind, ErrorKind::Unavailable | ErrorKind::Conflict)
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0.message)?;
        if f.alternate() {
            // Some errors, such as sqlx's, quote their cause and also give it as their source.
            let mut previous = String::new();
            for cause in std::iter::successors(self.source(), |&cause| cause.source()) {
                let text = format!(": {cause}");
                if !previous.ends_with(&text) {
                    f.write_str(&text)?;
                }
                previous = text;
            }
        }
        Ok(())
    }
}

// This is what `main` and `unwrap` print. It leaves out the causes' own `Debug` output, because a
// database error carries the offending row's values there.
impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?}: {self:#}", self.0.kind)
    }
}

impl StdError for Error {
    fn source(&self) -> Option<&(dyn StdError + 'static)> {
        self.0.source.as_deref().map(|source| source as _)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_cause_that_is_quoted_by_the_one_before_is_not_repeated() {
        let error = |message| Error::new(ErrorKind::Unavailable, message);
        let quoting = error("cannot read: reset").caused_by(error("reset").caused_by(error("104")));
        let outer = error("no database").caused_by(quoting);
        assert_eq!(format!("{outer:#}"), "no database: cannot read: reset: 104");

        let alike = error("no database").caused_by(error("port 5104").caused_by(error("104")));
        assert_eq!(format!("{alike:#}"), "no database: port 5104: 104");
    }
}
