//! Letting an intended change through, and nothing else.

use super::credit::replacing;
use super::*;
use crate::shop::billing;

const TWELVE: &str = "partitions-changed:orders.lifecycle:12";

fn accepting(tokens: &[&str]) -> Acceptances {
    let mut acceptances = Acceptances::default();
    tokens
        .iter()
        .for_each(|token| acceptances.add(token).unwrap());
    acceptances
}

fn judged(new: &Catalog, tokens: &[&str]) -> CheckReport {
    check(&orders(), new, &[billing()], &accepting(tokens), TODAY)
}

#[test]
fn the_token_that_a_report_prints_lets_that_change_through_on_the_record() {
    let new = orders_with(json!({"partitions": 12}));
    assert_says(&judged(&new, &[]), &format!("--accept {TWELVE}\n"));
    let report = judged(&new, &[TWELVE]);
    assert_passes_noting(&report, &["partitions-changed"]);
    assert_says(&report, "Operational: accepted");
    assert_eq!(json!(report)["unused_acceptances"], json!([]));
}

#[test]
fn a_token_that_is_left_behind_lets_no_other_change_through() {
    let report = judged(&orders_with(json!({"partitions": 24})), &[TWELVE]);
    assert_eq!(failures(&report), ["operational/partitions-changed"]);
    let unchanged = judged(&orders(), &[TWELVE]);
    assert_eq!(failures(&unchanged), NONE);
    assert_says(
        &unchanged,
        &format!("No finding needs the acceptance {TWELVE}"),
    );
}

#[test]
fn what_a_version_would_cure_has_no_token() {
    let report = judged(
        &replacing(&orders(), "grams", "ounces"),
        &["unit-changed:com.acme.order.placed"],
    );
    assert_eq!(
        failures(&report),
        ["semantic/unit-changed", "consumers/consumer-breaks"]
    );
    assert!(!report.to_string().contains("--accept"), "{report}");
}

#[test]
fn to_accept_a_change_is_not_to_accept_that_it_shuts_a_consumer_out() {
    let new = orders_with(json!({"classification": "confidential"}));
    let raised = "classification-changed:orders.lifecycle:confidential";
    assert_eq!(
        failures(&judged(&new, &[raised])),
        ["consumers/consumer-breaks"]
    );
    let shut_out = "consumer-breaks:billing/invoicing:outside-clearance/urn:esp:order-management:orders.lifecycle";
    assert_eq!(failures(&judged(&new, &[raised, shut_out])), NONE);
}

#[test]
fn a_token_holds_nothing_that_a_shell_would_act_on() {
    let new = orders_with(json!({"ordered_by": "a b;$(c)"}));
    let token = "ordering-changed:orders.lifecycle:a-b---c-";
    assert_says(&judged(&new, &[]), &format!("--accept {token}\n"));
    assert_eq!(failures(&judged(&new, &[token])), NONE);
}

#[test]
fn a_lint_error_can_be_accepted_too() {
    let catalogs = [with_sunset("2031-01-01"), billing()];
    let token = "deprecated-stream:billing/invoicing:urn:esp:order-management:orders.lifecycle";
    assert_eq!(errors(&lint(&catalogs, &accepting(&[token]), TODAY)), NONE);
    let after_sunset = NaiveDate::from_ymd_opt(2031, 1, 1).unwrap();
    assert_eq!(
        errors(&lint(&catalogs, &accepting(&[token]), after_sunset)),
        ["sunset-stream"]
    );
}

#[test]
fn a_file_of_tokens_may_have_comments_and_a_bad_line_is_named() {
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("accepted.txt");
    std::fs::write(
        &file,
        format!("\u{feff}# Agreed with Billing.\r\n\r\n{TWELVE} # load\r\n"),
    )
    .unwrap();
    let (new, acceptances) = (
        orders_with(json!({"partitions": 12})),
        Acceptances::read(&file).unwrap(),
    );
    assert_eq!(
        failures(&check(&orders(), &new, &[], &acceptances, TODAY)),
        NONE
    );
    std::fs::write(&file, format!("{TWELVE}\npartitions-changed:*\n")).unwrap();
    let error = Acceptances::read(&file).unwrap_err();
    assert_says(
        &error,
        r#"accepted.txt:2: "partitions-changed:*" is not an acceptance"#,
    );
}
