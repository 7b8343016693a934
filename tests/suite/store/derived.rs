//! Derived products: lineage, classification and authority.

use esp_core::{Access, Actor, Classification, ErrorKind, Event, EventRef, Producer, Product};
use esp_outbox::{ConsumerBuilder, HandlerError, Projection, Reaction};

use super::world::*;
use crate::contracts::*;
use crate::log::{deliver, record_of};
use crate::records::RecordExt;

/// Each deposit, in whole euros.
#[derive(Product)]
#[product(owner = Accounts, topic = "rounded", ordered_by = "account", format = json)]
#[product(retention = "7d", classification = internal, derived_from(Deposited))]
#[product(
    transformation = "Rounds down.",
    processing_version = "3",
    quality = "Cents are lost."
)]
#[product(authoritative_for("marketing", granted_by = "The data council"))]
struct Rounded;

/// About this much was deposited.
#[derive(Event, serde::Serialize, serde::Deserialize)]
#[event(product = Rounded, class = Observation, name = "test.rounded", version = "1.0")]
struct RoundedDeposit {
    #[event(subject)]
    account: String,
    euros: i64,
}

fn rounded(account: &str, cents: i64) -> RoundedDeposit {
    RoundedDeposit {
        account: account.into(),
        euros: cents / 100,
    }
}

type Deriving<'a> = Reaction<'a, Db, Producer<Accounts>>;

async fn round(event: &Envelope<Deposited>, mut cx: Deriving<'_>) -> Result<(), HandlerError> {
    let Deposited { account, cents, .. } = event.data();
    cx.emit(cx.state().event(rounded(account, *cents)));
    Ok(())
}

async fn journal_rounded(
    event: &Envelope<RoundedDeposit>,
    mut cx: Projection<'_, Db>,
) -> Result<(), HandlerError> {
    let (data, about) = (event.data(), event.metadata());
    let (standing, label) = (about.authority(), about.classification());
    let version = about.processing_version().unwrap();
    let entry = format!(
        "{} {} {standing} {label} {version}",
        data.account, data.euros
    );
    Ok(note(cx.db(), &entry).await?)
}

async fn rounder(world: &World) -> Producer<Accounts> {
    let producer = Producer::builder(&world.deployment, Actor::service("rounder"));
    producer
        .publishes::<RoundedDeposit>()
        .start()
        .await
        .unwrap()
}

fn reader(world: &World, name: &str, purpose: &str) -> ConsumerBuilder<Db> {
    let access = Access::new(purpose, Classification::Restricted).authoritative_only();
    world.consumer(name).access(access)
}

tests![
    a_derived_event_has_its_sources_lineage_and_classification_and_authority_only_by_grant,
    a_derived_event_needs_a_declared_source,
];

async fn a_derived_event_has_its_sources_lineage_and_classification_and_authority_only_by_grant(
    world: World,
) {
    let topic = world.create_topic("rounded").await;
    let draft = world.accounts.event(deposited("a", 1299));
    let source = record_of(draft.classification(Classification::Confidential)).await;
    let deriving = reader(&world, "rounder", "rounding").state(rounder(&world).await);
    deliver(&deriving.react(round).build().unwrap(), [source.clone()]).await;
    let _relay = world.relay();
    world.drained().await;

    let [derived] = world.records("rounded").await.try_into().unwrap();
    let lineage: Vec<EventRef> =
        serde_json::from_str(derived.header("ce_esplineage").unwrap()).unwrap();
    let id = source.header("ce_id").unwrap();
    assert_eq!(lineage, [EventRef::new(Movements::CONTRACT.source(), id)]);

    let billing = reader(&world, "billing", "billing").project(journal_rounded);
    let error = billing.build().unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Forbidden);
    assert!(
        error.to_string().contains("no grant of authority"),
        "{error}"
    );

    let marketing = reader(&world, "marketing", "marketing").project(journal_rounded);
    let marketing = marketing.project(journal_deposit).build().unwrap();
    let records = [
        derived.with("ce_espauthority", "authoritative"),
        derived.without("ce_esplineage"),
        source.on(&topic),
        derived,
    ];
    deliver(&marketing, records).await;
    deliver(&marketing, [source.with("ce_espauthority", "translated")]).await;
    assert_eq!(world.journal().await, ["a 12 derived confidential 3"]);
    let mut reasons = world.reasons("marketing").await;
    reasons.sort_by_key(|reason| reason.as_str());
    assert_eq!(
        reasons,
        [
            Reason::BadAttribute,
            Reason::BadAttribute,
            Reason::NotAuthoritative,
            Reason::WrongTopic
        ]
    );

    // Headers that only passed through do not go unnoticed by one who does not read the source.
    let alone = reader(&world, "alone", "marketing").project(journal_rounded);
    deliver(&alone.build().unwrap(), [source.on(&topic)]).await;
    assert_eq!(world.reasons("alone").await, [Reason::WrongSource]);
}

async fn a_derived_event_needs_a_declared_source(world: World) {
    let rounder = rounder(&world).await;
    let error = rounder.event(rounded("a", 1)).seal().await.unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Invalid);
    assert!(error.to_string().contains("it has no lineage"), "{error}");

    let guess = async |event: &Envelope<Scored>, mut cx: Deriving<'_>| {
        let draft = cx.state().event(rounded("a", 1));
        cx.emit(draft.derived_from(event.metadata()));
        Ok::<_, HandlerError>(())
    };
    let consumer = world.consumer("c").state(rounder).react(guess);
    let score = record_of(world.accounts.event(scored("a", 0.5))).await;
    deliver(&consumer.build().unwrap(), [score]).await;

    let [letter] = world.letters("c").await.try_into().unwrap();
    let detail = letter.refusal.detail();
    assert!(
        detail.contains("is not derived from test.scored"),
        "{detail}"
    );
    assert_eq!(world.pending().await, 0);
}
