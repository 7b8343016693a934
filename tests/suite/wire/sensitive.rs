//! A sensitive value is in the record, and nowhere else that the library writes.

use std::collections::BTreeMap;

use esp_core::class::Authored;
use esp_core::class::Fact;
use esp_core::transport::Record;
use esp_core::{Data, Event, Limits, OwnedBy};
use esp_outbox::{HandlerError, Projection};
use rust_decimal::Decimal;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::captured::log_of;
use super::desk::*;
use crate::contracts::*;
use crate::log::{deliver, record_of};
use crate::records::RecordExt;
use crate::sqlite::store::world::*;

/// Digits, so that it can be a text, a number and a map's key.
const SECRET: &str = "7355608119";

#[derive(Data, Debug, Serialize, Deserialize)]
#[data(name = "test.Holder")]
struct Holder {
    #[data(sensitive)]
    card: String,
    #[data(sensitive)]
    pin: u64,
    #[data(sensitive, scale = 2)]
    balances: BTreeMap<String, Decimal>,
    #[data(sensitive)]
    health: Health,
}

#[derive(Data, Debug, Serialize, Deserialize)]
#[data(name = "test.Health")]
enum Health {
    Well,
}

/// An account was opened.
#[derive(Event, Debug)]
#[event(product = Movements, class = StateChange, name = "test.opened", version = "1.0")]
struct Opened {
    #[event(subject)]
    account: String,
    holder: Holder,
}

/// We saw who holds an account.
#[derive(Event, Debug, Serialize, Deserialize)]
#[event(product = Signals, class = Observation, name = "test.holder-seen", version = "1.0")]
struct HolderSeen {
    #[event(subject)]
    account: String,
    holder: Holder,
}

fn holder() -> Holder {
    Holder {
        card: SECRET.into(),
        pin: SECRET.parse().unwrap(),
        balances: [(SECRET.into(), SECRET.parse().unwrap())].into(),
        health: Health::Well,
    }
}

fn avro(holder: Holder) -> Opened {
    Opened {
        account: "a".into(),
        holder,
    }
}

fn json(holder: Holder) -> HolderSeen {
    HolderSeen {
        account: "a".into(),
        holder,
    }
}

/// `landmark` shows that the text is the one that could have held the secret.
#[track_caller]
fn assert_discreet(text: &str, landmark: &str) {
    assert!(text.contains(landmark), "no {landmark:?} in {text}");
    let as_bytes = format!("{:?}", SECRET.as_bytes());
    assert!(
        !text.contains(SECRET) && !text.contains(as_bytes.trim_matches(['[', ']'])),
        "{text}"
    );
}

async fn debug_and_errors_are_discreet<E: OwnedBy<Accounts, Class: Authored>>(
    event: fn(Holder) -> E,
) {
    let desk = Desk::new().await;
    let good = draft(&desk.deployment, event(holder())).await;
    assert_discreet(&format!("{good:?}"), "Draft");
    let sealed = good.seal().await.unwrap();
    assert_discreet(&format!("{sealed:?}"), "Record");
    let envelope = desk.open::<E>(&sealed.records[0]).await.unwrap();
    assert_discreet(&format!("{envelope:?} {envelope:#?}"), "<sensitive>");

    let small = desk
        .deployment
        .limits(Limits::default().max_record_bytes(2000));
    let too_fine = format!("{SECRET}.001").parse().unwrap();
    for (holder, field) in [
        (
            Holder {
                card: SECRET.repeat(300),
                ..holder()
            },
            "holder.card",
        ),
        (
            Holder {
                card: SECRET.repeat(170),
                ..holder()
            },
            "holder.card",
        ),
        (
            Holder {
                pin: format!("1{SECRET}000000000").parse().unwrap(),
                ..holder()
            },
            "holder.pin",
        ),
        (
            Holder {
                balances: [(SECRET.into(), too_fine)].into(),
                ..holder()
            },
            "holder.balances",
        ),
    ] {
        let bad = draft(&small, event(holder)).await;
        assert_discreet(&format!("{bad:?}"), "Draft");
        let error = bad.seal().await.unwrap_err();
        assert_discreet(&format!("{error:#} {error:?}"), field);
    }
}

