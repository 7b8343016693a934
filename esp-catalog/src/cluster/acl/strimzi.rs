//! Topics and ACLs as resources for Strimzi's operators.

use esp_core::{Error, ErrorKind};

use super::{Acls, Grants};
use crate::cluster::{Topology, settings};
use crate::model::Product;

const PREAMBLE: &str = "\
# Written by `esp provision --strimzi`. The Topic Operator makes changes that esp refuses, such as
# a shorter retention, so run `esp provision` against the cluster before you apply this.";
const NAME_RULE: &str = "use lower-case letters and digits, with `-` or `.` between them";

/// What Strimzi must know that catalogs do not say.
#[derive(Debug, Clone, Copy)]
pub struct Strimzi<'a> {
    /// The name of the `Kafka` resource.
    pub cluster: &'a str,
    /// How users sign in. With none, Strimzi makes no credentials.
    pub authentication: Option<&'a str>,
    /// With none, the cluster's default applies.
    pub replicas: Option<u16>,
}

impl Strimzi<'_> {
    /// YAML with a `KafkaTopic` for each product and a `KafkaUser` for each principal.
    ///
    /// # Errors
    ///
    /// If the cluster's name or a principal's cannot be that of a Kubernetes resource.
    pub fn resources(&self, topology: &Topology, acls: &Acls) -> Result<String, Error> {
        if !is_resource_name(self.cluster) {
            let message = format!(
                "{:?} cannot name a Strimzi cluster: {NAME_RULE}",
                self.cluster
            );
            return Err(Error::new(ErrorKind::Config, message));
        }
        let mut lines = vec![PREAMBLE.to_owned()];
        for (topic, stream) in &topology.streams {
            lines.extend(self.topic(topic, &stream.product));
        }
        for (principal, grants) in &acls.grants {
            lines.extend(self.user(user_name(principal)?, grants));
        }
        Ok(lines.join("\n"))
    }

    fn topic(&self, topic: &str, product: &Product) -> Vec<String> {
        let mut lines = self.heading("KafkaTopic", &topic_resource_name(topic));
        lines.push(format!("  topicName: {}", quoted(topic)));
        lines.push(format!("  partitions: {}", product.partitions));
        lines.extend(self.replicas.map(|count| format!("  replicas: {count}")));
        lines.push("  config:".to_owned());
        for (name, value) in settings::wanted(product) {
            lines.push(format!("    {name}: {}", quoted(&value)));
        }
        lines
    }

    fn user(&self, name: &str, grants: &Grants) -> Vec<String> {
        let mut lines = self.heading("KafkaUser", name);
        if let Some(kind) = self.authentication {
            lines.push(format!("  authentication:\n    type: {}", quoted(kind)));
        }
        lines.push("  authorization:\n    type: simple\n    acls:".to_owned());
        for rule in grants.rules() {
            let (kind, operations) = (rule.kind, rule.operations.join(", "));
            for name in rule.names {
                let resource =
                    format!("type: {kind}, name: {}, patternType: literal", quoted(name));
                lines.push(format!("      - resource: {{{resource}}}"));
                lines.push(format!("        operations: [{operations}]"));
            }
        }
        lines
    }

    fn heading(&self, kind: &str, name: &str) -> Vec<String> {
        vec![
            "---\napiVersion: kafka.strimzi.io/v1".to_owned(),
            format!("kind: {kind}"),
            format!("metadata:\n  name: {}", quoted(name)),
            format!(
                "  labels:\n    strimzi.io/cluster: {}",
                quoted(self.cluster)
            ),
            "spec:".to_owned(),
        ]
    }
}

/// A user's name is its resource's, so unlike a topic's it cannot be respelt.
fn user_name(principal: &str) -> Result<&str, Error> {
    let name = principal.strip_prefix("User:");
    name.filter(|name| is_resource_name(name)).ok_or_else(|| {
        let message = format!("{principal:?} cannot be a KafkaUser: after `User:`, {NAME_RULE}");
        Error::new(ErrorKind::Config, message)
    })
}

fn topic_resource_name(topic: &str) -> String {
    if is_resource_name(topic) {
        return topic.to_owned();
    }
    let letters = topic.to_ascii_lowercase().replace(['.', '_'], "-");
    // FNV-1a, to keep apart the names that respelling merges. It must never change: Strimzi deletes
    // the topic of a resource that goes away.
    let hash = (topic.bytes()).fold(0x811c_9dc5_u32, |hash, byte| {
        (hash ^ u32::from(byte)).wrapping_mul(0x0100_0193)
    });
    format!("topic-{letters:.200}-{hash:08x}")
}

/// A DNS subdomain, as Kubernetes defines it.
fn is_resource_name(name: &str) -> bool {
    let is_edge = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit();
    let is_label = |label: &str| {
        label.starts_with(is_edge)
            && label.ends_with(is_edge)
            && label.chars().all(|c| is_edge(c) || c == '-')
    };
    name.len() <= 253 && name.split('.').all(is_label)
}

/// Always quoted and in ASCII: to YAML, `no` is a boolean and U+2028 may end a line.
fn quoted(text: &str) -> String {
    let escaped = text.chars().map(|c| match c {
        '"' | '\\' => format!("\\{c}"),
        ' '..='~' => c.to_string(),
        _ => format!("\\U{:08X}", u32::from(c)),
    });
    format!("\"{}\"", escaped.collect::<String>())
}
