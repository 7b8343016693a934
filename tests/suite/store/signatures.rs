use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use std::time::Duration;

use async_trait::async_trait;
use esp_core::signing::{Key, KeySource, Keyring, PrivateKey, PublicKey, Signer};
use esp_core::transport::Record;
use esp_core::{Actor, ActorKind, Deployment, Error, ErrorKind, Event, Producer, Product};
use esp_outbox::{Consumer, HandlerError, Projection};

use super::world::*;
use crate::contracts::*;
use crate::log::{deliver, record_of};
use crate::records::RecordExt;

tests![
    events_signed_with_either_algorithm_arrive_and_name_their_key,
    an_altered_record_is_refused_and_leaves_the_real_events_id_unused,
    a_key_signs_only_for_its_context_and_its_kinds_of_actor,
    what_was_added_on_the_way_neither_redirects_nor_reaches_the_handler,
    a_retired_key_still_verifies_and_a_compromised_one_does_not,
    a_key_that_appears_during_the_wait_is_accepted,
    an_event_whose_key_never_appears_can_be_redriven_once_it_is_listed,
    nothing_is_enqueued_while_the_signer_is_down,
    mistakes_with_keys_are_found_at_start_up,
];

/// Money that left.
#[derive(Product)]
#[product(owner = Accounts, topic = "payouts", ordered_by = "account", signed)]
#[product(retention = "30d", classification = internal)]
pub struct Payouts;

/// Money left an account.
#[derive(Event, Clone)]
#[event(product = Payouts, class = StateChange, name = "test.paid-out", version = "1.0")]
pub struct PaidOut {
    #[event(subject)]
    pub account: String,
    pub cents: i64,
}

pub fn paid_out(cents: i64) -> PaidOut {
    PaidOut {
        account: "a".into(),
        cents,
    }
}

fn teller(world: &World, principal: &str) -> PrivateKey {
    world
        .keys
        .issue(principal, "accounts", [ActorKind::Service])
}

fn entry(key: &PrivateKey, principal: &str) -> Key {
    let public = key.public_key().clone();
    Key::new(public, principal, "accounts", [ActorKind::Service])
}

async fn start(deployment: &Deployment, key: impl Signer) -> Result<Producer<Accounts>, Error> {
    let builder = Producer::builder(deployment, Actor::service("accounts")).signer(key);
    let _turn = crate::wait::REGISTRY.lock().await;
    builder.publishes::<PaidOut>().start().await
}

async fn signed(deployment: &Deployment, key: impl Signer, cents: i64) -> Record {
    record_of(start(deployment, key).await.unwrap().event(paid_out(cents))).await
}

/// A producer that lists no key cannot find fault with its own.
fn trusting_nobody(world: &World) -> Deployment {
    world.deployment.clone().keyring(Keyring::new(Vec::new()))
}

async fn journal(
    event: &Envelope<PaidOut>,
    mut cx: Projection<'_, Db>,
) -> Result<(), HandlerError> {
    let signer = event.metadata().signed_by().unwrap().principal();
    Ok(note(cx.db(), &format!("a {} by {signer}", event.data().cents)).await?)
}

fn reader(world: &World, deployment: &Deployment, wait: Duration) -> Consumer<Db> {
    let builder = Consumer::builder(world.name("c"), &world.outbox, deployment);
    builder.schema_wait(wait).project(journal).build().unwrap()
}

async fn read(world: &World, records: impl IntoIterator<Item = Record>) {
    deliver(&reader(world, &world.deployment, Duration::ZERO), records).await;
}

async fn events_signed_with_either_algorithm_arrive_and_name_their_key(world: World) {
    world.create_topic("payouts").await;
    let keys = [PrivateKey::generate_ed25519(), PrivateKey::generate_p256()].map(Result::unwrap);
    let keyring = Keyring::new(vec![entry(&keys[0], "ed25519"), entry(&keys[1], "p256")]);
    let deployment = world.deployment.clone().keyring(keyring);
    for (key, cents) in keys.into_iter().zip(1..) {
        let draft = start(&deployment, key)
            .await
            .unwrap()
            .event(paid_out(cents));
        let mut tx = world.pool.begin().await.unwrap();
        world.outbox.enqueue(&mut tx, draft).await.unwrap();
        tx.commit().await.unwrap();
    }

    let consumer = reader(&world, &deployment, Duration::ZERO);
    let _running = (world.relay(), world.consume(&consumer));

    assert_eq!(
        world.journal_reaches(2).await,
        ["a 1 by ed25519", "a 2 by p256"]
    );
}

