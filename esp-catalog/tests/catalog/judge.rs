//! Checking a change to a catalog, and linting many.

mod acceptances;
mod behavioural;
mod breakage;
mod credit;
mod design;
mod estate;
mod intents;
mod operational;
mod provenance;
mod semantic;
mod syntactic;
mod whole;

use chrono::NaiveDate;
use esp_catalog::judge::{Acceptances, CheckReport, LintReport, check, lint};
use esp_catalog::{Catalog, Finding, Severity};
use serde_json::{Value, json};

use crate::shop::{edited, orders};

const TODAY: NaiveDate = NaiveDate::from_ymd_opt(2030, 6, 15).unwrap();
const NONE: [&str; 0] = [];

fn product(catalog: &mut Value) -> &mut Value {
    &mut catalog["products"][0]
}

fn event(catalog: &mut Value) -> &mut Value {
    &mut product(catalog)["events"][0]
}

fn list(value: &mut Value) -> &mut Vec<Value> {
    value.as_array_mut().unwrap()
}

/// The fields of an event, or of what a consumer reads.
fn fields(holder: &mut Value) -> &mut Vec<Value> {
    list(&mut holder["schema"]["fields"])
}

fn field<'a>(holder: &'a mut Value, name: &str) -> &'a mut Value {
    fields(holder)
        .iter_mut()
        .find(|it| it["name"] == name)
        .unwrap()
}

fn drop_field(holder: &mut Value, name: &str) {
    fields(holder).retain(|it| it["name"] != name);
}

fn read(catalog: &mut Value) -> &mut Value {
    &mut catalog["consumers"][0]["reads"][0]
}

/// The orders catalog, with these keys of its product replaced.
fn orders_with(keys: Value) -> Catalog {
    edited(&orders(), |catalog| {
        for (key, value) in keys.as_object().unwrap() {
            product(catalog)[key] = value.clone();
        }
    })
}

fn derivation(source: &str, event_type: &str) -> Value {
    json!({
        "from": [{"source": source, "type": event_type}],
        "transformation": "Copies it.", "processing_version": "1", "quality": "Exact.",
    })
}

fn with_sunset(day: &str) -> Catalog {
    orders_with(json!({"deprecated": "Use orders.history.", "sunset": day}))
}

/// The catalog with its first event edited and at `version`, and its history kept.
fn evolved(catalog: &Catalog, version: &str, edit: impl FnOnce(&mut Value)) -> Catalog {
    edited(catalog, |catalog| {
        let event = event(catalog);
        let mut earlier = event["earlier"].as_array().cloned().unwrap_or_default();
        if version.ends_with(".0") {
            earlier.clear();
        } else if event["version"] != version {
            earlier.push(json!({"version": event["version"], "schema": event["schema"]}));
        }
        (event["earlier"], event["version"]) = (earlier.into(), version.into());
        edit(event);
    })
}

fn checked(old: &Catalog, new: &Catalog) -> CheckReport {
    checked_for(old, new, &[])
}

fn checked_for(old: &Catalog, new: &Catalog, others: &[Catalog]) -> CheckReport {
    check(old, new, others, &Acceptances::default(), TODAY)
}

fn linted(catalogs: &[Catalog]) -> LintReport {
    lint(catalogs, &Acceptances::default(), TODAY)
}

/// The errors of a check, each as `section/rule`.
fn failures(report: &CheckReport) -> Vec<String> {
    let (json, mut found) = (json!(report), Vec::new());
    for section in [
        "syntactic",
        "semantic",
        "behavioural",
        "operational",
        "consumers",
    ] {
        let findings = json[section]["findings"].as_array().unwrap().iter();
        let errors = findings.filter(|it| it["severity"] == "error");
        found.extend(errors.map(|it| format!("{section}/{}", it["rule"].as_str().unwrap())));
    }
    assert_eq!(report.is_acceptable(), found.is_empty());
    found
}

fn rules<'a>(findings: impl Iterator<Item = &'a Finding>, severity: Severity) -> Vec<&'static str> {
    findings
        .filter(|it| it.severity == severity)
        .map(|it| it.rule)
        .collect()
}

fn errors(report: &LintReport) -> Vec<&'static str> {
    let found = rules(report.findings(), Severity::Error);
    assert_eq!(report.is_clean(), found.is_empty());
    found
}

/// The notes of a lint, but for the products that the small estates here leave unread.
fn notes(report: &LintReport) -> Vec<&'static str> {
    rules(
        report.findings().filter(|it| it.rule != "unread"),
        Severity::Note,
    )
}

#[track_caller]
fn assert_says(report: &impl ToString, part: &str) {
    let text = report.to_string();
    assert!(text.contains(part), "{part:?} is not in:\n{text}");
}

#[track_caller]
fn assert_passes_noting(report: &CheckReport, expected: &[&str]) {
    assert_eq!(failures(report), NONE, "{report}");
    assert_eq!(rules(report.findings(), Severity::Note), expected);
}
