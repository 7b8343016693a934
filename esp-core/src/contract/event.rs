//! Event types.

use std::fmt;

use esp_avro::Data;

use super::class::Class;
use super::format::JsonCodec;
use super::product::Admits;
use super::{Classification, EventClass, Product, ProductContract};
use crate::{Error, ErrorKind};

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

    /// What the event is about: the record's key, and the scope of its order.
    fn subject(&self) -> String;

    #[doc(hidden)]
    fn bindings(&self) -> Bindings {
        Bindings::default()
    }
}

/// An event that context `C` may publish.
#[diagnostic::on_unimplemented(
    message = "`{C}` cannot publish `{Self}`, which another context owns",
    label = "not an event of `{C}`",
    note = "only a product's owner publishes to it: declare an event on a product with `owner = {C}`, or propose an action to the owner"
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
}

impl EventContract {
    #[doc(hidden)]
    pub const fn declare<E: Event>(
        name: &'static str,
        version: Version,
        meaning: &'static str,
    ) -> Self {
        Self {
            product: E::Product::CONTRACT,
            class: E::Class::VALUE,
            name,
            version,
            meaning,
        }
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

    /// Fails unless this is an earlier major version of the same event type.
    pub(crate) fn check_precedes(&self, newer: &Self) -> Result<(), Error> {
        if self.name == newer.name && self.version.major < newer.version.major {
            return Ok(());
        }
        let message = format!(
            "{} {} is not an earlier major version of {} {}: both need the same `name`",
            self.name, self.version, newer.name, newer.version
        );
        Err(Error::new(ErrorKind::Config, message))
    }
}

/// A field that can be a subject or part of a business key.
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot identify anything, because it has no text form",
    note = "use a type that implements `Display`, such as `Uuid`, `String` or an integer"
)]
pub trait Subject {
    /// The field's text.
    fn to_subject(&self) -> String;
}

#[diagnostic::do_not_recommend]
impl<T: fmt::Display> Subject for T {
    fn to_subject(&self) -> String {
        self.to_string()
    }
}

/// The library-defined content of an event of class `C`.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not the content of class `{C}`",
    note = "the class and the type that the event wraps have the same name, as in `class = ProposedAction` on `struct CreditProposed(ProposedAction<IssueCredit>)`"
)]
pub trait Content<C>: Data {
    /// What it asks of the envelope of the event that wraps it.
    fn bindings(&self) -> Bindings;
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

/// What library-defined content asks of its envelope.
#[derive(Debug, Default)]
pub struct Bindings {
    pub(crate) subject: String,
    pub(crate) revises: Option<EventContract>,
    pub(crate) classification: Option<Classification>,
}

impl Bindings {
    /// The subject that the content gives its event.
    pub fn into_subject(self) -> String {
        self.subject
    }
}
