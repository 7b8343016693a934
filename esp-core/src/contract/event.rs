//! Event types.

use std::fmt;

use esp_avro::Data;

use super::class::Class;
use super::format::JsonCodec;
use super::identifier::Check;
use super::product::Admits;
use super::terms::EventTerms;
use super::{ActionContract, Classification, EventClass, Product, ProductContract};
use crate::{Error, Refusal};

/// One major version of one type of event.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not an event",
    note = "put `#[derive(Event)]` on it"
)]
pub trait Event: Data {
    /// The product that carries it.
    type Product: Product;

    /// One of the nine [classes](crate::class).
    type Class: Class;

    /// What was declared.
    const CONTRACT: EventContract;

    #[doc(hidden)]
    const JSON: Option<JsonCodec<Self>>;

    #[doc(hidden)]
    const REVISES: Option<&'static EventContract> = None;

    #[doc(hidden)]
    const ACTION: Option<&'static ActionContract> = None;

    #[doc(hidden)]
    const IDENTIFIERS: &'static [Check];

    /// What the event is about: the record's key, and the scope of its order.
    fn subject(&self) -> String;

    #[doc(hidden)]
    fn bindings(&self) -> Option<Bindings> {
        None
    }

    /// The statement of the first quality rule that it breaks.
    #[doc(hidden)]
    fn broken_rule(&self) -> Option<&'static str>;
}

/// An event that context `C` may publish.
#[diagnostic::on_unimplemented(
    message = "`{C}` cannot publish `{Self}`, which another context owns",
    label = "not an event of `{C}`",
    note = "only a product's owner publishes to it: declare an event on a product with `owner = {C}`, or propose an action to the owner",
    note = "nobody publishes to a product that is `consume_only`"
)]
pub trait OwnedBy<C>: Event {}

#[diagnostic::do_not_recommend]
impl<C, E: Event<Product: Admits<C>>> OwnedBy<C> for E {}

/// A contract's version. A new major is a new meaning; any minor reads any other.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Version {
    major: u32,
    minor: u32,
}

impl Version {
    /// `major.minor`.
    pub const fn new(major: u32, minor: u32) -> Self {
        Self { major, minor }
    }

    /// The major version.
    pub const fn major(self) -> u32 {
        self.major
    }

    /// The minor version.
    pub const fn minor(self) -> u32 {
        self.minor
    }
}

impl fmt::Display for Version {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{}", self.major, self.minor)
    }
}

/// What an [`Event`] declares.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct EventContract {
    product: ProductContract,
    class: EventClass,
    name: &'static str,
    version: Version,
    meaning: &'static str,
    revises: Option<&'static EventContract>,
    action: Option<&'static ActionContract>,
    terms: &'static EventTerms,
}

impl EventContract {
    #[doc(hidden)]
    pub const fn declare<E: Event>(
        name: &'static str,
        version: Version,
        meaning: &'static str,
        terms: &'static EventTerms,
    ) -> Self {
        Self {
            product: E::Product::CONTRACT,
            class: E::Class::VALUE,
            name,
            version,
            meaning,
            revises: E::REVISES,
            action: E::ACTION,
            terms,
        }
    }

    #[doc(hidden)]
    pub const fn terms(&self) -> &'static EventTerms {
        self.terms
    }

    /// The product that carries it.
    pub const fn product(&self) -> ProductContract {
        self.product
    }

    /// Its class.
    pub const fn class(&self) -> EventClass {
        self.class
    }

    /// The CloudEvents `type`, such as `com.acme.order.placed`.
    pub const fn name(&self) -> &'static str {
        self.name
    }

    /// Its version.
    pub const fn version(&self) -> Version {
        self.version
    }

    /// The doc comment.
    pub const fn meaning(&self) -> &'static str {
        self.meaning
    }

    /// For a revision, the type of event that it revises.
    pub const fn revises(&self) -> Option<&'static EventContract> {
        self.revises
    }

    /// For a proposal, a ruling or an execution's outcome, the action that it is about.
    pub const fn action(&self) -> Option<&'static ActionContract> {
        self.action
    }

    /// Whether it must be signed: its product says so, it is a proposal or a ruling, or it
    /// revises an event that is signed.
    pub fn is_signed(&self) -> bool {
        self.product.is_signed()
            || self.class.is_always_signed()
            || self.revises.is_some_and(Self::is_signed)
    }

    /// Its product's classification, or the original's if that is higher.
    pub(crate) fn classification(&self) -> Classification {
        let own = self.product.classification();
        self.revises
            .map_or(own, |original| own.max(original.classification()))
    }

    /// Fails unless this is an earlier major version of the same event type.
    pub(crate) fn check_precedes(&self, newer: &Self) -> Result<(), Error> {
        if self.name == newer.name && self.version.major < newer.version.major {
            return Ok(());
        }
        let message = format!(
            "{} {} is not an earlier major version of {} {}: both need the same `name`",
            self.name, self.version, newer.name, newer.version
        );
        Err(Error::config(message))
    }
}

/// The library-defined content of an event of class `C` on product `P`.
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot be the content of an event of class `{C}` on `{P}`",
    note = "the class names the type that the event wraps, as in `class = ProposedAction` on `struct CreditProposed(ProposedAction<IssueCredit>)`",
    note = "a revision goes on its original's product, a retraction on a product of the proposer, and an execution's outcome on a product of the executor",
    note = "only an event whose content is your own has a `Revision`: withdraw a proposal with a `Retraction`, follow a ruling with another, and settle an execution at its gate"
)]
pub trait Content<C, P>: Data {
    /// The event type that it revises.
    const REVISES: Option<&'static EventContract> = None;

    /// The action that it is about.
    const ACTION: Option<&'static ActionContract> = None;

    /// The checks on the fields that give it its subject and its key.
    const IDENTIFIERS: &'static [Check] = &[];

    /// What it gives the event that wraps it.
    fn bindings(&self) -> Bindings;

    /// The first quality rule that an event inside it breaks.
    fn broken_rule(&self) -> Option<&'static str> {
        None
    }
}

/// An event that is a newtype of library-defined content, such as a
/// [`ProposedAction`](crate::ProposedAction). The derive implements it.
pub trait Wraps: Event {
    /// The type inside.
    type Content;

    /// Borrows it.
    fn content(&self) -> &Self::Content;

    /// Makes the event.
    fn wrap(content: Self::Content) -> Self;
}

/// What library-defined content gives its event.
#[derive(Debug)]
pub struct Bindings {
    subject: String,
    /// Whether it keeps the rules of its class. Producer and consumer both look.
    pub(crate) soundness: Result<(), Refusal>,
}

impl Bindings {
    pub(crate) fn new(subject: impl Into<String>, soundness: Result<(), Refusal>) -> Self {
        Self {
            subject: subject.into(),
            soundness,
        }
    }

    /// The subject that the content gives its event.
    pub fn subject(bindings: Option<Self>) -> String {
        bindings
            .map(|bindings| bindings.subject)
            .unwrap_or_default()
    }
}
