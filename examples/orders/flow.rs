//! The order service, the billing service and a support agent, in one process.

use anyhow::{Context, Result};
use esp_core::signing::{Key, Keyring, PrivateKey, Signer};
use esp_core::transport::{Publish, Record};
use esp_core::{Actor, ActorKind, Deployment, Envelope, Event, Producer, ProposedAction, Reason};
use esp_examples::{check, unique_prefix, wait_for};
use esp_outbox::{Assessment, Consumer, HandlerError, Outbox, Page, Projection};
use esp_testkit::Stack;
use rust_decimal::Decimal;
use sqlx::{Pool, Transaction};
use tokio_util::sync::CancellationToken;
use uuid::Uuid;

use super::Db;
use crate::contracts::*;

type Connection = <Db as sqlx::Database>::Connection;

// The order service: the row and the event share a transaction.

async fn place_order(
    tx: &mut Transaction<'_, Db>,
    outbox: &Outbox<Db>,
    orders: &Producer<OrderManagement>,
) -> Result<Uuid> {
    let order_id = Uuid::now_v7();
    write(tx, "order", order_id).await?;
    let placed = OrderPlaced {
        order_id,
        total: price(),
        email: "customer@example.com".into(),
    };
    outbox.enqueue(tx, orders.event(placed)).await?;
    Ok(order_id)
}

// The billing service: no handler looks out for duplicates.

async fn invoice(
    placed: &Envelope<OrderPlaced>,
    mut cx: Projection<'_, Db>,
) -> Result<(), HandlerError> {
    Ok(write(cx.db(), "invoice", placed.data().order_id).await?)
}

async fn refund(
    approved: &Envelope<RefundApproved>,
    mut cx: Projection<'_, Db>,
) -> Result<(), HandlerError> {
    Ok(write(cx.db(), "refund", approved.data().order_id).await?)
}

async fn review(
    proposed: &Envelope<RefundProposed>,
    mut cx: Assessment<'_, Db>,
) -> Result<(), HandlerError> {
    Ok(write(cx.db(), "review", proposed.data().0.action().order_id).await?)
}

