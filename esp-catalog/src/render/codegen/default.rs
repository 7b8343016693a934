//! From a default's JSON to a Rust expression.

use chrono::{DateTime, Datelike, NaiveDate, NaiveTime, TimeDelta};
use serde_json::{Map, Value};
use uuid::Uuid;

use super::Fault;
use super::module::MAX_PRECISION;
use super::module::{Body, ItemId, Member, Module, Ty, plain_of};
use crate::render::scalar::{PerSecond, Scalar};

/// A record's default takes what it leaves out from other defaults, which could go on for ever.
const MAX_RECORDS: usize = 200;

impl Module {
    /// Works out the defaults of the items from `first` on, once all that they may name exists.
    pub(super) fn fill_defaults(&mut self, first: ItemId) -> Result<(), Fault> {
        for id in first..self.items.len() {
            let members = self.items[id].members().into_iter();
            let defaults: Vec<_> = members.map(|it| self.default_of(it)).collect();
            for (member, default) in self.items[id].members_mut().into_iter().zip(defaults) {
                match default {
                    Ok(default) => member.default = default,
                    Err(mut fault) if self.is_foreign => {
                        fault.problem += ", and is left out";
                        self.warnings.push(fault);
                    }
                    Err(mut fault) => {
                        fault.problem += ": correct it or remove it";
                        return Err(fault);
                    }
                }
            }
        }
        Ok(())
    }

    fn default_of(&self, member: &Member) -> Result<Option<String>, Fault> {
        match (&member.field.default, &member.ty) {
            (None, _) | (Some(Value::Null), Ty::Option(_) | Ty::Scalar(Scalar::Null)) => Ok(None),
            // Avro would take the characters for bytes, and "0.00" for 8083333.60.
            (Some(Value::String(text)), ty)
                if self.is_foreign
                    && matches!(
                        ty.scalar(),
                        Some(Scalar::Decimal { .. } | Scalar::BigDecimal(_))
                    )
                    && text.contains(|it: char| it.is_ascii_digit())
                    && text.parse::<f64>().is_ok() =>
            {
                Err(Fault {
                    path: member.path.clone(),
                    problem: "its default is in digits, where Avro expects a decimal's bytes"
                        .into(),
                })
            }
            (Some(value), ty) => {
                let mut writer = Writer {
                    module: self,
                    records: 0,
                };
                writer.value(value, ty).map(Some).ok_or_else(|| Fault {
                    path: member.path.clone(),
                    problem: format!("its default is no value of `{}`", self.spell(ty)),
                })
            }
        }
    }
}

struct Writer<'a> {
    module: &'a Module,
    records: usize,
}

impl Writer<'_> {
    fn value(&mut self, value: &Value, ty: &Ty) -> Option<String> {
        Some(match ty {
            Ty::Scalar(ty) => scalar(value, *ty)?,
            Ty::OrPlain(ty) => match scalar(value, *ty) {
                Some(typed) => format!("esp_avro::OrPlain::Typed({typed})"),
                None => format!(
                    "esp_avro::OrPlain::Plain({})",
                    scalar(value, plain_of(*ty))?
                ),
            },
            Ty::Option(_) if value.is_null() => "None".into(),
            Ty::Option(inner) => format!("Some({})", self.value(value, inner)?),
            Ty::List(item) => {
                let items = value.as_array()?.iter().map(|it| self.value(it, item));
                format!("vec![{}]", joined(items)?)
            }
            Ty::Map(ty) => {
                let entry = |(key, it)| Some(format!("({key:?}.into(), {})", self.value(it, ty)?));
                format!("[{}].into()", joined(value.as_object()?.iter().map(entry))?)
            }
            Ty::Personal(..) => (value["ciphertext"] == "esp1.erased")
                .then(|| "esp_core::Personal::erased()".into())?,
            Ty::Item(id) => self.item(value, *id)?,
            Ty::Boxed(id) => format!("Box::new({})", self.item(value, *id)?),
            Ty::EventRef => {
                let (source, id) = (value["source"].as_str()?, value["id"].as_str()?);
                format!("esp_core::EventRef::new({source:?}, {id:?})")
            }
        })
    }

    fn item(&mut self, value: &Value, id: ItemId) -> Option<String> {
        let item = &self.module.items[id];
        let ident = &item.ident;
        match &item.body {
            Body::Symbols(symbols) => {
                let symbol = symbols.iter().find(|it| *value == it.name)?;
                Some(format!("{ident}::{}", symbol.ident))
            }
            Body::Record(members) => self.record(ident, value.as_object()?, members),
            // Before Avro 1.12, only the first branch could have the default.
            Body::BareUnion(variants) => {
                let first = variants.first()?;
                Some(format!(
                    "{ident}::{}({})",
                    first.ident,
                    self.value(value, &first.members.first()?.ty)?
                ))
            }
            // Avro takes the first branch that fits.
            Body::Union(variants) => variants.iter().find_map(|it| {
                self.record(
                    &format!("{ident}::{}", it.ident),
                    value.as_object()?,
                    &it.members,
                )
            }),
        }
    }

    fn record(
        &mut self,
        path: &str,
        given: &Map<String, Value>,
        members: &[Member],
    ) -> Option<String> {
        self.records += 1;
        if self.records > MAX_RECORDS {
            return None;
        }
        let values = joined(members.iter().map(|member| {
            let mut names = [&member.field.name]
                .into_iter()
                .chain(&member.field.aliases);
            let value = names
                .find_map(|name| given.get(name))
                .or(member.field.default.as_ref());
            let value = self.value(value?, &member.ty)?;
            Some(if member.is_positional() {
                value
            } else {
                format!("{}: {value}", member.ident)
            })
        }))?;
        Some(match members.first().map(Member::is_positional) {
            None => format!("{path} {{}}"),
            Some(true) => format!("{path}({values})"),
            Some(false) => format!("{path} {{ {values} }}"),
        })
    }
}

