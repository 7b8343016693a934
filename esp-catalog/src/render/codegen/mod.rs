//! Rust source for a consumer that does not have the owner's crate.
//!
//! A schema is first lowered to a [`Module`](module::Module) of Rust items, and then printed.

mod avsc;
mod contracts;
mod default;
mod events;
mod foreign;
mod lower;
mod module;
mod names;
mod print;
mod syntax;
mod unions;

use std::fmt;

pub use foreign::ForeignTopic;

/// The text of a Rust module whose types can be consumed, and cannot be published.
///
/// A keyword becomes a raw identifier, a name that is taken is changed, and a field name that esp forbids becomes an alias.
/// A recursive type is boxed. Quality rules are left out, and so is a decimal's default, with a warning.
#[derive(Debug, Clone)]
pub struct RustSource {
    text: String,
    dependencies: Vec<&'static str>,
    warnings: Vec<String>,
}

impl RustSource {
    /// The module's file.
    pub fn text(&self) -> &str {
        &self.text
    }

    /// The crates that it needs, each with any features, as in `uuid (serde)`.
    pub fn dependencies(&self) -> &[&'static str] {
        &self.dependencies
    }

    /// Where the types differ from what their schema seems to say.
    pub fn warnings(&self) -> &[String] {
        &self.warnings
    }
}

/// A part of a schema that no Rust type can stand for.
struct Fault {
    /// The names of the fields that lead to it, with dots between them.
    path: String,
    problem: String,
}

impl fmt::Display for Fault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.path.as_str() {
            "" => f.write_str(&self.problem),
            path => write!(f, "field `{path}`: {}", self.problem),
        }
    }
}
