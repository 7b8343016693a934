//! Which of a cluster's topics ought to be in a catalog.

/// Kafka's own, and those of the registries and operators that run beside it. They are named one by
/// one, because anyone can put `__` in front of a topic.
const INTERNAL: &[&str] = &[
    "__amazon_msk_*",
    "__cluster_metadata",
    "__consumer_offsets",
    "__remote_log_metadata",
    "__share_group_state",
    "__strimzi*",
    "__transaction_state",
    "_confluent*",
    "_schemas",
    "kafkasql-journal*",
    "kafkasql-snapshots",
];

/// The topics that start with one of `prefixes`, if there are any, and match none of `ignored`.
#[derive(Debug, Clone, Default)]
pub struct Scope {
    pub prefixes: Vec<String>,
    /// Names in which `*` stands for any text.
    pub ignored: Vec<String>,
}

impl Scope {
    pub(super) fn includes(&self, topic: &str) -> bool {
        let mut ignored = INTERNAL
            .iter()
            .copied()
            .chain(self.ignored.iter().map(String::as_str));
        (self.prefixes.is_empty() || self.prefixes.iter().any(|it| topic.starts_with(it)))
            && !ignored.any(|pattern| matches(pattern, topic))
    }
}

fn matches(pattern: &str, name: &str) -> bool {
    let Some((first, others)) = pattern.split_once('*') else {
        return pattern == name;
    };
    let (middle, last) = others.rsplit_once('*').unwrap_or(("", others));
    let between = name
        .strip_prefix(first)
        .and_then(|rest| rest.strip_suffix(last));
    let after_all = between.and_then(|between| {
        (middle.split('*')).try_fold(between, |rest, part| Some(rest.split_once(part)?.1))
    });
    after_all.is_some()
}
