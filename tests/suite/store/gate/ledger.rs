//! Each row of the ledger's table.

use std::future::ready;
use std::time::Duration;

use chrono::{TimeDelta, Utc};
use esp_core::{Classification, Data, ErrorKind, ExecutionStatus, Ruling};
use esp_outbox::HandlerError;
use esp_outbox::gate::{Check, Denial, ExecutionState, Gate, Permit};

use super::bank::*;
use crate::records::RecordExt;
use crate::wait::until;

tests![
    an_admissible_ruling_takes_the_key_runs_the_action_and_publishes_the_outcome,
    escalation_and_lack_of_information_use_nothing_up,
    an_approval_after_a_refusal_finds_the_proposal_closed,
    a_retraction_closes_its_proposal_and_no_other,
    a_refusal_or_a_retraction_after_the_execution_is_a_conflict,
    an_expired_ruling_or_proposal_is_refused_and_a_new_ruling_may_follow,
    a_ruling_that_expires_while_the_checks_run_is_refused,
    an_unmet_or_unknown_condition_spends_the_ruling,
    state_that_changed_since_the_ruling_spends_it_for_good,
    the_same_action_under_a_new_proposal_is_already_executed,
    a_second_ruling_on_one_proposal_is_already_executed,
    a_rejected_execution_is_undone_and_frees_the_key_but_not_the_ruling,
    a_failure_that_decides_nothing_uses_nothing_up,
    a_gate_with_a_part_missing_does_not_build,
];

async fn an_admissible_ruling_takes_the_key_runs_the_action_and_publishes_the_outcome(
    world: World,
) {
    let bank = Bank::open(world).await;
    let proposal = bank.propose("case", 50).await;
    let ruling = bank
        .rule(&proposal, admissible().on_condition(&AtMost { cents: 50 }))
        .await;

    bank.pays(&ruling).await;

    assert_eq!(bank.paid().await, ["paid case 50"]);
    let [execution] = bank
        .gate
        .executions("case")
        .await
        .unwrap()
        .try_into()
        .unwrap();
    assert_eq!(
        (execution.state, &execution.ruling_record),
        (ExecutionState::Committed, &ruling)
    );
    let [outcome] = bank.outcomes().await.try_into().ok().unwrap();
    let (settled, metadata) = (&outcome.data().0, outcome.metadata());
    assert_eq!(
        (settled.status(), settled.business_key()),
        (ExecutionStatus::Committed, "case")
    );
    assert_eq!(
        (settled.proposal(), settled.ruling()),
        (&identity(&proposal), &identity(&ruling))
    );
    assert_eq!(metadata.causation_id(), ruling.header("ce_id"));
    assert_eq!(metadata.correlation_id(), proposal.header("ce_id"));
    assert_eq!(metadata.classification(), Classification::Internal);
}

async fn escalation_and_lack_of_information_use_nothing_up(world: World) {
    let bank = Bank::open(world).await;
    let proposal = bank.propose("case", 50).await;

    let escalated = bank
        .rule(&proposal, Ruling::escalate("policy", "too large"))
        .await;
    bank.refuses(&escalated, Denial::Escalated).await;
    let unsure = bank
        .rule(
            &proposal,
            Ruling::insufficient_information("policy", "no history"),
        )
        .await;
    bank.refuses(&unsure, Denial::InsufficientInformation).await;

    assert_eq!(
        bank.world.count("SELECT count(*) FROM esp_used_up").await,
        0
    );
    bank.pays(&bank.rule(&proposal, admissible()).await).await;
}

async fn an_approval_after_a_refusal_finds_the_proposal_closed(world: World) {
    let bank = Bank::open(world).await;
    let proposal = bank.propose("case", 50).await;

    let attempt = bank
        .refuses(
            &bank.rule(&proposal, not_admissible()).await,
            Denial::NotAdmissible,
        )
        .await;
    bank.refuses(
        &bank.rule(&proposal, admissible()).await,
        Denial::ProposalClosed,
    )
    .await;

    assert_eq!(
        (attempt.business_key.as_deref(), attempt.proposal),
        (Some("case"), Some(identity(&proposal)))
    );
    assert!(attempt.detail.contains("over the limit"));
    bank.pays(&bank.admitted("case", 20).await).await;
}

