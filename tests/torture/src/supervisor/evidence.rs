//! Gathering a history from the journals, the database, Kafka and the provider.

use std::str::{self, FromStr};

use anyhow::{Context, Result};
use chrono::{DateTime, Utc};
use esp_avro::{Limits, Reader, Schema};
use esp_core::transport::Record;
use esp_core::{Data, Event, ExecutionOutcome, ExecutionStatus, ProposalEnd};
use esp_torture::chronicle::Place;
use esp_torture::history::{
    Emission, End, Entry, Execution, History, Outcome, Ruling, Sighting, Status, Write,
};
use sqlx::FromRow;
use sqlx::postgres::PgRow;

use super::world::{World, eventually};
use crate::contracts::*;
use crate::journal;

pub(super) async fn gather(world: &World) -> Result<History> {
    let books = world.books.lock().await.clone();
    let (fates, commits) = journal::read_all(&world.setting.directory)?;
    let mut history = History {
        fates,
        commits,
        calls: books.calls,
        called_off: books.called_off.into_keys().collect(),
        notices: books.notices,
        ..History::default()
    };
    history.chronicle = world.chronicle().clone();
    read_database(world, &mut history).await?;
    for topic in TOPICS {
        let read = async || Ok(world.stack.records(topic).await?);
        for (position, record) in eventually("read a topic", read).await? {
            let (partition, offset) = (position.partition(), position.offset());
            add_record(&mut history, &record, Place { partition, offset })?;
        }
    }
    Ok(history)
}

async fn read_database(world: &World, history: &mut History) -> Result<()> {
    const WRITES: &str = "SELECT number, account, turn FROM writes";
    const EFFECTS: &str = "SELECT number, account FROM effects ORDER BY id";
    const ADMITTED: &str = "SELECT number, key FROM admitted";
    const TIMERS: &str = "SELECT number, is_cancelled FROM timers";
    const CREDITS: &str = "SELECT key, ruling FROM credits";
    const LEDGER: &str =
        "SELECT business_key, ruling_id, state, action = 'torture.payout' FROM esp_executions";
    const GIVEN_UP: &str = "
        SELECT format('dead letter of %s, %s: %s', consumer, reason, detail) FROM esp_dead_letters
        UNION ALL SELECT format('parked row %s: %s', id, reason) FROM esp_parked";

    let write = |(number, account, turn)| Write {
        number,
        account,
        turn,
    };
    let entry = |(key, ruling, state, is_outside): (_, _, String, _)| Entry {
        execution: Execution { key, ruling },
        status: match state.as_str() {
            "running" | "in-doubt" => None,
            "committed" => Some(Status::Committed),
            "failed" => Some(Status::Failed),
            _ => Some(Status::Other),
        },
        is_outside,
    };
    let effect = |(number, account)| Sighting { number, account };
    history.writes = rows(world, WRITES, write).await?;
    history.effects = rows(world, EFFECTS, effect).await?;
    history.admitted = rows(world, ADMITTED, |row: (i64, String)| row).await?;
    history.timers = rows(world, TIMERS, |row: (i64, bool)| row).await?;
    history.credits = rows(world, CREDITS, |(key, ruling)| Execution { key, ruling }).await?;
    history.ledger = rows(world, LEDGER, entry).await?;
    history.given_up = rows(world, GIVEN_UP, |(what,): (String,)| what).await?;
    Ok(())
}

async fn rows<R, T, C>(world: &World, query: &'static str, convert: impl Fn(R) -> T) -> Result<C>
where
    R: for<'r> FromRow<'r, PgRow> + Send + Unpin,
    C: FromIterator<T>,
{
    let rows = sqlx::query_as(query).fetch_all(&world.pool).await?;
    Ok(rows.into_iter().map(convert).collect())
}

fn add_record(history: &mut History, record: &Record, place: Place) -> Result<()> {
    let (number, id) = (
        header(record, "ce_correlationid")?,
        header(record, "ce_id")?,
    );
    let account = parse(record.key()).context("a record's key is no account")?;
    match record.topic() {
        RECEIPTS => history.receipts.push(Emission {
            cause: number,
            account,
            id,
        }),
        RETRACTIONS => history.retractions.push(Emission {
            cause: number,
            account,
            id,
        }),
        ENDS => history.ends.entry(number).or_default().push(end(record)?),
        RULINGS => {
            history.rulings.entry(id).or_insert(Ruling {
                proposal: number,
                place,
            });
        }
        OUTCOMES => history.outcomes.push(outcome(record, id, place)?),
        topic => {
            history.log.push(Sighting { number, account });
            if topic == PROPOSALS {
                history.proposals.insert(number);
            } else if header::<String>(record, "ce_type")? == Billed::CONTRACT.name() {
                history.billed.insert(number);
            }
        }
    }
    Ok(())
}

/// Both actions have the same fields, so either's type reads the events about both.
fn decode<T: Data>(record: &Record) -> Result<T> {
    const FRAMING: usize = 5;
    let datum = record.value().and_then(|value| value.get(FRAMING..));
    let reader = Reader::<T>::new(&Schema::of::<T>()?)?;
    Ok(reader.read(datum.context("a record is empty")?, &Limits::default())?)
}

fn end(record: &Record) -> Result<End> {
    let content: ProposalEnd<Payout> = decode(record)?;
    Ok(match (content.end(), content.denial()) {
        (esp_core::End::Executed, _) => End::Executed,
        (esp_core::End::Retracted, _) | (_, Some("over-budget")) => End::Withheld,
        _ => End::Other,
    })
}

fn outcome(record: &Record, id: String, place: Place) -> Result<Outcome> {
    let content: ExecutionOutcome<Payout> = decode(record)?;
    Ok(Outcome {
        id,
        execution: Execution {
            key: content.business_key().to_owned(),
            ruling: content.ruling().id().to_owned(),
        },
        status: match content.status() {
            ExecutionStatus::Committed => Status::Committed,
            ExecutionStatus::Failed => Status::Failed,
            _ => Status::Other,
        },
        recorded: header::<DateTime<Utc>>(record, "ce_recordedtime")?.timestamp_micros(),
        place,
    })
}

pub(super) fn header<T: FromStr>(record: &Record, name: &str) -> Result<T> {
    parse(record.headers().get(name)).with_context(|| format!("a record has no sound {name}"))
}

fn parse<T: FromStr>(bytes: Option<&[u8]>) -> Option<T> {
    str::from_utf8(bytes?).ok()?.parse().ok()
}
