//! Getting a producer's schema an id.

use std::time::Duration;

use esp_core::registry::{Compatibility, Registration};
use esp_core::{Error, ErrorKind};
use schema_registry_converter::schema_registry_common::SrCall;
use serde_json::json;
use tokio::time::sleep;
use tracing::{info, warn};

use crate::api::Api;
use crate::failure::Failure;
use crate::subject::Subject;

pub(crate) async fn register(
    api: &Api,
    subject: &Subject,
    registration: &Registration<'_>,
) -> Result<u32, Error> {
    // The level comes first, or a registry whose default is NONE would take a breaking schema.
    // What the subject only inherits does not count, because that can change under it.
    let wanted = registration.compatibility();
    let level = match api.level(subject, false).await.map_err(explain)? {
        Some(level) if implies(&level, wanted) => level,
        was => {
            let set = write(|| api.set_level(subject, wanted)).await;
            set.map_err(explain)?;
            info!(%subject, ?was, now = wanted.as_str(), "set a subject's compatibility level");
            wanted.as_str().to_owned()
        }
    };
    // An old replica that restarts must not have its schema judged against newer ones.
    if let Some(id) = find(api, subject, registration).await? {
        return Ok(id);
    }
    let posted = write(|| {
        post(
            api,
            |subject, body| SrCall::PostNew(subject, body),
            subject,
            registration,
        )
    });
    posted.await.map_err(|failure| match failure.objection() {
        Some(reason) => {
            let advice = "make the change compatible, or make it a new major version";
            let message = format!("the registry refuses the schema under {level}; {advice}");
            Error::new(ErrorKind::Config, message).caused_by(reason)
        }
        None => failure.into_outage(),
    })
}

pub(crate) async fn look_up(
    api: &Api,
    subject: &Subject,
    registration: &Registration<'_>,
) -> Result<u32, Error> {
    let id = find(api, subject, registration).await?.ok_or_else(|| {
        let message = "the schema is not registered and this client only looks up; \
                       register its exact text first";
        Error::new(ErrorKind::Config, message)
    })?;
    // Whoever registers also governs the level, and may not even let us read it.
    let wanted = registration.compatibility();
    match api.level(subject, true).await {
        Ok(Some(level)) if implies(&level, wanted) => {}
        Ok(level) => {
            warn!(%subject, ?level, ?wanted, "a subject's compatibility level is too weak")
        }
        Err(failure) => warn!(%subject, "cannot check the level: {:#}", failure.into_outage()),
    }
    Ok(id)
}

/// How far a subject is from what registering a schema would leave.
#[derive(Debug)]
#[non_exhaustive]
pub struct Standing {
    /// The subject's name.
    pub subject: String,
    /// Its own compatibility level, if it has one.
    pub level: Option<String>,
    /// Whether registering would keep that level.
    pub level_suffices: bool,
    /// Whether it has the schema.
    pub has_schema: bool,
}

pub(crate) async fn standing(
    api: &Api,
    subject: &Subject,
    registration: &Registration<'_>,
) -> Result<Standing, Error> {
    let level = api.level(subject, false).await.map_err(explain)?;
    let wanted = registration.compatibility();
    Ok(Standing {
        subject: subject.to_string(),
        level_suffices: level.as_ref().is_some_and(|level| implies(level, wanted)),
        level,
        has_schema: find(api, subject, registration).await?.is_some(),
    })
}

async fn find(
    api: &Api,
    subject: &Subject,
    registration: &Registration<'_>,
) -> Result<Option<u32>, Error> {
    let posted = post(
        api,
        |subject, body| SrCall::PostForVersion(subject, body),
        subject,
        registration,
    );
    match posted.await {
        Ok(id) => Ok(Some(id)),
        Err(failure) if failure.is_absence() => Ok(None),
        Err(failure) => Err(explain(failure)),
    }
}

async fn post(
    api: &Api,
    call: for<'a> fn(&'a str, &'a str) -> SrCall<'a>,
    subject: &Subject,
    registration: &Registration<'_>,
) -> Result<u32, Failure> {
    // Not the canonical form: that drops the defaults which make a new field compatible.
    let schema = registration.schema().json();
    let body = json!({ "schema": schema }).to_string();
    let reply = api
        .call(call(&subject.in_url(), &body), schema.len())
        .await?;
    reply.id.ok_or(Failure::Garbled)
}

/// Repeats a write that may have lost to another replica's, since replicas start together.
async fn write<T, F>(attempt: impl Fn() -> F) -> Result<T, Failure>
where
    F: Future<Output = Result<T, Failure>>,
{
    for longest_ms in [50, 100, 200, 400, 800] {
        match attempt().await {
            Err(failure) if failure.may_be_a_race() => {}
            outcome => return outcome,
        }
        sleep(Duration::from_millis(fastrand::u64(..longest_ms))).await;
    }
    attempt().await
}

fn explain(failure: Failure) -> Error {
    match failure.objection() {
        Some(reason) => Error::new(ErrorKind::Config, "the registry refuses").caused_by(reason),
        None => failure.into_outage(),
    }
}

/// Whether a subject at `level` already enforces all that `wanted` does. A stricter level is kept:
/// an operator or another product chose it.
fn implies(level: &str, wanted: Compatibility) -> bool {
    let checks = |level: &str| match level {
        "BACKWARD" => 0b001,
        "FORWARD" => 0b010,
        "FULL" => 0b011,
        "BACKWARD_TRANSITIVE" => 0b101,
        "FORWARD_TRANSITIVE" => 0b110,
        "FULL_TRANSITIVE" => 0b111,
        _ => 0,
    };
    let (has, needs) = (checks(level), checks(wanted.as_str()));
    level == wanted.as_str() || (needs != 0 && has & needs == needs)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_level_that_checks_as_much_is_kept() {
        assert!(implies("FULL_TRANSITIVE", Compatibility::Backward));
        assert!(implies("FULL", Compatibility::Forward));
        assert!(!implies("FULL", Compatibility::BackwardTransitive));
        assert!(!implies("FORWARD_TRANSITIVE", Compatibility::Backward));
        assert!(!implies("NONE", Compatibility::Backward));
    }
}
