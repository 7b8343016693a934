//! Who is using the console.

use std::collections::BTreeSet;

use esp_core::{Actor, Classification};
use serde::{Deserialize, Serialize};
use serde_json::Value;

pub(crate) const VIEWER: &str = "viewer";
pub(crate) const OPERATOR: &str = "operator";

/// Somebody who has signed in.
///
/// A `viewer` sees every page. An `operator` also settles, redrives, discards and cancels. Any other role is one
/// that a quorum may ask for, and shows its holder those approvals.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[must_use]
pub struct Person {
    pub(crate) id: String,
    pub(crate) name: String,
    pub(crate) roles: BTreeSet<String>,
    pub(crate) clearance: Classification,
}

impl Person {
    /// What they do is recorded under `id`, so it must be theirs alone, and the one for which agents act.
    /// They are cleared for internal data.
    pub fn new(id: impl Into<String>, roles: impl IntoIterator<Item = impl Into<String>>) -> Self {
        let id = id.into();
        Self {
            name: id.clone(),
            id,
            roles: roles.into_iter().map(Into::into).collect(),
            clearance: Classification::Internal,
        }
    }

    /// Reads an ID token's `sub`, `name`, `roles` and `clearance`. A clearance that is not known counts as `public`.
    pub fn from_claims(claims: &Value) -> Option<Self> {
        let roles = claims["roles"]
            .as_array()
            .map_or(std::slice::from_ref(&claims["roles"]), Vec::as_slice);
        let person = Self::new(
            claims["sub"].as_str()?,
            roles.iter().filter_map(Value::as_str),
        );
        let clearance = claims.get("clearance").map(|it| {
            it.as_str()
                .and_then(Classification::from_label)
                .unwrap_or(Classification::Public)
        });
        Some(clearance.into_iter().fold(
            claims["name"].as_str().into_iter().fold(person, Self::name),
            Self::clearance,
        ))
    }

    /// Sets what the pages call them.
    pub fn name(mut self, name: impl Into<String>) -> Self {
        self.name = name.into();
        self
    }

    /// Sets the most closely held data that they may see, and decide on.
    pub fn clearance(mut self, clearance: Classification) -> Self {
        self.clearance = clearance;
        self
    }

    pub(crate) fn actor(&self) -> Actor {
        Actor::human(&self.id)
    }

    pub(crate) fn has(&self, role: &str) -> bool {
        self.roles.contains(role) || (role == VIEWER && self.roles.contains(OPERATOR))
    }

    pub(crate) fn may_see(&self, data: Classification) -> bool {
        data <= self.clearance
    }

    /// Takes an actor's written form. A quorum ignores case too.
    pub(crate) fn is(&self, actor: &str) -> bool {
        self.actor().to_string().to_lowercase() == actor.to_lowercase()
    }
}
