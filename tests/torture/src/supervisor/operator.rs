//! Dealing with the two kinds of dead letter that a sound run has, as the runbook would.

use std::time::Duration;

use anyhow::Result;
use chrono::{DateTime, Utc};
use esp_core::{Actor, Reason};
use esp_outbox::{Authorisation, DeadLetter, Outbox, Page};
use esp_torture::history::Number;
use sqlx::Postgres;

use super::evidence::header;
use super::world::World;
use crate::contracts::FEES;
use crate::worker::{FAULTY, FEE_MEMORY, Role};

/// What an outage keeps it from, it does the next time.
pub(super) async fn attend(world: &World) -> ! {
    loop {
        drop(go_through_letters(world).await);
        tokio::time::sleep(Duration::from_millis(500)).await;
    }
}

async fn go_through_letters(world: &World) -> Result<()> {
    const STOPPED: &str =
        "SELECT id FROM esp_dead_letters WHERE consumer = $1 AND NOT waiting ORDER BY id";
    let (outbox, consumer) = (
        Outbox::open(world.pool.clone()).await?,
        Role::Consumer.name(),
    );
    let stopped = sqlx::query_scalar::<_, i64>(STOPPED).bind(consumer);
    for id in stopped.fetch_all(&world.pool).await? {
        // After a setback, the id that was read may be another letter's.
        let _no_setback = world.operating.lock().await;
        let page = Page::first(1).after(id - 1);
        if let Some(letter) = outbox.dead_letters(consumer, page).await?.pop()
            && !letter.waiting
        {
            deal_with(world, &outbox, &letter).await?;
        }
    }
    Ok(())
}

async fn deal_with(world: &World, outbox: &Outbox<Postgres>, letter: &DeadLetter) -> Result<()> {
    let number: Number = header(&letter.record, "ce_correlationid")?;
    let is_owed = match letter.refusal.reason() {
        Reason::Rejected if letter.refusal.detail().contains(FAULTY) => {
            let mend = sqlx::query("INSERT INTO mended VALUES ($1)").bind(number);
            mend.execute(&world.pool).await?;
            true
        }
        Reason::TooOld if may_be_purged(letter)? => {
            const EFFECT: &str = "SELECT 1 FROM effects WHERE number = $1 AND account >= 3000";
            let effect = sqlx::query(EFFECT).bind(number);
            effect.fetch_optional(&world.pool).await?.is_none()
        }
        _ => return Ok(()),
    };
    let consumer = Role::Consumer.name();
    let by = Authorisation::new(Actor::human("operator"), "It was looked into.");
    match is_owed {
        true => outbox.redrive_dead_letter(consumer, letter.id, &by).await?,
        false => outbox.discard_dead_letter(consumer, letter.id, &by).await?,
    }
    Ok(())
}

fn may_be_purged(letter: &DeadLetter) -> Result<bool> {
    let recorded: DateTime<Utc> = header(&letter.record, "ce_recordedtime")?;
    // A watermark is rounded up to a second.
    let forgotten = recorded + FEE_MEMORY - Duration::from_secs(1);
    Ok(letter.record.topic() == FEES && forgotten < letter.stored_at)
}