async fn a_retraction_closes_its_proposal_and_no_other(world: World) {
    let bank = Bank::open(world).await;
    let proposal = bank.propose("case", 50).await;
    let retraction = bank.retract(&proposal).await;

    bank.refuses(&retraction.without("ce_dssematerial"), Denial::NotGenuine)
        .await;
    bank.refuses(&retraction, Denial::Retracted).await;
    bank.refuses(
        &bank.rule(&proposal, admissible()).await,
        Denial::ProposalClosed,
    )
    .await;

    bank.pays(&bank.admitted("case", 20).await).await;
}

async fn a_refusal_or_a_retraction_after_the_execution_is_a_conflict(world: World) {
    let bank = Bank::open(world).await;
    let proposal = bank.propose("case", 50).await;
    bank.pays(&bank.rule(&proposal, admissible()).await).await;

    bank.refuses(
        &bank.rule(&proposal, not_admissible()).await,
        Denial::Conflict,
    )
    .await;
    bank.refuses(&bank.retract(&proposal).await, Denial::Conflict)
        .await;
}

async fn an_expired_ruling_or_proposal_is_refused_and_a_new_ruling_may_follow(world: World) {
    let bank = Bank::open(world).await;
    let proposal = bank.propose("case", 50).await;
    let stale = bank
        .world
        .support
        .event(proposed("a", "case", 50))
        .expires_at(Utc::now() - TimeDelta::seconds(1));

    let lapsed = bank
        .rule(
            &proposal,
            Ruling::admissible("policy", "fine", Duration::ZERO),
        )
        .await;
    bank.refuses(&lapsed, Denial::Expired).await;
    assert_eq!(bank.submit(&lapsed).await, Some(Denial::RulingSpent));
    bank.refuses(
        &bank.rule(&stale.sign().await.unwrap(), admissible()).await,
        Denial::Expired,
    )
    .await;

    bank.pays(&bank.rule(&proposal, admissible()).await).await;
}

async fn a_ruling_that_expires_while_the_checks_run_is_refused(world: World) {
    let expiry = std::sync::Arc::new(std::sync::OnceLock::<chrono::DateTime<Utc>>::new());
    let awaited = expiry.clone();
    let slow = async move |_: &Credit, mut cx: Check<'_, Credit, Db>| {
        note(cx.db(), "paid by the check").await?;
        let expiry = *awaited.get().unwrap();
        until("the expiry", move || ready(Utc::now() > expiry)).await;
        Ok(())
    };
    let bank = Bank::with(world, |gate| gate.recheck(slow).in_database(pay).unwrap()).await;
    let brief = Ruling::admissible("policy", "fine", Duration::from_secs(3));
    let ruling = bank.rule(&bank.propose("case", 50).await, brief).await;
    expiry
        .set(
            bank.read::<CreditRuled>(&ruling)
                .await
                .metadata()
                .expires_at()
                .unwrap(),
        )
        .unwrap();

    assert_eq!(bank.submit(&ruling).await, Some(Denial::Expired));
    assert_eq!(bank.paid().await.len(), 0);
}

async fn an_unmet_or_unknown_condition_spends_the_ruling(world: World) {
    /// The same name as the one that the gate knows, with a further constraint.
    #[derive(Data)]
    #[data(name = "test.AtMost")]
    struct Stricter {
        cents: i64,
        per_day: i64,
    }
    #[derive(Data)]
    #[data(name = "test.OnWeekdays")]
    struct OnWeekdays {}

    let bank = Bank::open(world).await;
    let proposal = bank.propose("case", 50).await;
    let met = || admissible().on_condition(&AtMost { cents: 99 });
    let cases = [
        (
            met().on_condition(&AtMost { cents: 49 }),
            Denial::UnmetCondition,
        ),
        (met().on_condition(&OnWeekdays {}), Denial::UnknownCondition),
        (
            admissible().on_condition(&Stricter {
                cents: 99,
                per_day: 0,
            }),
            Denial::UnknownCondition,
        ),
    ];

    for (ruling, denial) in cases {
        let ruling = bank.rule(&proposal, ruling).await;
        bank.refuses(&ruling, denial).await;
        assert_eq!(bank.submit(&ruling).await, Some(Denial::RulingSpent));
    }
    bank.pays(&bank.rule(&proposal, met()).await).await;
}

