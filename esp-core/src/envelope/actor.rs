//! Who caused an event.

use std::fmt;
use std::sync::Arc;

use crate::contract::labels;
use crate::{EventClass, Reason, Refusal};

/// What sort of party an [`Actor`] is.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum ActorKind {
    /// A person.
    Human,
    /// A program that follows its own fixed rules.
    Service,
    /// A process engine or a scheduled job.
    Workflow,
    /// An AI agent or model.
    AiAgent,
}

labels!(ActorKind {
    Human = "human",
    Service = "service",
    Workflow = "workflow",
    AiAgent = "ai-agent",
});

impl ActorKind {
    /// An AI agent may say what it saw, concluded, advises and proposes. It settles nothing.
    pub(crate) fn check_publishes(self, class: EventClass) -> Result<(), Refusal> {
        use EventClass as C;
        match (self, class) {
            (_, C::Observation | C::Inference | C::Recommendation | C::ProposedAction) => Ok(()),
            (Self::Human | Self::Service | Self::Workflow, _) => Ok(()),
            (Self::AiAgent, _) => {
                let allowed = "observations, inferences, recommendations and proposals";
                let detail =
                    format!("an AI agent may publish {allowed}, and this is of class {class}");
                Err(Refusal::new(Reason::ForbiddenActor, detail))
            }
        }
    }
}

/// The party that caused an event. It is written `<kind>:<id>`.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Actor {
    kind: ActorKind,
    /// The written form, with the kind in front.
    text: Arc<str>,
}

impl Actor {
    /// A person.
    pub fn human(id: impl AsRef<str>) -> Self {
        Self::new(ActorKind::Human, id.as_ref())
    }

    /// A program that follows its own fixed rules.
    pub fn service(id: impl AsRef<str>) -> Self {
        Self::new(ActorKind::Service, id.as_ref())
    }

    /// A process engine or a scheduled job.
    pub fn workflow(id: impl AsRef<str>) -> Self {
        Self::new(ActorKind::Workflow, id.as_ref())
    }

    /// An AI agent or model.
    pub fn ai_agent(id: impl AsRef<str>) -> Self {
        Self::new(ActorKind::AiAgent, id.as_ref())
    }

    fn new(kind: ActorKind, id: &str) -> Self {
        Self {
            kind,
            text: format!("{kind}:{id}").into(),
        }
    }

    #[inline]
    pub(crate) fn parse(text: &str) -> Option<Self> {
        let colon = text.bytes().position(|byte| byte == b':');
        let kind = text.get(..colon.filter(|colon| colon + 1 < text.len())?)?;
        Some(Self {
            kind: ActorKind::from_label(kind)?,
            text: text.into(),
        })
    }

    pub(crate) fn as_str(&self) -> &str {
        &self.text
    }

    /// What sort of party it is.
    pub fn kind(&self) -> ActorKind {
        self.kind
    }

    /// Its id, in whatever scheme the enterprise uses.
    pub fn id(&self) -> &str {
        let start = self.kind.as_str().len() + 1;
        self.text.get(start..).unwrap_or_default()
    }
}

impl fmt::Display for Actor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.text)
    }
}

impl fmt::Debug for Actor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Actor")
            .field("kind", &self.kind)
            .field("id", &self.id())
            .finish()
    }
}
