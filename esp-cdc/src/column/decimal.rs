//! Decimals. The scale is in the value, the schema or the table's declaration, or it is unknown.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use rust_decimal::Decimal;
use serde::Deserialize;

use super::{Cell, FromColumn, Read};
use crate::Encoding;
use crate::encoding::Form;

const TOO_LARGE: &str = "has more digits than a `Decimal` holds";
const MALFORMED: &str = "is not a decimal";

/// A `numeric` with no scale of its own.
#[derive(Deserialize)]
struct VariableScale {
    scale: i32,
    value: String,
}

impl FromColumn for Decimal {
    fn from_cell(cell: Cell<'_>) -> Read<Self> {
        let json = cell.present()?.json.get();
        if json.starts_with('{') {
            let VariableScale { scale, value } = cell.parse().ok_or(MALFORMED)?;
            return scaled(units(&value)?, scale);
        }
        match (cell.parse::<String>(), cell.form) {
            (Some(text), Form::Text | Form::Declared(Encoding::Digits)) => digits(&text),
            (Some(text), form) => match form.encoding() {
                Some(Encoding::Decimal { scale }) => scaled(units(&text)?, scale),
                // Base64 can look like digits, so not even those are taken on trust.
                None if form == Form::Unstated => {
                    Err("has no schema to give its scale: list it in `Table::ENCODINGS`")
                }
                _ => Err(MALFORMED),
            },
            // The converter's `decimal.format=NUMERIC`. Only a schema tells it from a double.
            (None, Form::Stated(Encoding::Decimal { .. })) => digits(json),
            (None, _) => Err("may have been through a float: set `decimal.handling.mode=precise`"),
        }
    }
}

/// Reads a two's complement integer, most significant byte first.
fn units(base64: &str) -> Read<i128> {
    let bytes = STANDARD.decode(base64).map_err(|_| MALFORMED)?;
    let (first, rest) = bytes.split_first().ok_or(MALFORMED)?;
    let shift = |units: i128, byte: &u8| Some(units.checked_mul(256)? | i128::from(*byte));
    (rest.iter().try_fold(first.cast_signed().into(), shift)).ok_or(TOO_LARGE)
}

/// Reads what Java's `BigDecimal` prints, such as `-12.50` or `1.2E+7`.
fn digits(text: &str) -> Read<Decimal> {
    let (number, exponent) = text.split_once(['e', 'E']).unwrap_or((text, "0"));
    let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
    let unsigned = whole.strip_prefix('-').unwrap_or(whole);
    if unsigned.is_empty()
        || !(unsigned.bytes().chain(fraction.bytes())).all(|it| it.is_ascii_digit())
    {
        return Err(MALFORMED);
    }
    let exponent: i32 = exponent.parse().map_err(|_| MALFORMED)?;
    let scale = i32::try_from(fraction.len())
        .ok()
        .and_then(|it| it.checked_sub(exponent));
    let units = format!("{whole}{fraction}")
        .parse()
        .map_err(|_| TOO_LARGE)?;
    scaled(units, scale.ok_or(TOO_LARGE)?)
}

/// Drops trailing zeroes if it must, and never rounds.
fn scaled(mut units: i128, scale: i32) -> Read<Decimal> {
    let Ok(mut scale) = u32::try_from(scale) else {
        let factor = 10_i128.checked_pow(scale.unsigned_abs());
        return scaled(
            factor
                .and_then(|it| units.checked_mul(it))
                .ok_or(TOO_LARGE)?,
            0,
        );
    };
    if units == 0 {
        scale = scale.min(Decimal::MAX_SCALE);
    }
    loop {
        match Decimal::try_from_i128_with_scale(units, scale) {
            Ok(decimal) => return Ok(decimal),
            Err(_) if scale > 0 && units % 10 == 0 => (units, scale) = (units / 10, scale - 1),
            Err(_) => return Err(TOO_LARGE),
        }
    }
}
