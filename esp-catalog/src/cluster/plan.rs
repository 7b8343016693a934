//! The steps from a cluster as it is to the cluster that the catalogs describe.

use std::collections::BTreeMap;
use std::fmt;

use esp_core::Error;
use esp_core::registry::Registration;
use serde::Serialize;

use super::settings::{self, LiveTopic};
use super::{Topology, finding};
use crate::Finding;
use crate::model::Product;

/// The registry's subject for one schema.
#[derive(Debug, Clone)]
pub struct LiveSubject {
    pub name: String,
    /// Its own compatibility level.
    pub level: Option<String>,
    /// Whether that checks all that the product's level does.
    pub level_suffices: bool,
    pub has_schema: bool,
}

/// What is to be done, what has been, and what will not be.
#[derive(Debug, Default, Serialize)]
pub struct Plan<'a> {
    pub done: Vec<Step<'a>>,
    pub pending: Vec<Step<'a>>,
    pub refused: Vec<Finding>,
}

/// One change that loses no event. No step can express any other kind.
#[derive(Debug, Serialize)]
#[serde(tag = "action", rename_all = "kebab-case")]
pub enum Step<'a> {
    CreateTopic {
        topic: &'a str,
        partitions: u32,
        settings: BTreeMap<&'static str, String>,
    },
    ConfigureTopic {
        topic: &'a str,
        settings: BTreeMap<&'static str, Change>,
    },
    /// Does what a producer does when it starts: first the level, then the schema.
    Register {
        subject: String,
        compatibility: Option<Change>,
        new_schema: bool,
        #[serde(skip)]
        registration: Registration<'a>,
    },
}

#[derive(Debug, Serialize)]
pub struct Change {
    pub from: Option<String>,
    pub to: String,
}

impl<'a> Plan<'a> {
    /// `topics` has those of the products' topics that exist.
    pub fn new(
        topology: &'a Topology,
        topics: &BTreeMap<String, LiveTopic>,
        subjects: impl IntoIterator<Item = (Registration<'a>, LiveSubject)>,
    ) -> Self {
        let mut plan = Self::default();
        for (topic, stream) in &topology.streams {
            let product = &stream.product;
            match topics.get(topic) {
                Some(live) => plan.mend_topic(topic, product, live),
                None => plan.pending.push(Step::CreateTopic {
                    topic,
                    partitions: product.partitions.get(),
                    settings: settings::wanted(product),
                }),
            }
        }
        for (registration, live) in subjects {
            plan.mend_subject(registration, live);
        }
        plan
    }

    /// Records that the registry would not take a schema, which only trying can show.
    pub fn schema_refused(&mut self, subject: &str, reason: &Error) {
        let (message, evidence) = ("the registry refuses the schema", format!("{reason:#}"));
        (self.refused).push(finding("schema-refused", subject, message, vec![evidence]));
    }

    fn mend_topic(&mut self, topic: &'a str, product: &Product, live: &LiveTopic) {
        let mut settings = BTreeMap::new();
        for difference in settings::differences(product, live) {
            if let Some(harm) = difference.harm {
                let message = format!("{harm}: change the catalog, or change the topic by hand");
                let evidence = vec![difference.evidence()];
                (self.refused).push(finding("destructive-change", topic, message, evidence));
            } else {
                let (from, to) = (Some(difference.live), difference.wanted);
                settings.insert(difference.name, Change { from, to });
            }
        }
        if !settings.is_empty() {
            self.pending.push(Step::ConfigureTopic { topic, settings });
        }
    }

    fn mend_subject(&mut self, registration: Registration<'a>, live: LiveSubject) {
        if live.has_schema && live.level_suffices {
            return;
        }
        let (from, to) = (live.level, registration.compatibility().as_str().to_owned());
        self.pending.push(Step::Register {
            subject: live.name,
            compatibility: (!live.level_suffices).then_some(Change { from, to }),
            new_schema: !live.has_schema,
            registration,
        });
    }
}

impl fmt::Display for Plan<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        (self.done.iter()).try_for_each(|step| writeln!(f, "done: {step}"))?;
        (self.pending.iter()).try_for_each(|step| writeln!(f, "to do: {step}"))?;
        (self.refused.iter()).try_for_each(|refusal| writeln!(f, "{refusal}"))?;
        match (self.done.len(), self.pending.len(), self.refused.len()) {
            (0, 0, 0) => f.write_str("Nothing to do."),
            (0, pending @ 1.., refused) => {
                write!(f, "{pending} to do with --apply, {refused} refused.")
            }
            (done, pending, refused) => {
                write!(f, "{done} done, {pending} to do, {refused} refused.")
            }
        }
    }
}

impl fmt::Display for Step<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::CreateTopic {
                topic,
                partitions,
                settings,
            } => {
                write!(f, "create the topic {topic}\n    partitions: {partitions}")?;
                (settings.iter()).try_for_each(|(name, value)| write!(f, "\n    {name}: {value}"))
            }
            Self::ConfigureTopic { topic, settings } => {
                write!(f, "configure the topic {topic}")?;
                (settings.iter()).try_for_each(|(name, change)| write!(f, "\n    {name}: {change}"))
            }
            Self::Register {
                subject,
                compatibility,
                new_schema,
                ..
            } => {
                let verb = if *new_schema {
                    "register a schema under"
                } else {
                    "configure"
                };
                write!(f, "{verb} the subject {subject}")?;
                (compatibility.iter()).try_for_each(|it| write!(f, "\n    compatibility: {it}"))
            }
        }
    }
}

impl fmt::Display for Change {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.from {
            Some(from) if *from == self.to => write!(f, "{from}, no longer inherited"),
            Some(from) => write!(f, "{} -> {}", from.escape_debug(), self.to),
            None => f.write_str(&self.to),
        }
    }
}
