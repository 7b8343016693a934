use esp_core::transport::Record;
use esp_core::{Actor, ActorKind, ErrorKind, Event, EventRef, Producer, Revision};
use esp_outbox::{ConsumerBuilder, HandlerError, Projection};

use super::signatures::{PaidOut, Payouts, paid_out};
use super::world::*;
use crate::contracts::*;
use crate::log::{deliver, record_of};
use crate::records::RecordExt;

tests![
    a_correction_and_a_retraction_follow_the_original_which_stays_in_the_log,
    revisions_are_skipped_if_ignored_or_of_a_type_that_is_not_read,
    an_unhandled_revision_holds_back_its_subject_until_it_is_redriven,
    a_producer_refuses_an_unsound_revision,
    a_consumer_refuses_an_unsound_revision,
    a_revision_without_its_marker_is_refused_and_not_skipped,
    a_revision_of_a_signed_event_must_be_signed,
];

/// A deposit was recorded wrongly.
#[derive(Event)]
#[event(product = Movements, class = Revision, name = "test.deposit-revised", version = "1.0")]
struct DepositRevised(Revision<Deposited>);

/// A payout was recorded wrongly.
#[derive(Event)]
#[event(product = Payouts, class = Revision, name = "test.payout-revised", version = "1.0")]
struct PayoutRevised(Revision<PaidOut>);

async fn reviser(world: &World) -> Producer<Accounts> {
    let builder = Producer::builder(&world.deployment, Actor::service("accounts"))
        .signer(world.keys.issue("teller", "accounts", [ActorKind::Service]))
        .publishes::<DepositRevised>()
        .publishes::<PayoutRevised>()
        .publishes::<PaidOut>();
    let _turn = crate::wait::REGISTRY.lock().await;
    builder.start().await.unwrap()
}

fn auditor() -> Actor {
    Actor::human("the-auditor")
}

fn identity(record: &Record) -> EventRef {
    let [source, id] = ["ce_source", "ce_id"].map(|name| record.header(name).unwrap());
    EventRef::new(source, id)
}

/// A deposit, its correction, and a later deposit in the same account.
async fn history(world: &World) -> [Record; 3] {
    let deposits = world.sealed([deposited("acct", 1), deposited("acct", 3)]);
    let [original, later] = deposits.await.try_into().unwrap();
    let revision = Revision::correct(
        identity(&original),
        deposited("acct", 2),
        "typo",
        &auditor(),
    );
    let revision = record_of(reviser(world).await.event(DepositRevised(revision))).await;
    [original, revision, later]
}

async fn journal_revision(
    event: &Envelope<DepositRevised>,
    mut cx: Projection<'_, Db>,
) -> Result<(), HandlerError> {
    let (subject, revision) = (event.metadata().subject(), &event.data().0);
    let cents = revision.corrected().map(|deposit| deposit.cents);
    let (reason, by) = (revision.reason(), revision.accepted_by());
    Ok(note(cx.db(), &format!("{subject} {cents:?}: {reason}, {by}")).await?)
}

const CORRECTED: &str = "acct Some(2): typo, human:the-auditor";

fn unaware(world: &World, name: &str) -> ConsumerBuilder<Db> {
    world.consumer(name).project(journal_deposit)
}

fn aware(world: &World, name: &str) -> ConsumerBuilder<Db> {
    unaware(world, name).project(journal_revision)
}

async fn a_correction_and_a_retraction_follow_the_original_which_stays_in_the_log(world: World) {
    let original = world.sealed([deposited("acct", 1)]).await.remove(0);
    world.send([original.clone()]).await;
    let (reviser, id) = (reviser(&world).await, identity(&original));
    let drafts = [
        Revision::correct(id.clone(), deposited("acct", 2), "typo", &auditor()),
        Revision::retract(id.clone(), "acct", "bounced", &auditor()),
    ]
    .map(|revision| reviser.event(DepositRevised(revision)));
    let mut tx = world.pool.begin().await.unwrap();
    world.outbox.enqueue_all(&mut tx, drafts).await.unwrap();
    tx.commit().await.unwrap();
    let check = async |event: &Envelope<DepositRevised>, mut cx: Projection<'_, Db, EventRef>| {
        assert_eq!(event.data().0.original(), cx.state());
        assert_eq!(event.metadata().revises(), Some("test.deposited"));
        Ok(note(cx.db(), "names the original").await?)
    };

    let consumer = aware(&world, "c").build().unwrap();
    let _running = (world.relay(), world.consume(&consumer));

    assert_eq!(
        world.journal_reaches(3).await,
        ["acct 1", CORRECTED, "acct None: bounced, human:the-auditor"]
    );
    let log = world.records("movements").await;
    assert_eq!(
        (identity(&log[0]), log[0].value()),
        (id.clone(), original.value())
    );
    let checker = world.consumer("d").state(id).project(check);
    let checker = checker.retries(1, SOON).build().unwrap();
    deliver(&checker, log).await;
    assert_eq!(checker.counts().handled, 2);
}

async fn revisions_are_skipped_if_ignored_or_of_a_type_that_is_not_read(world: World) {
    let records = history(&world).await;
    let ignoring = unaware(&world, "c").ignore_revisions::<Deposited>();
    let freeze = async |_: &Envelope<Frozen>, _: Projection<'_, Db>| Ok(());
    let elsewhere = world.consumer("d").project(freeze);

    for (consumer, skipped) in [(ignoring, 1), (elsewhere, 3)] {
        let consumer = consumer.build().unwrap();
        deliver(&consumer, records.clone()).await;
        let counts = consumer.counts();
        assert_eq!((counts.skipped, counts.dead_letters), (skipped, 0));
    }
    assert_eq!(world.journal().await, ["acct 1", "acct 3"]);
}

