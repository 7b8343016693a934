//! The derive macros of esp.
