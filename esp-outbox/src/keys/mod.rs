//! The keys of personal data: the cipher, the cache, the key store and master keys.

mod cache;
mod cipher;
#[macro_use]
pub(crate) mod database;
pub(crate) mod handle;
pub(crate) mod holds;
pub(crate) mod lookup;
pub(crate) mod master;
mod rewrap;
pub(crate) mod store;
pub(crate) mod upcoming;
pub(crate) mod waiting;
