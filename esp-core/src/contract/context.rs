//! Bounded contexts: the owners.

/// A bounded context: the team's domain that owns products and executes actions.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not a context",
    note = "put `#[derive(Context)]` on it"
)]
pub trait Context: 'static {
    /// What was declared.
    const CONTRACT: ContextContract;
}

/// What a [`Context`] declares.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct ContextContract {
    name: &'static str,
    team: &'static str,
    contact: &'static str,
}

impl ContextContract {
    #[doc(hidden)]
    pub const fn declare(name: &'static str, team: &'static str, contact: &'static str) -> Self {
        Self {
            name,
            team,
            contact,
        }
    }

    /// The name on the wire, such as `order-management`.
    pub const fn name(&self) -> &'static str {
        self.name
    }

    /// The team that answers for the context's events.
    pub const fn team(&self) -> &'static str {
        self.team
    }

    /// How to reach that team.
    pub const fn contact(&self) -> &'static str {
        self.contact
    }
}
