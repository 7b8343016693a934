//! Governed enterprise events: contracts, envelopes and the wire format. This crate does no I/O.
//!
//! A [`Context`](trait@Context) owns [`Product`](trait@Product)s, which carry
//! [`Event`](trait@Event)s. A [`Producer`] turns its own context's events into [`Draft`]s, for
//! `esp-outbox` to enqueue in a business transaction. A handler gets them back in an [`Envelope`].
//!
//! ```
//! use esp_core::{Context, Event, Product};
//!
//! #[derive(Context)]
//! #[context(name = "order-management", team = "Orders", contact = "orders@example.com")]
//! struct OrderManagement;
//!
//! /// Every accepted step in an order's life.
//! #[derive(Product)]
//! #[product(owner = OrderManagement, topic = "orders.lifecycle", ordered_by = "order")]
//! #[product(retention = "30d", classification = internal)]
//! struct OrderLifecycle;
//!
//! /// The customer confirmed the order and we accepted it. Payment may still fail.
//! #[derive(Event)]
//! #[event(product = OrderLifecycle, class = StateChange)]
//! #[event(name = "com.acme.order.placed", version = "1.0")]
//! struct OrderPlaced {
//!     #[event(subject)]
//!     order_id: u64,
//!     #[event(sensitive)]
//!     email: String,
//! }
//!
//! let source = OrderPlaced::CONTRACT.product().source();
//! assert_eq!(source, "urn:esp:order-management:orders.lifecycle");
//! ```

// Lets this crate use its own derives, whose output names it.
extern crate self as esp_core;

mod admissibility;
mod clock;
mod content;
mod contract;
mod deployment;
mod envelope;
mod error;
mod inspect;
mod limits;
mod master_key;
mod open;
mod produce;
mod refusal;
pub mod registry;
mod replaying;
mod setup;
pub mod signing;
mod timeout;
mod trace;
pub mod transport;
mod usage;
mod wire;

pub use admissibility::{
    AdmissibilityOutcome, Approval, Condition, End, Ends, ExecutionOutcome, ExecutionStatus,
    ProposalEnd, Quorum, RulesOn, Ruling, Settles, Verdict,
};
pub use content::{ProposedAction, Proposes, Retraction, Revision};
pub use contract::{
    Action, ActionContract, Avro, Classification, Context, ContextContract, Event, EventClass,
    EventContract, Json, OwnedBy, Product, ProductContract, ReplayMode, Retention, Version, Wraps,
    class,
};
pub use deployment::Deployment;
pub use envelope::{Actor, ActorKind, Authority, Envelope, EventRef, Evidence, Metadata};
pub use error::{Error, ErrorKind};
pub use esp_avro::{Data, Personal};
pub use esp_derive::{Action, Context, Data, Event, Product};
pub use inspect::Decoded;
pub use limits::Limits;
pub use master_key::MasterKey;
#[cfg(feature = "prost-0-14")]
pub use open::Protobuf;
pub use open::{
    Access, Custom, Decode, Foreign, ForeignEvent, ForeignFormat, ForeignId, ForeignRecord, Input,
};
pub use produce::{AnyEvent, Draft, Producer, ProducerBuilder, Unpublished};
pub use refusal::{Reason, Refusal};

/// What the derives and the other esp crates need. It may change in any release.
#[doc(hidden)]
pub mod __private {
    pub use esp_avro as avro;
    pub use serde;

    /// Between a transport and a consumer's stored positions.
    pub mod positions {
        pub use crate::transport::positions::{
            Anchor, Bookmark, GroupOffset, KeepPositions, NotAuthorised, Origin,
        };
    }

    /// Variables and text files.
    pub mod setup {
        pub use crate::setup::*;
    }

    /// Messaging spans.
    pub mod trace {
        pub use crate::trace::{
            Carrier, carried_by, link, note_failure, note_position, set_parent,
        };
    }

    pub use crate::__messaging_span as messaging_span;
    pub use crate::admissibility::{ApprovalTerms, EndReport, Person, Settlement};
    pub use crate::clock::Clock;
    pub use crate::contract::derived::*;
    pub use crate::deployment::is_topic_name;
    pub use crate::envelope::Cause;
    pub use crate::inspect::{Inspected, attributes, inspect, schema_id};
    pub use crate::open::{
        Connect, FOREIGN_SOURCE, Identity, Misread, Opened, Opener, Sequence, Subscribe,
        Subscriptions, Unopened, Unpack, Verbatim,
    };
    pub use crate::produce::{Deferred, Emission, Sealed, Stamper, stable_id, with_max_lags};
    pub use crate::refusal::one_line;
    pub use crate::replaying::{in_replay, refuse_in_replay};
    pub use crate::signing::keyring::check_key_name;
    pub use crate::transport::history::{NextOffsets, Tail};
    pub use crate::usage::{Catalogued, Declaration, Reading, Usage};
    pub use crate::wire::framing::{SCHEMA_URN, schema_urn};
    pub use crate::wire::glue::{is_compressed, size_when_read};
    pub use crate::wire::{check_text, read_timestamp, read_version};
}
