//! Context assembly.

use std::time::Duration;

use chrono::{DateTime, TimeDelta, Utc};
use esp_core::signing::Key;
use esp_core::transport::Record;
use esp_core::{Access, Actor, ActorKind, Classification, ErrorKind, Event, EventClass, EventRef};
use esp_core::{Evidence, Producer, Product, Revision, Ruling, Verdict};
use esp_outbox::archive::{Archive, Assembled, ContextEvaluator, Intent, IntentBuilder};
use esp_outbox::archive::{Lack, Need, Policy};
use esp_outbox::gate::Denial;
use esp_outbox::{HandlerError, Ruler};

use super::archive::*;
use super::signatures::{PaidOut, Payouts, paid_out};

tests![
    the_newest_events_of_the_subject_are_selected_as_of_the_moment,
    a_state_that_is_sent_again_does_not_pass_for_the_newest,
    an_event_with_no_sequence_leaves_the_numbered_ones_in_order,
    once_a_state_is_erased_only_its_age_gives_away_an_older_one,
    revisions_apply_from_when_they_were_made,
    a_revision_that_is_archived_late_does_not_undo_a_later_one,
    an_event_that_was_altered_in_the_archive_is_unreadable,
    a_retracted_event_is_not_revived_by_a_change_to_the_link,
    what_is_absent_or_stale_is_named_unless_it_is_optional,
    a_derived_event_is_authoritative_only_for_its_granted_purpose,
    an_event_that_cannot_be_read_is_missing_and_no_older_one_stands_in,
    an_event_among_the_dead_letters_is_missing,
    a_ruling_records_the_digest_and_the_evidence_of_its_context,
    missing_or_stale_context_gives_insufficient_information,
    an_intent_that_makes_no_sense_is_refused,
];

fn intent(world: &World) -> IntentBuilder<Db> {
    Archive::new(&world.outbox).intent("credit", &world.deployment)
}

fn of_deposits(world: &World, need: Need) -> Intent<Db> {
    let intent = intent(world).needs::<Deposited>(need);
    intent.revisions::<DepositRevised, _>().build().unwrap()
}

async fn now(intent: &Intent<Db>) -> Assembled {
    intent.assemble("a", Utc::now()).await.unwrap()
}

fn cents(context: &Assembled) -> Vec<i64> {
    let events = context.events::<Deposited>();
    events.map(|it| it.data().cents).collect()
}

fn missing(context: &Assembled) -> Vec<String> {
    context.missing().iter().map(ToString::to_string).collect()
}

#[track_caller]
fn refusal(context: &Assembled) -> Reason {
    match context.missing().first().map(|it| &it.lack) {
        Some(Lack::Unreadable(refusal)) => refusal.reason(),
        _ => panic!("{context:?}"),
    }
}

fn day(day: u32) -> DateTime<Utc> {
    format!("2020-01-{day:02}T00:00:00Z").parse().unwrap()
}

/// As if it had occurred and been recorded on that day.
fn on_day(record: &Record, n: u32) -> Record {
    let time = day(n).to_rfc3339();
    record.with("ce_time", &time).with("ce_recordedtime", &time)
}

async fn the_newest_events_of_the_subject_are_selected_as_of_the_moment(world: World) {
    let records = deposits(&world, [("a", 1), ("a", 2), ("a", 3), ("b", 4)]).await;
    let mut records: Vec<_> = records
        .iter()
        .zip(1..)
        .map(|(it, n)| on_day(it, n))
        .collect();
    records.push(
        record_of(world.accounts.event(Frozen {
            account: "a".into(),
        }))
        .await,
    );
    keep(&world, &records).await;

    let intent = of_deposits(&world, Need::required().newest(2));
    let at = async |moment| intent.assemble("a", moment).await.unwrap();
    assert_eq!(cents(&now(&intent).await), [3, 2]);
    assert_eq!(cents(&at(day(2)).await), [2, 1]);
    assert_eq!(cents(&at(day(2) - TimeDelta::microseconds(1)).await), [1]);

    let context = at(day(4)).await;
    let newest = context.events::<Deposited>().next().unwrap();
    assert_eq!(
        (
            newest.metadata().class(),
            newest.age(),
            newest.is_authoritative()
        ),
        (EventClass::StateChange, 24 * HOUR, true)
    );
    assert_eq!(context.events::<Frozen>().count(), 0);
    assert_eq!(context.digest(), at(day(4)).await.digest());
    assert_ne!(context.digest(), at(day(5)).await.digest());
}

