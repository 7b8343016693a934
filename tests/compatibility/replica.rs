//! One replica of a service: a writer, a relay, two consumers and an archive.
//!
//! `scripts/compatibility` builds it against the released crates and against today's, and runs the
//! two side by side. So it can use only the released API.

use std::env;
use std::time::Duration;

use esp_core::signing::{Key, Keyring, PrivateKey, Signer};
use esp_core::{
    Actor, ActorKind, Context, Deployment, Draft, Envelope, Event, EventRef, Producer, Product,
};
use esp_kafka::shutdown_signal;
use esp_outbox::archive::Policy;
use esp_outbox::{Consumer, HandlerError, OnGap, Outbox, Projection};
use esp_testkit::Stack;
use sqlx::{PgPool, Postgres};
use tracing::Level;

type Result<T, E = Box<dyn std::error::Error>> = std::result::Result<T, E>;

#[derive(Context)]
#[context(name = "bank", team = "Bank", contact = "bank@example.com")]
struct Bank;

/// Every change of an account.
#[derive(Product)]
#[product(owner = Bank, topic = "changes", ordered_by = "account", signed)]
#[product(retention = "1d", classification = internal)]
struct Changes;

/// An account has a new version.
#[derive(Event)]
#[event(product = Changes, class = StateChange, name = "test.changed", version = "1.0")]
struct Changed {
    #[event(subject)]
    account: i64,
    number: i64,
    written_by: String,
}

/// Stands in for the method that the release lacks. Today's `Draft` has its own, which goes first.
#[allow(dead_code, reason = "only the released build uses it")]
trait WithoutEpochs: Sized {
    fn sequence_epoch(self, _: u32) -> Self {
        self
    }
}

impl<E> WithoutEpochs for Draft<E> {}

/// Which consumer of which replica a handler runs in.
struct Place {
    consumer: &'static str,
    replica: String,
}

async fn apply(
    event: &Envelope<Changed>,
    mut cx: Projection<'_, Postgres, Place>,
) -> Result<(), HandlerError> {
    let (change, place) = (event.data(), cx.state());
    let insert = "INSERT INTO applied (consumer, account, number, written_by, applied_by)
                  VALUES ($1, $2, $3, $4, $5)";
    sqlx::query(insert)
        .bind(place.consumer)
        .bind(change.account)
        .bind(change.number)
        .bind(&change.written_by)
        .bind(&place.replica)
        .execute(cx.db())
        .await?;
    Ok(())
}

/// Changes one account after another, for as long as the script wants that.
async fn write(outbox: &Outbox<Postgres>, bank: &Producer<Bank>, replica: &str) -> Result<()> {
    const CHANGE: &str = "UPDATE accounts SET version = version + 1
        WHERE id = (SELECT id FROM accounts ORDER BY version, random() LIMIT 1)
        AND (SELECT $1 = ANY (writers) FROM control FOR SHARE)
        RETURNING id, version, (SELECT epoch FROM control)";
    loop {
        let mut tx = outbox.pool().begin().await?;
        let changed = sqlx::query_as::<_, (i64, i64, i32)>(CHANGE).bind(replica);
        if let Some((account, number, epoch)) = changed.fetch_optional(&mut *tx).await? {
            let draft = bank.event(Changed {
                account,
                number,
                written_by: replica.into(),
            });
            // The evidence gives the archive a link to store.
            let draft = draft.evidence(EventRef::new("urn:statement", number.to_string()));
            let draft = draft.sequence(number.try_into()?);
            let draft = draft.sequence_epoch(epoch.try_into()?);
            outbox.enqueue(&mut tx, draft).await?;
        }
        tx.commit().await?;
        tokio::time::sleep(Duration::from_millis(20)).await;
    }
}

#[tokio::main]
async fn main() -> Result<()> {
    tracing_subscriber::fmt().with_max_level(Level::INFO).init();
    let replica = env::args().nth(1).ok_or("give a name, or `create-topic`")?;
    let (stack, prefix) = (Stack::real().await?, env::var("REPLICA_PREFIX")?);
    let key = PrivateKey::from_pem(env::var("REPLICA_KEY")?)?;
    let listed = Key::new(
        key.public_key().clone(),
        "bank",
        "bank",
        [ActorKind::Service],
    );
    let deployment = Deployment::new()
        .registry(stack.registry())
        .keyring(Keyring::new(vec![listed]))
        .topic_prefix(&prefix);
    if replica == "create-topic" {
        let topic = deployment.topic_of::<Changes>();
        return Ok(stack.create_topic(&topic, 4).await?);
    }

    let stop = shutdown_signal()?;
    let pool = PgPool::connect(&env::var("DATABASE_URL")?).await?;
    esp_outbox::migrate(&pool).await?;
    let outbox = Outbox::open(pool).await?;
    let bank = Producer::<Bank>::builder(&deployment, Actor::service("bank"))
        .signer(key)
        .publishes::<Changed>()
        .start()
        .await?;

    let named = |name| Consumer::builder(format!("{prefix}{name}"), &outbox, &deployment);
    let applying = |consumer| {
        let replica = replica.clone();
        let place = Place { consumer, replica };
        named(consumer).state(place).project(apply)
    };
    // The plain one shows the order in which events come, which the other would put right.
    let plain = applying("plain").build()?;
    let sequenced = applying("sequenced").in_sequence::<Changes>(OnGap::Hold);
    let archive = named("archive").archive::<Changes>(Policy::all());

    let kafka = stack.kafka();
    let relay = tokio::spawn(outbox.relay(kafka.publisher()?).run(stop.clone()));
    let consume = async |consumer| -> Result<()> {
        Ok(tokio::spawn(kafka.consume(consumer, stop.clone())).await??)
    };
    let writing = async {
        tokio::select! {
            failed = write(&outbox, &bank, &replica) => failed,
            () = stop.clone() => Ok(()),
        }
    };
    tokio::try_join!(
        writing,
        consume(plain),
        consume(sequenced.build()?),
        consume(archive.build()?),
    )?;
    Ok(relay.await?)
}