async fn an_altered_record_is_refused_and_leaves_the_real_events_id_unused(world: World) {
    use Reason::*;
    let producer = start(&world.deployment, teller(&world, "teller")).await;
    let producer = producer.unwrap();
    let draft = producer.event(paid_out(1)).sequence(1).correlation_id("x");
    let real = record_of(draft.extension("tenant", "one")).await;
    let other = record_of(producer.event(paid_out(2))).await;
    let signature = other.header("ce_dssematerial").unwrap();
    let changes = [
        ("ce_specversion", "0.3", BadAttribute),
        ("ce_id", "another", BadSignature),
        ("ce_source", "urn:esp:accounts:movements", WrongSource),
        ("ce_subject", "b", WrongSubject),
        ("ce_time", "2001-01-01T00:00:00Z", BadSignature),
        ("ce_recordedtime", "2001-01-01T00:00:00Z", BadSignature),
        ("content-type", "application/json", BadSignature),
        ("ce_dataschema", "urn:another", BadSignature),
        ("ce_espclass", "decision", WrongClass),
        ("ce_espversion", "1.1", BadSignature),
        ("ce_espauthority", "derived", BadSignature),
        ("ce_espactor", "service:another", BadSignature),
        ("ce_dataclassification", "public", BadSignature),
        ("ce_espsequence", "2", BadSignature),
        ("ce_correlationid", "y", BadSignature),
        ("ce_tenant", "two", BadSignature),
        ("ce_dssematerial", signature, BadSignature),
        ("ce_dssematerial", "not base64", BadSignature),
        ("ce_dssematerial", "", Unsigned),
        // The real event has none of these.
        ("ce_expirytime", "2001-01-01T00:00:00Z", BadSignature),
        ("ce_esporigin", "prod", BadSignature),
        ("ce_causationid", "z", BadSignature),
        ("ce_espevidence", r#"[{"uri":"urn:doc"}]"#, BadSignature),
        ("ce_esprevises", "test.paid-out", BadSignature),
    ];
    for (name, _) in real.headers().iter() {
        let is_changed = changes.iter().any(|change| change.0.as_bytes() == name);
        assert!(is_changed || name == b"ce_type", "{}", name.escape_ascii());
    }
    let mut forgeries = changes
        .map(|(name, value, reason)| (name, real.with(name, value), reason))
        .to_vec();
    forgeries.extend([
        ("no signature", real.without("ce_dssematerial"), Unsigned),
        ("no sequence", real.without("ce_espsequence"), BadSignature),
        ("no extension", real.without("ce_tenant"), BadSignature),
        ("no schema", real.without("ce_dataschema"), BadSignature),
        ("the value", real.with_value(other.value()), BadSignature),
    ]);

    // A record of another type is not this consumer's to judge.
    let retyped = real.with("ce_type", "test.another");
    let records = forgeries.iter().map(|(_, record, _)| record.clone());
    read(&world, records.chain([retyped, real])).await;

    let mut letters = world.letters("c").await;
    letters.sort_by_key(|letter| letter.position.offset());
    assert_eq!(letters.len(), forgeries.len());
    for (letter, (what, _, reason)) in letters.iter().zip(forgeries) {
        let found = (letter.refusal.reason(), &letter.event);
        assert_eq!(found, (reason, &None), "{what}: {}", letter.refusal);
    }
    assert_eq!(world.journal().await, ["a 1 by teller"]);
}

async fn a_key_signs_only_for_its_context_and_its_kinds_of_actor(world: World) {
    let outsider = world.keys.issue("other", "support", [ActorKind::Service]);
    let agent = world.keys.issue("agent", "accounts", [ActorKind::AiAgent]);
    let careless = trusting_nobody(&world);

    let records = [
        signed(&careless, outsider, 1).await,
        signed(&careless, agent, 2).await,
        signed(&world.deployment, teller(&world, "teller"), 3).await,
    ];
    read(&world, records).await;

    assert_eq!(
        world.reasons("c").await,
        [Reason::WrongOwner, Reason::ForbiddenActor]
    );
    assert_eq!(world.journal().await, ["a 3 by teller"]);

    let careful = start(&world.deployment, teller(&world, "teller")).await;
    let draft = careful.unwrap().event(paid_out(4));
    let error = draft.actor(Actor::human("clerk")).seal().await.unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Forbidden, "{error}");
}

async fn what_was_added_on_the_way_neither_redirects_nor_reaches_the_handler(world: World) {
    let real = signed(&world.deployment, teller(&world, "teller"), 7).await;
    let deposit = world.sealed([deposited("a", 1)]).await.remove(0);
    let trace = "00-0123456789abcdef0123456789abcdef-0123456789abcdef-01";
    let padded = real
        .plus(b"__value_schema_id", Some(&deposit.value().unwrap()[..5]))
        .with("ce_approved", "yes")
        .with("ce_traceparent", trace);
    let show = async |event: &Envelope<PaidOut>, mut cx: Projection<'_, Db>| {
        let (cents, metadata) = (event.data().cents, event.metadata());
        let added = (metadata.extensions(), metadata.traceparent());
        Ok(note(cx.db(), &format!("{cents} {added:?}")).await?)
    };

    deliver(
        &world.consumer("c").project(show).build().unwrap(),
        [padded],
    )
    .await;

    assert_eq!(world.journal().await, ["7 ({}, None)"]);
}

