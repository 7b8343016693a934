//! Limits on amounts and counts.

use chrono::{Offset, Utc};
use esp_core::{Actor, ActorKind, End, ErrorKind, Producer};
use esp_outbox::gate::{Budget, Calendar, Denial, Outcome};
use futures_util::future::join_all;

use super::desk::*;
use super::reservations::NeverArrived;
use crate::log::{deliver, record_of};
use crate::wait::REGISTRY;

tests![
    a_budget_is_exact_among_gates_that_race_and_in_shared_transactions,
    a_budget_is_released_by_a_failure_and_held_by_a_doubt_however_old,
    a_window_slides_or_begins_anew,
    no_odd_amount_gets_round_a_budget,
    a_budget_goes_by_the_signer_unless_that_is_trusted_with_its_actors,
    a_persons_budget_is_one_whichever_agent_acts_for_them,
    a_bad_setting_fails_the_build_by_name,
    only_the_limit_of_a_budget_may_change_under_its_name,
];

const OVER: Option<Denial> = Some(Denial::OverBudget);

async fn a_budget_is_exact_among_gates_that_race_and_in_shared_transactions(world: World) {
    let bank = desk(world, |gate| {
        gate.budget(daily(1000))
            .share_transactions()
            .in_database(pay)
            .unwrap()
    })
    .await;
    let mut rulings = Vec::new();
    for n in 0..150 {
        let proposal = record_of(bank.world.support.event(proposed(
            &format!("s{n}"),
            &n.to_string(),
            10,
        )))
        .await;
        rulings.push(bank.rule(&proposal, admissible()).await);
    }
    let submitted = rulings.split_off(120);

    let submit = async |some: &[_]| {
        for ruling in some {
            bank.submit(ruling).await;
        }
    };
    tokio::join!(
        deliver(&bank.consumer, rulings),
        join_all(submitted.chunks(10).map(submit))
    );

    assert_eq!((bank.paid().await.len(), bank.used().await), (100, 1000));
    let ends = bank.ends().await;
    assert_eq!(
        ends.iter()
            .filter(|it| **it == (End::Denied, OVER, Some(10)))
            .count(),
        50
    );
}

async fn a_budget_is_released_by_a_failure_and_held_by_a_doubt_however_old(world: World) {
    let provider = Scripted::default();
    let bank = desk(world, |gate| provider.behind(gate.budget(daily(1000)))).await;
    provider.will([Some(Outcome::failed("declined")), None]);

    bank.execution("declined", 900).await;
    let doubt = bank.execution("lost", 900).await;
    bank.after(48 * HOUR, &bank.gate).await;
    assert_eq!(bank.attempt("too much", 101).await, OVER);

    bank.gate
        .settle(&doubt, Outcome::failed("It never arrived."), &operator())
        .await
        .unwrap();
    assert_eq!(bank.attempt("all of it", 1000).await, None);
    assert_eq!(bank.used().await, 1000);
}

async fn a_window_slides_or_begins_anew(world: World) {
    let hourly = Budget::count("hourly", 2)
        .per_subject()
        .calendar(Calendar::Hour, Utc.fix());
    let bank = desk(world, |gate| {
        gate.budget(daily(100))
            .budget(hourly)
            .in_database(pay)
            .unwrap()
    })
    .await;
    let clock = bank.world.deployment.clock();
    // To five minutes past the next hour.
    clock.advance(std::time::Duration::from_secs(
        3900 - Utc::now().timestamp() as u64 % 3600,
    ));

    assert_eq!(
        [
            bank.attempt("1", 40).await,
            bank.attempt("2", 1).await,
            bank.attempt("3", 1).await
        ],
        [None, None, OVER]
    );
    clock.advance(HOUR);
    assert_eq!(
        [bank.attempt("4", 60).await, bank.attempt("5", 59).await],
        [OVER, None]
    );
    clock.advance(HOUR * 47 / 2);
    assert_eq!(
        [bank.attempt("6", 42).await, bank.attempt("7", 41).await],
        [OVER, None]
    );
}

async fn no_odd_amount_gets_round_a_budget(world: World) {
    let bank = desk(world, |gate| {
        gate.budget(daily(100)).in_database(pay).unwrap()
    })
    .await;
    bank.attempt("first", 60).await;

    for (case, cents) in [
        ("negative", -60),
        ("huge", i64::MAX),
        ("least", i64::MIN),
        ("$", 1),
        ("one over", 41),
    ] {
        assert_eq!(bank.attempt(case, cents).await, OVER, "{case}");
    }

    assert_eq!(
        (bank.attempt("the rest", 40).await, bank.used().await),
        (None, 100)
    );
}

