//! Personal data: its keys, and its erasure.

mod erasure;
mod keys;
mod subjects;

use std::time::Duration;

use esp_core::ActorKind::{Human, Service};
use esp_core::transport::Record;
use esp_core::{Access, Actor, Envelope, Error, Producer, ProposedAction, Ruling};
use esp_outbox::gate::{Check, Gate, Outcome, OutsidePermit};
use esp_outbox::personal::{
    Erasable, ErasedPerson, Eraser, ErasureReport, ErasureRequest, KeyDatabase, Keys,
    LocalMasterKey,
};
use esp_outbox::{ConsumerBuilder, Evaluator, HandlerError, Projection, Ruler};
use sqlx::Pool;

use super::super::backend;
use super::world::*;
use crate::log::record_of;
use crate::people::*;

pub const MASTER: &str = "000102030405060708090a0b0c0d0e0f101112131415161718191a1b1c1d1e1f";
/// The ruler escalates a payout of this amount, and the provider does not answer one of the next.
const LARGE: i64 = 1000;
const UNANSWERED: i64 = 13;

/// A world with a key store beside it.
pub struct Office {
    pub world: World,
    pub key_pool: Pool<Db>,
    pub store: KeyDatabase<Db>,
    pub keys: Keys,
    pub profile: Producer<Profile>,
    agent: Producer<Profile>,
    pub ruler: Ruler<PayoutProposed, Db>,
    pub gate: Gate<Payout, Db>,
    #[allow(dead_code, reason = "SQLite's folder is only kept alive")]
    pub key_place: backend::Place,
}

struct Policy;

impl Evaluator<PayoutProposed, Db> for Policy {
    async fn evaluate(
        &self,
        proposal: &Envelope<PayoutProposed>,
        _: &mut Connection,
    ) -> Result<Ruling, HandlerError> {
        let action = proposal.data().0.action();
        Ok(match action.euros {
            LARGE => Ruling::escalate("policy", format!("large: {}", action.memo)),
            ..0 => Ruling::not_admissible("policy", format!("negative: {}", action.memo)),
            _ => Ruling::admissible("policy", "small", Duration::from_secs(3600)),
        })
    }
}

impl Office {
    pub async fn open(world: World) -> Self {
        Self::with_keys_in(world, backend::empty_database().await).await
    }

    pub async fn with_keys_in(
        world: World,
        (key_pool, key_place): (Pool<Db>, backend::Place),
    ) -> Self {
        let store = KeyDatabase::create(key_pool.clone()).await.unwrap();
        let keys = Keys::new(store.clone(), LocalMasterKey::from_hex(MASTER).unwrap());
        for topic in ["customers", "payout-proposals", "payout-rulings", "payouts"] {
            world.create_topic(topic).await;
        }
        let producer = |name: &str| {
            let key = world.keys.issue(name, "profile", [Service, Human]);
            Producer::<Profile>::builder(&world.deployment, Actor::service(name)).signer(key)
        };
        let turn = crate::wait::REGISTRY.lock().await;
        let profile = producer("profile")
            .publishes::<Registered>()
            .publishes::<PayoutSettled>()
            .publishes::<PayoutEnded>();
        let profile = profile.start().await.unwrap();
        let agent = producer("agent")
            .publishes::<PayoutProposed>()
            .start()
            .await
            .unwrap();
        let risk = producer("risk")
            .publishes::<PayoutRuled>()
            .start()
            .await
            .unwrap();
        drop(turn);

        let opening = keys.clone();
        let gate = Gate::builder::<PayoutSettled>(&world.outbox, &profile)
            .proposals::<PayoutProposed>()
            .rulings::<PayoutRuled>(["risk"])
            .ends::<PayoutEnded>()
            .keys(&keys)
            .recheck(async |_: &Payout, _: Check<'_, Payout, Db>| Ok(()))
            .outside(async move |permit: OutsidePermit<'_, Payout>| {
                let payout = permit.action();
                match opening.open(&payout.iban).await {
                    Ok(Erasable::Value(iban)) => assert_eq!(iban, iban_of(&payout.payee)),
                    Ok(Erasable::Erased) => return Ok(Outcome::failed("the payee is erased")),
                    Err(error) => return Ok(Outcome::not_sent(error)),
                }
                match payout.euros {
                    UNANSWERED => Ok(Outcome::pending("accepted")),
                    _ => Ok(Outcome::committed(format!("paid: {}", payout.memo))),
                }
            });
        Self {
            ruler: Ruler::new::<PayoutRuled>(&world.outbox, &risk, Access::default(), Policy)
                .unwrap(),
            gate: gate.unwrap(),
            world,
            key_pool,
            store,
            keys,
            profile,
            agent,
            key_place,
        }
    }

