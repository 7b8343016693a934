//! Writing any datum as plain JSON, for people and tools that have no type for it.
//!
//! A time is in RFC 3339, with no `Z` if it is local, or a number if it is out of range. A decimal keeps its places, and is in
//! Base64 if it has over 1,024 bytes. A float that is no number is `"NaN"`, `"inf"` or `"-inf"`.

use std::fmt::{Display, Write};

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use chrono::{DateTime, NaiveTime, SecondsFormat, Utc};
use serde_json::Value;
use uuid::Uuid;

use crate::binary::Input;
use crate::error::{Cause, in_field};
use crate::schema::{Logical, Model, Node, NodeId, Primitive};
use crate::types::{WideDecimal, time_from_ticks};
use crate::{Error, Limits, Schema};

/// Field names are repeated in each record, so the text is not in proportion to the datum.
const MAX_BYTES: usize = 64 << 20;

/// Decodes `datum` as one line of JSON. `docs/reference/command.md` gives each type's form.
///
/// # Errors
///
/// If the datum is malformed, has trailing bytes or passes a limit.
pub fn to_json(
    writer: &Schema,
    datum: &[u8],
    limits: &Limits,
    show_sensitive: bool,
) -> Result<String, Error> {
    write(writer, datum, limits, Style::showing(show_sensitive))
}

