//! Fields that are encrypted under one person's key: their type, their text and their place in a schema.
//!
//! The keys and the cipher are in `esp-outbox`. `docs/guides/personal-data.md` specifies the format.

mod ciphertext;
mod field;
mod place;
mod plaintext;

pub use ciphertext::{Ciphertext, Found, ciphertexts};
pub use field::{OfPerson, Personal};
pub use place::{HoldsPersonal, check_place};
pub use plaintext::{from_plaintext, plaintext_to_json, to_plaintext};