    /// Another process's view of the store, which caches nothing.
    pub fn other_keys(&self) -> Keys {
        Keys::new(
            self.store.clone(),
            LocalMasterKey::from_hex(MASTER).unwrap(),
        )
        .cache(0, Duration::ZERO)
    }

    pub fn eraser(&self) -> Eraser<Db> {
        Eraser::new(&self.world.outbox, Some(&self.keys))
    }

    pub async fn erase(&self, erasure: ErasureRequest) -> Result<ErasureReport, Error> {
        self.eraser().erase(&erasure, &operator()).await
    }

    pub async fn registration(&self, person: &str) -> Record {
        record_of(self.profile.event(registered(&self.keys, person).await)).await
    }

    async fn propose(&self, payout: Payout) {
        let mut tx = self.world.pool.begin().await.unwrap();
        let draft = self
            .agent
            .event(PayoutProposed(ProposedAction::new(payout, "It is owed.")));
        self.world.outbox.enqueue(&mut tx, draft).await.unwrap();
        tx.commit().await.unwrap();
    }

    /// The relay, the ruler and the gate.
    fn run(&self) -> [Running; 3] {
        let world = &self.world;
        let relay = world
            .outbox
            .relay(world.stack.kafka().publisher().unwrap())
            .keep_receipts(Duration::from_secs(3600));
        let ruling = world
            .consumer("risk")
            .assess::<Envelope<PayoutProposed>>(self.ruler.clone());
        let paying = world
            .consumer("payments")
            .retries(2, SOON)
            .execute(self.gate.clone());
        [
            Running::spawn(|stop| relay.run(stop)),
            world.consume(&ruling.build().unwrap()),
            world.consume(&paying.build().unwrap()),
        ]
    }

    /// Writes each customer's email to the journal, and takes it out again when they are erased.
    pub fn mailer(&self, name: &str, keys: &Keys) -> ConsumerBuilder<Db, Keys> {
        self.world
            .consumer(name)
            .state(keys.clone())
            .retries(2, SOON)
            .project(journal_email)
            .on_erasure(keys, forget_email)
    }

    async fn on_key_store(&self, statement: &'static str) {
        sqlx::query(statement)
            .execute(&self.key_pool)
            .await
            .unwrap();
    }
}

async fn journal_email(
    event: &Envelope<Registered>,
    mut cx: Projection<'_, Db, Keys>,
) -> Result<(), HandlerError> {
    let email = cx.state().open(&event.data().email).await?.value();
    Ok(note(
        cx.db(),
        &format!(
            "{} {}",
            event.data().customer,
            email.as_deref().unwrap_or("erased")
        ),
    )
    .await?)
}

async fn forget_email(
    erased: &ErasedPerson,
    mut cx: Projection<'_, Db, Keys>,
) -> Result<(), HandlerError> {
    let clear =
        sqlx::query("UPDATE journal SET entry = $1 || ' erased' WHERE entry LIKE $1 || ' %'");
    Ok(clear
        .bind(&erased.person)
        .execute(cx.db())
        .await
        .map(drop)?)
}

/// Every value in every table, with bytes as they are.
async fn dump(pool: &Pool<Db>) -> Vec<u8> {
    use sqlx::{Row, ValueRef};
    let mut all = Vec::new();
    for table in sqlx::query_scalar::<_, String>(backend::TABLES)
        .fetch_all(pool)
        .await
        .unwrap()
    {
        for row in sqlx::query(sqlx::AssertSqlSafe(format!("SELECT * FROM {table}")))
            .fetch_all(pool)
            .await
            .unwrap()
        {
            for column in (0..row.len()).filter(|it| !row.try_get_raw(*it).unwrap().is_null()) {
                all.extend(row.try_get_unchecked::<Vec<u8>, _>(column).unwrap());
            }
        }
    }
    all
}

fn has(bytes: &[u8], text: impl AsRef<[u8]>) -> bool {
    bytes
        .windows(text.as_ref().len())
        .any(|it| it == text.as_ref())
}
