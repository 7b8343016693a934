use std::collections::{BTreeMap, BTreeSet};

use super::*;
use crate::evidence::reconciliation::Difference::{self, *};

/// In minutes before now.
const YOUNG: i64 = 59;
const OLD: i64 = 61;

#[tokio::test]
async fn a_difference_is_in_flight_only_if_a_young_change_explains_it() {
    let has = |value: i32, age| Some(State::new("s", value).changed_at(minutes_ago(age)));
    let gone = |age| Some(State::removed("s").changed_at(minutes_ago(age)));
    let at = |sequence: u64, state: Option<State>| state.map(|state| state.sequence(sequence));
    let undated = |value: i32| Some(State::new("s", value));
    #[rustfmt::skip]
    let cases = [
        ("a creation on its way", has(1, YOUNG), None, Some(InFlight)),
        ("a lost creation", has(1, OLD), None, Some(Missing)),
        ("created after the authority was read", None, has(1, YOUNG), Some(InFlight)),
        ("a deletion that left no trace", None, has(1, OLD), Some(Extra)),
        ("a deletion on its way", gone(YOUNG), has(1, OLD), Some(InFlight)),
        ("a lost deletion", gone(OLD), has(1, OLD), Some(Extra)),
        ("deleted after the authority was read", has(1, OLD), gone(YOUNG), Some(InFlight)),
        ("wrongly deleted", has(1, OLD), gone(OLD), Some(Missing)),
        ("gone from both", None, gone(OLD), None),
        ("a change on its way", has(2, YOUNG), has(1, OLD), Some(InFlight)),
        ("changed after the authority was read", has(1, OLD), has(2, YOUNG), Some(InFlight)),
        ("no time on either side", undated(1), undated(2), Some(Different)),
        ("one version, two values", at(3, has(1, YOUNG)), at(3, has(2, YOUNG)), Some(Different)),
        ("ahead of a restored authority", at(2, has(1, YOUNG)), at(9, has(2, OLD)), Some(Different)),
        ("a version that changed nothing", at(4, has(1, OLD)), at(3, has(1, OLD)), None),
        ("a clock that is a little fast", has(1, -YOUNG), None, Some(InFlight)),
        ("a time far in the future", has(1, -600), None, Some(Missing)),
    ];
    for (case, authority, copy, expected) in cases {
        let (findings, _) = outcome(compare(Vec::from_iter(authority), Vec::from_iter(copy))).await;
        assert_eq!(findings.first().map(|f| f.difference), expected, "{case}");
    }
}

#[derive(Debug, Clone, Copy, Default)]
struct Plain {
    value: Option<u8>,
    sequence: Option<u64>,
    age: Option<i64>,
}

fn random_side(random: &mut fastrand::Rng) -> BTreeMap<&'static str, Plain> {
    // Their byte order is not that of a dictionary, of numbers or of UTF-16.
    const SUBJECTS: [&str; 10] = ["", "10", "9", "B", "a", "a b", "ab", "é", "\u{ff5e}", "😀"];
    let mut side = BTreeMap::new();
    for _ in 0..random.usize(..20) {
        let plain = Plain {
            value: random.choice([None, Some(1), Some(2)]).unwrap(),
            sequence: random.choice([None, Some(1), Some(2)]).unwrap(),
            age: random.choice([None, Some(YOUNG), Some(OLD)]).unwrap(),
        };
        side.insert(random.choice(SUBJECTS).unwrap(), plain);
    }
    side
}

fn states(side: &BTreeMap<&str, Plain>) -> Vec<State> {
    let state = |(subject, plain): (_, &Plain)| {
        let state = (plain.value).map_or(State::removed(subject), |v| State::new(subject, v));
        (state.sequence(plain.sequence)).changed_at(plain.age.map(minutes_ago))
    };
    side.iter().map(state).collect()
}

fn oracle(authority: Plain, copy: Plain) -> Option<Difference> {
    let may_be_ahead = |side: Plain, other: Plain| {
        side.sequence.is_none() || other.sequence.is_none() || side.sequence > other.sequence
    };
    let just_changed = |side: Plain, other: Plain| {
        side.age == Some(YOUNG) || (side.age.is_none() && other.age == Some(YOUNG))
    };
    let explains = |side, other| may_be_ahead(side, other) && just_changed(side, other);
    if authority.value == copy.value {
        None
    } else if explains(authority, copy) || explains(copy, authority) {
        Some(InFlight)
    } else if copy.value.is_none() {
        Some(Missing)
    } else if authority.value.is_none() {
        Some(Extra)
    } else {
        Some(Different)
    }
}

#[tokio::test]
async fn the_merge_finds_what_looking_up_every_subject_finds() {
    for seed in 0..500 {
        let mut random = fastrand::Rng::with_seed(seed);
        let (authority, copy) = (random_side(&mut random), random_side(&mut random));
        let subjects: BTreeSet<_> = authority.keys().chain(copy.keys()).collect();
        let look_up = |subject: &&&str| {
            let [authority, copy] =
                [&authority, &copy].map(|side| side.get(**subject).copied().unwrap_or_default());
            Some(Finding {
                subject: subject.to_string(),
                difference: oracle(authority, copy)?,
                authority_sequence: authority.sequence,
                copy_sequence: copy.sequence,
            })
        };
        let expected: Vec<_> = subjects.iter().filter_map(look_up).collect();
        let count = |kind| expected.iter().filter(|f| f.difference == kind).count() as u64;
        let counts = Summary {
            agreed: (subjects.len() - expected.len()) as u64,
            missing: count(Missing),
            extra: count(Extra),
            different: count(Different),
            in_flight: count(InFlight),
        };

        let found = outcome(compare(states(&authority), states(&copy))).await;

        assert_eq!(found, (expected, counts), "seed {seed}");
    }
}
