//! A signer, a source of keys or a registry that never answers holds nobody for ever.

use std::future::pending;
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering::SeqCst};
use std::time::Duration;

use async_trait::async_trait;
use esp_core::registry::{Registration, Schema, SchemaId, SchemaLimits, SchemaRegistry};
use esp_core::signing::{Key, KeySource, Keyring, PublicKey, Signer};
use esp_core::{Actor, ActorKind, Error, ErrorKind, Limits, Producer};
use esp_outbox::{Consumer, HandlerError, Reaction};

use crate::contracts::*;
use crate::log::deliver;
use crate::sqlite::store::signatures::{PaidOut, paid_out};
use crate::sqlite::store::world::*;
use crate::wait::within;

const LIMIT: Duration = Duration::from_millis(200);

/// How many of the next calls never end.
#[derive(Clone, Default)]
struct Hangs(Arc<AtomicU32>);

impl Hangs {
    fn next(&self, calls: u32) {
        self.0.store(calls, SeqCst);
    }

    fn left(&self) -> u32 {
        self.0.load(SeqCst)
    }

    async fn perhaps(&self) {
        let taken = (self.0).fetch_update(SeqCst, SeqCst, |left| left.checked_sub(1));
        if taken.is_ok() {
            pending().await
        }
    }
}

struct Remote<T>(T, Hangs);

#[async_trait]
impl<T: Signer> Signer for Remote<T> {
    fn public_key(&self) -> &PublicKey {
        self.0.public_key()
    }

    async fn sign(&self, message: &[u8]) -> Result<Vec<u8>, Error> {
        self.1.perhaps().await;
        self.0.sign(message).await
    }
}

#[async_trait]
impl<T: KeySource> KeySource for Remote<T> {
    async fn load(&self) -> Result<Vec<Key>, Error> {
        self.1.perhaps().await;
        self.0.load().await
    }
}

#[async_trait]
impl<T: SchemaRegistry> SchemaRegistry for Remote<T> {
    async fn register(&self, registration: &Registration<'_>) -> Result<u32, Error> {
        self.1.perhaps().await;
        self.0.register(registration).await
    }

    async fn schema(&self, id: SchemaId, limits: &SchemaLimits) -> Result<Schema, Error> {
        self.1.perhaps().await;
        self.0.schema(id, limits).await
    }
}

async fn assert_gives_up<T>(call: impl Future<Output = Result<T, Error>>, parts: &[&str]) {
    let Err(error) = within("the time limit", call).await else {
        panic!("it got an answer");
    };
    assert_eq!(error.kind(), ErrorKind::Unavailable, "{error:#}");
    for part in parts {
        assert!(format!("{error:#}").contains(part), "{error:#}");
    }
}

async fn payer(world: &World, hangs: &Hangs) -> Result<Producer<Accounts>, Error> {
    let key = world.keys.issue("payer", "accounts", [ActorKind::Service]);
    Producer::builder(&world.deployment, Actor::service("payer"))
        .signer(Remote(key, hangs.clone()))
        .signer_timeout(LIMIT)
        .publishes::<PaidOut>()
        .start()
        .await
}

#[tokio::test]
async fn a_signer_that_hangs_fails_a_start_or_an_enqueue_and_the_next_one_works() {
    let (world, hangs) = (World::new().await, Hangs::default());
    let complaint = ["signing with key", "the signer did not answer"];
    hangs.next(1);
    assert_gives_up(payer(&world, &hangs), &complaint).await;

    let payer = payer(&world, &hangs).await.unwrap();
    let enqueue = async || {
        let mut tx = world.pool.begin().await.unwrap();
        let draft = payer.event(paid_out(1));
        world.outbox.enqueue(&mut tx, draft).await?;
        tx.commit().await.unwrap();
        Ok(())
    };
    hangs.next(1);
    assert_gives_up(enqueue(), &complaint).await;
    enqueue().await.unwrap();
    assert_eq!(world.pending().await, 1);
}

#[tokio::test]
async fn a_signer_that_hangs_pauses_a_reaction_and_makes_no_dead_letter() {
    let (world, hangs) = (World::new().await, Hangs::default());
    let payer = payer(&world, &hangs).await.unwrap();
    let pay = async |_: &Envelope<Deposited>, mut cx: Reaction<'_, Db, Producer<Accounts>>| {
        cx.emit(cx.state().event(paid_out(1)));
        Ok::<_, HandlerError>(())
    };
    let consumer = world.consumer("c").state(payer).retries(1, SOON).react(pay);
    hangs.next(2);

    let records = world.sealed([deposited("a", 1)]).await;
    deliver(&consumer.build().unwrap(), records).await;

    assert_eq!((hangs.left(), world.pending().await), (0, 1));
    assert_eq!(world.reasons("c").await, []);
}

#[tokio::test]
async fn a_source_of_keys_that_hangs_fails_one_load_and_frees_the_next() {
    let hangs = Hangs::default();
    let keyring = Keyring::new(Remote(Vec::new(), hangs.clone())).load_timeout(LIMIT);
    hangs.next(1);
    assert_gives_up(keyring.reload(), &["the key source did not answer"]).await;
    keyring.reload().await.unwrap();
}

#[tokio::test]
async fn a_registry_that_hangs_fails_a_start_and_only_pauses_a_consumer() {
    let (world, hangs) = (World::new().await, Hangs::default());
    let deployment = (world.deployment.clone())
        .registry(Remote(world.stack.registry(), hangs.clone()))
        .limits(Limits::default().registry_timeout(LIMIT * 5));
    let producer = Producer::<Accounts>::builder(&deployment, Actor::service("accounts"));
    hangs.next(1);
    let starting = producer.publishes::<Deposited>().start();
    assert_gives_up(starting, &["the schema registry did not answer"]).await;

    let consumer = Consumer::builder("c", &world.outbox, &deployment).project(journal_deposit);
    hangs.next(1);
    let records = world.sealed([deposited("a", 1)]).await;
    deliver(&consumer.build().unwrap(), records).await;
    assert_eq!(hangs.left(), 0);
    assert_eq!(world.journal().await, ["a 1"]);
}
