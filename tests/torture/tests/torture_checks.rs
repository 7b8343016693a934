//! Each check finds its fault in a history that has only that one.

use esp_torture::checks::{Kind, check};
use esp_torture::history::{Execution, Fate, History, Sighting, Write};

const ACCOUNT: i32 = 7;
const ROLLED_BACK: i64 = 4;
const UNKNOWN_AND_ABSENT: i64 = 5;

fn seen(numbers: &[i64]) -> Vec<Sighting> {
    let account = ACCOUNT;
    let sighting = |&number| Sighting { number, account };
    numbers.iter().map(sighting).collect()
}

fn execution(key: &str, ruling: &str) -> Execution {
    let (key, ruling) = (key.into(), ruling.into());
    Execution { key, ruling }
}

/// Event 3 committed first, unknown to its writer. Then 1 and 2 did, together. Kafka has repeats.
fn sound() -> History {
    let account = ACCOUNT;
    let write = |(number, turn)| Write {
        number,
        account,
        turn,
    };
    History {
        fates: [
            (1, Fate::Committed),
            (2, Fate::Committed),
            (3, Fate::Unknown),
            (ROLLED_BACK, Fate::RolledBack),
            (UNKNOWN_AND_ABSENT, Fate::Unknown),
        ]
        .into(),
        writes: [(1, 2), (2, 2), (3, 1)].map(write).into(),
        log: seen(&[3, 1, 3, 2, 1]),
        effects: seen(&[3, 1, 2]),
        admitted: [(1, "a".into()), (2, "a".into())].into(),
        rulings: [("yes".into(), 1), ("again".into(), 2), ("no".into(), 3)].into(),
        executions: vec![execution("a", "yes")],
        ..History::default()
    }
}

fn found(damage: impl FnOnce(&mut History)) -> Vec<Kind> {
    let mut history = sound();
    damage(&mut history);
    check(&history).iter().map(|found| found.kind).collect()
}

#[test]
fn repeats_and_unknown_fates_are_no_violation() {
    assert_eq!(found(|_| {}), []);
}

#[test]
fn a_loss_is_found_whether_or_not_the_writer_saw_the_commit() {
    assert_eq!(found(|h| h.log = seen(&[3, 1])), [Kind::Lost]);
    assert_eq!(found(|h| h.log = seen(&[1, 2])), [Kind::Lost]);
}

#[test]
fn a_commit_that_the_database_forgot_is_a_loss() {
    assert_eq!(found(|h| h.writes.retain(|w| w.number != 2)), [Kind::Lost]);
}

#[test]
fn an_uncommitted_event_is_found_wherever_it_leaks() {
    for number in [ROLLED_BACK, UNKNOWN_AND_ABSENT, 99] {
        assert_eq!(found(|h| h.log.extend(seen(&[number]))), [Kind::Leaked]);
        assert_eq!(found(|h| h.effects.extend(seen(&[number]))), [Kind::Leaked]);
    }
}

#[test]
fn a_reordering_is_found_across_and_within_transactions() {
    for order in [[1, 3, 2], [3, 2, 1]] {
        assert_eq!(found(|h| h.log = seen(&order)), [Kind::Reordered]);
        assert_eq!(found(|h| h.effects = seen(&order)), [Kind::Reordered]);
    }
    assert_eq!(found(|h| h.log[0].account += 1), [Kind::Reordered]);
}

#[test]
fn an_event_must_have_exactly_one_effect() {
    assert_eq!(found(|h| h.effects = seen(&[3, 1])), [Kind::MissingEffect]);
    assert_eq!(
        found(|h| h.effects.extend(seen(&[1]))),
        [Kind::DuplicateEffect]
    );
}

#[test]
fn a_second_execution_is_found_even_under_a_ruling_of_its_own() {
    let again = execution("a", "again");
    assert_eq!(found(|h| h.executions.push(again)), [Kind::SecondExecution]);
}

#[test]
fn an_execution_needs_a_published_ruling_that_admits_its_key() {
    for ruling in ["unpublished", "no", "yes"] {
        let other = execution("b", ruling);
        assert_eq!(
            found(|h| h.executions.push(other)),
            [Kind::UnruledExecution]
        );
    }
}

#[test]
fn an_admitted_action_must_run_or_be_called_off() {
    let admit = |h: &mut History| drop(h.admitted.insert(3, "b".into()));
    assert_eq!(found(admit), [Kind::MissingExecution]);
    let called_off = found(|h| {
        admit(h);
        h.called_off.push(execution("b", "no"));
    });
    assert_eq!(called_off, []);
}

#[test]
fn a_run_must_drain_give_up_nothing_and_do_something() {
    assert_eq!(found(|h| h.backlog.push(("relay", 1))), [Kind::Undrained]);
    assert_eq!(found(|h| h.given_up.push("e".into())), [Kind::GivenUp]);
    assert_eq!(found(|h| *h = History::default()), [Kind::NoProgress; 2]);
}
