//! The order event that every benchmark uses, and its codecs beside their peers.

pub mod order;
