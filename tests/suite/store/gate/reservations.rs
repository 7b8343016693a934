//! What goes with an outside call: its reservation, its key, its resolver, and a call that was not sent.

use esp_core::signing::Key;
use esp_core::{Actor, End, Ruling};
use esp_outbox::gate::{
    Check, Denial, Execution, ExecutionState, Outcome, OutsidePermit, Resolver, Settling,
};
use esp_outbox::{HandlerError, Page};
use tokio::sync::{mpsc, oneshot};

use super::desk::*;
use crate::wait::until;

tests![
    a_reservation_keeps_three_refunds_from_overpaying_however_each_is_settled,
    a_call_that_was_not_sent_holds_nothing_and_is_checked_afresh,
    a_call_that_is_never_sent_ends_when_its_ruling_expires,
    a_running_consumer_calls_again_and_resolves_by_itself,
    the_key_of_a_try_changes_only_after_a_definite_failure,
    a_call_that_was_not_sent_ends_when_its_rulers_key_is_revoked,
    a_late_word_that_nothing_was_sent_leaves_the_next_try_alone,
    a_ruling_that_meets_a_call_waits_for_its_answer,
];

const SECOND: std::time::Duration = std::time::Duration::from_secs(1);
const RESERVED: &str = "SELECT CAST(coalesce(sum(CAST(substr(entry, 6) AS bigint)), 0) AS bigint) FROM journal WHERE entry LIKE 'hold %'";

async fn fits_the_payment(
    credit: &Credit,
    mut cx: Check<'_, Credit, Db>,
) -> Result<(), HandlerError> {
    let reserved: i64 = sqlx::query_scalar(RESERVED).fetch_one(cx.db()).await?;
    match reserved + credit.cents {
        ..=1000 => Ok(()),
        _ => Err(HandlerError::reject("it is more than was paid")),
    }
}

async fn reserve(credit: &Credit, mut cx: Check<'_, Credit, Db>) -> Result<(), HandlerError> {
    Ok(note(cx.db(), &format!("hold {}", credit.cents)).await?)
}

async fn settle(credit: &Credit, mut cx: Settling<'_, Db>) -> Result<(), HandlerError> {
    let had_committed = cx.previous() == ExecutionState::Committed;
    assert_eq!(had_committed, cx.state() == ExecutionState::Reversed);
    let entry = match cx.state() {
        ExecutionState::Failed => format!("hold {}", -credit.cents),
        state => format!("settled {} {state}", credit.case),
    };
    Ok(note(cx.db(), &entry).await?)
}

pub fn reserving(gate: Builder) -> Builder {
    gate.recheck(fits_the_payment).reserve(reserve, settle)
}

pub async fn reserved(bank: &Bank) -> i64 {
    bank.world.count(RESERVED).await
}

pub struct NeverArrived;

impl Resolver for NeverArrived {
    async fn resolve(&self, _: &Execution) -> Result<Option<Outcome>, HandlerError> {
        Ok(Some(Outcome::failed("It never arrived.")))
    }
}

fn not_sent() -> Option<Outcome> {
    Some(Outcome::not_sent("the connection was refused"))
}

async fn a_reservation_keeps_three_refunds_from_overpaying_however_each_is_settled(world: World) {
    let provider = Scripted::default();
    let resolver = Actor::service("resolver");
    let bank = desk(world, |gate| {
        provider.behind(reserving(gate).resolver(NeverArrived, resolver, SECOND))
    })
    .await;
    provider.will([
        Some(Outcome::failed("declined")),
        None,
        Some(Outcome::pending("queued")),
    ]);

    bank.execution("by its answer", 900).await;
    bank.execution("by a resolver", 900).await;
    assert_eq!(
        bank.attempt("meanwhile", 900).await,
        Some(Denial::StateChanged)
    );
    bank.after(HOUR, &bank.gate).await;
    let pending = bank.execution("by hand", 900).await;
    let paid = bank
        .gate
        .settle(&pending, Outcome::committed("statement 1"), &operator())
        .await
        .unwrap();
    assert_eq!(
        bank.attempt("afterwards", 900).await,
        Some(Denial::StateChanged)
    );
    bank.gate
        .settle(&paid, Outcome::reversed("charged back"), &operator())
        .await
        .unwrap();

    let holds = ["hold 900", "hold -900", "hold 900", "hold -900", "hold 900"];
    assert_eq!(
        bank.world.journal().await,
        [
            &holds[..],
            &["settled by hand committed", "settled by hand reversed"]
        ]
        .concat()
    );
}

