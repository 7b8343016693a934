//! What the people of the story type into the terminal. A real service would sign them in first.

use anyhow::{Context, Result, bail};
use esp_cedar::{Policies, compare};
use esp_core::transport::Range;
use esp_core::{Actor, Ruling};
use esp_outbox::{Approver, Authorisation, Consumer, Page};

use crate::contracts::{Refund, RefundProposed};
use crate::risk::two_officers;
use crate::services::Services;

pub(crate) const COMMANDS: &str = "\
    approve NAME   approves the oldest waiting refund, as that officer
    refuse NAME    refuses it, and all else under its ticket
    redrive        tries again the proposals that got no verdict
    compare FILE   lists the past proposals on which other policies would rule otherwise
    schema         prints what a policy can read
    status         says what has been paid, and which policies rule";

pub(crate) async fn obey(services: &Services, line: &str) -> Result<String> {
    let oldest = async || {
        let mut waiting = services.ruler.escalations(Page::first(1)).await?;
        anyhow::Ok(waiting.pop().context("no refund waits for approval")?.id)
    };
    Ok(
        match line.trim().split_once(' ').unwrap_or((line.trim(), "")) {
            ("approve", name) if !name.is_empty() => {
                let officer = Approver::new(Actor::human(name), [two_officers().role()]);
                services
                    .ruler
                    .approve(oldest().await?, &officer, "I have checked it.")
                    .await?;
                format!("{name} has approved.")
            }
            ("refuse", name) if !name.is_empty() => {
                let refusal =
                    Ruling::not_admissible("officers-mandate", "An officer sees no ground for it.")
                        .close_key();
                services
                    .ruler
                    .decide(oldest().await?, refusal, &Actor::human(name))
                    .await?;
                format!("{name} has refused.")
            }
            ("compare", file) if !file.is_empty() => {
                let reader = Consumer::builder("risk", &services.outbox, &services.deployment);
                let (current, candidate) = (services.policies.clone(), Policies::load(file).await?);
                let log = services.servers.stack.kafka();
                compare::<RefundProposed, _>(reader, &log, Range::all(), current, candidate)
                    .await?
                    .to_string()
            }
            ("redrive", "") => {
                let by = Authorisation::new(Actor::human("operator"), "The policies are mended.");
                let letters = services
                    .outbox
                    .dead_letters("risk", Page::first(100))
                    .await?;
                let failed = Vec::from_iter(letters.iter().filter(|it| !it.waiting));
                for letter in &failed {
                    services
                        .outbox
                        .redrive_dead_letter("risk", letter.id, &by)
                        .await?;
                }
                format!("{} will be ruled on again.", failed.len())
            }
            ("schema", "") => Policies::<Refund>::schema()?,
            ("status", "") => {
                format!(
                    "{} euros have been paid. Risk is {}.",
                    services.provider.books().euros_paid,
                    services.policies.health()
                )
            }
            _ => bail!("the commands are:\n\n    {COMMANDS}"),
        },
    )
}