async fn a_state_that_is_sent_again_does_not_pass_for_the_newest(world: World) {
    for n in [2_i64, 1] {
        let draft = world.accounts.event(deposited("a", n));
        keep(&world, [&record_of(draft.sequence(n.unsigned_abs())).await]).await;
    }
    assert_eq!(
        cents(&now(&of_deposits(&world, Need::required())).await),
        [2]
    );
}

async fn state(world: &World, n: i64) -> Record {
    let draft = world.accounts.event(deposited("a", n));
    record_of(draft.sequence(n.unsigned_abs())).await
}

async fn an_event_with_no_sequence_leaves_the_numbered_ones_in_order(world: World) {
    let intent = of_deposits(&world, Need::required().newest(10));
    let [early, late] = deposits(&world, [("a", 100), ("a", 200)]).await;
    keep(
        &world,
        [&early, &state(&world, 3).await, &state(&world, 1).await],
    )
    .await;
    assert_eq!(cents(&now(&intent).await), [3, 1, 100]);
    keep(&world, [&late, &state(&world, 2).await]).await;
    assert_eq!(cents(&now(&intent).await), [200, 3, 2, 1, 100]);
}

async fn once_a_state_is_erased_only_its_age_gives_away_an_older_one(world: World) {
    let newer = on_day(&state(&world, 2).await, 2);
    let resent = state(&world, 1).await.with("ce_time", &day(1).to_rfc3339());
    let archive = keep(&world, [&newer, &resent]).await;
    let any = of_deposits(&world, Need::required());
    assert_eq!(cents(&now(&any).await), [2]);

    archive
        .erase_before(MOVEMENTS, day(5), &operator())
        .await
        .unwrap();
    let context = now(&any).await;
    assert_eq!((cents(&context), missing(&context)), (vec![1], vec![]));
    let fresh = of_deposits(&world, Need::required().fresh_for(HOUR));
    assert_eq!(missing(&now(&fresh).await), ["test.deposited is stale"]);
}

async fn a_revision_that_is_archived_late_does_not_undo_a_later_one(world: World) {
    let intent = of_deposits(&world, Need::required());
    let [first, second] = deposits(&world, [("a", 1), ("a", 2)]).await;
    let retraction = on_day(&revise(&world, &first, None).await, 3);
    let correction = on_day(&revise(&world, &first, Some(10)).await, 2);
    keep(&world, [&on_day(&first, 1), &retraction, &correction]).await;
    assert_eq!(missing(&now(&intent).await), ["test.deposited is absent"]);

    keep(&world, [&on_day(&second, 4)]).await;
    let reviser = producer::<DepositRevised>(&world).await;
    // A number outranks a time, and at the same number and time the last to come applies.
    for (cents_now, number, n, expected) in [(20, 2, 5, 20), (30, 1, 6, 20), (40, 2, 5, 40)] {
        let (corrected, by) = (deposited("a", cents_now), Actor::human("auditor"));
        let revision = Revision::correct(identity(&second), corrected, "typo", &by);
        let record = record_of(reviser.event(DepositRevised(revision)).sequence(number)).await;
        keep(&world, [&on_day(&record, n)]).await;
        assert_eq!(cents(&now(&intent).await), [expected]);
    }
}

#[track_caller]
fn assert_damaged(context: &Assembled, how: &str) {
    assert_eq!(
        (refusal(context), cents(context)),
        (Reason::BadData, vec![])
    );
    assert!(missing(context)[0].contains(how), "{context:?}");
}

