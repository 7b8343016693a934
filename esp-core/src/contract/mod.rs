//! What teams declare: contexts own products, products carry events, and contexts execute actions.
//!
//! The derives write these traits and their contracts. Nothing here is built by hand.

mod action;
pub mod class;
mod context;
mod derivation;
mod event;
pub(crate) mod format;
mod identifier;
mod product;
mod terms;
mod undeclared;

pub use action::{Action, ActionContract};
pub use class::value::EventClass;
pub use context::{Context, ContextContract};
pub(crate) use derivation::Derivation;
pub use event::{Event, EventContract, OwnedBy, Version, Wraps};
pub use format::{Avro, Json};
pub use product::{Classification, Product, ProductContract, ReplayMode, Retention};

pub(crate) mod derived {
    pub use super::action::business_key;
    pub use super::derivation::{Derivation, has_source_named, is_as_classified};
    pub use super::event::{Bindings, Content};
    pub use super::format::{Format, JsonCodec};
    pub use super::identifier::{Check, Subject};
    pub use super::labels;
    pub use super::product::{Admits, source};
    pub use super::terms::{EventTerms, Gloss, ProductTerms};
    pub use super::undeclared::Undeclared;
}

/// Gives an enum its spelling on the wire, in both directions, from one table.
#[doc(hidden)]
#[macro_export]
macro_rules! __labels {
    ($name:ident { $($variant:ident = $label:literal),+ $(,)? }) => {
        impl $name {
            /// The spelling on the wire and in the database.
            pub const fn as_str(self) -> &'static str {
                match self {
                    $(Self::$variant => $label),+
                }
            }

            /// Reads [that spelling](Self::as_str).
            pub fn from_label(label: &str) -> Option<Self> {
                match label {
                    $($label => Some(Self::$variant),)+
                    _ => None,
                }
            }
        }

        impl std::fmt::Display for $name {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                f.write_str(self.as_str())
            }
        }

        const _: () = {
            use $crate::__private::serde::{Deserialize, Deserializer, Serialize, Serializer, de};

            impl Serialize for $name {
                fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
                    serializer.serialize_str(self.as_str())
                }
            }

            impl<'de> Deserialize<'de> for $name {
                fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
                    let label = String::deserialize(deserializer)?;
                    let unknown = || de::Error::unknown_variant(&label, &[$($label),+]);
                    Self::from_label(&label).ok_or_else(unknown)
                }
            }
        };
    };
}
pub use __labels as labels;
