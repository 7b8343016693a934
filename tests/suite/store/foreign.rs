use esp_core::__private::avro;
use esp_core::registry::{Compatibility, Registration, Schema, SchemaRegistry};
use esp_core::{Avro, Data, Foreign, ForeignEvent, ForeignId, ForeignRecord, Json, ProposedAction};
use esp_outbox::{HandlerError, Projection};

use super::world::*;
use crate::contracts::*;
use crate::log::{deliver, record_of};
use crate::records::{RecordExt, bare};
use crate::wait::until;

tests![
    plain_json_and_governed_events_share_one_inbox,
    plain_cloudevents_are_read_in_both_modes,
    confluent_avro_is_resolved_and_sorted_by_record_name,
    a_proposal_cannot_be_read_as_a_foreign_event,
];

#[derive(serde::Deserialize)]
struct Payment {
    reference: Option<String>,
    payer: String,
}

impl ForeignEvent for Payment {
    type Format = Json;
    const TOPIC: &'static str = "legacy";

    fn identify(&self, record: &ForeignRecord<'_>) -> Option<ForeignId> {
        let id = record.attribute("id").or(self.reference.as_deref())?;
        Some(ForeignId::new(id, &self.payer))
    }
}

async fn journal<T: ForeignEvent>(
    event: &Foreign<T>,
    mut cx: Projection<'_, Db>,
) -> Result<(), HandlerError> {
    Ok(note(
        cx.db(),
        &format!("{} {}", event.subject(), event.identity().id()),
    )
    .await?)
}

async fn plain_json_and_governed_events_share_one_inbox(world: World) {
    let topic = world.create_topic("legacy").await;
    let values = [
        r#"{"reference": "p1", "payer": "x"}"#,
        r#"{"payer": "x", "reference": "p1", "resent": true}"#,
        r#"{"payer": "x"}"#,
        r#"{"reference": 4111111111111111, "payer": "x"}"#,
        "\u{feff}{\"reference\": \"p2\", \"payer\": \"x\"}",
    ];
    world.send(values.map(|value| bare(&topic, value))).await;
    world.send(world.sealed([deposited("a", 1)]).await).await;
    let consumer = world
        .consumer("c")
        .project(journal::<Payment>)
        .project(journal_deposit)
        .build()
        .unwrap();

    let _running = world.consume(&consumer);
    until("the refusals", async || world.letters("c").await.len() == 2).await;

    assert_eq!(world.journal_reaches(3).await, ["a 1", "x p1", "x p2"]);
    assert_eq!(
        world.reasons("c").await,
        [Reason::Rejected, Reason::IncompatibleSchema]
    );
    let detail = world.letters("c").await[1].refusal.to_string();
    assert!(
        detail.contains("`reference`") && !detail.contains("4111"),
        "{detail}"
    );
}

async fn plain_cloudevents_are_read_in_both_modes(world: World) {
    let topic = world.name("legacy");
    let binary = bare(&topic, r#"{"payer": "x"}"#).with("ce_id", "e1");
    let structured = |id| {
        let event = serde_json::json!({"specversion": "1.0", "id": id, "data": {"payer": "x"}});
        bare(&topic, event.to_string()).with("content-type", "application/cloudevents+json")
    };
    let consumer = world
        .consumer("c")
        .project(journal::<Payment>)
        .build()
        .unwrap();

    deliver(&consumer, [binary, structured("e1"), structured("e2")]).await;

    assert_eq!(world.journal().await, ["x e1", "x e2"]);
}

#[derive(Data)]
#[data(name = "legacy.Refund")]
struct Refund {
    id: i64,
    #[data(alias = "customer")]
    payer: String,
}

impl ForeignEvent for Refund {
    type Format = Avro;
    const TOPIC: &'static str = "legacy";
    const TYPE: Option<&'static str> = Some("legacy.Refund");

    fn identify(&self, _: &ForeignRecord<'_>) -> Option<ForeignId> {
        Some(ForeignId::new(self.id, &self.payer))
    }
}

async fn confluent_avro_is_resolved_and_sorted_by_record_name(world: World) {
    let topic = world.name("legacy");
    let written_as = async |name: &str| {
        let fields = r#"[{"name": "customer", "type": "string"}, {"name": "id", "type": "int"}]"#;
        let text = format!(r#"{{"type": "record", "name": "{name}", "fields": {fields}}}"#);
        let schema = Schema::parse(&text, &[], &avro::Limits::default()).unwrap();
        let registration = Registration::new(&topic, name, 1, &schema, Compatibility::Backward);
        let id = world
            .stack
            .registry()
            .register(&registration)
            .await
            .unwrap();
        bare(&topic, [&[0][..], &id.to_be_bytes(), b"\x02x\x0e"].concat())
    };
    let (refund, other) = (
        written_as("legacy.Refund").await,
        written_as("legacy.Other").await,
    );
    let consumer = world
        .consumer("c")
        .project(journal::<Refund>)
        .build()
        .unwrap();

    deliver(&consumer, [other, refund.clone(), refund]).await;

    assert_eq!(world.journal().await, ["x 7"]);
    assert_eq!(
        (consumer.counts().skipped, consumer.counts().duplicates),
        (1, 1)
    );
}

#[derive(Data)]
#[data(name = "test.credit_proposed")]
struct Smuggled {
    proposal: ProposedAction<Credit>,
}

impl ForeignEvent for Smuggled {
    type Format = Avro;
    const TOPIC: &'static str = "proposals";

    fn identify(&self, _: &ForeignRecord<'_>) -> Option<ForeignId> {
        Some(ForeignId::new("id", "subject"))
    }
}

async fn a_proposal_cannot_be_read_as_a_foreign_event(world: World) {
    let proposal = record_of(world.support.event(proposed("a", "case", 1))).await;
    let stripped = bare(proposal.topic(), proposal.value().unwrap());
    let consumer = world
        .consumer("c")
        .project(journal::<Smuggled>)
        .build()
        .unwrap();

    deliver(&consumer, [proposal, stripped]).await;

    assert_eq!(world.reasons("c").await, [Reason::WrongClass; 2]);
}