async fn an_event_that_was_altered_in_the_archive_is_unreadable(world: World) {
    keep(&world, &deposits(&world, [("a", 60), ("a", 5)]).await).await;
    let intent = of_deposits(&world, Need::optional());
    let before = now(&intent).await;
    assert_eq!(cents(&before), [5]);
    for (change, how) in [
        (
            "UPDATE esp_archive_bodies SET value = (SELECT value FROM esp_archive_bodies WHERE entry = 1)",
            "its body or its links were altered",
        ),
        (
            "UPDATE esp_archive SET recorded_at = NULL",
            "the row was altered",
        ),
    ] {
        tamper(&world, change).await;
        let after = intent.assemble("a", before.as_of()).await.unwrap();
        assert_damaged(&after, how);
        assert_ne!(after.digest(), before.digest());
    }
}

async fn a_retracted_event_is_not_revived_by_a_change_to_the_link(world: World) {
    let [deposit] = deposits(&world, [("a", 5)]).await;
    keep(&world, [&deposit, &revise(&world, &deposit, None).await]).await;
    let intent = of_deposits(&world, Need::required());
    assert_eq!(missing(&now(&intent).await), ["test.deposited is absent"]);
    for change in [
        "UPDATE esp_archive_links SET event_id = 'other'",
        "DELETE FROM esp_archive_links",
    ] {
        tamper(&world, change).await;
        assert_damaged(&now(&intent).await, "its links were altered");
    }
}

async fn revisions_apply_from_when_they_were_made(world: World) {
    let [older, newer] = deposits(&world, [("a", 1), ("a", 2)]).await;
    let records = [
        on_day(&older, 1),
        on_day(&newer, 2),
        on_day(&revise(&world, &newer, Some(20)).await, 3),
        on_day(&revise(&world, &newer, Some(200)).await, 4),
        on_day(&revise(&world, &newer, None).await, 5),
        on_day(&revise(&world, &older, None).await, 6),
    ];
    keep(&world, &records).await;
    let intent = of_deposits(&world, Need::required());
    for (n, expected, evidence) in [
        (2, Some(2), &[1][..]),
        (3, Some(20), &[1, 2]),
        (4, Some(200), &[1, 3]),
        (5, Some(1), &[1, 4, 0]),
        (6, None, &[1, 4, 0, 5]),
    ] {
        let context = intent.assemble("a", day(n)).await.unwrap();
        assert_eq!(cents(&context), Vec::from_iter(expected), "day {n}");
        assert_eq!(context.missing().is_empty(), expected.is_some(), "day {n}");
        let evidence: Vec<_> = evidence.iter().map(|at| identity(&records[*at])).collect();
        assert_eq!(
            Vec::from_iter(context.evidence().cloned()),
            evidence,
            "day {n}"
        );
    }

    let context = intent.assemble("a", day(3)).await.unwrap();
    let corrected = context.events::<Deposited>().next().unwrap();
    assert_eq!(
        corrected.correction().unwrap().identity(),
        &identity(&records[2])
    );
    assert_eq!(
        corrected.age(),
        24 * HOUR,
        "a correction makes it no fresher"
    );
}

async fn what_is_absent_or_stale_is_named_unless_it_is_optional(world: World) {
    let [deposit] = deposits(&world, [("a", 1)]).await;
    let score = record_of(world.accounts.event(scored("a", 0.5))).await;
    let archive = keep(&world, [&on_day(&deposit, 1), &on_day(&score, 1)]).await;
    let intent = intent(&world)
        .needs::<Deposited>(Need::required().fresh_for(HOUR))
        .needs::<Frozen>(Need::required())
        .needs::<Scored>(Need::optional().fresh_for(HOUR));
    let (intent, limit) = (intent.build().unwrap(), day(1) + HOUR);

    let context = intent.assemble("a", limit).await.unwrap();
    assert_eq!(missing(&context), ["test.frozen is absent"]);
    assert!(context.events::<Scored>().next().unwrap().is_fresh());
    let late = intent
        .assemble("a", limit + Duration::from_micros(1))
        .await
        .unwrap();
    assert_eq!(
        missing(&late),
        ["test.deposited is stale", "test.frozen is absent"]
    );
    assert!(!late.events::<Scored>().next().unwrap().is_fresh());

    archive
        .erase_subject(MOVEMENTS, "a", &operator())
        .await
        .unwrap();
    let erased = intent.assemble("a", limit).await.unwrap();
    assert_eq!(missing(&erased)[0], "test.deposited is absent");
    assert_ne!(erased.digest(), context.digest());
}

