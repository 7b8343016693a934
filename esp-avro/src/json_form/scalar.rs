//! The JSON of values that have no parts: what each looks like, and reading one.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use chrono::{DateTime, NaiveDate, NaiveDateTime, NaiveTime, Utc};
use uuid::Uuid;

use super::read::{expected, listed};
use crate::binary::Output;
use crate::error::Cause;
use crate::schema::{Logical, Node, Primitive};
use crate::{Data, Error};

/// What a value must be, for a schema's description and for an error.
pub(super) fn in_words(node: &Node) -> String {
    match (node, node.logical()) {
        (_, Some(Logical::Decimal { scale, .. })) => {
            let example = format!("{:.1$}", 1250.0, *scale as usize);
            return format!("a decimal with at most {scale} places and no grouping, as a string such as \"{example}\"");
        }
        (_, Some(Logical::Uuid)) => "a UUID, such as \"0b0e4c5e-7d0b-4f3a-9a55-3f6f0c1d2e4b\"",
        (_, Some(Logical::Date)) => "a date, such as \"2026-03-31\"",
        (_, Some(Logical::Time(_))) => "a time of day with no offset, such as \"14:30:00\"",
        (_, Some(Logical::Timestamp(_))) => "a time with its offset, such as \"2026-03-31T14:30:00Z\"",
        (_, Some(Logical::LocalTimestamp(_))) => "a local time with no offset, such as \"2026-03-31T14:30:00\"",
        (Node::Enum(it), _) => return format!("one of {}", listed(it.symbols.iter().map(String::as_str))),
        (Node::Fixed(it), _) => return format!("{} bytes in Base64", it.size),
        (Node::Primitive(Primitive::Bytes, _), _) => "bytes in Base64",
        (Node::Primitive(Primitive::Boolean, _), _) => "true or false",
        (Node::Primitive(Primitive::Int | Primitive::Long, _), _) => "a whole number",
        (Node::Primitive(Primitive::Float | Primitive::Double, _), _) => "a number",
        (Node::Primitive(Primitive::Null, _), _) => "null",
        _ => "a string",
    }
    .into()
}

/// Models put numbers and booleans in quotes, and leave decimals out of them. Neither is ambiguous.
pub(super) fn write(node: &Node, json: &str, out: &mut Output<'_>) -> Result<(), Error> {
    let string = serde_json::from_str::<String>(json).ok();
    let (string, text) = (string.as_deref(), string.as_deref().unwrap_or(json));
    let bytes = || STANDARD.decode(string?).ok();
    let written = match (node, node.logical()) {
        (_, Some(&Logical::Decimal { scale, .. })) => {
            units(text, scale).map(|units| units.map(|it| out.bytes(&it.to_be_bytes())))
        }
        (_, Some(Logical::Uuid)) => put(string.and_then(|it| Uuid::try_parse(it).ok()), out),
        (_, Some(Logical::Date)) => {
            put(dated(text).and_then(|it| it.parse::<NaiveDate>().ok()), out)
        }
        (_, Some(Logical::Time(_))) => put(text.parse::<NaiveTime>().ok(), out),
        (_, Some(Logical::Timestamp(_))) => put(
            dated(text).and_then(|it| it.parse::<DateTime<Utc>>().ok()),
            out,
        ),
        (_, Some(Logical::LocalTimestamp(_))) => put(
            dated(text).and_then(|it| it.parse::<NaiveDateTime>().ok()),
            out,
        ),
        (Node::Enum(it), _) => {
            let index = it
                .symbols
                .iter()
                .position(|symbol| Some(&**symbol) == string);
            index.map(|index| out.index(index)).map(Ok)
        }
        (Node::Fixed(fixed), _) => bytes()
            .filter(|it| it.len() == fixed.size)
            .map(|it| out.fixed(&it))
            .map(Ok),
        (Node::Primitive(primitive, _), _) => match primitive {
            Primitive::Null => (json == "null").then_some(Ok(())),
            Primitive::Boolean => put(text.parse::<bool>().ok(), out),
            Primitive::Int | Primitive::Long => put(
                units(text, 0).and_then(|it| i64::try_from(it.ok()?).ok()),
                out,
            ),
            Primitive::Float => put(text.parse::<f32>().ok().filter(|it| it.is_finite()), out),
            Primitive::Double => put(text.parse::<f64>().ok().filter(|it| it.is_finite()), out),
            Primitive::Bytes => put(bytes(), out),
            Primitive::String => string.map(|it| out.bytes(it.as_bytes())).map(Ok),
        },
        _ => None,
    };
    written.unwrap_or_else(|| Err(expected(in_words(node))))
}

fn put<T: Data>(value: Option<T>, out: &mut Output<'_>) -> Option<Result<(), Error>> {
    value.map(|value| T::avro_encode(&value, out))
}

/// chrono would take `26-03-31` for a day in the year 26.
fn dated(text: &str) -> Option<&str> {
    let year = text.trim_start_matches(['+', '-']);
    year.find('-').filter(|digits| *digits >= 4).map(|_| text)
}

/// How many times `10^-scale` a number is. Gives `None` if the text is no number.
fn units(text: &str, scale: u64) -> Option<Result<i128, Error>> {
    let (number, exponent) = text.split_once(['e', 'E']).unwrap_or((text, "0"));
    let (whole, fraction) = number.split_once('.').unwrap_or((number, "0"));
    let (sign, whole) = whole
        .strip_prefix('-')
        .map_or((1, whole), |rest| (-1, rest));
    let is_digits = |part: &str| !part.is_empty() && part.bytes().all(|it| it.is_ascii_digit());
    let exponent = exponent
        .parse::<i32>()
        .ok()
        .filter(|_| is_digits(whole) && is_digits(fraction))?;

    let digits = format!("{whole}{fraction}");
    let significant = digits.trim_end_matches('0');
    if significant.is_empty() {
        return Some(Ok(0));
    }
    let zeros = i64::from(exponent) + scale as i64 + whole.len() as i64 - significant.len() as i64;
    let Ok(zeros) = u32::try_from(zeros) else {
        return Some(Err(Cause::Scale(scale as u32).into()));
    };
    let units = (significant.parse::<i128>().ok())
        .and_then(|it| (sign * it).checked_mul(10_i128.checked_pow(zeros)?));
    Some(units.ok_or_else(|| Cause::OutOfRange("a decimal").into()))
}
