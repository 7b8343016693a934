//! Personal data that can be erased from an immutable log.
//!
//! A [`Personal`](esp_core::Personal) field is encrypted under a key of its person's own. [`Keys`] encrypts and
//! opens it, and an [`Eraser`] destroys that key, after which no copy of the field opens anywhere.
//!
//! ```
//! # #[tokio::main] async fn main() -> Result<(), Box<dyn std::error::Error>> {
//! use esp_core::Actor;
//! use esp_outbox::personal::{Erasable, Eraser, ErasureRequest, KeyDatabase, Keys, LocalMasterKey};
//! use esp_outbox::{Authorisation, Outbox};
//!
//! # let folder = tempfile::tempdir()?;
//! # let pool = sqlx::SqlitePool::connect(&format!("sqlite:{}?mode=rwc", folder.path().join("service.db").display())).await?;
//! # esp_outbox::migrate(&pool).await?;
//! # let (outbox, file) = (Outbox::open(pool).await?, folder.path().join("keys.db"));
//! let keys = Keys::new(KeyDatabase::embedded(file).await?, LocalMasterKey::generate()?);
//! let address = String::from("someone@example.com");
//! let email = keys.encrypt("customer-7", "email", &address).await?.value().ok_or("erased")?;
//! assert_eq!(keys.open(&email).await?, Erasable::Value(address));
//!
//! let by = Authorisation::new(Actor::human("privacy-officer"), "request 114");
//! Eraser::new(&outbox, Some(&keys)).erase(&ErasureRequest::of("customer-7"), &by).await?;
//! assert_eq!(keys.open(&email).await?, Erasable::Erased);
//! # Ok(()) }
//! ```

pub use crate::keys::database::KeyDatabase;
pub use crate::keys::handle::{Erasable, Keys};
pub use crate::keys::holds::Hold;
pub use crate::keys::master::LocalMasterKey;
pub use crate::keys::store::{ErasedPerson, KeyStore, StoredKey};
pub use crate::operate::erasure::eraser::Eraser;
pub use crate::operate::erasure::report::{ErasureReport, KeyWas, Reapplied};
pub use crate::operate::erasure::request::ErasureRequest;
