use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};

use chrono::NaiveDate;
use rust_decimal::Decimal;
use serde_json::json;
use uuid::Uuid;

use super::*;

macro_rules! digests {
    ($($value:expr),+ $(,)?) => { vec![$(State::new("", $value).digest.unwrap()),+] };
}

#[test]
fn values_are_equal_if_and_only_if_they_mean_the_same() {
    let decimal = |text| Decimal::from_str_exact(text).unwrap();
    let time = |text| DateTime::parse_from_rfc3339(text).unwrap();
    let entries = || (0..50).map(|n| (n.to_string(), n));
    let meanings = [
        digests![
            1_u8,
            1_i64,
            1.0,
            decimal("1.0"),
            decimal("1.00"),
            Some(1),
            json!(1),
            json!(1.0)
        ],
        digests![0, -0.0, -decimal("0.00")],
        digests![100, decimal("100.0"), json!(1e2)],
        digests![0.1_f32, 0.1_f64, decimal("0.10")],
        digests![decimal("0.1000000000000000000000000001")],
        digests![u64::MAX, json!(u64::MAX)],
        digests![u64::MAX - 1],
        digests!["1", String::from("1"), json!("1")],
        digests!["1.0"],
        digests![true, json!(true)],
        digests![false],
        digests![None::<i64>, json!(null)],
        digests![""],
        digests![json!([]), Vec::<u8>::new()],
        digests![json!({})],
        digests![Uuid::nil(), "00000000-0000-0000-0000-000000000000"],
        digests![NaiveDate::from_ymd_opt(2026, 1, 2), "2026-01-02"],
        digests![
            time("2026-01-02T00:00:00.000001999Z"),
            time("2026-01-02T01:00:00.000001+01:00")
        ],
        digests![time("2026-01-02T00:00:00Z")],
        digests![
            ("ab", "c"),
            ["ab", "c"],
            vec!["ab", "c"],
            json!(["ab", "c"])
        ],
        digests![("a", "bc")],
        digests![("c", "ab")],
        digests![(("ab",), "c")],
        digests![HashSet::from(["c", "ab"]), BTreeSet::from(["ab", "c"])],
        digests![json!({"ab": "c"})],
        digests![json!({"c": "ab"})],
        digests![
            entries().collect::<HashMap<_, _>>(),
            entries().collect::<BTreeMap<_, _>>(),
            entries().collect::<serde_json::Value>(),
        ],
    ];

    let mut seen = HashSet::new();
    for (row, digests) in meanings.iter().enumerate() {
        assert!(
            digests.iter().all(|digest| *digest == digests[0]),
            "row {row}"
        );
        assert!(seen.insert(digests[0]), "row {row} equals an earlier one");
    }
}

#[test]
fn digests_that_an_earlier_release_stored_still_compare() {
    let (time, set) = (DateTime::from_timestamp(1, 0), BTreeSet::from([1, 2]));
    let value = (None::<bool>, true, -1.5, "é", time, set, json!({"a": 1}));
    assert_eq!(
        hex::encode(digests![value][0]),
        "1ace69e1e10b627cb11dc4d100b25103780572988a09c2248e0ab37a080675f3"
    );
}

#[test]
fn a_state_shows_nothing_of_its_value() {
    let shown = |value| format!("{:?}", State::new("a", value));
    assert_eq!(shown("granted"), shown("withdrawn"));
}
