//! Gathering a history from the journals, the database, Kafka and the provider.

use std::str::{self, FromStr};

use anyhow::{Context, Result};
use esp_core::transport::Record;
use esp_torture::history::{Execution, History, Sighting, Write};
use sqlx::FromRow;
use sqlx::postgres::PgRow;

use super::world::{World, eventually};
use crate::contracts::{ENTRIES, PROPOSALS, RULINGS};
use crate::journal;

const GIVEN_UP: &str = "
    SELECT format('dead letter of %s, %s: %s', consumer, reason, detail) FROM esp_dead_letters
    UNION ALL SELECT format('parked row %s: %s', id, reason) FROM esp_parked";

pub(super) async fn gather(world: &World) -> Result<History> {
    let books = world.books.lock().await.clone();
    let write = |(number, account, turn)| Write {
        number,
        account,
        turn,
    };
    let effect = |(number, account)| Sighting { number, account };
    let credit = |(key, ruling)| Execution { key, ruling };
    let mut history = History {
        fates: journal::read_all(&world.setting.directory)?,
        writes: rows(world, "SELECT number, account, turn FROM writes", write).await?,
        effects: rows(
            world,
            "SELECT number, account FROM effects ORDER BY id",
            effect,
        )
        .await?,
        admitted: rows(
            world,
            "SELECT number, key FROM admitted",
            |row: (i64, String)| row,
        )
        .await?,
        executions: rows(world, "SELECT key, ruling FROM credits", credit).await?,
        given_up: rows(world, GIVEN_UP, |(what,): (String,)| what).await?,
        called_off: books.called_off,
        ..History::default()
    };
    history.executions.extend(books.paid);

    for topic in [ENTRIES, PROPOSALS, RULINGS] {
        let read = async || Ok(world.stack.records(topic).await?);
        for (_, record) in eventually("read a topic", read).await? {
            let number = header(&record, "ce_correlationid")?;
            if topic == RULINGS {
                history.rulings.insert(header(&record, "ce_id")?, number);
            } else {
                let account = parse(record.key()).context("a record's key is no account")?;
                history.log.push(Sighting { number, account });
            }
        }
    }
    Ok(history)
}

async fn rows<R, T, C>(world: &World, query: &'static str, convert: impl Fn(R) -> T) -> Result<C>
where
    R: for<'r> FromRow<'r, PgRow> + Send + Unpin,
    C: FromIterator<T>,
{
    let rows = sqlx::query_as(query).fetch_all(&world.pool).await?;
    Ok(rows.into_iter().map(convert).collect())
}

fn header<T: FromStr>(record: &Record, name: &str) -> Result<T> {
    parse(record.headers().get(name)).with_context(|| format!("a record has no sound {name}"))
}

fn parse<T: FromStr>(bytes: Option<&[u8]>) -> Option<T> {
    str::from_utf8(bytes?).ok()?.parse().ok()
}
