//! Each check finds its fault in a history that has only that one.

use esp_torture::checks::{Excused, Kind, check, excused};
use esp_torture::chronicle::{Absence, Place, SECOND, Setback, Time};
use esp_torture::history::{
    Call, Commit, Emission, End, Entry, Execution, Fate, History, Outcome, Ruling, Sighting,
    Status, Write,
};

const ACCOUNT: i32 = 7;
const ROLLED_BACK: i64 = 4;
const UNKNOWN_AND_ABSENT: i64 = 5;
const FORGOTTEN: i64 = 6;
const FIRST: Place = Place {
    partition: 0,
    offset: 0,
};

/// The times of the setback.
const SAFE: Time = 100 * SECOND;
const DOWN: Time = 103 * SECOND;
const BACK: Time = 104 * SECOND;

fn seen(numbers: &[i64]) -> Vec<Sighting> {
    let account = ACCOUNT;
    let sighting = |&number| Sighting { number, account };
    numbers.iter().map(sighting).collect()
}

fn emitted(causes: &[i64]) -> Vec<Emission> {
    let emission = |&cause| Emission {
        cause,
        account: ACCOUNT,
        id: format!("of {cause}"),
    };
    causes.iter().map(emission).collect()
}

fn execution(key: &str, ruling: &str) -> Execution {
    let (key, ruling) = (key.into(), ruling.into());
    Execution { key, ruling }
}

fn call(ruling: &str, process: &str, at: Time) -> Call {
    Call {
        execution: execution("a", ruling),
        cents: 1,
        idempotency_key: "for a".into(),
        process: process.into(),
        span: at..at + 1,
        is_paid: true,
    }
}

fn announce(history: &mut History, execution: Execution, status: Status, recorded: Time) {
    history.outcomes.push(Outcome {
        id: format!("{execution:?} {status:?}"),
        execution,
        status,
        recorded,
        place: FIRST,
    });
}

fn settle(history: &mut History, execution: Execution, status: Status) {
    announce(history, execution.clone(), status, 0);
    history.ledger.push(Entry {
        execution,
        status: Some(status),
        is_outside: true,
    });
}

fn setback(later_by: Time) -> Setback {
    Setback {
        safe: SAFE + later_by,
        down: DOWN + later_by,
        back: BACK + later_by,
        committed: [(0, 0)].into(),
        announced: [(0, 0)].into(),
    }
}

/// Event 3 committed first, unknown to its writer. Then 1 and 2 did, together. Kafka has repeats.
/// Each is both a bill and a proposal, and 1 and 2 propose the same payment.
fn sound() -> History {
    let account = ACCOUNT;
    let write = |(number, turn)| Write {
        number,
        account,
        turn,
    };
    let ruling = |(id, proposal): (&str, _)| {
        (
            id.into(),
            Ruling {
                proposal,
                place: FIRST,
            },
        )
    };
    let mut history = History {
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
        billed: [1, 2, 3].into(),
        receipts: emitted(&[3, 1, 3, 2]),
        notices: emitted(&[3, 1, 2, 1]),
        proposals: [1, 2, 3].into(),
        admitted: [(1, "a".into()), (2, "a".into())].into(),
        rulings: [("yes", 1), ("again", 2), ("no", 3)].map(ruling).into(),
        ends: [1, 2, 3]
            .map(|proposal| (proposal, vec![End::Other]))
            .into(),
        calls: vec![call("yes", "first", SAFE + SECOND)],
        ..History::default()
    };
    history.chronicle.setbacks.push(setback(0));
    settle(&mut history, execution("a", "yes"), Status::Committed);
    history
}

fn damaged(damage: impl FnOnce(&mut History)) -> History {
    let mut history = sound();
    damage(&mut history);
    history
}

fn found(damage: impl FnOnce(&mut History)) -> Vec<Kind> {
    let violations = check(&damaged(damage));
    let mut kinds = Vec::from_iter(violations.iter().map(|found| found.kind));
    kinds.dedup();
    kinds
}

