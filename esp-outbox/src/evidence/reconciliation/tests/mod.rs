mod decisions;
mod streams;
mod values;

use std::time::Duration;

use chrono::{DateTime, TimeDelta, Utc};
use esp_core::Error;
use futures_util::stream;

use super::{Finding, Reconciliation, State, Summary, reconcile};

const GRACE: Duration = Duration::from_hours(1);

fn minutes_ago(minutes: i64) -> DateTime<Utc> {
    Utc::now() - TimeDelta::minutes(minutes)
}

fn compare(authority: Vec<State>, copy: Vec<State>) -> Reconciliation<'static> {
    let side = |states: Vec<State>| stream::iter(states.into_iter().map(Ok::<_, Error>));
    reconcile(side(authority), side(copy), GRACE)
}

async fn outcome(mut reconciliation: Reconciliation<'_>) -> (Vec<Finding>, Summary) {
    let mut findings = Vec::new();
    while let Some(finding) = reconciliation.next().await.unwrap() {
        findings.push(finding);
    }
    (findings, reconciliation.summary().await.unwrap())
}
