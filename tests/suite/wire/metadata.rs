//! What a draft is given is what a handler is given.

use chrono::DateTime;
use esp_core::{
    Actor, Authority, Classification, Deployment, ErrorKind, EventClass, EventRef, Version,
};

use super::desk::*;
use crate::contracts::*;
use crate::log::record_of;
use crate::records::RecordExt;

#[tokio::test]
async fn every_attribute_comes_back() {
    let desk = Desk::new().await;
    let record = (desk.dressed(deposited("a", 1)).await)
        .with("ce_espauthority", "derived")
        .with("ce_esplineage", r#"[{"source":"urn:s","id":"1"}]"#);

    let event = desk.open::<Deposited>(&record).await.unwrap();

    assert_eq!(
        (event.data(), event.record()),
        (&deposited("a", 1), &record)
    );
    let read = event.metadata();
    let id = record.header("ce_id").unwrap();
    assert_eq!(
        read.identity(),
        &EventRef::new("urn:esp:accounts:movements", id)
    );
    assert_eq!((read.event_type(), read.subject()), ("test.deposited", "a"));
    assert_eq!(read.class(), EventClass::StateChange);
    assert_eq!(read.version(), Version::new(1, 0));
    assert_eq!(read.authority(), Authority::Derived);
    assert_eq!(read.actor(), &Actor::human("staff:clerk"));
    assert_eq!(read.occurred_at(), time("2024-02-29T12:00:00.25Z"));
    assert_eq!(
        read.recorded_at(),
        time(record.header("ce_recordedtime").unwrap())
    );
    assert_eq!(read.expires_at(), Some(time("2024-03-01T00:00:00Z")));
    assert_eq!(read.classification(), Classification::Confidential);
    assert_eq!(read.correlation_id(), Some("flow-1"));
    assert_eq!(read.causation_id(), Some("cause-1"));
    assert_eq!(read.traceparent(), Some(TRACEPARENT));
    assert_eq!(read.tracestate(), Some("acme=1"));
    assert_eq!(read.origin(), Some("prod"));
    assert_eq!(read.sequence(), Some(u64::MAX));
    assert_eq!(read.sequence_epoch(), u32::MAX);
    assert_eq!(read.evidence(), evidence());
    assert_eq!(read.lineage(), [EventRef::new("urn:s", "1")]);
    assert_eq!(
        read.extensions(),
        &[("tenant".into(), "zürich".into())].into()
    );
}

#[tokio::test]
async fn whatever_is_accepted_for_writing_is_read_back_the_same() {
    let deployment = Deployment::new();
    let producer = producer::<Scored>(&deployment).await;
    let mut rng = fastrand::Rng::with_seed(1);
    let mut accepted = 0;
    for _ in 0..500 {
        let [subject, actor, flow, tenant] = [(); 4].map(|()| text(&mut rng));
        let actor = rng
            .choice([
                Actor::human,
                Actor::service,
                Actor::workflow,
                Actor::ai_agent,
            ])
            .unwrap()(actor);
        let micros = rng.i64(-70_000_000_000_000_000..270_000_000_000_000_000);
        let occurred = DateTime::from_timestamp_micros(micros).unwrap();
        let (sequence, proof) = (rng.u64(..), EventRef::new(text(&mut rng), text(&mut rng)));
        let draft = (producer.event(scored(&subject, 0.5)))
            .actor(actor.clone())
            .correlation_id(&flow)
            .extension("tenant", &tenant)
            .occurred_at(occurred)
            .sequence(sequence)
            .evidence(proof.clone());
        let record = match draft.seal().await {
            Ok(mut sealed) => sealed.records.remove(0),
            Err(error) => {
                assert_eq!(error.kind(), ErrorKind::Invalid);
                continue;
            }
        };
        accepted += 1;
        for record in [as_structured(&record), record] {
            let event = open::<Scored>(&deployment, &record).await.unwrap();
            let read = event.metadata();
            assert_eq!((read.subject(), read.actor()), (&*subject, &actor));
            assert_eq!(
                (read.occurred_at(), read.sequence()),
                (occurred, Some(sequence))
            );
            assert_eq!(read.correlation_id(), Some(&*flow));
            assert_eq!(read.extensions()["tenant"], tenant);
            assert_eq!(read.evidence(), [proof.clone().into()]);
        }
    }
    assert!((100..490).contains(&accepted), "{accepted} were accepted");
}

fn text(rng: &mut fastrand::Rng) -> String {
    let length = rng.usize(..30);
    let character = |_| match rng.u8(..100) {
        0 => rng.char('\0'..' '),
        1..20 => rng.char(..),
        _ => rng.char(' '..='~'),
    };
    (0..length).map(character).collect()
}

#[tokio::test]
async fn a_classification_cannot_be_lowered() {
    let draft = draft(&Deployment::new(), scored("a", 0.5)).await;
    let record = record_of(draft.classification(Classification::Public)).await;
    assert_eq!(record.header("ce_dataclassification"), Some("internal"));
}

#[tokio::test]
async fn what_a_consumer_would_refuse_is_not_written() {
    let producer = producer::<Scored>(&Deployment::new()).await;
    let good = || producer.event(scored("a", 0.5));
    let cases = [
        (producer.event(scored("", 0.5)), "`subject` is empty"),
        (
            producer.event(scored("a\n", 0.5)),
            "`subject` contains a control character",
        ),
        (
            producer.event(scored(&"a".repeat(1025), 0.5)),
            "over the limit of 1024",
        ),
        (producer.event(scored("a", f64::NAN)), "field `score`"),
        (good().actor(Actor::human("")), "`actor` is empty"),
        (
            good().occurred_at(DateTime::<chrono::Utc>::MAX_UTC),
            "`time` is outside the years",
        ),
        (good().extension("Tenant", "x"), "use lower-case ASCII"),
        (good().extension("espclass", "x"), "`espclass` is reserved"),
        (good().extension("id", "x"), "`id` is reserved"),
        (good().extension("data", "x"), "`data` is reserved"),
    ];
    for (draft, words) in cases {
        let error = draft.seal().await.unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Invalid);
        assert!(error.to_string().contains(words), "no {words:?} in {error}");
    }
}
