//! The schema registry client of esp.
