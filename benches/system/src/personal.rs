//! Orders whose customer's email is encrypted, beside the same orders with it in the clear.

use std::time::Duration;

use anyhow::{Context, Result};
use esp_bench_codec::order::{OrderLifecycle, OrderManagement, OrderPlaced};
use esp_core::{Actor, Deployment, Draft, Envelope, Event, Personal, Producer};
use esp_outbox::personal::{KeyDatabase, Keys, LocalMasterKey};
use esp_outbox::{HandlerError, Projection};
use sqlx::{Pool, Postgres};
use uuid::Uuid;

use crate::Bench;
use crate::consume::{builder, project};
use crate::enqueue::{Side, Sqlx, compare};
use crate::figure::{Figure, Goal};
use crate::orders::{Form, Orders, SUBJECTS};
use crate::rounds::{Sample, alternate};
use crate::store::{CONNECTIONS, Engine, Store, connect, unique_name};
use crate::topics::Topics;
use crate::worker::{Task, Worker};

/// The customer confirmed the order, and gave an email for it.
#[derive(Event)]
#[event(product = OrderLifecycle, class = StateChange, name = "com.acme.order.plain", version = "1.0")]
struct PlainOrder {
    #[event(subject)]
    order_id: Uuid,
    customer: String,
    email: String,
    placed: OrderPlaced,
}

/// The same, with the email encrypted.
#[derive(Event)]
#[event(product = OrderLifecycle, class = StateChange, name = "com.acme.order.personal", version = "1.0")]
struct PersonalOrder {
    #[event(subject)]
    order_id: Uuid,
    customer: String,
    #[event(person = customer)]
    email: Personal<String>,
    placed: OrderPlaced,
}

/// It is encrypted if there are `keys`.
pub(crate) async fn draft(
    producer: &Producer<OrderManagement>,
    keys: Option<&Keys>,
    placed: OrderPlaced,
) -> Result<Draft> {
    let (order_id, customer) = (placed.order_id, placed.customer_id.clone());
    let email = format!("{customer}@example.com");
    let Some(keys) = keys else {
        return Ok(producer
            .event(PlainOrder {
                order_id,
                customer,
                email,
                placed,
            })
            .erase());
    };
    let email = keys
        .encrypt(&customer, "email", &email)
        .await?
        .value()
        .context("a customer is erased")?;
    Ok(producer
        .event(PersonalOrder {
            order_id,
            customer,
            email,
            placed,
        })
        .erase())
}

/// With the default cache, which starts empty.
async fn keys_in(pool: &Pool<Postgres>) -> Result<Keys> {
    Ok(Keys::new(
        KeyDatabase::create(pool.clone()).await?,
        LocalMasterKey::from_hex(&"2a".repeat(32))?,
    ))
}

/// A topic of orders, by this many customers in turn.
async fn filled<'a>(
    bench: &'a Bench,
    keys: Option<&Keys>,
    customers: u32,
    events: u32,
) -> Result<(Topics<'a>, Orders)> {
    let topics = Topics::create(&bench.stack, CONNECTIONS.cast_signed()).await?;
    let producer = Producer::builder(&topics.deployment(), Actor::service("orders"));
    let producer = producer
        .publishes::<PlainOrder>()
        .publishes::<PersonalOrder>()
        .start()
        .await?;
    let orders = Orders {
        producer,
        deployment: topics.deployment(),
        subjects: customers,
        form: Form::WithEmail(keys.cloned()),
    };
    topics.fill(&orders, events).await?;
    Ok((topics, orders))
}

