//! A look at a request's JSON before rmcp parses it, which would round its numbers and drop a repeated key.

use std::fmt;

use serde::Deserialize;
use serde::de::{self, DeserializeSeed, Deserializer, MapAccess, SeqAccess, Visitor};
use serde_json::value::RawValue;

const MAX_DEPTH: usize = 32;

/// A call of a tool, with its arguments as they were sent.
#[derive(Clone, Deserialize)]
pub(crate) struct Call {
    pub(crate) name: String,
    arguments: Option<Box<RawValue>>,
}

impl Call {
    pub(crate) fn arguments(&self) -> &str {
        self.arguments.as_deref().map_or("{}", RawValue::get)
    }
}

#[derive(Deserialize)]
pub(crate) struct Message<'a> {
    #[serde(borrow)]
    pub(crate) id: Option<&'a RawValue>,
    method: Option<String>,
    #[serde(borrow)]
    params: Option<&'a RawValue>,
}

impl<'a> Message<'a> {
    pub(crate) fn parse(json: &'a [u8]) -> serde_json::Result<Self> {
        match json.trim_ascii_start().first() {
            Some(b'[') => Err(de::Error::custom("it is a batch, which MCP does not have")),
            _ => serde_json::from_slice(json),
        }
    }

    pub(crate) fn call(&self) -> serde_json::Result<Option<Call>> {
        let params = self
            .params
            .filter(|_| self.method.as_deref() == Some("tools/call"));
        params.map(|it| serde_json::from_str(it.get())).transpose()
    }
}

pub(crate) fn check_depth(json: &[u8]) -> serde_json::Result<()> {
    Depth(0).deserialize(&mut serde_json::Deserializer::from_slice(json))
}

#[derive(Clone, Copy)]
struct Depth(usize);

impl Depth {
    fn inside<E: de::Error>(self) -> Result<Self, E> {
        match self.0 < MAX_DEPTH {
            true => Ok(Self(self.0 + 1)),
            false => Err(E::custom(format_args!(
                "it nests deeper than the limit of {MAX_DEPTH}"
            ))),
        }
    }
}

impl<'de> DeserializeSeed<'de> for Depth {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, json: D) -> Result<(), D::Error> {
        json.deserialize_any(self)
    }
}

macro_rules! leaves {
    ($($visit:ident($($type:ty)?)),+) => {$(
        fn $visit<E>(self $(, _: $type)?) -> Result<(), E> {
            Ok(())
        }
    )+};
}

impl<'de> Visitor<'de> for Depth {
    type Value = ();

    leaves!(
        visit_unit(),
        visit_bool(bool),
        visit_i64(i64),
        visit_u64(u64),
        visit_f64(f64),
        visit_str(&str)
    );

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("JSON")
    }

    fn visit_seq<S: SeqAccess<'de>>(self, mut items: S) -> Result<(), S::Error> {
        let inside = self.inside()?;
        while items.next_element_seed(inside)?.is_some() {}
        Ok(())
    }

    fn visit_map<M: MapAccess<'de>>(self, mut object: M) -> Result<(), M::Error> {
        let inside = self.inside()?;
        while let Some(key) = object.next_key::<String>()? {
            // Under this key, serde_json parses a string as more JSON and counts depth afresh.
            if key == "$serde_json::private::RawValue" {
                return Err(de::Error::custom("it has a key that serde_json reserves"));
            }
            object.next_value_seed(inside)?;
        }
        Ok(())
    }
}
