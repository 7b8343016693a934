//! Registries in which one id means different things.

use async_trait::async_trait;
use esp_core::__private::Verbatim;
use esp_core::registry::{
    Compatibility, Registration, Schema, SchemaId, SchemaLimits, SchemaRegistry,
};
use esp_core::transport::Record;
use esp_core::{Actor, Deployment, Error, Event};
use esp_kafka::Registry;
use esp_outbox::{HandlerError, Projection};
use esp_testkit::TestRegistry;
use serde_json::Value;
use uuid::Uuid;

use super::sites::*;
use super::transfers::*;
use crate::contracts::*;
use crate::log::record_of;
use crate::records::RecordExt;
use crate::wait::REGISTRY;

tests![
    an_id_that_means_swapped_fields_at_home_is_a_dead_letter_until_the_fallback_is_added,
    one_id_is_read_with_each_registrys_schema_in_turn,
    an_unsigned_copy_is_never_read_by_its_id_alone,
    a_fallback_that_is_down_pauses_the_consumer,
    a_schema_that_only_the_fallback_has_is_sought_at_home_once,
];

/// Registers `E`'s schema with a new doc, which gives it a new id and leaves its fingerprint.
async fn register_anew<E: Event>(registry: &Registry) -> u32 {
    let unique = Uuid::new_v4().to_string();
    let mut json: Value = serde_json::from_str(Schema::of::<E>().unwrap().json()).unwrap();
    json["doc"] = unique.as_str().into();
    let schema = Schema::parse(&json.to_string(), &[], &SchemaLimits::default()).unwrap();
    let entry = Registration::new(&unique, "collision", 1, &schema, Compatibility::Full);
    registry.register(&entry).await.unwrap()
}

/// An id that is `Transferred` in the remote registry and `Swapped` at home. Other tests use up
/// ids in both, so the one that is behind registers again until they meet.
async fn colliding_id(sites: &Sites) -> u32 {
    let (home, remote) = (sites.home.stack.registry(), &sites.remote_registry);
    let _turn = REGISTRY.lock().await;
    let (mut here, mut there) = (register_anew::<Swapped>(&home).await, 0);
    while here != there {
        if here < there {
            here = register_anew::<Swapped>(&home).await;
        } else {
            there = register_anew::<Transferred>(remote).await;
        }
    }
    here
}

/// Has a producer write under an id that its schema has already been given.
struct Registered(Registry, u32);

#[async_trait]
impl SchemaRegistry for Registered {
    async fn register(&self, registration: &Registration<'_>) -> Result<u32, Error> {
        let limits = SchemaLimits::default();
        let found = self.schema(SchemaId::Number(self.1), &limits).await?;
        assert_eq!(found.fingerprint(), registration.schema().fingerprint());
        Ok(self.1)
    }

    async fn schema(&self, id: SchemaId, limits: &SchemaLimits) -> Result<Schema, Error> {
        self.0.schema(id, limits).await
    }
}

async fn remote_owner(sites: &Sites, id: u32) -> Owner {
    let registry = Registered(sites.remote_registry.clone(), id);
    Owner::new(sites, &sites.remote.clone().registry(registry)).await
}

async fn an_id_that_means_swapped_fields_at_home_is_a_dead_letter_until_the_fallback_is_added(
    sites: Sites,
) {
    let (home, mut mirror) = (&sites.home, sites.mirror::<Transfers>().await);
    home.create_topic("transfers").await;
    let owner = remote_owner(&sites, colliding_id(&sites).await).await;
    let records = [
        owner.transfer("a", 500).await,
        owner.transfer("a", 600).await,
    ];
    sites.copy(&mut mirror, &records).await;
    let reader = |deployment: Deployment| {
        let consumer = sites.consumer("c", &deployment).project(journal_transfer);
        consumer.build().unwrap()
    };

    let alone = reader((home.deployment.clone()).replica("transfers", &mirror.replica));
    let running = home.consume(&alone);
    ended(&alone, 2).await;
    running.stop().await;
    assert_eq!(home.journal().await, [""; 0]);
    assert_eq!(home.reasons("c").await, [Reason::WrongSchema; 2]);

    let _running = home.consume(&reader(sites.federated::<Transfers>(&mirror)));
    let (name, by) = (home.name("c"), operator());
    for letter in home.letters("c").await.iter().rev() {
        assert!(letter.refusal.detail().contains("fallback_registry"));
        (home.outbox.redrive_dead_letter(&name, letter.id, &by).await).unwrap();
    }
    assert_eq!(home.journal_reaches(2).await, ["a 500+1", "a 600+1"]);
    assert_eq!(home.reasons("c").await, []);
}

