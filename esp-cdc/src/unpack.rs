//! From a record's key and value to a change.

use chrono::DateTime;
use esp_core::__private::{Misread, Unpack, check_text, stable_id};
use esp_core::transport::Position;
use esp_core::{Error, ErrorKind, ForeignId, Reason, Refusal};
use serde::Deserialize;
use serde_json::value::RawValue;

use crate::document::{Document, Members, parse};
use crate::{Change, Operation, Row, Table};

/// The subject of changes that run in their table's order.
const WHOLE_TABLE: &str = "*";

#[derive(Deserialize)]
struct Source {
    connector: String,
    ts_ms: i64,
    ts_us: Option<i64>,
    lsn: Option<u64>,
}

impl<T: Table> Unpack for Change<T> {
    fn unpack(key: Option<&[u8]>, value: &[u8], position: Position) -> Result<Self, Misread> {
        let malformed = |detail: &str| Misread(None, Refusal::new(Reason::BadData, detail));
        let no_change = || {
            malformed(
                "it is not a Debezium change with `op` and `source`: was it unwrapped by a transform?",
            )
        };
        let value = Document::parse(value).ok_or_else(no_change)?;
        let op: String = value.member("op").ok_or_else(no_change)?;
        let source: Source = value.member("source").ok_or_else(no_change)?;
        if source.connector != "postgresql" {
            return Err(malformed("it is not from Debezium's PostgreSQL connector"));
        }
        let occurred_at = (source.ts_us.and_then(DateTime::from_timestamp_micros))
            .or(DateTime::from_timestamp_millis(source.ts_ms))
            .ok_or_else(no_change)?;
        let place = match (op.as_str(), source.lsn) {
            ("r" | "c" | "u" | "d" | "t", Some(lsn)) => lsn.to_string(),
            // An incremental snapshot reads beside the log.
            ("r", None) => format!("@{}", source.ts_ms),
            _ => return Err(malformed("it has an unknown `op`, or no `source.lsn`")),
        };

        let key = key
            .and_then(Document::parse)
            .filter(|it| !it.members.is_empty());
        if key.is_none() && op != "t" {
            return Err(malformed(
                "it has no key in JSON or Avro: the table needs a primary key, and the connector one of those converters",
            ));
        }
        let id = identify::<T>(&place, &op, key.as_ref());
        let operation = match (T::TRUNCATES, position.partition()) {
            (true, 1..) => Err(invalid(
                "`Table::TRUNCATES` needs a topic with one partition",
            )),
            _ => operation(&op, key.as_ref(), &value),
        };
        match operation {
            Ok(operation) => Ok(Self {
                id,
                operation,
                lsn: source.lsn.filter(|_| op != "r"),
                occurred_at,
            }),
            Err(error) => {
                let refusal = Refusal::new(Reason::IncompatibleSchema, format_args!("{error:#}"));
                Err(Misread(Some(id), refusal))
            }
        }
    }
}

/// The ids of translated events are made from this, so it must never change. It is the same with
/// every converter. A key may be personal, and the id goes into lineage, so it has only a digest.
fn identify<T: Table>(place: &str, op: &str, key: Option<&Document<'_>>) -> ForeignId {
    let columns = key.into_iter().flat_map(|key| key.members.values());
    let text =
        |json: &&RawValue| parse(json).unwrap_or_else(|| json.get().split_whitespace().collect());
    let values: Vec<String> = columns.map(text).collect();
    let digest = stable_id(&Vec::from_iter(values.iter().map(String::as_str)));
    let subject = match values.join("/") {
        _ if T::TRUNCATES || key.is_none() => WHOLE_TABLE.into(),
        joined if check_text("subject", &joined).is_ok() => joined,
        _ => digest.clone(),
    };
    ForeignId::new(format_args!("{place}-{op}-{digest}"), subject)
}

fn operation<T: Table>(
    op: &str,
    key: Option<&Document<'_>>,
    value: &Document<'_>,
) -> Result<Operation<T>, Error> {
    let Some(key) = key.filter(|_| op != "t") else {
        let advice = "it is a truncate, which has no order among rows that run side by side: set `Table::TRUNCATES`";
        return T::TRUNCATES
            .then_some(Operation::Truncate)
            .ok_or_else(|| invalid(advice));
    };
    let key = T::key(&Row::of::<T>(&key.members, key.schema.as_ref()))?;
    let image = |name, otherwise| {
        let columns: Members<'_> = value.member(name).ok_or_else(|| invalid(otherwise))?;
        let schema = value.schema.as_ref().and_then(|it| it.of_field(name));
        T::read(&Row::of::<T>(&columns, schema))
            .map_err(|it| it.during(format_args!("in `{name}`")))
    };
    let row = || image("after", "it has no `after`");
    let before = || {
        let lacking = "it has no `before`: does the table have `REPLICA IDENTITY FULL`?";
        T::REPLICA_IDENTITY_FULL
            .then(|| image("before", lacking))
            .transpose()
    };
    Ok(match op {
        "r" => Operation::Snapshot { key, row: row()? },
        "c" => Operation::Insert { key, row: row()? },
        "u" => Operation::Update {
            key,
            before: before()?,
            row: row()?,
        },
        _ => Operation::Delete {
            key,
            before: before()?,
        },
    })
}

fn invalid(message: &str) -> Error {
    Error::new(ErrorKind::Invalid, message)
}
