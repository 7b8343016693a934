//! `esp check` and `esp lint`.

use std::process::Command;

use serde_json::{Value, json};
use tempfile::TempDir;

use crate::run::{ends, esp};
use crate::shop::{billing, edited, orders, saved};

/// A folder with `old.json`, `new.json` and `billing.json`, where the new product is edited.
fn folder(edit: impl FnOnce(&mut Value)) -> TempDir {
    let folder = tempfile::tempdir().unwrap();
    let new = edited(&orders(), |catalog| edit(&mut catalog["products"][0]));
    saved(&orders(), folder.path(), "old.json");
    saved(&new, folder.path(), "new.json");
    saved(&billing(), folder.path(), "billing.json");
    folder
}

fn within(folder: &TempDir, line: &str) -> Command {
    let mut command = esp(line.split(' '));
    command.current_dir(folder.path());
    command
}

fn in_ounces(product: &mut Value) {
    product["events"][0]["schema"]["fields"][2]["unit"] = json!("ounces");
}

#[test]
fn check_reports_the_four_compatibilities_the_bump_and_who_breaks() {
    let folder = folder(|product| {
        in_ounces(product);
        product["retention"] = json!("7d");
    });
    let ended = ends(
        1,
        &mut within(&folder, "check old.json new.json --consumers billing.json"),
    );
    let expected = "\
Syntactic: pass
Semantic: fail
  error[unit-changed] com.acme.order.placed: in 1.0, the unit of field `weight` changed from grams to ounces: a major version is due
Behavioural: pass
Operational: fail
  error[retention-shortened] orders.lifecycle: retention changed from 30d to 7d
      if it is intended: --accept retention-shortened:orders.lifecycle:7d
Consumers: fail
  error[consumer-breaks] billing/invoicing: it would break: tell Billing (billing@example.com)
      com.acme.order.placed: the unit of field `weight` changed from grams to ounces
  1 of 1 known would break
Versions:
  com.acme.order.placed 1.0: major due, not made

The new catalog may not follow the old.
";
    assert_eq!(ended.stdout, expected);
    assert_eq!(ended.stderr, "");
}

#[test]
fn check_reports_as_json() {
    let folder = folder(in_ounces);
    let report = ends(1, &mut within(&folder, "check old.json new.json --json")).json();
    assert_eq!(report["acceptable"], false);
    assert_eq!(
        report["syntactic"],
        json!({"verdict": "pass", "findings": []})
    );
    assert_eq!(report["semantic"]["findings"][0]["rule"], "unit-changed");
    assert_eq!(report["events"][0]["due"], "major");
    let report = ends(0, &mut within(&folder, "--json check old.json old.json")).json();
    assert_eq!(report["acceptable"], true);
}

#[test]
fn an_intended_change_is_accepted_by_flag_or_by_file() {
    let folder = folder(|product| product["partitions"] = json!(12));
    let report = ends(1, &mut within(&folder, "check old.json new.json --json")).json();
    let token = report["operational"]["findings"][0]["accept"]
        .as_str()
        .unwrap();
    std::fs::write(
        folder.path().join("accepted.txt"),
        format!("{token} # load\n"),
    )
    .unwrap();
    for option in [
        format!("--accept {token}"),
        "--accept-file accepted.txt".into(),
    ] {
        let ended = ends(
            0,
            &mut within(&folder, &format!("check old.json new.json {option}")),
        );
        assert!(
            ended.stdout.contains("Operational: accepted"),
            "{}",
            ended.stdout
        );
    }
}

#[test]
fn lint_fails_on_errors_and_not_on_notes() {
    let folder = folder(|product| product["purposes"] = json!(["fulfilment"]));
    let clean = ends(0, &mut within(&folder, "lint old.json billing.json"));
    assert!(
        clean
            .stdout
            .ends_with("0 errors and 1 note in 2 catalogs.\n"),
        "{}",
        clean.stdout
    );
    let report = ends(1, &mut within(&folder, "lint new.json billing.json --json")).json();
    assert_eq!(report["clean"], false);
    assert_eq!(report["findings"][0]["rule"], "outside-purpose");
    assert_eq!(report["findings"][0]["subject"], "billing/invoicing");
}

#[test]
fn sunsets_are_judged_by_the_clock_unless_a_day_is_given() {
    let folder = folder(|product| {
        (product["deprecated"], product["sunset"]) = (json!("Use another."), json!("2001-01-01"));
    });
    for (option, rule) in [
        ("", "sunset-stream"),
        (" --today 2000-12-31", "deprecated-stream"),
    ] {
        let ended = ends(
            1,
            &mut within(
                &folder,
                &format!("lint new.json billing.json --json{option}"),
            ),
        );
        assert_eq!(ended.json()["findings"][0]["rule"], rule);
    }
}

#[test]
fn declared_text_cannot_control_the_terminal_or_forge_a_line() {
    let hostile = "Gone.\u{1b}[2J\u{9b}1m\nThe new catalog may follow the old.";
    let folder = folder(|it| (it["meaning"], it["deprecated"]) = (json!(hostile), json!(hostile)));
    for line in ["check old.json new.json", "lint new.json billing.json"] {
        let text = ends(1, &mut within(&folder, line)).stdout;
        assert!(text.contains("Gone."), "{text}");
        assert!(
            !text.contains(|c: char| c.is_control() && c != '\n'),
            "{text:?}"
        );
        assert!(
            !text
                .lines()
                .any(|it| it.trim().starts_with("The new catalog may follow")),
            "{text}"
        );
    }
}

#[test]
fn bad_input_is_named_and_gives_no_report() {
    let folder = folder(|_| ());
    std::fs::write(
        folder.path().join("broken.json"),
        "{\n  \"esp_catalog\": 1,\n  oops",
    )
    .unwrap();
    for (line, cause) in [
        ("check old.json missing.json", "cannot read missing.json"),
        (
            "check old.json new.json --consumers broken.json",
            "broken.json:3:",
        ),
        (
            "check old.json new.json --accept everything",
            "\"everything\" is not an acceptance",
        ),
        (
            "check old.json new.json --accept-file missing.txt",
            "cannot read missing.txt",
        ),
        ("lint old.json broken.json", "broken.json:3:"),
        ("lint old.json --today soon", "--today"),
        ("lint", "<CATALOG>"),
    ] {
        let ended = ends(2, &mut within(&folder, line));
        assert!(ended.stderr.contains(cause), "{line}: {}", ended.stderr);
        assert_eq!(ended.stdout, "");
    }
}

#[test]
fn help_has_examples() {
    for command in ["check", "lint"] {
        let help = ends(0, &mut esp([command, "--help"])).stdout;
        let (_, examples) = help.split_once("Examples:").unwrap();
        assert!(examples.contains(&format!("  esp {command} ")), "{help}");
    }
}
