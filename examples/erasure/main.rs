//! One of two customers is erased from a log that is kept for ever, and from a projection of it.
//!
//! Read `contracts.rs`, the consumer in `statements.rs`, and then the story below.

mod contracts;
mod statements;

use anyhow::{Context, Result, ensure};
use esp_core::Actor;
use esp_core::transport::Range;
use esp_outbox::Authorisation;
use esp_outbox::personal::{Erasable, Eraser, ErasureRequest, Keys};
use esp_testkit::Sandbox;

use crate::contracts::{Party, TransferMade};

const PAYER: (&str, &str) = ("customer-1", "payer@example.com");
const PAYEE: (&str, &str) = ("customer-2", "payee@example.com");

#[tokio::main]
async fn main() -> Result<()> {
    let mut sandbox = Sandbox::new().await?;
    let (outbox, keys) = (sandbox.outbox().clone(), sandbox.keys().await?);
    sqlx::query(statements::TABLE)
        .execute(outbox.pool())
        .await?;
    let consumer = statements::consumer(&outbox, sandbox.deployment(), &keys)?;
    sandbox.add(&consumer);

    let transfer = TransferMade {
        transfer: "transfer-1".into(),
        payer: party(&keys, PAYER).await?,
        payee: party(&keys, PAYEE).await?,
        euros: 40,
    };
    println!("A transfer is published:\n    {transfer:?}");
    sandbox.given([transfer]).await?;
    expect_emails(&sandbox, [Some(PAYER.1), Some(PAYEE.1)]).await?;

    println!("The payer asks to be erased.");
    let by = Authorisation::new(Actor::human("privacy-officer"), "request 114");
    let report = Eraser::new(&outbox, Some(&keys))
        .erase(&ErasureRequest::of(PAYER.0), &by)
        .await?;
    println!("    {}", report.to_string().replace('\n', "\n    "));

    println!("The consumer hears of it, and clears its own copy.");
    sandbox.settle().await?;
    expect_emails(&sandbox, [None, Some(PAYEE.1)]).await?;

    println!("A rebuild reads the same signed event, in which only the payee's email still opens.");
    sqlx::query("DELETE FROM statements")
        .execute(outbox.pool())
        .await?;
    consumer
        .replay(&sandbox, Range::all())
        .rebuild("after-the-erasure")
        .await?;
    expect_emails(&sandbox, [None, Some(PAYEE.1)]).await?;

    println!("A late write cannot give the payer a new key.");
    ensure!(keys.encrypt(PAYER.0, "email", &PAYER.1.to_owned()).await? == Erasable::Erased);
    Ok(())
}

async fn party(keys: &Keys, (customer, email): (&str, &str)) -> Result<Party> {
    let email = keys.encrypt(customer, "email", &email.to_owned()).await?;
    Ok(Party {
        customer: customer.into(),
        email: email.value().context("the customer is erased")?,
    })
}

async fn expect_emails(sandbox: &Sandbox, expected: [Option<&str>; 2]) -> Result<()> {
    let query = sqlx::query_as("SELECT customer, email, euros FROM statements ORDER BY customer");
    let lines: Vec<(String, Option<String>, i64)> =
        query.fetch_all(sandbox.outbox().pool()).await?;
    for (customer, email, euros) in &lines {
        println!(
            "    {customer}  {euros:>3} euros  {}",
            email.as_deref().unwrap_or("(erased)")
        );
    }
    ensure!(
        lines.iter().map(|it| it.1.as_deref()).eq(expected),
        "expected {expected:?}"
    );
    Ok(())
}

#[test]
fn the_story_holds() -> Result<()> {
    main()
}
