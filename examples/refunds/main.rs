//! An AI agent proposes refunds on a bad day. Every proposal ends, and no money is paid that should not be.
//!
//! Read `contracts.rs`, the services in `risk.rs` and `payments.rs`, and then the story below.

mod contracts;
mod desk;
mod payments;
mod provider;
mod risk;

use std::time::Duration;

use anyhow::{Result, ensure};
use esp_core::End::{Denied, Dismissed, Executed, Expired, Failed, Refused, Retracted};
use esp_core::{Actor, Ruling};
use esp_outbox::Approver;

use crate::desk::Desk;
use crate::risk::HOUR;

const MINUTE: Duration = Duration::from_secs(60);

#[tokio::main]
async fn main() -> Result<()> {
    let mut desk = Desk::open().await?;
    the_provider(&mut desk).await?;
    the_officers(&mut desk).await?;
    let paid = desk.provider.books().euros_paid;
    ensure!(paid == 900 + 50 + 600 + 1000, "{paid} euros were paid");
    println!("The provider paid {paid} euros in two days, and every proposal ended.");
    Ok(())
}

async fn the_provider(desk: &mut Desk) -> Result<()> {
    println!(
        "Three refunds of 900 on a payment of 1,000. The first one's answer is lost, and it keeps its reservation."
    );
    desk.provider.books().loses_next_answer = true;
    for ticket in ["ticket-1", "ticket-2", "ticket-3"] {
        desk.propose(1, ticket, 900).await?;
    }
    desk.expect(&[Denied, Denied]).await?;
    println!("The resolver asks the provider.");
    desk.wait(MINUTE).await?;
    desk.expect(&[Executed]).await?;

    println!("The provider is down. Two refunds wait, and one of them is retracted meanwhile.");
    desk.provider.books().is_down = true;
    desk.propose(2, "ticket-4", 50).await?;
    let mistake = desk.propose(3, "ticket-5", 70).await?;
    desk.expect(&[]).await?;
    desk.retract(3, mistake).await?;
    desk.expect(&[Retracted]).await?;
    desk.provider.books().is_down = false;
    desk.wait(MINUTE).await?;
    desk.expect(&[Executed]).await?;

    println!(
        "A refund is declined, and a smaller one for the same ticket goes out under a new key."
    );
    desk.propose(4, "ticket-6", 666).await?;
    desk.propose(4, "ticket-6", 600).await?;
    desk.expect(&[Failed, Executed]).await?;

    println!("The agent has spent 1,550 of its 2,000 for the day.");
    desk.propose(5, "ticket-7", 451).await?;
    desk.expect(&[Denied]).await?;
    desk.wait(25 * HOUR).await
}

async fn the_officers(desk: &mut Desk) -> Result<()> {
    let officer = |name| Approver::new(Actor::human(name), ["refund-officer"]);

    println!("The next day, a large refund needs two officers. The agent asks twice.");
    desk.propose(6, "ticket-8", 1000).await?;
    desk.propose(6, "ticket-8", 1000).await?;
    desk.expect(&[Dismissed]).await?;
    let id = desk.escalation().await?;
    desk.ruler
        .approve(id, &officer("officer-1"), "The carrier admits it.")
        .await?;
    for name in ["officer-1", "desk-clerk"] {
        let again = desk.ruler.approve(id, &officer(name), "So do I.").await;
        ensure!(again.inspect_err(|why| println!("    {why}")).is_err());
    }
    desk.ruler
        .approve(id, &officer("officer-2"), "I agree.")
        .await?;
    desk.expect(&[Executed]).await?;

    println!("An officer finds fraud, and a smaller amount does not slip through.");
    desk.propose(7, "ticket-9", 1000).await?;
    desk.expect(&[]).await?;
    let fraud =
        Ruling::not_admissible("officers-mandate", "The parcel was signed for.").close_key();
    desk.ruler
        .decide(desk.escalation().await?, fraud, &Actor::human("officer-1"))
        .await?;
    desk.propose(7, "ticket-9", 100).await?;
    desk.expect(&[Refused, Refused]).await?;

    println!("Nobody answers the last one.");
    desk.propose(8, "ticket-10", 950).await?;
    desk.expect(&[]).await?;
    desk.wait(9 * HOUR).await?;
    desk.expect(&[Expired]).await
}

#[test]
fn the_story_holds() -> Result<()> {
    main()
}
