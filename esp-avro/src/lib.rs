//! The Avro datum codec and schema resolution of esp.
//!
//! `#[derive(Data)]` gives a type its [`Schema`], and an encoder and a decoder made for it. A
//! [`Reader`] resolves another writer's schema once, then decodes straight into the type.
//!
//! Schemas and datums are untrusted. The time and memory that one takes are in proportion to its
//! size, within [`Limits`], and an [`Error`] never shows a value.
//!
//! ```
//! use esp_avro::{Limits, Reader, Schema, encode};
//!
//! let limits = Limits::default();
//! let mut datum = Vec::new();
//! encode(&vec![1_i32, 2], &mut datum, 1024, &limits)?;
//!
//! let writer = Schema::parse(r#"{"type": "array", "items": "int"}"#, &[], &limits)?;
//! let reader = Reader::<Vec<Option<f64>>>::new(&writer)?;
//! assert_eq!(reader.read(&datum, &limits)?, [Some(1.0), Some(2.0)]);
//! # Ok::<(), esp_avro::Error>(())
//! ```

#[macro_use]
mod types;

mod binary;
mod connect;
mod data;
mod encode;
mod error;
mod json_form;
mod limits;
mod personal;
mod plain;
mod reader;
mod redacted;
mod resolve;
mod schema;

pub use data::Data;
pub use encode::encode;
pub use error::Error;
pub use json_form::JsonForm;
pub use limits::Limits;
pub use personal::Personal;
pub use reader::Reader;
pub use redacted::Redacted;
#[doc(hidden)]
pub use resolve::{Counterparts, Mismatch, Part};
pub use schema::Schema;
pub use types::OrPlain;

/// What the derive's output and the other esp crates refer to. It may change in any release.
#[doc(hidden)]
pub mod __private {
    pub use std::borrow::Cow;

    pub use crate::binary::{Input, Output};
    pub use crate::connect::to_connect_json;
    pub use crate::error::in_field;
    pub use crate::json_form::{Plaintext, Unencrypted};
    pub use crate::personal::{
        Ciphertext, Found, HoldsPersonal, OfPerson, check_place, ciphertexts, from_plaintext,
        plaintext_to_json, to_plaintext,
    };
    pub use crate::plain::{to_json, to_json_padded};
    pub use crate::redacted::Sensitive;
    pub use crate::resolve::{Step, StepId};
    pub use crate::schema::{
        Builder, Field, FieldDecl, Logical, Model, Node, NodeId, Primitive, TimeUnit, TypeDecl,
        without_comments,
    };
    pub use crate::types::Scaled;
}