async fn an_unhandled_revision_holds_back_its_subject_until_it_is_redriven(world: World) {
    let mut records = history(&world).await.to_vec();
    records.extend(world.sealed([deposited("b", 1)]).await);
    let consumer = unaware(&world, "c").ignore_revisions::<Frozen>();

    deliver(&consumer.build().unwrap(), records).await;

    assert_eq!(world.journal().await, ["acct 1", "b 1"]);
    assert_eq!(
        world.reasons("c").await,
        [Reason::UnhandledRevision, Reason::Held]
    );

    let (name, id) = (world.name("c"), world.letters("c").await[0].id);
    let by = operator();
    let redriven = world.outbox.redrive_dead_letter(&name, id, &by);
    redriven.await.unwrap();
    let _running = world.idle(&aware(&world, "c").build().unwrap());

    assert_eq!(
        world.journal_reaches(4).await,
        ["acct 1", CORRECTED, "acct 3", "b 1"]
    );
}

async fn a_producer_refuses_an_unsound_revision(world: World) {
    let reviser = reviser(&world).await;
    let ours = |id| EventRef::new("urn:esp:accounts:movements", id);
    let theirs = EventRef::new("urn:esp:support:proposals", "1");
    let mut tx = world.pool.begin().await.unwrap();

    for (original, reason, by, words) in [
        (theirs, "typo", auditor(), "only its owner"),
        (ours(""), "typo", auditor(), "original"),
        (ours("1"), " ", auditor(), "needs a reason"),
        (ours("1"), "typo", Actor::human(""), "accepting authority"),
        (ours("1"), "typo", Actor::ai_agent("m"), "AI agent"),
    ] {
        let revision = Revision::correct(original, deposited("a", 2), reason, &by);
        let draft = reviser.event(DepositRevised(revision));
        let error = world.outbox.enqueue(&mut tx, draft).await.expect_err(words);
        assert_eq!(error.kind(), ErrorKind::Invalid, "{error}");
        assert!(error.to_string().contains(words), "{error}");
    }
    tx.commit().await.unwrap();
    assert_eq!(world.pending().await, 0);
}

/// Replaces the last `old` in the value, as another language's producer might have written it.
fn rewritten(record: &Record, old: &str, new: &str) -> Record {
    let mut value = record.value().unwrap().to_vec();
    let at = value.windows(old.len()).rposition(|w| w == old.as_bytes());
    value[at.unwrap()..][..old.len()].copy_from_slice(new.as_bytes());
    record.with_value(Some(&value))
}

async fn a_consumer_refuses_an_unsound_revision(world: World) {
    let [_, real, _] = history(&world).await;
    let records = [
        rewritten(&real, "esp:accounts", "esp:treasury"),
        rewritten(&real, "acct", "else"),
        rewritten(&real, "typo", "    "),
        rewritten(&real, "human:the-auditor", "ai-agent:reviewer"),
        real,
    ];

    let consumer = aware(&world, "c").max_transactions(1).build().unwrap();
    deliver(&consumer, records).await;

    use Reason::*;
    assert_eq!(
        world.reasons("c").await,
        [WrongOwner, WrongSubject, BadData, ForbiddenActor]
    );
    assert_eq!(world.journal().await, [CORRECTED]);
}

async fn a_revision_without_its_marker_is_refused_and_not_skipped(world: World) {
    let [_, real, _] = history(&world).await;
    let stripped = real.without("ce_esprevises");
    let misdirected = real.with("ce_esprevises", "test.frozen");

    deliver(&unaware(&world, "c").build().unwrap(), [stripped.clone()]).await;
    let records = [stripped, misdirected, real];
    deliver(&aware(&world, "d").build().unwrap(), records).await;

    assert_eq!(world.reasons("c").await, [Reason::BadAttribute]);
    assert_eq!(world.reasons("d").await, [Reason::BadAttribute; 2]);
    assert_eq!(world.journal().await, [CORRECTED]);
}

async fn a_revision_of_a_signed_event_must_be_signed(world: World) {
    let reviser = reviser(&world).await;
    let payout = async |cents| record_of(reviser.event(paid_out(cents))).await;
    let revision = Revision::correct(identity(&payout(1).await), paid_out(2), "typo", &auditor());
    let real = record_of(reviser.event(PayoutRevised(revision))).await;
    let forged = real.without("ce_dssematerial");
    let records = [forged, payout(3).await, real, payout(4).await];
    let paid = async |event: &Envelope<PaidOut>, mut cx: Projection<'_, Db>| {
        Ok(note(cx.db(), &format!("paid {}", event.data().cents)).await?)
    };
    let revised = async |event: &Envelope<PayoutRevised>, mut cx: Projection<'_, Db>| {
        let signer = event.metadata().signed_by().unwrap().principal();
        Ok(note(cx.db(), &format!("revised by {signer}")).await?)
    };

    let aware = world.consumer("c").project(revised).build().unwrap();
    deliver(&aware, records.clone()).await;
    let unaware = world.consumer("d").project(paid).max_transactions(1);
    deliver(&unaware.build().unwrap(), records).await;

    assert_eq!(world.reasons("c").await, [Reason::Unsigned]);
    // Only the genuine revision holds back the account.
    assert_eq!(world.journal().await, ["paid 3", "revised by teller"]);
    use Reason::{Held, UnhandledRevision};
    assert_eq!(
        world.reasons("d").await,
        [UnhandledRevision, UnhandledRevision, Held]
    );
}