/// Each account's balance.
#[derive(Product)]
#[product(owner = Accounts, topic = "balances", ordered_by = "account", format = json)]
#[product(retention = "7d", classification = internal, derived_from(Deposited))]
#[product(
    transformation = "Adds up.",
    processing_version = "1",
    quality = "It lags."
)]
#[product(authoritative_for("marketing", granted_by = "The data council"))]
struct Balances;

/// The deposits were added up.
#[derive(Event, serde::Serialize, serde::Deserialize)]
#[event(product = Balances, class = Observation, name = "test.summed", version = "1.0")]
struct Summed {
    #[event(subject)]
    account: String,
}

async fn a_derived_event_is_authoritative_only_for_its_granted_purpose(world: World) {
    keep(&world, &deposits(&world, [("a", 1)]).await).await;
    let context = now(&of_deposits(&world, Need::required())).await;
    let source = context.events::<Deposited>().next().unwrap().metadata();
    let summed = producer::<Summed>(&world).await.event(Summed {
        account: "a".into(),
    });
    let consumer = world
        .consumer("balances")
        .archive::<Balances>(Policy::all());
    deliver(
        &consumer.build().unwrap(),
        [record_of(summed.derived_from(source)).await],
    )
    .await;

    for (purpose, need, is_authoritative, lacks) in [
        ("marketing", Need::required().authoritative(), true, None),
        ("lending", Need::required(), false, None),
        (
            "lending",
            Need::required().authoritative(),
            false,
            Some("test.summed is not authoritative"),
        ),
    ] {
        let intent = intent(&world).access(Access::new(purpose, Classification::Internal));
        let context = now(&intent.needs::<Summed>(need).build().unwrap()).await;
        let summed = context.events::<Summed>().next().unwrap();
        assert_eq!(summed.is_authoritative(), is_authoritative);
        assert_eq!(missing(&context), Vec::from_iter(lacks));
    }
}

async fn an_event_that_cannot_be_read_is_missing_and_no_older_one_stands_in(world: World) {
    let [older, revised] = deposits(&world, [("a", 1), ("a", 2)]).await;
    keep(
        &world,
        [&older, &revised, &revise(&world, &revised, Some(3)).await],
    )
    .await;
    let unaware = intent(&world).needs::<Deposited>(Need::optional());
    let context = now(&unaware.build().unwrap()).await;
    assert_eq!(
        (refusal(&context), cents(&context)),
        (Reason::UnhandledRevision, vec![])
    );

    let teller = Producer::<Accounts>::builder(&world.deployment, Actor::service("accounts"))
        .signer(world.keys.issue("teller", "accounts", [ActorKind::Service]))
        .publishes::<PaidOut>();
    let teller = async { (crate::wait::REGISTRY.lock().await, teller.start().await).1 };
    let secret = world.accounts.event(deposited("a", 4));
    let records = [
        record_of(teller.await.unwrap().event(paid_out(1))).await,
        record_of(secret.classification(Classification::Confidential)).await,
    ];
    let cleared = (world.consumer("cleared"))
        .access(Access::new("archive", Classification::Restricted))
        .archive::<Movements>(Policy::all())
        .archive::<Payouts>(Policy::all());
    deliver(&cleared.build().unwrap(), records).await;
    let context = now(&of_deposits(&world, Need::required())).await;
    assert_eq!(
        (refusal(&context), cents(&context)),
        (Reason::AboveClearance, vec![])
    );

    let payouts = intent(&world)
        .needs::<PaidOut>(Need::required())
        .build()
        .unwrap();
    assert_eq!(now(&payouts).await.missing(), []);
    world.keys.change("teller", Key::compromised);
    assert_eq!(refusal(&now(&payouts).await), Reason::CompromisedKey);
}

