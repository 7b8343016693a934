//! The codec and the `Data` derive, through their public API.

// The derive's output names `esp_core`, which depends on this crate.
extern crate self as esp_core;

#[doc(hidden)]
pub mod __private {
    pub use esp_avro as avro;
}

mod codec;
mod derive;
mod samples;