fn joined(parts: impl Iterator<Item = Option<String>>) -> Option<String> {
    Some(parts.collect::<Option<Vec<_>>>()?.join(", "))
}

/// Each time is made here first, so that the generated `unwrap_or_default` never has to.
fn scalar(value: &Value, ty: Scalar) -> Option<String> {
    Some(match ty {
        Scalar::Null => value.is_null().then(|| "()".to_owned())?,
        Scalar::Float | Scalar::Double if value.is_string() => {
            let constant = match value.as_str()? {
                "NaN" => "NAN",
                "Infinity" => "INFINITY",
                "-Infinity" => "NEG_INFINITY",
                _ => return None,
            };
            format!(
                "{}::{constant}",
                if ty == Scalar::Float { "f32" } else { "f64" }
            )
        }
        Scalar::BigDecimal(scale) => {
            let (units, scale) = (
                twos_complement(&bytes(value)?)?,
                i16::try_from(scale?).ok()?,
            );
            format!("bigdecimal::BigDecimal::new(({units}_i128).into(), {scale})")
        }
        Scalar::Boolean => value.as_bool()?.to_string(),
        Scalar::Int => i32::try_from(value.as_i64()?).ok()?.to_string(),
        Scalar::Long => value.as_i64()?.to_string(),
        Scalar::Float => format!(
            "{:?}",
            Some(value.as_f64()? as f32).filter(|it| it.is_finite())?
        ),
        Scalar::Double => format!("{:?}", value.as_f64()?),
        Scalar::String => format!("{:?}.into()", value.as_str()?),
        Scalar::Bytes => format!("vec!{:?}", bytes(value)?),
        Scalar::Fixed(size) => format!("{:?}", bytes(value).filter(|it| it.len() as u64 == size)?),
        Scalar::Uuid => {
            let fixed = || Uuid::from_slice(&bytes(value)?).ok();
            let id = Uuid::try_parse(value.as_str()?).ok().or_else(fixed)?;
            format!("uuid::Uuid::from_u128({:#x})", id.as_u128())
        }
        Scalar::Date => {
            let date =
                NaiveDate::default().checked_add_signed(TimeDelta::try_days(value.as_i64()?)?)?;
            let (year, month, day) = (date.year(), date.month(), date.day());
            format!("chrono::NaiveDate::from_ymd_opt({year}, {month}, {day}).unwrap_or_default()")
        }
        Scalar::Time(unit) => {
            let (seconds, nanos) = split(value, unit)?;
            NaiveTime::from_num_seconds_from_midnight_opt(seconds.try_into().ok()?, nanos)?;
            format!(
                "chrono::NaiveTime::from_num_seconds_from_midnight_opt({seconds}, {nanos}).unwrap_or_default()"
            )
        }
        Scalar::Timestamp(unit) => {
            let (seconds, nanos) = split(value, unit)?;
            DateTime::from_timestamp(seconds, nanos)?;
            format!("chrono::DateTime::from_timestamp({seconds}, {nanos}).unwrap_or_default()")
        }
        Scalar::LocalTimestamp(unit) => scalar(value, Scalar::Timestamp(unit))? + ".naive_utc()",
        Scalar::Decimal { precision, scale } => {
            let units = twos_complement(&bytes(value)?)?;
            let bound = 10_u128
                .pow(precision.min(MAX_PRECISION) as u32)
                .min(1 << 96);
            let units = (units.unsigned_abs() < bound).then_some(units)?;
            format!("rust_decimal::Decimal::from_i128_with_scale({units}, {scale})")
        }
    })
}

/// Avro writes each byte as the code point of that number.
fn bytes(value: &Value) -> Option<Vec<u8>> {
    value
        .as_str()?
        .chars()
        .map(|it| u8::try_from(it).ok())
        .collect()
}

fn split(value: &Value, unit: PerSecond) -> Option<(i64, u32)> {
    let ticks = value.as_i64()?;
    let nanos = ticks.rem_euclid(unit) * (1_000_000_000 / unit);
    Some((ticks.div_euclid(unit), nanos.try_into().ok()?))
}

fn twos_complement(bytes: &[u8]) -> Option<i128> {
    let (first, rest) = bytes.split_first()?;
    let append = |units: i128, byte: &u8| units.checked_mul(256)?.checked_add((*byte).into());
    rest.iter().try_fold(first.cast_signed().into(), append)
}