async fn an_event_among_the_dead_letters_is_missing(world: World) {
    keep(&world, &deposits(&world, [("a", 1)]).await).await;
    let intent = of_deposits(&world, Need::required());
    let [forged] = deposits(&world, [("a", 9)]).await;
    let forged = forged.with("ce_source", "urn:esp:support:proposals");
    deliver(&archivist(&world, "archive"), [forged]).await;
    assert_eq!(
        now(&intent).await.missing(),
        [],
        "a forgery holds nothing up"
    );

    let secret = world.accounts.event(deposited("a", 2));
    let secret = record_of(secret.classification(Classification::Confidential)).await;
    deliver(&archivist(&world, "archive"), [secret]).await;
    assert_eq!(now(&intent).await.missing()[0].lack, Lack::HeldUp);
}

/// Admits a credit up to the latest deposit.
struct UpToTheDeposit;

impl ContextEvaluator<CreditProposed, Db> for UpToTheDeposit {
    async fn evaluate(
        &self,
        proposal: &Envelope<CreditProposed>,
        context: &Assembled,
        _: &mut Connection,
    ) -> Result<Ruling, HandlerError> {
        Ok(
            match proposal.data().0.action().cents <= cents(context)[0] {
                true => admissible(),
                false => not_admissible(),
            },
        )
    }
}

async fn rule(bank: &Bank, intent: &Intent<Db>, case: &str) -> Envelope<CreditRuled> {
    let access = Access::new("risk", Classification::Restricted);
    let evaluator = intent.evaluator(UpToTheDeposit);
    let ruler = Ruler::new::<CreditRuled>(&bank.world.outbox, &bank.risk, access, evaluator);
    let ruling = ruler.unwrap().rule_on(&bank.propose(case, 50).await).await;
    bank.read(&ruling.unwrap()).await
}

async fn a_ruling_records_the_digest_and_the_evidence_of_its_context(world: World) {
    let bank = Bank::open(world).await;
    let (world, intent) = (&bank.world, of_deposits(&bank.world, Need::required()));
    let [deposit] = deposits(world, [("a", 5)]).await;
    keep(world, [&deposit]).await;
    assert_eq!(
        rule(&bank, &intent, "early").await.data().0.verdict(),
        Verdict::NotAdmissible
    );

    let correction = revise(world, &deposit, Some(50)).await;
    keep(world, [&correction]).await;
    let ruling = rule(&bank, &intent, "case").await;
    let evidence: [EventRef; 2] = [&deposit, &correction].map(identity);
    assert_eq!(ruling.metadata().evidence(), evidence.map(Evidence::Event));
    assert_eq!(bank.submit(ruling.record()).await, None);

    keep(world, [&revise(world, &deposit, None).await]).await;
    let recorded = ruling.data().0.context();
    let again = intent
        .assemble("a", recorded["credit.as-of"].parse().unwrap())
        .await;
    assert_eq!(again.unwrap().digest(), recorded["credit.digest"]);
}

async fn missing_or_stale_context_gives_insufficient_information(world: World) {
    let bank = Bank::open(world).await;
    let intent = of_deposits(&bank.world, Need::required().fresh_for(HOUR));
    let [stale, fresh] = deposits(&bank.world, [("a", 50), ("a", 50)]).await;
    for (lack, next) in [("absent", on_day(&stale, 1)), ("stale", fresh)] {
        let ruling = rule(&bank, &intent, "case").await;
        let outcome = &ruling.data().0;
        assert_eq!(
            (outcome.verdict(), outcome.reason()),
            (
                Verdict::InsufficientInformation,
                &*format!("test.deposited is {lack}")
            )
        );
        assert!(outcome.context()["credit.digest"].starts_with("sha256:"));
        assert_eq!(
            bank.submit(ruling.record()).await,
            Some(Denial::InsufficientInformation)
        );
        keep(&bank.world, [&next]).await;
    }
    assert_eq!(
        bank.submit(rule(&bank, &intent, "case").await.record())
            .await,
        None
    );
    assert_eq!(bank.paid().await, ["paid case 50"]);
}

async fn an_intent_that_makes_no_sense_is_refused(world: World) {
    let once = || intent(&world).needs::<Deposited>(Need::required());
    for refused in [intent(&world), once().needs::<Deposited>(Need::optional())] {
        assert_eq!(refused.build().unwrap_err().kind(), ErrorKind::Config);
    }
    let nobody = once().build().unwrap().assemble("", Utc::now()).await;
    assert_eq!(nobody.unwrap_err().kind(), ErrorKind::Invalid);
}