async fn state_that_changed_since_the_ruling_spends_it_for_good(world: World) {
    let bank = Bank::open(world).await;
    let proposal = bank.propose("case", 50).await;
    let ruling = bank.rule(&proposal, admissible()).await;

    bank.sql("INSERT INTO journal (entry) VALUES ('closed a')")
        .await;
    assert_eq!(
        bank.refuses(&ruling, Denial::StateChanged).await.detail,
        "the account is closed"
    );
    bank.sql("DELETE FROM journal").await;

    assert_eq!(bank.submit(&ruling).await, Some(Denial::RulingSpent));
    bank.pays(&bank.rule(&proposal, admissible()).await).await;
}

async fn the_same_action_under_a_new_proposal_is_already_executed(world: World) {
    let bank = Bank::open(world).await;
    bank.pays(&bank.admitted("case", 50).await).await;

    bank.refuses(&bank.admitted("case", 50).await, Denial::AlreadyExecuted)
        .await;
    bank.refuses(&bank.admitted("case", 51).await, Denial::AlreadyExecuted)
        .await;
    bank.pays(&bank.admitted("another case", 50).await).await;
}

async fn a_second_ruling_on_one_proposal_is_already_executed(world: World) {
    let bank = Bank::open(world).await;
    let proposal = bank.propose("case", 50).await;

    bank.pays(&bank.rule(&proposal, admissible()).await).await;
    bank.refuses(
        &bank.rule(&proposal, admissible()).await,
        Denial::AlreadyExecuted,
    )
    .await;
}

async fn a_rejected_execution_is_undone_and_frees_the_key_but_not_the_ruling(world: World) {
    let bank = Bank::open(world).await;
    let ruling = bank.admitted("case", -1).await;

    bank.send(&ruling).await;
    assert_eq!(bank.paid().await.len(), 0);
    assert_eq!(bank.submit(&ruling).await, Some(Denial::RulingSpent));

    bank.pays(&bank.admitted("case", 1).await).await;
    assert_eq!(
        bank.statuses().await,
        [ExecutionStatus::Failed, ExecutionStatus::Committed]
    );
}

async fn a_failure_that_decides_nothing_uses_nothing_up(world: World) {
    let failing = async |permit: Permit<'_, Credit, Db>| {
        pay(permit).await?;
        Err(HandlerError::retry("not now"))
    };
    let ruining = async |mut permit: Permit<'_, Credit, Db>| {
        let _ = sqlx::query("ROLLBACK").execute(permit.db()).await;
        Ok(())
    };
    let bank = Bank::open(world).await;
    let ruling = bank.admitted("case", 50).await;

    let broken = || gate_of(&bank.world, &bank.executor);
    for gate in [broken().in_database(failing), broken().in_database(ruining)] {
        assert_eq!(
            gate.unwrap().submit(&ruling).await.unwrap_err().kind(),
            ErrorKind::Handler
        );
    }

    assert_eq!(
        (bank.paid().await.len(), bank.world.pending().await),
        (0, 0)
    );
    bank.pays(&ruling).await;
}

async fn a_gate_with_a_part_missing_does_not_build(world: World) {
    let bank = Bank::open(world).await;
    let bare = || Gate::builder::<CreditSettled>(&bank.world.outbox, &bank.executor);
    let cases = [
        (bare(), ".proposals::<"),
        (
            bare()
                .proposals::<CreditProposed>()
                .rulings::<CreditRuled>([""; 0]),
            ".rulings::<",
        ),
        (
            bare()
                .proposals::<CreditProposed>()
                .rulings::<CreditRuled>(["risk"]),
            ".recheck(",
        ),
        (gate_of(&bank.world, &bank.world.accounts), ".publishes::<"),
    ];
    for (builder, fix) in cases {
        let error = builder.in_database(pay).unwrap_err();
        assert!(
            error.kind() == ErrorKind::Config && error.to_string().contains(fix),
            "{error}"
        );
    }
}