async fn a_retired_key_still_verifies_and_a_compromised_one_does_not(world: World) {
    let old = start(&world.deployment, teller(&world, "old"))
        .await
        .unwrap();
    let by_old = async |cents| record_of(old.event(paid_out(cents))).await;
    let (first, third) = (by_old(1).await, by_old(3).await);
    let new = start(&world.deployment, teller(&world, "new"))
        .await
        .unwrap();
    let by_new = async |cents| record_of(new.event(paid_out(cents))).await;
    let consumer = reader(&world, &world.deployment, Duration::ZERO);

    world.keys.change("old", Key::retired);
    deliver(&consumer, [first, by_new(2).await]).await;
    world.keys.change("old", Key::compromised);
    deliver(&consumer, [third, by_new(4).await]).await;

    assert_eq!(
        world.journal().await,
        ["a 1 by old", "a 2 by new", "a 4 by new"]
    );
    assert_eq!(world.reasons("c").await, [Reason::CompromisedKey]);
}

async fn a_key_that_appears_during_the_wait_is_accepted(world: World) {
    struct Lagging(Key, AtomicUsize);

    #[async_trait]
    impl KeySource for Lagging {
        async fn load(&self) -> Result<Vec<Key>, Error> {
            let has_arrived = self.1.fetch_add(1, SeqCst) >= 2;
            Ok(Vec::from_iter(has_arrived.then(|| self.0.clone())))
        }
    }

    let key = PrivateKey::generate_ed25519().unwrap();
    let keyring = Keyring::new(Lagging(entry(&key, "late"), AtomicUsize::new(0)));
    let record = signed(&world.deployment, key, 1).await;
    let deployment = world.deployment.clone().keyring(keyring);

    let patient = reader(&world, &deployment, Duration::from_secs(600));
    deliver(&patient, [record]).await;

    assert_eq!(world.journal().await, ["a 1 by late"]);
}

async fn an_event_whose_key_never_appears_can_be_redriven_once_it_is_listed(world: World) {
    let record = signed(&world.deployment, teller(&world, "teller"), 1).await;
    deliver(&reader(&world, &trusting_nobody(&world), SOON), [record]).await;
    assert_eq!(world.reasons("c").await, [Reason::UnknownKey]);
    assert_eq!(world.count("SELECT count(*) FROM esp_inbox").await, 0);

    let (name, id) = (world.name("c"), world.letters("c").await[0].id);
    let by = operator();
    let redriven = world.outbox.redrive_dead_letter(&name, id, &by);
    redriven.await.unwrap();
    let _running = world.idle(&reader(&world, &world.deployment, SOON));

    assert_eq!(world.journal_reaches(1).await, ["a 1 by teller"]);
}

struct Remote(PrivateKey, Arc<AtomicBool>);

#[async_trait]
impl Signer for Remote {
    fn public_key(&self) -> &PublicKey {
        self.0.public_key()
    }

    async fn sign(&self, message: &[u8]) -> Result<Vec<u8>, Error> {
        tokio::task::yield_now().await;
        if self.1.load(SeqCst) {
            return Err(Error::new(ErrorKind::Unavailable, "the KMS is down"));
        }
        self.0.sign(message).await
    }
}

async fn nothing_is_enqueued_while_the_signer_is_down(world: World) {
    let down = Arc::new(AtomicBool::new(false));
    let remote = || Remote(teller(&world, "kms"), down.clone());
    let producer = start(&world.deployment, remote()).await.unwrap();
    down.store(true, SeqCst);

    let not_started = start(&world.deployment, remote()).await.unwrap_err();
    let mut tx = world.pool.begin().await.unwrap();
    let draft = || producer.event(paid_out(1));
    let not_enqueued = world.outbox.enqueue(&mut tx, draft()).await.unwrap_err();
    down.store(false, SeqCst);
    world.outbox.enqueue(&mut tx, draft()).await.unwrap();
    tx.commit().await.unwrap();

    assert_eq!(not_started.kind(), ErrorKind::Unavailable);
    assert_eq!(not_enqueued.kind(), ErrorKind::Unavailable);
    assert_eq!(world.pending().await, 1);
}

async fn mistakes_with_keys_are_found_at_start_up(world: World) {
    let keyless = Producer::<Accounts>::builder(&world.deployment, Actor::service("accounts"));
    let (retired, stolen) = (teller(&world, "old"), teller(&world, "stolen"));
    world.keys.change("old", Key::retired);
    world.keys.change("stolen", Key::compromised);
    let outsider = world.keys.issue("other", "support", [ActorKind::Service]);
    let no_keyring = Deployment::new().registry(world.stack.registry());
    let blind = Consumer::builder("c", &world.outbox, &no_keyring).project(journal);

    for (error, words) in [
        (keyless.publishes::<PaidOut>().start().await.err(), "signer"),
        (start(&world.deployment, retired).await.err(), "retired"),
        (start(&world.deployment, stolen).await.err(), "compromised"),
        (start(&world.deployment, outsider).await.err(), "support"),
        (blind.build().err(), "Deployment::keyring"),
    ] {
        let error = error.expect(words);
        assert_eq!(error.kind(), ErrorKind::Config, "{error}");
        assert!(error.to_string().contains(words), "{error}");
    }
}