pub(crate) async fn run(stack: &Stack, pool: Pool<Db>) -> Result<()> {
    // Proposals are always signed. A real service reads its key and the keyring from files.
    let agent_key = PrivateKey::generate_ed25519()?;
    let entry = Key::new(
        agent_key.public_key().clone(),
        "support-agent",
        "support",
        [ActorKind::AiAgent],
    );
    let prefix = unique_prefix();
    let deployment = Deployment::new()
        .registry(stack.registry())
        .keyring(Keyring::new(vec![entry]))
        .topic_prefix(&prefix);
    let lifecycle = deployment.topic_of::<OrderLifecycle>();
    let proposals = deployment.topic_of::<RefundProposals>();
    stack.create_topic(&lifecycle, 3).await?;
    stack.create_topic(&proposals, 3).await?;
    // No unique constraint, so a second effect would show as a second row.
    let journal = "CREATE TABLE journal (entry text, order_id text)";
    sqlx::query(journal).execute(&pool).await?;

    esp_outbox::migrate(&pool).await?;
    let outbox = Outbox::open(pool.clone()).await?;
    let orders = Producer::<OrderManagement>::builder(&deployment, Actor::service("orders"))
        .publishes::<OrderPlaced>()
        .start()
        .await?;
    let agent = Producer::<Support>::builder(&deployment, Actor::ai_agent("support-agent"))
        .signer(agent_key)
        .publishes::<RefundProposed>()
        .start()
        .await?;
    let name = format!("{prefix}billing");
    let billing = Consumer::builder(&name, &outbox, &deployment)
        .project(invoice)
        .project(refund)
        .assess(review)
        .build()?;

    let (kafka, stop) = (stack.kafka(), CancellationToken::new());
    let publisher = kafka.publisher()?;
    let relay = tokio::spawn(
        outbox
            .relay(publisher.clone())
            .run(stop.clone().cancelled_owned()),
    );
    let consumer = tokio::spawn(kafka.consume(billing.clone(), stop.clone().cancelled_owned()));

    let mut tx = pool.begin().await?;
    let abandoned = place_order(&mut tx, &outbox, &orders).await?;
    tx.rollback().await?;
    let mut tx = pool.begin().await?;
    let order_id = place_order(&mut tx, &outbox, &orders).await?;
    tx.commit().await?;

    wait_for("the invoice", async || {
        Ok(count(&pool, "invoice", order_id).await? > 0)
    })
    .await?;
    let published = find(stack, &lifecycle, order_id).await?;
    check(
        published.is_some(),
        "a committed order is published and invoiced",
    )?;
    let leaked = find(stack, &lifecycle, abandoned).await?;
    check(
        leaked.is_none(),
        "an order that was rolled back is not published",
    )?;

    // What a relay does after a crash between the broker's acknowledgement and its own delete.
    let before = billing.counts().duplicates;
    publisher.publish(&published.context("no record")?).await?;
    wait_for("the redelivery", async || {
        Ok(billing.counts().duplicates > before)
    })
    .await?;
    let invoices = count(&pool, "invoice", order_id).await?;
    check(invoices == 1, "a redelivered order is not invoiced again")?;

    let amount = price();
    let proposal = ProposedAction::new(IssueRefund { order_id, amount }, "The parcel was late.");
    agent
        .event(RefundProposed(proposal))
        .publish(&publisher)
        .await?;
    wait_for("the review", async || {
        Ok(count(&pool, "review", order_id).await? > 0)
    })
    .await?;
    let refunds = count(&pool, "refund", order_id).await?;
    check(
        refunds == 0,
        "an agent's proposal is assessed, and not executed",
    )?;

    let proposal = find(stack, &proposals, order_id)
        .await?
        .context("no proposal")?;
    let forgery = dress_as_decision(&proposal, &lifecycle);
    println!("    (sending a forgery, which billing will log as an error)");
    publisher.publish(&forgery).await?;
    wait_for("the refusal", async || {
        let letters = outbox.dead_letters(&name, Page::first(usize::MAX)).await?;
        let mut refused = letters.iter().filter(|letter| letter.record == forgery);
        Ok(refused.any(|letter| letter.refusal.reason() == Reason::WrongClass))
    })
    .await?;
    let refunds = count(&pool, "refund", order_id).await?;
    check(
        refunds == 0,
        "the same proposal, relabelled as a decision, is refused",
    )?;

    stop.cancel();
    relay.await?;
    Ok(consumer.await??)
}

fn price() -> Money {
    Money {
        amount: Decimal::new(49_90, 2),
        currency: "EUR".into(),
    }
}

async fn write(conn: &mut Connection, entry: &str, order_id: Uuid) -> sqlx::Result<()> {
    let insert = sqlx::query("INSERT INTO journal VALUES ($1, $2)");
    insert
        .bind(entry)
        .bind(order_id.to_string())
        .execute(conn)
        .await
        .map(drop)
}

async fn count(pool: &Pool<Db>, entry: &str, order_id: Uuid) -> sqlx::Result<i64> {
    sqlx::query_scalar("SELECT count(*) FROM journal WHERE entry = $1 AND order_id = $2")
        .bind(entry)
        .bind(order_id.to_string())
        .fetch_one(pool)
        .await
}

async fn find(stack: &Stack, topic: &str, order_id: Uuid) -> Result<Option<Record>> {
    let key = order_id.to_string();
    let mut records = stack
        .records(topic)
        .await?
        .into_iter()
        .map(|(_, record)| record);
    Ok(records.find(|record| record.key() == Some(key.as_bytes())))
}

/// Gives a proposal the topic and every header of an approved refund.
fn dress_as_decision(proposal: &Record, topic: &str) -> Record {
    let decision = RefundApproved::CONTRACT;
    let source = decision.product().source();
    let headers = proposal.headers().iter().map(|(name, value)| match name {
        b"ce_type" => (name, Some(decision.name().as_bytes())),
        b"ce_source" => (name, Some(source.as_bytes())),
        b"ce_espclass" => (name, Some(decision.class().as_str().as_bytes())),
        b"ce_espactor" => (name, Some(&b"service:orders"[..])),
        _ => (name, value),
    });
    let copy = |bytes: &[u8]| bytes.to_vec().into();
    Record::new(
        topic,
        proposal.key().map(copy),
        headers.collect(),
        proposal.value().map(copy),
    )
}
