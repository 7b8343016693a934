// What the examples in the crates' docs take for granted. Each includes this on a hidden line.

use std::time::Duration;

use esp_core::*;
use esp_outbox::gate::{Budget, Check, Ending, Gate, Permit};
use esp_outbox::{
    Authorisation, Consumer, Evaluator, HandlerError, Outbox, Page, Projection, Ruler,
};
use esp_testkit::{Sandbox, Stack};
use sqlx::Sqlite;

type Done = Result<(), Box<dyn std::error::Error>>;

#[derive(Context)]
#[context(name = "shop", team = "Shop", contact = "shop@example.com")]
struct Shop;

/// Every accepted step in an order's life.
#[derive(Product)]
#[product(owner = Shop, topic = "shop.orders", ordered_by = "order", retention = "30d", classification = internal)]
struct Orders;

/// The customer confirmed the order and we accepted it.
#[derive(Debug, PartialEq, Event)]
#[event(product = Orders, class = StateChange, name = "com.acme.order.placed", version = "1.0")]
struct OrderPlaced {
    #[event(subject)]
    order_id: i64,
    cents: i64,
}

/// Pays an amount back.
#[derive(Action)]
#[action(executor = Shop, name = "com.acme.refund.issue")]
struct Refund {
    #[action(subject, key)]
    order_id: i64,
    cents: i64,
}

/// The refunds that are asked for.
#[derive(Product)]
#[product(owner = Shop, topic = "shop.proposals", ordered_by = "order", retention = "30d", classification = internal, proposals)]
struct Proposals;

/// A refund is proposed.
#[derive(Event)]
#[event(product = Proposals, class = ProposedAction, name = "com.acme.refund.proposed", version = "1.0")]
struct RefundProposed(ProposedAction<Refund>);

/// A refund has been ruled on.
#[derive(Event)]
#[event(product = Orders, class = AdmissibilityOutcome, name = "com.acme.refund.ruled", version = "1.0")]
struct RefundRuled(AdmissibilityOutcome<Refund>);

/// A refund was tried.
#[derive(Event)]
#[event(product = Orders, class = ExecutionOutcome, name = "com.acme.refund.settled", version = "1.0")]
struct RefundSettled(ExecutionOutcome<Refund>);

/// A proposed refund has ended.
#[derive(Event)]
#[event(product = Orders, class = ExecutionOutcome, name = "com.acme.refund.ended", version = "1.0")]
struct RefundEnded(ProposalEnd<Refund>);

struct AdmitAll;

impl Evaluator<RefundProposed, Sqlite> for AdmitAll {
    async fn evaluate(
        &self,
        _: &Envelope<RefundProposed>,
        _: &mut sqlx::SqliteConnection,
    ) -> Result<Ruling, HandlerError> {
        Ok(Ruling::admissible(
            "policy/1",
            "All are.",
            Duration::from_secs(60),
        ))
    }
}

/// A sandbox that has a table of invoices, with its outbox and its deployment.
async fn sandbox() -> Result<(Sandbox, Outbox<Sqlite>, Deployment), Box<dyn std::error::Error>> {
    let sandbox = Sandbox::new().await?;
    let (outbox, deployment) = (sandbox.outbox().clone(), sandbox.deployment().clone());
    sqlx::query("CREATE TABLE invoices (cents INTEGER)")
        .execute(outbox.pool())
        .await?;
    Ok((sandbox, outbox, deployment))
}

/// A producer of every event above, which signs as `name`.
async fn producer(sandbox: &Sandbox, name: &str) -> Result<Producer<Shop>, Error> {
    let producer = sandbox
        .producer(Actor::service(name))?
        .publishes::<OrderPlaced>()
        .publishes::<RefundProposed>();
    producer
        .publishes::<RefundRuled>()
        .publishes::<RefundSettled>()
        .publishes::<RefundEnded>()
        .start()
        .await
}

/// Has `risk` admit every proposal.
async fn admit_all(sandbox: &mut Sandbox) -> Result<(), Error> {
    let ruler = Ruler::new::<RefundRuled>(
        sandbox.outbox(),
        &producer(sandbox, "risk").await?,
        Access::default(),
        AdmitAll,
    )?;
    sandbox.add(
        &Consumer::builder("risk", sandbox.outbox(), sandbox.deployment())
            .assess(ruler)
            .build()?,
    );
    Ok(())
}

/// A gate that lacks only its execution.
async fn gate_builder(
    sandbox: &Sandbox,
) -> Result<esp_outbox::gate::GateBuilder<Refund, Sqlite>, Error> {
    let gate = Gate::builder::<RefundSettled>(sandbox.outbox(), &producer(sandbox, "shop").await?);
    let gate = gate
        .proposals::<RefundProposed>()
        .rulings::<RefundRuled>(["risk"])
        .ends::<RefundEnded>();
    Ok(gate.recheck(async |_: &Refund, _: Check<'_, Refund, Sqlite>| Ok(())))
}

async fn pay(_: Permit<'_, Refund, Sqlite>) -> Result<(), HandlerError> {
    Ok(())
}

fn refund(order_id: i64, cents: i64) -> RefundProposed {
    RefundProposed(ProposedAction::new(
        Refund { order_id, cents },
        "It came late.",
    ))
}

async fn invoice(
    placed: &Envelope<OrderPlaced>,
    mut cx: Projection<'_, Sqlite>,
) -> Result<(), HandlerError> {
    sqlx::query("INSERT INTO invoices VALUES ($1)")
        .bind(placed.data().cents)
        .execute(cx.db())
        .await?;
    Ok(())
}

async fn invoices(outbox: &Outbox<Sqlite>) -> sqlx::Result<Vec<i64>> {
    sqlx::query_scalar("SELECT cents FROM invoices")
        .fetch_all(outbox.pool())
        .await
}
