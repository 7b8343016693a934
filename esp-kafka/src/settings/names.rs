//! What librdkafka's settings are called, and which client each one is for.
//!
//! librdkafka knows all this but has no call that tells.

/// The kind of client.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Role {
    Producer,
    Consumer,
}

/// Each other name, and the one that we use. rdkafka applies settings in hash order, so two names
/// for one setting must never both reach it.
const ALIASES: &[(&str, &str)] = &[
    ("auto.commit.enable", "enable.auto.commit"),
    ("compression.codec", "compression.type"),
    ("fetch.message.max.bytes", "max.partition.fetch.bytes"),
    ("max.in.flight.requests.per.connection", "max.in.flight"),
    ("message.send.max.retries", "retries"),
    ("message.timeout.ms", "delivery.timeout.ms"),
    ("metadata.broker.list", "bootstrap.servers"),
    ("queue.buffering.max.ms", "linger.ms"),
    ("request.required.acks", "acks"),
    ("sasl.mechanisms", "sasl.mechanism"),
    (
        "sasl.oauthbearer.client.credentials.client.id",
        "sasl.oauthbearer.client.id",
    ),
    (
        "sasl.oauthbearer.client.credentials.client.secret",
        "sasl.oauthbearer.client.secret",
    ),
];

/// Beginnings of names.
const PRODUCER_ONLY: &[&str] = &[
    "acks",
    "batch.",
    "compression.",
    "delivery.",
    "enable.gapless.guarantee",
    "enable.idempotence",
    "linger.ms",
    "partitioner",
    "produce.",
    "queue.buffering.",
    "queuing.strategy",
    "request.timeout.ms",
    "retries",
    "sticky.",
    "transaction",
];

/// Beginnings of names.
const CONSUMER_ONLY: &[&str] = &[
    "auto.",
    "check.crcs",
    "consume.",
    "coordinator.",
    "enable.auto.",
    "enable.partition.eof",
    "fetch.",
    "group.",
    "heartbeat.",
    "isolation.level",
    "max.partition.fetch.bytes",
    "max.poll.",
    "offset.store.",
    "partition.assignment.",
    "queued.",
    "session.",
    "share.",
];

/// The one name under which we know a setting.
pub(super) fn canonical(name: &str) -> &str {
    // `topic.` is an optional prefix of per-topic settings, and also how a few others begin.
    let name = match name.strip_prefix("topic.") {
        Some(rest) if !rest.starts_with("metadata.") && rest != "blacklist" => rest,
        _ => name,
    };
    let alias = ALIASES.iter().find(|(alias, _)| *alias == name);
    alias.map_or(name, |(_, canonical)| canonical)
}

pub(super) fn applies(canonical: &str, role: Role) -> bool {
    let foreign = match role {
        Role::Producer => CONSUMER_ONLY,
        Role::Consumer => PRODUCER_ONLY,
    };
    !foreign.iter().any(|start| canonical.starts_with(start))
}

pub(super) fn holds_secret(name: &str) -> bool {
    let marks = ["password", "passphrase", "secret", "key.pem", ".config"];
    marks.iter().any(|mark| name.contains(mark))
}

/// As much of a name as is safe to show: a slip such as `"sasl.password=x"` puts a secret in it.
pub(super) fn printable(name: &str) -> &str {
    let foreign = |c: char| !c.is_ascii_alphanumeric() && !matches!(c, '.' | '_' | '-');
    name.split(foreign).next().unwrap_or_default()
}
