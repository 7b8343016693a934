//! Takes orders over HTTP, and tells the rest of the company about each.

pub mod api;
pub mod events;