async fn a_call_that_was_not_sent_holds_nothing_and_is_checked_afresh(world: World) {
    let provider = Scripted::default();
    let bank = desk(world, |gate| {
        provider.behind(reserving(gate).budget(daily(5000)))
    })
    .await;
    provider.will([not_sent(), not_sent(), not_sent()]);

    assert_eq!(
        [
            bank.attempt("first", 900).await,
            bank.attempt("second", 800).await
        ],
        [Some(Denial::NotSent); 2]
    );
    let status = bank.world.outbox.status().await.unwrap();
    assert_eq!(
        (
            &*status.unsent[0].name,
            status.unsent[0].count,
            status.in_doubt.len()
        ),
        ("test.credit", 2, 0)
    );
    assert_eq!(
        (
            reserved(&bank).await,
            bank.used().await,
            bank.world.pending().await
        ),
        (0, 0, 0)
    );

    while bank.after(60 * SECOND, &bank.gate).await {}

    let mut ends = Vec::from_iter(
        bank.ends()
            .await
            .into_iter()
            .map(|it| (it.0.as_str(), it.1)),
    );
    ends.sort_by_key(|it| it.0);
    assert_eq!(
        ends,
        [("denied", Some(Denial::StateChanged)), ("executed", None)]
    );
    assert_eq!(reserved(&bank).await, bank.used().await);
    assert_eq!(bank.world.outbox.status().await.unwrap().unsent, []);
}

async fn a_call_that_is_never_sent_ends_when_its_ruling_expires(world: World) {
    let provider = Scripted::default();
    let bank = desk(world, |gate| provider.behind(gate)).await;
    provider.will(vec![not_sent(); 9]);

    bank.attempt("case", 50).await;
    while bank.after(HOUR * 2 / 5, &bank.gate).await {}

    assert_eq!(
        bank.ends().await,
        [(End::Expired, Some(Denial::Expired), Some(50))]
    );
    assert_eq!(provider.try_keys().len(), 3);
}

async fn a_running_consumer_calls_again_and_resolves_by_itself(world: World) {
    let provider = Scripted::default();
    let resolver = Actor::service("resolver");
    let bank = desk(world, |gate| {
        provider.behind(gate.resolver(NeverArrived, resolver, SECOND))
    })
    .await;
    provider.will([not_sent(), Some(Outcome::pending("queued"))]);
    let _running = bank.world.idle(&bank.consumer);

    bank.attempt("case", 50).await;

    until("the resolver", async || {
        bank.ends().await == [(End::Failed, None, Some(50))]
    })
    .await;
    let interventions = bank
        .world
        .outbox
        .interventions(Page::first(9))
        .await
        .unwrap();
    assert_eq!(interventions[0].actor, "service:resolver");
    let timers = bank.world.outbox.timers(Page::first(9)).await.unwrap();
    let next_run = timers
        .iter()
        .find(|it| it.key.contains("resolver"))
        .unwrap();
    assert!(next_run.due_at > chrono::Utc::now() - HOUR, "{next_run:?}");
}

async fn the_key_of_a_try_changes_only_after_a_definite_failure(world: World) {
    let provider = Scripted::default();
    let bank = desk(world, |gate| provider.behind(gate)).await;
    provider.will([not_sent(), Some(Outcome::failed("declined")), None]);

    bank.attempt("case", 666).await;
    bank.after(60 * SECOND, &bank.gate).await;
    let doubt = bank.execution("case", 600).await;

    let [unsent, declined, second] = provider.try_keys().try_into().unwrap();
    assert_eq!([&unsent, &declined], [&doubt.idempotency_key; 2]);
    assert_ne!(second, declined);
    assert_eq!(
        bank.gate.unsettled(Page::first(1)).await.unwrap()[0].try_key,
        second
    );
}