async fn a_budget_goes_by_the_signer_unless_that_is_trusted_with_its_actors(world: World) {
    let budget = daily(100).per_actor_of(["server"]);
    let bank = desk(world, |gate| gate.budget(budget).in_database(pay).unwrap()).await;
    let server = Producer::<Support>::builder(&bank.world.deployment, Actor::ai_agent("server"))
        .signer(
            bank.world
                .keys
                .issue("server", "support", [ActorKind::AiAgent]),
        );
    let server = (
        REGISTRY.lock().await,
        server.publishes::<CreditProposed>().start().await,
    )
        .1
        .unwrap();
    let helper = &bank.world.support;

    let tries = [
        (helper, "x", None),
        (helper, "y", OVER),
        (&server, "x", None),
        (&server, "y", None),
        (&server, "y", OVER),
    ];
    for (case, (signer, actor, denial)) in tries.into_iter().enumerate() {
        let proposal = signer
            .event(proposed("a", &case.to_string(), 100))
            .actor(Actor::ai_agent(actor));
        let ruling = bank.rule(&record_of(proposal).await, admissible()).await;
        assert_eq!(bank.submit(&ruling).await, denial, "{case}");
    }
}

async fn a_persons_budget_is_one_whichever_agent_acts_for_them(world: World) {
    let budget = daily(100).per_person_of(["helper"]);
    let bank = desk(world, |gate| gate.budget(budget).in_database(pay).unwrap()).await;
    let tries = [
        ("x", Some("clerk"), None),
        ("y", Some("Clerk"), OVER),
        ("x", Some("other"), None),
        ("x", None, None),
        ("x", None, OVER),
    ];
    for (case, (actor, person, denial)) in tries.into_iter().enumerate() {
        let proposal = bank
            .world
            .support
            .event(proposed("a", &case.to_string(), 100))
            .actor(Actor::ai_agent(actor));
        let proposal = person
            .map(Actor::human)
            .iter()
            .fold(proposal, |it, person| it.on_behalf_of(person));
        let ruling = bank.rule(&record_of(proposal).await, admissible()).await;
        assert_eq!(bank.submit(&ruling).await, denial, "{case}");
    }
}

async fn a_bad_setting_fails_the_build_by_name(world: World) {
    let bank = desk(world, |gate| gate.in_database(pay).unwrap()).await;
    let gate = || bank.builder();

    for (gate, words) in [
        (
            gate().budget(Budget::count("calls", 1)),
            r#""calls" needs a window"#,
        ),
        (gate().budget(daily(-1)), r#""daily" needs a limit"#),
        (
            gate().budget(daily(1)).budget(daily(2)),
            "a name of its own",
        ),
        (gate().budget(daily(1).sliding(SOON)), "from a second"),
        (
            gate().resolver(NeverArrived, Actor::ai_agent("helper"), HOUR),
            "an AI agent",
        ),
        (
            gate().quorum(esp_core::Quorum::new(0, "officer"), |_| true),
            "a quorum needs",
        ),
        (
            super::reservations::reserving(gate()),
            "`reserve` is for `outside`",
        ),
        (
            gate_of(&bank.world, &bank.world.accounts).ends::<CreditEnded>(),
            "publishes::<",
        ),
    ] {
        let error = gate.in_database(pay).unwrap_err();
        assert!(
            error.kind() == ErrorKind::Config && error.to_string().contains(words),
            "{error}"
        );
    }
}

async fn only_the_limit_of_a_budget_may_change_under_its_name(world: World) {
    let mut bank = desk(world, |gate| {
        gate.budget(daily(1000)).in_database(pay).unwrap()
    })
    .await;
    bank.attempt("first", 900).await;
    let ruling = bank.admitted("second", 900).await;

    for changed in [daily(1000).per_signer(), daily(1000).sliding(48 * HOUR)] {
        let gate = bank.builder().budget(changed).in_database(pay).unwrap();
        let error = gate.submit(&ruling).await.unwrap_err();
        assert!(
            format!("{error:#}")
                .contains(r#""daily" was drawn on as a limit for everybody within 86400 s"#),
            "{error:#}"
        );
    }

    bank.gate = bank.builder().budget(daily(1800)).in_database(pay).unwrap();
    assert_eq!(
        (bank.submit(&ruling).await, bank.used().await),
        (None, 1800)
    );
}