#[tokio::test]
async fn an_avro_event_shows_no_sensitive_value_in_debug_or_errors() {
    debug_and_errors_are_discreet(avro).await;
}

#[tokio::test]
async fn a_json_event_shows_no_sensitive_value_in_debug_or_errors() {
    debug_and_errors_are_discreet(json).await;
}

/// Quotes all that the library lends it, as a careless handler would.
async fn complain<E: Event>(
    event: &Envelope<E>,
    _: Projection<'_, Db>,
) -> Result<(), HandlerError> {
    Err(HandlerError::retry(format!(
        "{event:?} {:?}",
        event.record()
    )))
}

/// Delivers `damaged` and then `good`, each of which must become a dead letter.
async fn letters_and_logs_are_discreet<E: Event<Class: Fact>>(
    world: World,
    good: Record,
    mut records: Vec<Record>,
) {
    let consumer = world
        .consumer("c")
        .retries(2, SOON)
        .project(complain::<E>)
        .build()
        .unwrap();
    // Some count as genuine, and must not be taken for copies of each other or hold the last back.
    for (record, n) in records.iter_mut().zip(0..) {
        let subject = format!("other{n}");
        *record = record
            .with("ce_id", &subject)
            .with("ce_subject", &subject)
            .rebuilt(|parts| parts.key = Some(subject.into()));
    }
    records.push(good);

    let log = log_of(deliver(&consumer, records.clone())).await;

    let letters = world.letters("c").await;
    assert_eq!(letters.len(), records.len());
    for letter in letters {
        let is_good = Some(&letter.record) == records.last();
        assert_discreet(
            &format!("{letter:?}"),
            if is_good { "<sensitive>" } else { "reason" },
        );
        let undecoded = [Reason::BadData, Reason::IncompatibleSchema];
        assert_eq!(
            undecoded.contains(&letter.refusal.reason()),
            !is_good,
            "{letter:?}"
        );
    }
    for landmark in [
        "stored a dead letter: bad-data",
        "will be tried again",
        "<sensitive>",
    ] {
        assert_discreet(&log, landmark);
    }
}

#[tokio::test]
async fn a_damaged_avro_event_shows_no_sensitive_value_in_dead_letters_or_logs() {
    let world = World::new().await;
    let good = record_of(draft(&world.deployment, avro(holder())).await).await;
    let value = good.value().unwrap();
    let mut damaged: Vec<_> = (5..value.len())
        .map(|end| good.with_value(Some(&value[..end])))
        .collect();
    // A card that is the secret and one more byte, which is not UTF-8.
    let not_utf8 = [&value[..7], &[22], SECRET.as_bytes(), &[0xff], &value[18..]].concat();
    damaged.push(good.with_value(Some(&not_utf8)));

    letters_and_logs_are_discreet::<Opened>(world, good, damaged).await;
}

#[tokio::test]
async fn a_damaged_json_event_shows_no_sensitive_value_in_dead_letters_or_logs() {
    let world = World::new().await;
    let good = record_of(draft(&world.deployment, json(holder())).await).await;
    let value = good.value().unwrap();
    let number: i64 = SECRET.parse().unwrap();
    let replaced = [
        ("card", json!(number)),
        ("pin", json!(SECRET)),
        ("pin", json!(-number)),
        ("pin", json!(format!("x, expected {SECRET}"))),
        ("health", json!(SECRET)),
        ("health", json!({SECRET: 1})),
        ("balances", json!(SECRET)),
        ("balances", json!({SECRET: format!("{SECRET}x")})),
    ];
    let replaced = replaced.into_iter().map(|(field, wrong)| {
        let mut data: Value = serde_json::from_slice(value).unwrap();
        data["holder"][field] = wrong;
        data.to_string().into_bytes()
    });
    let damaged = replaced.chain((0..value.len()).map(|end| value[..end].to_vec()));
    let damaged = damaged.map(|value| good.with_value(Some(&value))).collect();

    letters_and_logs_are_discreet::<HolderSeen>(world, good, damaged).await;
}