async fn a_call_that_was_not_sent_ends_when_its_rulers_key_is_revoked(world: World) {
    let provider = Scripted::default();
    let bank = desk(world, |gate| provider.behind(gate)).await;
    provider.will([not_sent()]);
    bank.attempt("case", 50).await;

    bank.world.keys.change("risk", Key::compromised);
    while bank.after(60 * SECOND, &bank.gate).await {}

    assert_eq!(
        bank.ends().await,
        [(End::Denied, Some(Denial::NotGenuine), None)]
    );
    assert_eq!(provider.try_keys().len(), 1);
}

type Called = mpsc::UnboundedReceiver<oneshot::Sender<Outcome>>;

/// Each of its calls waits to be answered by the test.
async fn answered_by_hand(world: World) -> (Bank, Called) {
    let (calls, called) = mpsc::unbounded_channel();
    let call = async move |_: OutsidePermit<'_, Credit>| {
        let (answer, answered) = oneshot::channel();
        calls.send(answer).unwrap();
        Ok(answered.await.unwrap())
    };
    (
        desk(world, |gate| gate.deadline(HOUR).outside(call).unwrap()).await,
        called,
    )
}

async fn until_called(submitting: impl Future, called: &mut Called) -> oneshot::Sender<Outcome> {
    tokio::select! {
        _ = submitting => panic!("it made no call"),
        call = called.recv() => call.unwrap(),
    }
}

async fn a_ruling_that_meets_a_call_waits_for_its_answer(world: World) {
    let (bank, mut called) = answered_by_hand(world).await;
    let brief = Ruling::admissible("policy", "briefly", 30 * SECOND);
    let brief = bank.rule(&bank.propose("case", 900).await, brief).await;
    let mut first = Box::pin(bank.submit(&brief));
    let unsent = until_called(&mut first, &mut called).await;

    assert_eq!(bank.attempt("case", 90).await, Some(Denial::NotSent));
    unsent.send(not_sent().unwrap()).unwrap();
    first.await;
    let mut later = Box::pin(async { while bank.after(60 * SECOND, &bank.gate).await {} });
    until_called(&mut later, &mut called)
        .await
        .send(Outcome::committed("paid"))
        .unwrap();
    later.await;

    let executed = (End::Executed, None, Some(90));
    assert!(bank.ends().await.contains(&executed));
    assert_eq!(bank.ends().await.len(), 2);
}

async fn a_late_word_that_nothing_was_sent_leaves_the_next_try_alone(world: World) {
    let (bank, mut called) = answered_by_hand(world).await;
    let ruling = bank.admitted("case", 50).await;
    let states = async || {
        Vec::from_iter(
            bank.gate
                .executions("case")
                .await
                .unwrap()
                .iter()
                .map(|it| it.state),
        )
    };
    let mut first = Box::pin(bank.submit(&ruling));
    let mut second = Box::pin(bank.submit(&ruling));

    let unsent = until_called(&mut first, &mut called).await;
    // As after a commit whose confirmation was lost.
    bank.sql("DELETE FROM esp_executions").await;
    bank.sql("DELETE FROM esp_used_up").await;
    let sent = until_called(&mut second, &mut called).await;
    unsent.send(not_sent().unwrap()).unwrap();

    assert_eq!(first.await, Some(Denial::NotSent));
    assert_eq!(states().await, [ExecutionState::Running]);
    sent.send(Outcome::committed("paid")).unwrap();
    assert_eq!(second.await, None);
    while bank.after(60 * SECOND, &bank.gate).await {}
    assert_eq!(bank.ends().await, [(End::Executed, None, Some(50))]);
}