async fn one_id_is_read_with_each_registrys_schema_in_turn(sites: Sites) {
    let (home, mut mirror) = (&sites.home, sites.mirror::<Transfers>().await);
    home.create_topic("transfers").await;
    let id = colliding_id(&sites).await;
    let there = remote_owner(&sites, id).await;
    let here = (home.deployment.clone()).registry(Registered(home.stack.registry(), id));
    let here = sites.producer::<Accounts, Swapped>(&here, Actor::service("ledger"));
    let here = here.await;
    let consumer = sites.consumer("c", &sites.federated::<Transfers>(&mirror));
    let consumer = consumer.project(journal_transfer).build().unwrap();
    let _running = home.consume(&consumer);

    for round in 1..=2 {
        let (account, cents) = ("a".into(), 100 * round);
        let copied = there.transfer("a", cents).await;
        let fee = 2;
        let local = record_of(here.event(Swapped {
            account,
            fee,
            cents,
        }))
        .await;
        let frame = |record: &Record| record.value().unwrap()[..5].to_vec();
        assert_eq!(frame(&copied), frame(&local));

        sites.copy(&mut mirror, [&copied]).await;
        ended(&consumer, 2 * round as u64 - 1).await;
        home.send([local]).await;
        ended(&consumer, 2 * round as u64).await;
    }
    assert_eq!(
        home.journal().await,
        ["a 100+1", "a 100+2", "a 200+1", "a 200+2"]
    );
}

async fn an_unsigned_copy_is_never_read_by_its_id_alone(sites: Sites) {
    let (home, mut mirror) = (&sites.home, sites.mirror::<Movements>().await);
    // Its id is good at home, so nothing but the rule for replicas stands in its way.
    let [record] = home.sealed([deposited("a", 10)]).await.try_into().unwrap();
    let bare = record.without("ce_dataschema");
    let other_uri = record.with("ce_dataschema", "https://example.com/deposited");
    sites.copy(&mut mirror, [&bare, &other_uri]).await;
    let deployment = sites.federated::<Movements>(&mirror);
    let consumer = sites.consumer("c", &deployment).project(journal_deposit);
    let consumer = consumer.build().unwrap();
    let _running = home.consume(&consumer);

    ended(&consumer, 2).await;
    assert_eq!(home.reasons("c").await, [Reason::WrongSchema; 2]);
    assert_eq!(home.journal().await, [""; 0]);

    home.send([bare]).await;
    assert_eq!(home.journal_reaches(1).await, ["a 10"]);
}

/// Home's settings and the remote owner, each with an empty registry that a test can watch.
async fn watched(sites: &Sites, replica: &str) -> (Deployment, Owner, [TestRegistry; 2]) {
    let own = TestRegistry::start().await.unwrap();
    let fallback = TestRegistry::start().await.unwrap();
    let client = |server: &TestRegistry| Registry::new(server.url()).unwrap();
    let owner = Owner::new(sites, &sites.remote.clone().registry(client(&fallback))).await;
    let deployment = (sites.home.deployment.clone())
        .registry(client(&own))
        .fallback_registry(client(&fallback))
        .rename_topic("transfers", replica)
        .replica("transfers", replica);
    (deployment, owner, [own, fallback])
}

async fn a_fallback_that_is_down_pauses_the_consumer(sites: Sites) {
    let (home, mut mirror) = (&sites.home, sites.mirror::<Transfers>().await);
    let (deployment, owner, [own, fallback]) = watched(&sites, &mirror.replica).await;
    own.plant("other", Schema::of::<Swapped>().unwrap().json());
    let records = [
        owner.transfer("a", 500).await,
        owner.transfer("a", 600).await,
    ];
    sites.copy(&mut mirror, &records).await;

    let before = fallback.requests().len();
    for status in [503, 500, 401] {
        fallback.fail_next(status);
    }
    let consumer = sites.consumer("c", &deployment).schema_wait(SOON);
    let consumer = consumer.project(journal_transfer).build().unwrap();
    let _running = home.consume(&consumer);
    ended(&consumer, 2).await;

    assert_eq!(home.reasons("c").await, []);
    assert_eq!(home.journal().await, ["a 500+1", "a 600+1"]);
    assert_eq!(fallback.requests()[before..], ["GET /schemas/ids/1"; 4]);
}

/// A reader with no Rust type, such as an archive, has no decoder to remember a schema for it.
async fn a_schema_that_only_the_fallback_has_is_sought_at_home_once(sites: Sites) {
    let (home, mut mirror) = (&sites.home, sites.mirror::<Transfers>().await);
    let (deployment, owner, [own, _fallback]) = watched(&sites, &mirror.replica).await;
    let records = [
        owner.transfer("a", 500).await,
        owner.transfer("a", 600).await,
    ];
    sites.copy(&mut mirror, &records).await;

    let keep = async |event: &Verbatim<Transfers>, mut cx: Projection<'_, Db>| {
        let data: Value = serde_json::from_str(event.json())?;
        Ok::<_, HandlerError>(note(cx.db(), &format!("a {}", data["cents"])).await?)
    };
    let consumer = sites.consumer("c", &deployment).project(keep);
    let consumer = consumer.build().unwrap();
    let _running = home.consume(&consumer);
    ended(&consumer, 2).await;

    assert_eq!(home.journal().await, ["a 500", "a 600"]);
    assert_eq!(own.requests(), ["GET /schemas/ids/1"]);
}
