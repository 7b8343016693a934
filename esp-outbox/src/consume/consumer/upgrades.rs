//! Running the proposals and rulings that waited for a build which can read all of their action.

use std::convert::Infallible;
use std::time::{Duration, Instant};

use esp_core::{Actor, Error, ErrorKind};

use super::ConsumerState;
use crate::consume::dead_letters::DeadLetter;
use crate::consume::gate_step::AWAITS_UPGRADE;
use crate::consume::handler::Erased;
use crate::store::database::{Database, Sql, sql};
use crate::store::intervention::Authorisation;
use crate::store::page::Page;

/// During a deploy, an old replica may store one after the last new one has started.
const INTERVAL: Duration = Duration::from_secs(15);

pub(super) async fn keep_redriving<Db: Database>(consumer: &ConsumerState<Db>) -> Infallible {
    let takes_actions = !consumer.gates.is_empty()
        || consumer
            .opener
            .products()
            .iter()
            .any(|it| it.carries_proposals());
    if !takes_actions {
        return std::future::pending().await;
    }
    loop {
        if let Err(error) = redrive_readable(consumer).await {
            tracing::debug!(
                consumer = consumer.name,
                "cannot look for what waits for an upgrade: {error:#}"
            );
        }
        tokio::time::sleep(INTERVAL).await;
    }
}

async fn redrive_readable<Db: Database>(consumer: &ConsumerState<Db>) -> Result<(), Error> {
    const NEXT: Sql = sql!(
        "SELECT id FROM esp_dead_letters WHERE consumer = $1 AND NOT waiting AND detail LIKE $2 || '%'"
        "AND id > $3 ORDER BY id LIMIT 1000"
    );
    let (outbox, name, mut after) = (&consumer.outbox, consumer.name.as_str(), 0);
    let by = Authorisation::new(Actor::service(name), "This build reads all of its action.");
    loop {
        let args = [name.into(), AWAITS_UPGRADE.into(), after.into()];
        let ids = NEXT
            .list(outbox.pool(), &args, |mut row| row.get::<i64>())
            .await?;
        if ids.is_empty() {
            return Ok(());
        }
        for id in ids {
            after = id;
            let found = outbox
                .dead_letters(name, Page::first(1).after(id - 1))
                .await?
                .pop();
            if let Some(letter) = found.filter(|it| it.refusal.detail().starts_with(AWAITS_UPGRADE))
                && is_readable(consumer, &letter).await?
            {
                match outbox.redrive_dead_letter(name, letter.id, &by).await {
                    Err(error) if error.kind() != ErrorKind::NotFound => return Err(error),
                    _ => consumer.letter_due.notify_one(),
                }
            }
        }
    }
}

async fn is_readable<Db: Database>(
    consumer: &ConsumerState<Db>,
    letter: &DeadLetter,
) -> Result<bool, Error> {
    let record = &letter.record;
    let open = || consumer.opener.open(record, letter.position);
    let Ok(opened) = crate::consume::patience::open(open, Instant::now(), Duration::ZERO).await
    else {
        return Ok(false);
    };
    Ok(match &consumer.handlers[opened.route] {
        Erased::Execution { gate, .. } => {
            (gate.prepare(&opened, record, Instant::now()).await?.refusal).is_none()
        }
        _ => matches!(consumer.opener.unread_field(record).await, Ok(None)),
    })
}