pub(crate) async fn measure(bench: &Bench) -> Result<Vec<Figure>> {
    let name = unique_name();
    let pool = connect::<Postgres>(&name).await?;
    Postgres::run_all(&pool, format!("CREATE SCHEMA {name}")).await?;
    let warm_keys = keys_in(&pool)
        .await?
        .cache(SUBJECTS as usize, Duration::from_secs(24 * 3600));
    let (events, people) = (bench.events(200_000), bench.events(1_000_000));
    let (plain_topics, plain) = filled(bench, None, SUBJECTS, events).await?;
    let (warm_topics, personal) = filled(bench, Some(&warm_keys), SUBJECTS, events).await?;

    let sides = [(Side::Enqueue, &plain), (Side::Personal, &personal)];
    let [enqueued_plain, enqueued] =
        compare::<Postgres, Sqlx, _>(5, sides, bench.events(20_000)).await?;

    let (cold_topics, _) = filled(bench, Some(&keys_in(&pool).await?), people, people).await?;
    let (distinct_topics, _) = filled(bench, None, people, people).await?;
    Postgres::run_all(&pool, "VACUUM ANALYZE esp_keys".into()).await?;
    let run = async |side| {
        let store: Store = Store::create().await?;
        store.settle().await?;
        let task = |orders: &Topics<'_>, key_store| Task::ConsumeEmails {
            store: store.name.clone(),
            prefix: orders.prefix.clone(),
            events: people,
            key_store,
        };
        let sample = match side {
            Reader::Plain => consume(bench, &store, &plain.deployment, None, events).await?,
            Reader::Warm => {
                consume(
                    bench,
                    &store,
                    &personal.deployment,
                    Some(warm_keys.clone()),
                    events,
                )
                .await?
            }
            Reader::PlainOfEverybody => {
                Worker::start(&task(&distinct_topics, None))?
                    .finish()
                    .await?
            }
            Reader::Cold => {
                Worker::start(&task(&cold_topics, Some(name.clone())))?
                    .finish()
                    .await?
            }
        };
        store.remove().await.map(|()| sample)
    };
    let [read_plain, read_warm, read_everybody, read_cold] = alternate(
        3,
        [
            Reader::Plain,
            Reader::Warm,
            Reader::PlainOfEverybody,
            Reader::Cold,
        ],
        run,
    )
    .await?;
    for topics in [plain_topics, warm_topics, cold_topics, distinct_topics] {
        topics.remove().await?;
    }
    Postgres::run_all(&pool, Postgres::REMOVE.replace("$name", &name)).await?;

    let clear = "in the clear";
    Ok(vec![
        Figure::new("enqueue-personal", &enqueued, clear, &enqueued_plain).goal(Goal::AtLeast(0.8)),
        Figure::new(
            "consumer-personal",
            &read_warm.values,
            clear,
            &read_plain.values,
        )
        .goal(Goal::AtLeast(0.8)),
        Figure::new(
            "consumer-new-people",
            &read_cold.values,
            clear,
            &read_everybody.values,
        )
        .goal(Goal::AtLeast(0.4)),
        Figure::memory("personal-memory", &read_cold.megabytes, 150.0),
    ])
}

#[derive(Debug, Clone, Copy)]
enum Reader {
    Plain,
    Warm,
    PlainOfEverybody,
    Cold,
}

/// For a worker, which is told the key store's name if the emails are encrypted.
pub(crate) async fn consume_alone(
    bench: &Bench,
    store: &Store,
    deployment: &Deployment,
    key_store: Option<String>,
    events: u32,
) -> Result<Sample> {
    let keys = match key_store {
        Some(name) => Some(keys_in(&connect(&name).await?).await?),
        None => None,
    };
    consume(bench, store, deployment, keys, events).await
}

async fn consume(
    bench: &Bench,
    store: &Store,
    deployment: &Deployment,
    keys: Option<Keys>,
    events: u32,
) -> Result<Sample> {
    let consumer = builder(store, deployment);
    match keys {
        Some(keys) => {
            project(
                &bench.stack,
                store,
                consumer.state(keys).project(insert_opened),
                events,
            )
            .await
        }
        None => project(&bench.stack, store, consumer.project(insert_plain), events).await,
    }
}

async fn insert_plain(
    order: &Envelope<PlainOrder>,
    mut cx: Projection<'_, Postgres>,
) -> Result<(), HandlerError> {
    Ok(Postgres::insert_order(cx.db(), &order.data().placed).await?)
}

async fn insert_opened(
    order: &Envelope<PersonalOrder>,
    mut cx: Projection<'_, Postgres, Keys>,
) -> Result<(), HandlerError> {
    let email = cx.state().open(&order.data().email).await?.value();
    email
        .filter(|it| it.starts_with(&order.data().customer))
        .ok_or("it opened as another email")?;
    Ok(Postgres::insert_order(cx.db(), &order.data().placed).await?)
}
