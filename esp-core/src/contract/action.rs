//! Actions: what can be proposed.

use esp_avro::Data;

use super::identifier::Check;
use super::{Context, ContextContract};

/// Something consequential that one context executes, and that any context may propose.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not an action",
    note = "put `#[derive(Action)]` on it"
)]
pub trait Action: Data {
    /// The only context that executes it.
    type Executor: Context;

    /// What was declared.
    const CONTRACT: ActionContract;

    #[doc(hidden)]
    const IDENTIFIERS: &'static [Check];

    /// What the action is about: the subject of its proposal, its ruling and its outcome.
    fn subject(&self) -> String;

    /// The business key. Two requests with the same key are the same action.
    fn key(&self) -> String;
}

/// What an [`Action`] declares.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct ActionContract {
    executor: ContextContract,
    name: &'static str,
    meaning: &'static str,
    subject_field: &'static str,
    key_fields: &'static str,
}

impl ActionContract {
    #[doc(hidden)]
    pub const fn declare<A: Action>(
        name: &'static str,
        meaning: &'static str,
        subject_field: &'static str,
        key_fields: &'static str,
    ) -> Self {
        Self {
            executor: A::Executor::CONTRACT,
            name,
            meaning,
            subject_field,
            key_fields,
        }
    }

    /// The context that executes it.
    pub const fn executor(&self) -> ContextContract {
        self.executor
    }

    /// The name on the wire, such as `com.acme.credit.issue`.
    pub const fn name(&self) -> &'static str {
        self.name
    }

    /// The wire name of the subject's field.
    pub const fn subject_field(&self) -> &'static str {
        self.subject_field
    }

    /// The wire names of the business key's fields, in order of name, with commas between them.
    pub const fn key_fields(&self) -> &'static str {
        self.key_fields
    }

    /// The doc comment.
    pub const fn meaning(&self) -> &'static str {
        self.meaning
    }
}

/// Joins key fields with `/`, escaped so that different fields never give the same key.
pub fn business_key(parts: &[String]) -> String {
    let escape = |part: &String| part.replace('%', "%25").replace('/', "%2F");
    parts.iter().map(escape).collect::<Vec<_>>().join("/")
}

#[cfg(test)]
mod tests {
    use super::business_key;

    #[test]
    fn different_fields_never_share_a_business_key() {
        let key = |a: &str, b: &str| business_key(&[a.into(), b.into()]);
        assert_eq!(key("a", "b"), "a/b");
        assert_ne!(key("a/b", "c"), key("a", "b/c"));
        assert_ne!(key("a%2Fb", "c"), key("a/b", "c"));
    }
}
