//! Getting events out again: as a file, and as a replay.

use apache_avro::reader::datum::GenericDatumReader;
use apache_avro::types::Value;
use apache_avro::{Reader, Schema};
use chrono::{DateTime, Utc};
use esp_core::ErrorKind;
use esp_core::transport::Range;
use esp_outbox::Page;

use super::*;
use crate::log::records_of;
use crate::wait::until;

tests![
    an_export_is_a_container_file_that_needs_no_registry,
    a_new_consumer_starts_from_the_archive_and_goes_live_without_doubling,
    a_replay_takes_a_range_of_times_and_says_what_it_lacks,
    each_major_version_of_an_event_is_kept_and_erased_and_a_replay_handles_it_once,
];

fn field<'a>(record: &'a Value, name: &str) -> &'a Value {
    let Value::Record(fields) = record else {
        panic!("{record:?} has no fields");
    };
    match &fields.iter().find(|(it, _)| it == name).unwrap().1 {
        Value::Union(_, value) => value,
        value => value,
    }
}

async fn an_export_is_a_container_file_that_needs_no_registry(world: World) {
    let [erased] = deposits(&world, [("gone", 0)]).await;
    let score = record_of(world.accounts.event(scored("a", 0.5))).await;
    let (archive, by) = (keep(&world, [&erased, &score]).await, operator());
    let records = world.sealed((1..=600).map(|n| deposited("a", n))).await;
    deliver(&archivist(&world, "archive"), records.clone()).await;
    archive.erase_subject(MOVEMENTS, "gone", &by).await.unwrap();

    let mut file = Vec::new();
    assert_eq!(
        archive.export(MOVEMENTS, &mut file, &by).await.unwrap(),
        601
    );
    let events: Vec<_> = Reader::new(&file[..])
        .unwrap()
        .map(Result::unwrap)
        .collect();
    assert_eq!(
        (events.len(), field(&events[0], "body")),
        (601, &Value::Null)
    );
    for ((event, record), cents) in events[1..].iter().zip(&records).zip(1..) {
        assert_eq!(field(event, "id"), &identity(record).id().into());
        let body = ["value", "schema", "headers"].map(|name| field(field(event, "body"), name));
        let [
            Value::Bytes(value),
            Value::String(schema),
            Value::Array(headers),
        ] = body
        else {
            panic!("{body:?}");
        };
        assert_eq!(
            (Some(&**value), headers.len()),
            (record.value(), record.headers().iter().count())
        );
        let schema = Schema::parse_str(schema).unwrap();
        let reader = GenericDatumReader::builder(&schema).build().unwrap();
        let deposit = reader.read_value(&mut &value[5..]).unwrap();
        assert_eq!(field(&deposit, "cents"), &Value::Long(cents));
    }
    let done = world.outbox.interventions(Page::first(9)).await.unwrap();
    assert_eq!(done[1].operation, "archive-export");

    tamper(&world, "DELETE FROM esp_archive_schemas").await;
    let error = archive
        .export(MOVEMENTS, Vec::new(), &by)
        .await
        .unwrap_err();
    assert!(error.to_string().contains("is damaged"), "{error}");
}

async fn a_new_consumer_starts_from_the_archive_and_goes_live_without_doubling(world: World) {
    let [expired, both, newest] = deposits(&world, [("a", 1), ("a", 2), ("a", 3)]).await;
    let archive = keep(&world, [&expired, &both]).await;
    world.send([both, newest]).await;

    let alone = world.deployment.clone().registry(archive.schemas());
    let starting = Consumer::builder(world.name("new"), &world.outbox, &alone);
    let starting = starting.project(journal_deposit).build().unwrap();
    let history = archive.history(&alone);
    let replayed = starting
        .replay(&history, Range::all())
        .rebuild("start")
        .await;
    assert_eq!(replayed.unwrap().cut_short, []);
    assert_eq!(world.journal().await, ["a 1", "a 2"]);

    let live = world
        .consumer("new")
        .project(journal_deposit)
        .build()
        .unwrap();
    let _running = world.consume(&live);
    until("the newest", async || live.counts().handled == 1).await;
    assert_eq!(world.journal().await, ["a 1", "a 2", "a 3"]);
    assert_eq!(live.counts().duplicates, 1);
}

