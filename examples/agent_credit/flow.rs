//! The story: a support agent, the risk service and the billing service, in one process.

mod billing;
mod risk;

use anyhow::{Context, Result};
use esp_core::transport::Range;
use esp_core::{Actor, Deployment, Envelope, EventRef, ExecutionStatus};
use esp_core::{Producer, ProposedAction, Ruling};
use esp_examples::{check, unique_prefix, wait_for};
use esp_outbox::gate::{Denial, Gate};
use esp_outbox::{Authorisation, Consumer, HandlerError, Outbox, Page, Projection};
use esp_testkit::Stack;
use sqlx::Pool;
use tokio::task::JoinSet;
use tokio_util::sync::CancellationToken;

use super::Db;
use crate::contracts::*;
use crate::keys::Keys;
use crate::provider::Provider;

type Connection = <Db as sqlx::Database>::Connection;

const TABLES: &str = "
    CREATE TABLE accounts (id text PRIMARY KEY, owes bigint NOT NULL);
    INSERT INTO accounts VALUES ('paid-up', 0), ('in-arrears', 25000);
    CREATE TABLE credited (complaint text)";

pub(crate) async fn run(stack: &Stack, pool: Pool<Db>) -> Result<()> {
    let keys = Keys::generate()?;
    let prefix = unique_prefix();
    let deployment = Deployment::new()
        .registry(stack.registry())
        .keyring(keys.keyring())
        .topic_prefix(&prefix);
    for topic in [
        deployment.topic_of::<CreditProposals>(),
        deployment.topic_of::<CreditRulings>(),
        deployment.topic_of::<Credits>(),
    ] {
        stack.create_topic(&topic, 1).await?;
    }
    sqlx::raw_sql(TABLES).execute(&pool).await?;
    esp_outbox::migrate(&pool).await?;
    let outbox = Outbox::open(pool.clone()).await?;

    let provider = Provider::start().await?;
    let agent = Producer::<Support>::builder(&deployment, Actor::ai_agent("support-agent"))
        .signer(keys.agent)
        .publishes::<CreditProposed>()
        .start()
        .await?;
    let ruler = risk::ruler(&outbox, &deployment, keys.risk).await?;
    let gate = billing::gate(&outbox, &deployment, keys.billing, provider.url.clone()).await?;

    let consumer = |name| Consumer::builder(format!("{prefix}{name}"), &outbox, &deployment);
    let risk = consumer("risk").assess(ruler.clone()).build()?;
    let billing = consumer("billing").execute(gate.clone()).build()?;
    let support = consumer("support").project(note_credit).build()?;

    let (kafka, stop) = (stack.kafka(), CancellationToken::new());
    let stopped = || stop.clone().cancelled_owned();
    let publisher = kafka.publisher()?;
    let relay = tokio::spawn(outbox.relay(publisher.clone()).run(stopped()));
    let mut consumers = JoinSet::new();
    for consumer in [&risk, &billing, &support] {
        consumers.spawn(kafka.consume(consumer.clone(), stopped()));
    }

    let propose = async |account: &str, complaint: &str, cents| {
        let credit = IssueCredit {
            account: account.into(),
            complaint: complaint.into(),
            cents,
        };
        let proposal = ProposedAction::new(credit, "The customer's complaint is justified.");
        agent
            .event(CreditProposed(proposal))
            .publish(&publisher)
            .await
    };

    // The policy admits a small credit, on a condition that billing checks as it pays.
    propose("paid-up", "late-parcel", 2_000).await?;
    wait_for_credit(&pool, "late-parcel").await?;
    check(
        provider.paid().await == [2_000],
        "an admitted credit is paid, and its outcome published",
    )?;

    let in_arrears = propose("in-arrears", "torn-box", 1_500).await?;
    let denial = first_denial(&gate, &in_arrears).await?;
    check(
        denial == Denial::UnmetCondition,
        "one whose condition does not hold is not",
    )?;

    let again = propose("paid-up", "late-parcel", 2_000).await?;
    let denial = first_denial(&gate, &again).await?;
    check(
        denial == Denial::AlreadyExecuted,
        "nor is one that the agent proposes again",
    )?;

    let huge = propose("paid-up", "wrong-colour", 900_000).await?;
    let denial = first_denial(&gate, &huge).await?;
    check(denial == Denial::NotAdmissible, "a huge credit is refused")?;

    // A large one waits for a person. Your application makes sure who that is.
    let large = propose("paid-up", "lost-parcel", 40_000).await?;
    let denial = first_denial(&gate, &large).await?;
    check(denial == Denial::Escalated, "a large credit is escalated")?;
    check(
        provider.paid().await == [2_000],
        "so far, only the first credit is paid",
    )?;

    let waiting = ruler.escalations(Page::first(1)).await?;
    let escalation = waiting.first().context("nothing was escalated")?;
    let approval = Ruling::admissible("officers-mandate", "The carrier lost it.", risk::VALID_FOR);
    ruler
        .decide(escalation.id, approval, &Actor::human("credit-officer"))
        .await?;
    wait_for_credit(&pool, "lost-parcel").await?;
    let both = [2_000, 40_000];
    check(
        provider.paid().await == both,
        "the large credit is paid once an officer approves",
    )?;

    // Now the log is read again from the start, in three ways. The debt has been cleared, so the
    // condition that failed would hold.
    let (proposals, rulings) = (5, 6);
    wait_for("billing", async || Ok(billing.counts().handled == rulings)).await?;
    sqlx::query("UPDATE accounts SET owes = 0")
        .execute(&pool)
        .await?;

    let ruled = risk.replay(&kafka, Range::all()).simulate().await?;
    let gated = billing.replay(&kafka, Range::all()).simulate().await?;
    check(
        ruled.counts.handled == proposals && gated.counts.withheld == rulings,
        "a simulation rules on every proposal again, and lets no ruling reach the gate",
    )?;

    let by = Authorisation::new(Actor::human("billing-operator"), "Was any ruling missed?");
    let live = billing.replay(&kafka, Range::all()).live(&by).await?;
    check(
        live.counts.duplicates == rulings,
        "a live replay finds every ruling in the inbox",
    )?;

    // Under a new name there are no offsets and no inbox. Only the ledger stands in the way.
    let renamed = consumer("billing-renamed").execute(gate.clone()).build()?;
    consumers.spawn(kafka.consume(renamed.clone(), stopped()));
    wait_for("the new consumer", async || {
        Ok(renamed.counts().handled == rulings)
    })
    .await?;
    check(
        denials(&gate, &large).await?.last() == Some(&Denial::AlreadyExecuted),
        "a new consumer takes every ruling to the gate, which knows what it has paid",
    )?;
    check(
        denials(&gate, &in_arrears).await?.last() == Some(&Denial::RulingSpent),
        "a ruling whose condition failed gets no second chance",
    )?;
    check(
        provider.paid().await == both,
        "after all three, nothing more has been paid",
    )?;

    stop.cancel();
    relay.await?;
    for ended in consumers.join_all().await {
        ended?;
    }
    Ok(())
}