#[test]
fn repeats_and_unknown_fates_are_no_violation() {
    assert_eq!(found(|_| {}), []);
    assert_eq!(excused(&sound()), Excused::default());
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
        let published = found(|h| {
            (h.log, h.effects) = (seen(&order), seen(&order));
            (h.receipts, h.notices) = (emitted(&order), emitted(&order));
        });
        assert_eq!(published, [Kind::Reordered]);
        assert_eq!(found(|h| h.notices = emitted(&order)), [Kind::Reordered]);
        let reacted = found(|h| (h.receipts, h.notices) = (emitted(&order), emitted(&order)));
        assert_eq!(reacted, [Kind::Reordered]);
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

/// A commit that the database does not have.
fn forget(history: &mut History, sent: Time, acknowledged: Option<Time>) {
    let fate = acknowledged.map_or(Fate::Unknown, |_| Fate::Committed);
    history.fates.insert(FORGOTTEN, fate);
    history.commits.push(Commit {
        numbers: FORGOTTEN..FORGOTTEN + 1,
        sent,
        acknowledged,
    });
}

fn publish_and_apply(history: &mut History) {
    history.log.extend(seen(&[FORGOTTEN]));
    history.effects.extend(seen(&[FORGOTTEN]));
}

#[test]
fn a_commit_may_be_forgotten_only_if_it_can_have_come_between_the_copy_and_the_end() {
    let absent = |sent, acknowledged| found(|h| forget(h, sent, Some(acknowledged)));
    assert_eq!(absent(SAFE - 9, SAFE + 1), []);
    assert_eq!(absent(DOWN - 1, DOWN + 9), []);
    assert_eq!(absent(SAFE - 9, SAFE - 1), [Kind::Lost]);
    assert_eq!(absent(DOWN + 1, DOWN + 9), [Kind::Lost]);
}

#[test]
fn an_unanswered_commit_that_is_absent_may_be_in_kafka_only_near_a_setback() {
    let published = |sent| {
        found(|h| {
            forget(h, sent, None);
            publish_and_apply(h);
        })
    };
    assert_eq!(published(SAFE - SECOND), []);
    assert_eq!(published(SAFE - 60 * SECOND), [Kind::Leaked]);
    assert_eq!(published(BACK), [Kind::Leaked]);
}

#[test]
fn a_forgotten_event_has_one_effect_in_order_if_it_is_in_kafka_and_otherwise_none() {
    let with = |log: &[i64], effects: &[i64]| {
        found(|h| {
            forget(h, SAFE, Some(DOWN));
            (h.log, h.effects) = (seen(log), seen(effects));
        })
    };
    let log = [3, FORGOTTEN, 1, 2];
    assert_eq!(with(&log, &log), []);
    assert_eq!(with(&log, &[3, 1, 2]), [Kind::MissingEffect]);
    assert_eq!(with(&log, &[3, 1, 2, FORGOTTEN]), [Kind::Reordered]);
    assert_eq!(
        with(&log, &[3, FORGOTTEN, FORGOTTEN, 1, 2]),
        [Kind::DuplicateEffect]
    );
    assert_eq!(with(&[3, 1, 2], &log), [Kind::Leaked]);
}

#[test]
fn what_survives_a_setback_must_be_published_and_what_does_not_is_counted() {
    let survivor = found(|h| {
        forget(h, SAFE, Some(DOWN));
        h.writes.push(Write {
            number: FORGOTTEN,
            account: ACCOUNT,
            turn: 3,
        });
    });
    assert_eq!(survivor, [Kind::Lost]);
    let counts = excused(&damaged(|h| {
        forget(h, SAFE, Some(DOWN));
        publish_and_apply(h);
    }));
    assert_eq!((counts.forgotten_events, counts.orphaned_events), (1, 1));
}

#[test]
fn a_receipt_a_notice_and_a_ruling_are_each_sent_and_only_with_a_cause() {
    let unreceipted = found(|h| (h.receipts, h.notices) = (emitted(&[3, 1]), emitted(&[3, 1])));
    assert_eq!(unreceipted, [Kind::MissingEmission]);
    assert_eq!(
        found(|h| h.notices = emitted(&[3, 1])),
        [Kind::MissingEmission]
    );
    assert_eq!(
        found(|h| h.rulings.retain(|id, _| id != "no")),
        [Kind::MissingEmission]
    );
    assert_eq!(found(|h| h.notices.extend(emitted(&[99]))), [Kind::Leaked]);
    assert_eq!(found(|h| h.billed.retain(|it| *it != 2)), [Kind::Leaked]);
}

#[test]
fn what_is_emitted_again_must_be_a_copy_and_nothing_else_may_look_like_one() {
    let damages: [fn(&mut History); 6] = [
        |h| h.receipts[2].id = "new".into(),
        |h| h.notices[3].id = "new".into(),
        |h| h.rulings.extend([("new".into(), h.rulings["no"])]),
        |h| {
            h.outcomes.push(Outcome {
                id: "new".into(),
                ..h.outcomes[0].clone()
            })
        },
        |h| h.receipts[3].id = "of 1".into(),
        |h| {
            settle(h, execution("a", "again"), Status::Failed);
            h.outcomes[1].id = h.outcomes[0].id.clone();
        },
    ];
    for damage in damages {
        assert_eq!(found(damage), [Kind::SecondIdentity]);
    }
}

#[test]
fn a_second_execution_is_found_even_under_a_ruling_of_its_own() {
    let again = call("again", "second", BACK);
    assert_eq!(found(|h| h.calls.push(again)), [Kind::SecondExecution]);
    let credited = found(|h| {
        h.calls.clear();
        h.credits = vec![execution("a", "yes"), execution("a", "again")];
    });
    assert_eq!(credited, [Kind::SecondExecution]);
}

#[test]
fn a_decline_leaves_the_key_free_for_another_ruling_only() {
    let declined = |ruling| Call {
        is_paid: false,
        ..call(ruling, "first", 0)
    };
    assert_eq!(found(|h| h.calls.push(declined("again"))), []);
    assert_eq!(
        found(|h| h.calls.push(declined("yes"))),
        [Kind::SecondExecution]
    );
}

/// Whether a second call is let pass, when nothing in Kafka tells of the first.
fn is_excused(circumstances: impl FnOnce(&mut History)) -> bool {
    let history = damaged(|h| {
        h.calls.push(call("yes", "second", BACK + 60 * SECOND));
        circumstances(h);
    });
    let (violations, count) = (check(&history), excused(&history).repeated_calls);
    assert!(violations.iter().all(|it| it.kind == Kind::SecondExecution));
    assert_eq!(violations.len() + count, 1);
    count == 1
}

fn end_caller(history: &mut History, at: Time) {
    history.chronicle.ends.insert("first".into(), at);
}

#[test]
fn a_second_call_is_excused_only_if_the_first_was_forgotten_and_kafka_could_not_tell() {
    let with_caller_dead = |change: fn(&mut History)| {
        is_excused(|h| {
            end_caller(h, DOWN);
            change(h);
        })
    };
    assert!(with_caller_dead(|_| {}));
    assert!(!with_caller_dead(|h| h.calls[0].span = 0..SAFE - 1));
    assert!(!with_caller_dead(|h| h.calls[1].span = DOWN - 9..DOWN - 1));
    assert!(!with_caller_dead(
        |h| h.calls[1].idempotency_key = "new".into()
    ));
    assert!(!with_caller_dead(
        |h| h.chronicle.setbacks[0].announced = [(0, 1)].into()
    ));
    assert!(!with_caller_dead(
        |h| h.chronicle.setbacks[0].committed = [(0, 1)].into()
    ));
}

#[test]
fn a_reset_by_hand_counts_only_between_the_setback_and_the_second_call() {
    let reset_at = |at| {
        is_excused(|h| {
            end_caller(h, DOWN);
            h.chronicle.setbacks[0].committed = [(0, 1)].into();
            h.chronicle.resets.push((at, [(0, 0)].into()));
        })
    };
    assert!(reset_at(BACK));
    assert!(!reset_at(SAFE));
    assert!(!reset_at(BACK + 61 * SECOND));
}

#[test]
fn a_second_call_is_not_excused_if_the_first_caller_had_time_to_tell() {
    assert!(!is_excused(|_| {}));
    assert!(is_excused(|h| end_caller(h, BACK + SECOND)));
    assert!(!is_excused(|h| end_caller(h, BACK + 3 * SECOND)));

    let away = |absences: &[(Option<&str>, Time, Time)], is_known| {
        is_excused(|h| {
            let absences = absences.iter().map(|&(process, from, to)| Absence {
                process: process.map(Into::into),
                span: BACK + from * SECOND..BACK + to * SECOND,
            });
            h.chronicle.absences.extend(absences);
            if is_known {
                h.calls.push(Call {
                    is_paid: false,
                    ..call("again", "first", 0)
                });
            }
        })
    };
    assert!(away(&[(Some("first"), -1, 3)], false));
    assert!(!away(&[(Some("first"), -1, 3)], true));
    assert!(away(&[(None, 6, 11), (Some("first"), -1, 6)], true));
    assert!(!away(&[(None, 8, 11), (Some("first"), -1, 6)], true));
    assert!(!away(&[(Some("second"), -1, 11)], false));
}

#[test]
fn what_a_caller_wrote_back_can_be_undone_only_by_a_setback_that_follows_closely() {
    let again_after = |later_by| {
        is_excused(|h| {
            h.chronicle.setbacks.push(setback(later_by));
            end_caller(h, DOWN + later_by);
        })
    };
    assert!(again_after(5 * SECOND));
    assert!(!again_after(30 * SECOND));
}

#[test]
fn an_execution_needs_a_published_ruling_that_admits_its_key() {
    for ruling in ["unpublished", "no", "yes"] {
        let other = found(|h| {
            h.credits.push(execution("b", ruling));
            settle(h, execution("b", ruling), Status::Committed);
        });
        assert_eq!(other, [Kind::UnruledExecution]);
    }
}

#[test]
fn an_admitted_action_must_run_or_be_called_off_and_only_a_call_may_fail() {
    let admitted = |then: fn(&mut History)| {
        found(|h| {
            h.admitted.insert(3, "b".into());
            then(h);
        })
    };
    assert_eq!(admitted(|_| {}), [Kind::MissingExecution]);
    assert_eq!(admitted(|h| h.called_off.extend(["b".into()])), []);
    assert_eq!(
        admitted(|h| settle(h, execution("b", "no"), Status::Failed)),
        []
    );
    let failed_credit = admitted(|h| {
        settle(h, execution("b", "no"), Status::Failed);
        h.ledger[1].is_outside = false;
    });
    assert_eq!(failed_credit, [Kind::MissingExecution]);
}

#[test]
fn an_execution_must_end_in_the_ledger_and_in_kafka() {
    assert_eq!(found(|h| h.outcomes.clear()), [Kind::MissingOutcome]);
    let unrecorded = found(|h| {
        h.ledger.clear();
        h.outcomes[0].recorded = SAFE;
    });
    assert_eq!(unrecorded, [Kind::MissingOutcome]);
}

#[test]
fn an_outcome_must_say_what_happened() {
    let wrongly = |key, status| found(|h| settle(h, execution(key, "yes"), status));
    assert_eq!(wrongly("a", Status::Failed), [Kind::WrongOutcome]);
    assert_eq!(wrongly("b", Status::Committed), [Kind::WrongOutcome]);
    assert_eq!(wrongly("a", Status::Other), [Kind::WrongOutcome]);
}

#[test]
fn an_outcome_that_the_ledger_lacks_must_be_true_and_from_a_forgotten_time() {
    let orphan = |key, at| {
        move |h: &mut History| announce(h, execution(key, "again"), Status::Committed, at)
    };
    assert_eq!(found(orphan("a", SAFE)), []);
    assert_eq!(excused(&damaged(orphan("a", SAFE))).orphaned_outcomes, 1);
    assert_eq!(found(orphan("a", BACK)), [Kind::WrongOutcome]);
    assert_eq!(found(orphan("b", SAFE)), [Kind::WrongOutcome]);
}

#[test]
fn a_run_must_drain_give_up_nothing_and_do_something() {
    assert_eq!(found(|h| h.backlog.push(("relay", 1))), [Kind::Undrained]);
    assert_eq!(found(|h| h.given_up.push("e".into())), [Kind::GivenUp]);
    assert_eq!(found(|h| *h = History::default()), [Kind::NoProgress]);
}

#[test]
fn a_proposal_must_end_and_as_executed_only_if_it_was() {
    assert_eq!(found(|h| drop(h.ends.remove(&2))), [Kind::MissingEnd]);
    assert_eq!(found(|h| drop(h.ends.insert(1, vec![End::Executed]))), []);
    assert_eq!(
        found(|h| drop(h.ends.insert(3, vec![End::Executed]))),
        [Kind::WrongOutcome]
    );
}

#[test]
fn a_timer_must_fire_under_one_id_unless_it_was_cancelled() {
    let timer = |is_cancelled, copies: Vec<Emission>| {
        found(|h| (h.timers, h.retractions) = ([(1, is_cancelled)].into(), copies))
    };
    let mut two_ids = emitted(&[1, 1]);
    two_ids[1].id = "another".into();

    assert_eq!(
        (timer(false, emitted(&[1, 1])), timer(true, vec![])),
        (vec![], vec![])
    );
    for kinds in [
        timer(false, vec![]),
        timer(true, emitted(&[1])),
        timer(false, two_ids),
    ] {
        assert_eq!(kinds, [Kind::WrongTimer]);
    }
}

#[test]
fn a_payment_over_its_budget_is_found_unless_its_intent_may_have_been_lost() {
    let paying = |cents, at| {
        found(|h| {
            h.calls = vec![Call {
                cents,
                ..call("yes", "first", at)
            }]
        })
    };
    let budget = esp_torture::history::BUDGET;

    assert_eq!(
        (paying(budget, 0), paying(budget + 1, SAFE + SECOND)),
        (vec![], vec![])
    );
    assert_eq!(paying(budget + 1, 0), [Kind::Overspent]);
}
