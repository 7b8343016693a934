//! A keyring's entry: whom a public key speaks for, and whether it still does.

use std::sync::Arc;

use super::PublicKey;
use crate::ActorKind;
use crate::contract::labels;

/// How far a [`Key`] is still trusted. A later status compares greater.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub enum KeyStatus {
    /// It signs and verifies.
    Active,
    /// Its signatures still verify, but no producer starts with it.
    Retired,
    /// None of its signatures verify, whenever they claim to have been made.
    Compromised,
}

labels!(KeyStatus {
    Active = "active",
    Retired = "retired",
    Compromised = "compromised",
});

/// A public key, bound to the party that holds its private half. It is cheap to clone.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Key {
    binding: Arc<Binding>,
    status: KeyStatus,
}

#[derive(Debug, PartialEq, Eq)]
struct Binding {
    public_key: PublicKey,
    principal: String,
    context: String,
    actor_kinds: Vec<ActorKind>,
}

impl Key {
    /// An active key, with which `principal` signs the events of the context named `context`, for
    /// actors of the given kinds.
    ///
    /// Give all of one party's keys the same principal: that is how two keys are known to be in
    /// the same hands. Both names are ASCII, and are compared exactly.
    pub fn new(
        public_key: PublicKey,
        principal: impl Into<String>,
        context: impl Into<String>,
        actor_kinds: impl IntoIterator<Item = ActorKind>,
    ) -> Self {
        let mut actor_kinds = Vec::from_iter(actor_kinds);
        actor_kinds.sort_by_key(|kind| kind.as_str());
        actor_kinds.dedup();
        Self {
            binding: Arc::new(Binding {
                public_key,
                principal: principal.into(),
                context: context.into(),
                actor_kinds,
            }),
            status: KeyStatus::Active,
        }
    }

    /// Marks it as [retired](KeyStatus::Retired). A compromised key stays compromised.
    #[must_use]
    pub fn retired(mut self) -> Self {
        self.status = self.status.max(KeyStatus::Retired);
        self
    }

    /// Marks it as [compromised](KeyStatus::Compromised).
    #[must_use]
    pub fn compromised(mut self) -> Self {
        self.status = KeyStatus::Compromised;
        self
    }

    /// Its public key's [id](PublicKey::id).
    pub fn id(&self) -> &str {
        self.binding.public_key.id()
    }

    /// The party that holds it.
    pub fn principal(&self) -> &str {
        &self.binding.principal
    }

    /// The name of the context whose events it signs.
    pub fn context(&self) -> &str {
        &self.binding.context
    }

    /// Whether it may sign for an actor of this kind.
    pub fn may_act_as(&self, kind: ActorKind) -> bool {
        self.binding.actor_kinds.contains(&kind)
    }

    /// How far it is still trusted.
    pub fn status(&self) -> KeyStatus {
        self.status
    }

    pub(super) fn public_key(&self) -> &PublicKey {
        &self.binding.public_key
    }

    pub(super) fn is_bound_like(&self, other: &Self) -> bool {
        self.binding == other.binding
    }
}