/// The same for a datum that other bytes may follow. It also gives their number.
///
/// # Errors
///
/// If the datum is malformed or passes a limit.
pub fn to_json_padded(
    writer: &Schema,
    datum: &[u8],
    limits: &Limits,
    show_sensitive: bool,
) -> Result<(String, usize), Error> {
    let mut input = Input::new(datum, writer.model(), limits);
    let text = Style::showing(show_sensitive).write(writer.model().root, &mut input)?;
    Ok((text, input.remaining()))
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Style {
    Masked,
    Whole,
    /// Whole, and with no regard to logical types.
    Raw,
    /// Whole, and with the variants' short names.
    Form,
    /// Whole, but for the ciphertexts of personal fields.
    NoCiphertexts,
}

impl Style {
    fn showing(sensitive: bool) -> Self {
        if sensitive { Self::Whole } else { Self::Masked }
    }

    fn write(self, node: NodeId, input: &mut Input<'_>) -> Result<String, Error> {
        let mut json = Json {
            text: String::new(),
            style: self,
        };
        json.value(node, input).map(|()| json.text)
    }
}

pub(crate) fn write(
    writer: &Schema,
    datum: &[u8],
    limits: &Limits,
    style: Style,
) -> Result<String, Error> {
    write_part(writer.model(), writer.model().root, datum, limits, style)
}

pub(crate) fn write_part(
    model: &Model,
    node: NodeId,
    datum: &[u8],
    limits: &Limits,
    style: Style,
) -> Result<String, Error> {
    let mut input = Input::new(datum, model, limits);
    let text = style.write(node, &mut input)?;
    input.finish().map(|()| text)
}

struct Json {
    text: String,
    style: Style,
}

impl Json {
    fn put(&mut self, token: impl Display) -> Result<(), Error> {
        let _ = write!(self.text, "{token}");
        match self.text.len() {
            size @ MAX_BYTES.. => Err(Cause::TooLarge {
                size,
                limit: MAX_BYTES,
            }
            .into()),
            _ => Ok(()),
        }
    }

    fn string(&mut self, text: impl Display) -> Result<(), Error> {
        self.put(Value::String(text.to_string()))
    }

    /// Starts an item of an array, or with a `key` a member of an object.
    fn member(&mut self, key: Option<&str>) -> Result<(), Error> {
        if !self.text.ends_with(['[', '{']) {
            self.put(',')?;
        }
        key.map_or(Ok(()), |key| self.string(key).and_then(|()| self.put(':')))
    }

    fn value(&mut self, id: NodeId, input: &mut Input<'_>) -> Result<(), Error> {
        let model = input.writer();
        let logical = model[id].logical().filter(|_| self.style != Style::Raw);
        if self.style != Style::Raw
            && let Some(decimal) = decimal(&model[id], input)
        {
            return self.string(decimal);
        }
        match &model[id] {
            Node::Primitive(primitive, _) => self.primitive(*primitive, logical, input),
            Node::Fixed(fixed) => self.bytes(input.fixed(fixed.size)?, logical),
            Node::Enum(enumeration) => self.string(input.choose(&enumeration.symbols)?),
            Node::Array(item) => {
                self.put('[')?;
                input
                    .items(|_, input| self.member(None).and_then(|()| self.value(*item, input)))?;
                self.put(']')
            }
            Node::Map(value) => {
                self.put('{')?;
                input.entries(|key, input| {
                    self.member(Some(key))?;
                    self.value(*value, input)
                })?;
                self.put('}')
            }
            node if self.style != Style::Raw && model.personal(node).is_some() => {
                self.personal(id, input)
            }
            Node::Record(record) => {
                self.put('{')?;
                input.enter()?;
                for field in &record.fields {
                    let before = input.remaining();
                    self.member(Some(&field.name))?;
                    let written = match field.sensitive && self.style == Style::Masked {
                        true => input.skip(field.node).and(self.string("<sensitive>")),
                        false => self.value(field.node, input),
                    };
                    in_field(written, &field.name)?;
                    input.charge_if_empty(before)?;
                }
                input.leave();
                self.put('}')
            }
            Node::Union(branches) => {
                let branch = *input.choose(branches)?;
                match (
                    model.variant_name(branches, branch),
                    model[branch].identity(),
                ) {
                    // Records can have the same fields, and then only the name says which it is.
                    (Some(short), Some(identity)) => {
                        self.put('{')?;
                        self.member(Some(if self.style == Style::Form {
                            short
                        } else {
                            identity.name.full()
                        }))?;
                        self.value(branch, input)?;
                        self.put('}')
                    }
                    _ => self.value(branch, input),
                }
            }
        }
    }

    /// As serde writes it, so that a tool finds it in one form.
    fn personal(&mut self, id: NodeId, input: &mut Input<'_>) -> Result<(), Error> {
        let ciphertext = input.clone().string();
        input.skip(id)?;
        match self.style {
            Style::Masked | Style::NoCiphertexts => self.string("<personal>"),
            _ => self.put(format_args!(
                r#"{{"ciphertext":{}}}"#,
                Value::from(ciphertext?)
            )),
        }
    }

    fn primitive(
        &mut self,
        primitive: Primitive,
        logical: Option<&Logical>,
        input: &mut Input<'_>,
    ) -> Result<(), Error> {
        match (primitive, logical) {
            (Primitive::Int | Primitive::Long, Some(logical)) => {
                let number = input.long()?;
                // Such as the largest number, which often stands for "never".
                match time(number, logical) {
                    Some(text) => self.string(text),
                    None => self.put(number),
                }
            }
            (Primitive::Null, _) => self.put("null"),
            (Primitive::Boolean, _) => self.put(input.boolean()?),
            (Primitive::Int | Primitive::Long, _) => self.put(input.long()?),
            (Primitive::Float, _) => self.float(f32::from_le_bytes(input.array()?)),
            (Primitive::Double, _) => self.float(f64::from_le_bytes(input.array()?)),
            (Primitive::Bytes, _) => self.bytes(input.bytes()?, logical),
            (Primitive::String, _) => match input.string()? {
                // The same string, spelt so that it cannot pass for a mask.
                "<sensitive>" if self.style == Style::Masked => self.put(r#""\u003csensitive>""#),
                "<personal>" if self.style == Style::Masked => self.put(r#""\u003cpersonal>""#),
                text => self.string(text),
            },
        }
    }

    fn float(&mut self, number: impl Into<f64> + std::fmt::Debug + Copy) -> Result<(), Error> {
        match number.into().is_finite() {
            true => self.put(format_args!("{number:?}")),
            false => self.string(format_args!("{number:?}")),
        }
    }

    fn bytes(&mut self, bytes: &[u8], logical: Option<&Logical>) -> Result<(), Error> {
        match (logical, Uuid::from_slice(bytes)) {
            (Some(Logical::Uuid), Ok(id)) => self.string(id),
            _ => self.string(STANDARD.encode(bytes)),
        }
    }
}

fn time(number: i64, logical: &Logical) -> Option<String> {
    let utc = |unit| {
        let time: DateTime<Utc> = time_from_ticks(number, unit)?;
        Some(time.to_rfc3339_opts(SecondsFormat::AutoSi, true))
    };
    match *logical {
        Logical::Date => Some(
            DateTime::from_timestamp(number.checked_mul(86_400)?, 0)?
                .date_naive()
                .to_string(),
        ),
        Logical::Time(unit) => Some(time_from_ticks::<NaiveTime>(number, unit)?.to_string()),
        Logical::Timestamp(unit) => utc(unit),
        Logical::LocalTimestamp(unit) => Some(utc(unit)?.trim_end_matches('Z').into()),
        _ => None,
    }
}

/// Reads a decimal. It leaves any other value, and one too wide to print, where it is.
fn decimal(node: &Node, input: &mut Input<'_>) -> Option<WideDecimal> {
    let scale = node.decimal_scale();
    let mut ahead = (scale.is_some() || node.is_big_decimal()).then(|| input.clone())?;
    let decimal = match (node, scale) {
        (_, None) => WideDecimal::read_with_scale(&mut ahead),
        (Node::Fixed(fixed), Some(scale)) => WideDecimal::new(ahead.fixed(fixed.size).ok()?, scale),
        (_, Some(scale)) => WideDecimal::new(ahead.bytes().ok()?, scale),
    };
    decimal.ok().inspect(|_| *input = ahead)
}
