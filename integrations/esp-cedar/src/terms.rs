//! What a policy's annotations say, and the ruling that those of several come to.

use std::time::Duration;

use cedar_policy::{Effect, Policy};
use esp_core::{Quorum, Ruling};

const VALID_FOR: Duration = Duration::from_secs(600);
const LONGEST: Duration = Duration::from_secs(365 * 24 * 3600);

#[derive(Default)]
pub(crate) struct Terms {
    pub(crate) id: String,
    reason: Option<String>,
    valid_for: Option<Duration>,
    role: Option<String>,
    people: Option<usize>,
    decide_within: Option<Duration>,
}

impl Terms {
    /// A misspelt `@escalate` would admit at once, so no annotation is passed over.
    pub(crate) fn of(policy: &Policy) -> Result<Self, String> {
        let (mut terms, is_permit) = (Self::default(), policy.effect() == Effect::Permit);
        for (key, value) in policy.annotations() {
            let needs = |what: &str| format!("`@{key}` needs {what}");
            let text = || {
                Some(Vec::from_iter(value.split_whitespace()).join(" "))
                    .filter(|it| !it.is_empty())
                    .ok_or_else(|| needs("some text"))
            };
            let time = || {
                let time = humantime::parse_duration(value)
                    .ok()
                    .filter(|it| (Duration::from_secs(2)..=LONGEST).contains(it));
                // To humantime that is months, and to most people minutes.
                time.filter(|_| !value.contains('M')).ok_or_else(|| {
                    needs("a time from 2 seconds to 365 days, such as \"10m\" or \"8h\"")
                })
            };
            match key {
                "id" => terms.id = text()?,
                "reason" => terms.reason = Some(text()?),
                "valid_for" | "escalate" | "quorum" | "decide_within" if !is_permit => {
                    return Err(format!("`@{key}` is for a `permit`"));
                }
                "valid_for" => terms.valid_for = Some(time()?),
                "escalate" => terms.role = Some(text()?),
                "quorum" => {
                    let people = value.trim().parse().ok().filter(|it| (1..=32).contains(it));
                    terms.people =
                        Some(people.ok_or_else(|| needs("a number of people from 1 to 32"))?);
                }
                "decide_within" => terms.decide_within = Some(time()?),
                _ => {
                    return Err(format!(
                        "`@{key}` is none of `@id`, `@reason`, `@valid_for`, `@escalate`, `@quorum` and `@decide_within`"
                    ));
                }
            }
        }
        if terms.role.is_none() && (terms.people.is_some() || terms.decide_within.is_some()) {
            return Err(
                "`@quorum` and `@decide_within` need a role, as in `@escalate(\"officer\")`".into(),
            );
        }
        if terms.id.is_empty() {
            return Err(
                "the policy needs a name for its rulings, such as `@id(\"small-refunds\")`".into(),
            );
        }
        Ok(terms)
    }
}

/// `deciding` are the forbids that hold or, if it is allowed, the permits. The strictest terms win.
pub(crate) fn ruling(
    is_allowed: bool,
    deciding: &[&Terms],
    digest: &str,
) -> Result<Ruling, String> {
    let names = Vec::from_iter(deciding.iter().map(|it| &*it.id)).join(", ");
    let authority = if names.is_empty() {
        "default-deny"
    } else {
        &names
    };
    let escalating = Vec::from_iter(deciding.iter().copied().filter(|it| it.role.is_some()));
    let valid_for = deciding
        .iter()
        .map(|it| it.valid_for.unwrap_or(VALID_FOR))
        .min()
        .unwrap_or(VALID_FOR);
    let ruling = match escalating.first().and_then(|it| it.role.as_ref()) {
        _ if deciding.is_empty() => Ruling::not_admissible(authority, "No policy permits it."),
        _ if !is_allowed => Ruling::not_admissible(authority, reasons(deciding, "forbids it")),
        None => Ruling::admissible(authority, reasons(deciding, "permits it"), valid_for),
        Some(role) if escalating.iter().any(|it| it.role.as_ref() != Some(role)) => {
            return Err(format!(
                "the policies {names} escalate it to different roles, and a quorum has one"
            ));
        }
        Some(role) => {
            let people = escalating
                .iter()
                .filter_map(|it| it.people)
                .max()
                .unwrap_or(1);
            let ruling = Ruling::admissible(
                authority,
                reasons(&escalating, "asks for approval"),
                valid_for,
            );
            let deadline = escalating.iter().filter_map(|it| it.decide_within).min();
            deadline.into_iter().fold(
                ruling.once_approved(Quorum::new(people, role)),
                Ruling::decide_within,
            )
        }
    };
    Ok(ruling
        .context("cedar.policies", &names)
        .context("cedar.digest", digest))
}

fn reasons(policies: &[&Terms], verb: &str) -> String {
    let reason = |it: &&Terms| {
        it.reason
            .clone()
            .unwrap_or_else(|| format!("The policy {} {verb}.", it.id))
    };
    Vec::from_iter(policies.iter().map(reason)).join(" ")
}
