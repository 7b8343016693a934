use std::io;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use esp_core::ErrorKind;
use futures_util::{FutureExt, StreamExt};
use tokio::sync::oneshot;

use super::*;
use crate::evidence::reconciliation::Difference::*;

fn states(subjects: &[&str]) -> Vec<State> {
    let state = |subject| State::new(subject, 1);
    subjects.iter().map(state).collect()
}

#[tokio::test]
async fn unsorted_or_repeated_subjects_are_an_error_that_says_how_to_sort() {
    let cases = [
        (["a", "c", "Bob"], "is out of order"),
        (["8", "9", "10"], "is out of order"),
        (["A", "Bob", "Bob"], "repeats a subject"),
    ];
    for (subjects, fault) in cases {
        for (side, reconciliation) in [
            ("authority", compare(states(&subjects), vec![])),
            ("copy", compare(states(&["z"]), states(&subjects))),
        ] {
            let error = reconciliation.summary().await.unwrap_err();

            let text = format!("{error:?}");
            assert_eq!(error.kind(), ErrorKind::Invalid);
            assert!(
                text.contains(&format!("state 3 of the {side} {fault}")),
                "{text}"
            );
            assert!(
                text.contains(r#"COLLATE "C""#) && !text.contains("Bob"),
                "{text}"
            );
        }
    }
}

#[tokio::test]
async fn a_side_that_fails_gives_no_finding_and_no_summary_even_if_its_error_is_ignored() {
    let whole = || stream::iter(states(&["a", "b", "c"])).map(Ok::<_, Error>);
    let cut = || stream::iter([Ok(State::new("a", 1)), Err(io::Error::other("cut off"))]);
    for (side, mut reconciliation) in [
        ("authority", reconcile(cut(), whole(), GRACE)),
        ("copy", reconcile(whole(), cut(), GRACE)),
    ] {
        let first = reconciliation.next().await.unwrap_err();
        let second = reconciliation.next().await.unwrap_err();
        let last = reconciliation.summary().await.unwrap_err();

        let expected = format!("Handler: cannot read the {side}: its stream failed: cut off");
        assert_eq!(
            [first, second, last].map(|e| format!("{e:?}")),
            [&*expected; 3]
        );
    }
}

#[tokio::test]
async fn a_cancelled_call_loses_nothing_and_age_counts_from_the_start() {
    let (send, late) = oneshot::channel();
    let authority = stream::iter(states(&["a"])).map(Ok::<_, Error>);
    let mut reconciliation = reconcile(authority, stream::once(late), Duration::ZERO);
    assert!(reconciliation.next().now_or_never().is_none());

    send.send(State::new("b", 1).changed_at(Utc::now()))
        .unwrap();

    let (_, summary) = outcome(reconciliation).await;
    assert_eq!((summary.missing, summary.in_flight), (1, 1));
}

#[tokio::test]
async fn a_long_agreement_lets_other_tasks_run() {
    let side = || (1000..2000).map(|n| State::new(n, 1)).collect();
    assert!(compare(side(), side()).next().now_or_never().is_none());
}

#[tokio::test]
async fn a_million_subjects_are_compared_without_reading_ahead() {
    const SUBJECTS: u64 = 1_000_000;
    let planted = |n: u64| match n {
        // Long runs on one side only, which the other must not be read through.
        200_000..210_000 => Some(Missing),
        600_000..610_000 => Some(Extra),
        _ if n.is_multiple_of(997) => Some([Missing, Extra, Different, InFlight][n as usize % 4]),
        _ => None,
    };
    let (right, wrong) = (State::new("", 1), State::new("", 2));
    let young = wrong.clone().changed_at(Utc::now());
    let state = |n: u64, like: &State| {
        let subject = format!("{n:07}");
        Ok::<_, Error>(State { subject, ..*like })
    };
    let in_authority = |n: &u64| planted(*n) != Some(Extra);
    let in_copy = |n: &u64| planted(*n) != Some(Missing);
    let (authority_at, copy_at) = (AtomicU64::new(0), AtomicU64::new(0));
    let authority = (0..SUBJECTS).filter(in_authority).map(|n| {
        authority_at.store(n, Relaxed);
        state(
            n,
            if planted(n) == Some(InFlight) {
                &young
            } else {
                &right
            },
        )
    });
    let copy = (0..SUBJECTS).filter(in_copy).map(|n| {
        copy_at.store(n, Relaxed);
        state(
            n,
            if planted(n) == Some(Different) {
                &wrong
            } else {
                &right
            },
        )
    });

    let mut reconciliation = reconcile(stream::iter(authority), stream::iter(copy), GRACE);

    let mut findings = 0;
    for (n, difference) in (0..SUBJECTS).filter_map(|n| Some((n, planted(n)?))) {
        let finding = reconciliation.next().await.unwrap().unwrap();
        assert_eq!(
            (finding.subject.parse(), finding.difference),
            (Ok(n), difference)
        );
        // Each side stands at this subject or, if it lacks it, at the first that it has after it.
        for (at, has) in [
            (&authority_at, &in_authority as &dyn Fn(&u64) -> bool),
            (&copy_at, &in_copy),
        ] {
            let run_end = |n| match n {
                200_000..210_000 if !has(&n) => 210_000,
                600_000..610_000 if !has(&n) => 610_000,
                _ => n,
            };
            assert_eq!(Some(at.load(Relaxed)), (run_end(n)..SUBJECTS).find(has));
        }
        findings += 1;
    }
    let summary = reconciliation.summary().await.unwrap();
    assert_eq!(summary.drift() + summary.in_flight, findings);
    assert_eq!(summary.agreed, SUBJECTS - findings);
}