/// Support learns that a credit was paid from its outcome, never from the proposal or the ruling.
async fn note_credit(
    settled: &Envelope<CreditSettled>,
    mut cx: Projection<'_, Db>,
) -> Result<(), HandlerError> {
    let outcome = &settled.data().0;
    if outcome.status() == ExecutionStatus::Committed {
        let insert = sqlx::query("INSERT INTO credited VALUES ($1)");
        insert.bind(outcome.business_key()).execute(cx.db()).await?;
    }
    Ok(())
}

async fn wait_for_credit(pool: &Pool<Db>, complaint: &str) -> Result<()> {
    wait_for("the credit's outcome", async || {
        let credited = sqlx::query("SELECT 1 FROM credited WHERE complaint = $1");
        Ok(credited
            .bind(complaint)
            .fetch_optional(pool)
            .await?
            .is_some())
    })
    .await
}

/// Why the gate has turned a proposal's rulings away, oldest first.
async fn denials(gate: &Gate<IssueCredit, Db>, proposal: &EventRef) -> Result<Vec<Denial>> {
    let attempts = gate.attempts(Page::first(100)).await?.into_iter();
    let about_it = attempts.filter(|attempt| attempt.proposal.as_ref() == Some(proposal));
    Ok(about_it.map(|attempt| attempt.denial).collect())
}

async fn first_denial(gate: &Gate<IssueCredit, Db>, proposal: &EventRef) -> Result<Denial> {
    wait_for("a denial", async || {
        Ok(!denials(gate, proposal).await?.is_empty())
    })
    .await?;
    Ok(denials(gate, proposal).await?[0])
}