async fn a_replay_takes_a_range_of_times_and_says_what_it_lacks(world: World) {
    let year = |year: i32| format!("{year}-01-01T00:00:00Z");
    let time = |n| year(n).parse::<DateTime<Utc>>().unwrap();
    let records = deposits(
        &world,
        [("gone", 2020), ("a", 2021), ("a", 2022), ("a", 2023)],
    )
    .await;
    let dated = |(record, n): (&Record, _)| record.with("ce_recordedtime", &year(n));
    let records: Vec<_> = records.iter().zip(2020..).map(dated).collect();
    let archive = keep(&world, &records).await;
    archive
        .erase_subject(MOVEMENTS, "gone", &operator())
        .await
        .unwrap();

    let score = async |_: &Envelope<Scored>, _: esp_outbox::Projection<'_, Db>| Ok(());
    let consumer = world.consumer("c").project(journal_deposit).project(score);
    let (consumer, history) = (
        consumer.build().unwrap(),
        archive.history(&world.deployment),
    );
    let replay = async |range, run| consumer.replay(&history, range).analyse(run).await;
    let (gap, absent) = ((world.name("movements"), 0), (world.name("signals"), -1));

    let middle = replay(Range::times(time(2021)..time(2023)), "middle").await;
    assert_eq!(middle.unwrap().cut_short, std::slice::from_ref(&absent));
    assert_eq!(world.journal().await, ["a 2021", "a 2022"]);
    let all = replay(Range::all(), "all").await.unwrap();
    assert_eq!((all.counts.handled, all.cut_short), (3, vec![gap, absent]));
    let [secret] = deposits(&world, [("b", 1)]).await;
    let secret = secret.with("ce_dataclassification", "restricted");
    deliver(&archivist(&world, "archive"), [secret]).await;
    let held_up = replay(Range::times(time(2021)..time(2023)), "held-up").await;
    assert!(
        held_up
            .unwrap()
            .cut_short
            .contains(&(world.name("movements"), 0))
    );

    let offsets = Range::offsets([(world.name("movements"), 0, 0..1)]);
    assert_eq!(
        replay(offsets, "offsets").await.unwrap_err().kind(),
        ErrorKind::Invalid
    );
}

/// Money arrived in an account.
#[derive(Event)]
#[event(product = Movements, class = StateChange, name = "test.deposited", version = "2.0")]
struct DepositedInMills {
    #[event(subject)]
    account: String,
    mills: i64,
}

async fn each_major_version_of_an_event_is_kept_and_erased_and_a_replay_handles_it_once(
    world: World,
) {
    let rollout = Producer::builder(&world.deployment, Actor::service("accounts"))
        .publishes::<DepositedInMills>()
        .also_as(|new: &DepositedInMills| deposited(&new.account, new.mills / 10));
    let rollout = async { (crate::wait::REGISTRY.lock().await, rollout.start().await).1 };
    let (account, mills) = ("a".into(), 70);
    let copies = records_of(
        rollout
            .await
            .unwrap()
            .event(DepositedInMills { account, mills }),
    )
    .await;
    let archive = keep(&world, &copies).await;

    let consumer = world
        .consumer("c")
        .project(journal_deposit)
        .build()
        .unwrap();
    let history = archive.history(&world.deployment);
    consumer
        .replay(&history, Range::all())
        .rebuild("r")
        .await
        .unwrap();
    assert_eq!(world.journal().await, ["a 7"]);
    let erasure = archive.erase_subject(MOVEMENTS, "a", &operator()).await;
    assert_eq!(erasure.unwrap().erased, 2);
}
