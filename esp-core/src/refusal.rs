//! Why a record was kept from its handler.

use std::fmt;

use crate::contract::labels;

/// The kind of fault for which a record became a dead letter.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Reason {
    /// It has no CloudEvents attributes.
    NotACloudEvent,
    /// An attribute is missing, malformed, or given twice with different values. In a revision,
    /// `esprevises` must be the original's type.
    BadAttribute,
    /// It is over the size limit.
    TooLarge,
    /// Its type belongs on another topic.
    WrongTopic,
    /// Its source is not the product that owns its type.
    WrongSource,
    /// Its class is not the one that its type declares, or it is a proposal posing as a fact.
    WrongClass,
    /// Its key, its `subject` attribute and its data disagree about what it concerns, or it is a
    /// correction whose content is about another subject.
    WrongSubject,
    /// It was first published in an environment that the consumer does not accept.
    WrongOrigin,
    /// It must be signed, and is not.
    Unsigned,
    /// Its signature is malformed, does not verify, or leaves out an attribute that matters.
    BadSignature,
    /// The keyring does not have the key that signed it.
    UnknownKey,
    /// The key that signed it is marked as compromised.
    CompromisedKey,
    /// The key that signed it belongs to another context than its product's owner, or it revises
    /// another product's event.
    WrongOwner,
    /// Its actor may not publish its class, or its key may not speak for that kind of actor, or it is
    /// a revision that an AI agent accepted.
    ForbiddenActor,
    /// It is classified above the consumer's clearance.
    AboveClearance,
    /// It is derived or translated, and the consumer takes only authoritative events.
    NotAuthoritative,
    /// It is not the next in its subject's sequence, and the consumer must miss none.
    OutOfSequence,
    /// It revises a type that the consumer reads, and the consumer neither handles nor ignores it.
    UnhandledRevision,
    /// It is about another action, or another executor, than its type declares.
    WrongAction,
    /// It has no value.
    NoData,
    /// The registry does not know its schema.
    UnknownSchema,
    /// Its schema id leads to another schema than the one it was written with.
    WrongSchema,
    /// Its schema, or a value in its data, cannot be read as the consumer's type.
    IncompatibleSchema,
    /// Its data is malformed, or it is a revision without a reason, an accepting authority or the original's id.
    BadData,
    /// It exists in no major version that the consumer reads.
    UnsupportedVersion,
    /// It is older than what the inbox remembers, so it may have been handled before.
    TooOld,
    /// The application's code rejected it.
    Rejected,
    /// The application's code failed on it too many times.
    Exhausted,
    /// Nothing is wrong with it: it waits behind an earlier dead letter of its subject.
    Held,
}

labels!(Reason {
    NotACloudEvent = "not-a-cloudevent",
    BadAttribute = "bad-attribute",
    TooLarge = "too-large",
    WrongTopic = "wrong-topic",
    WrongSource = "wrong-source",
    WrongClass = "wrong-class",
    WrongSubject = "wrong-subject",
    WrongOrigin = "wrong-origin",
    Unsigned = "unsigned",
    BadSignature = "bad-signature",
    UnknownKey = "unknown-key",
    CompromisedKey = "compromised-key",
    WrongOwner = "wrong-owner",
    ForbiddenActor = "forbidden-actor",
    AboveClearance = "above-clearance",
    NotAuthoritative = "not-authoritative",
    OutOfSequence = "out-of-sequence",
    UnhandledRevision = "unhandled-revision",
    WrongAction = "wrong-action",
    NoData = "no-data",
    UnknownSchema = "unknown-schema",
    WrongSchema = "wrong-schema",
    IncompatibleSchema = "incompatible-schema",
    BadData = "bad-data",
    UnsupportedVersion = "unsupported-version",
    TooOld = "too-old",
    Rejected = "rejected",
    Exhausted = "exhausted",
    Held = "held",
});

/// A [`Reason`], and a sentence on this case of it.
#[derive(Clone, PartialEq, Eq)]
pub struct Refusal(Box<Case>);

/// Boxed, so that the result of a check that passes stays in registers.
#[derive(Clone, PartialEq, Eq)]
struct Case {
    reason: Reason,
    detail: String,
}

impl Refusal {
    #[doc(hidden)]
    #[cold]
    pub fn new(reason: Reason, detail: impl fmt::Display) -> Self {
        let detail = one_line(detail);
        Self(Box::new(Case { reason, detail }))
    }

    /// The kind of fault.
    pub fn reason(&self) -> Reason {
        self.0.reason
    }

    /// What exactly was wrong, in at most about 2,000 bytes.
    pub fn detail(&self) -> &str {
        &self.0.detail
    }
}

impl fmt::Debug for Refusal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Refusal")
            .field("reason", &self.0.reason)
            .field("detail", &self.0.detail)
            .finish()
    }
}

impl fmt::Display for Refusal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {}", self.0.reason, self.0.detail)
    }
}

/// The start of a text that came from a record, quoted for a message.
pub(crate) struct Quoted<'a>(pub(crate) &'a str);

impl fmt::Display for Quoted<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let start = &self.0[..self.0.floor_char_boundary(120)];
        let more = if start.len() < self.0.len() {
            "…"
        } else {
            ""
        };
        write!(f, "{start:?}{more}")
    }
}

/// Caps a text and makes it one line, so that it is safe to store and to log.
pub fn one_line(text: impl fmt::Display) -> String {
    let full = text.to_string();
    let kept = &full[..full.floor_char_boundary(2000)];
    let more = if kept.len() < full.len() { "…" } else { "" };
    kept.replace(char::is_control, " ") + more
}
