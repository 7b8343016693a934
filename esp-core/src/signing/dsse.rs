//! The DSSE 1.0.2 envelope, as the `dssematerial` attribute carries it.

use std::fmt;
use std::marker::PhantomData;

use base64::Engine;
use base64::engine::general_purpose::{
    STANDARD, STANDARD_PAD_INDIFFERENT, URL_SAFE_PAD_INDIFFERENT,
};
use serde::de::value::MapAccessDeserializer;
use serde::de::{self, DeserializeOwned, MapAccess, Visitor};
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use crate::wire::Quoted;

pub(super) const PAYLOAD_TYPE: &str = "https://cloudevents.io/verifiability/dsse/v0.1";

/// With [`MAX_SIGNATURES`], this bounds the work that a record can cause before it is trusted.
const MAX_MATERIAL_BYTES: usize = 16 * 1024;
const MAX_SIGNATURES: usize = 8;

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Envelope {
    payload_type: String,
    payload: Binary,
    signatures: Vec<Object<Signature>>,
}

#[derive(Serialize, Deserialize)]
struct Signature {
    keyid: Option<String>,
    sig: Binary,
}

impl Envelope {
    pub(super) fn new(payload: Vec<u8>, key_id: &str, signature: &[u8]) -> Self {
        Self {
            payload_type: PAYLOAD_TYPE.into(),
            payload: Binary(payload),
            signatures: vec![Object(Signature {
                keyid: Some(key_id.into()),
                sig: Binary(signature.into()),
            })],
        }
    }

    pub(super) fn decode(material: &str) -> Result<Self, String> {
        check_size(material)?;
        let json = from_base64(material).ok_or("`dssematerial` is not base64")?;
        let envelope: Self = from_json(&json).ok_or("`dssematerial` is not a DSSE envelope")?;
        if envelope.payload_type != PAYLOAD_TYPE {
            let found = Quoted(&envelope.payload_type);
            Err(format!(
                "the signature has the unknown payload type {found}"
            ))
        } else if envelope.signatures.len() > MAX_SIGNATURES {
            Err(format!("it has more than {MAX_SIGNATURES} signatures"))
        } else {
            Ok(envelope)
        }
    }

    pub(super) fn encode(&self) -> Result<String, String> {
        let material = STANDARD.encode(to_json(self)?);
        check_size(&material)?;
        Ok(material)
    }

    pub(super) fn payload(&self) -> &[u8] {
        &self.payload.0
    }

    /// Each key id and signature. DSSE allows a signature with no key id, which matches no key.
    pub(super) fn signatures(&self) -> impl Iterator<Item = (&str, &[u8])> {
        self.signatures.iter().filter_map(|Object(signature)| {
            let id = signature.keyid.as_deref().filter(|id| !id.is_empty())?;
            Some((id, signature.sig.0.as_slice()))
        })
    }
}

fn check_size(material: &str) -> Result<(), String> {
    match material.len() {
        ..=MAX_MATERIAL_BYTES => Ok(()),
        bytes => Err(format!(
            "`dssematerial` is {bytes} bytes long, over the limit of {MAX_MATERIAL_BYTES}"
        )),
    }
}

/// The bytes that a key signs: DSSE's pre-authentication encoding.
pub(super) fn message(payload_type: &str, payload: &[u8]) -> Vec<u8> {
    let (type_bytes, payload_bytes) = (payload_type.len(), payload.len());
    let head = format!("DSSEv1 {type_bytes} {payload_type} {payload_bytes} ");
    [head.as_bytes(), payload].concat()
}

pub(super) fn from_json<T: DeserializeOwned>(json: &[u8]) -> Option<T> {
    // Serde does not check the encoding of members that it skips.
    let Object(value) = serde_json::from_str(str::from_utf8(json).ok()?).ok()?;
    Some(value)
}

pub(super) fn to_json(value: &impl Serialize) -> Result<Vec<u8>, String> {
    serde_json::to_vec(value).map_err(|error| error.to_string())
}

/// DSSE requires a verifier to read both alphabets.
fn from_base64(text: &str) -> Option<Vec<u8>> {
    let standard = STANDARD_PAD_INDIFFERENT.decode(text);
    standard
        .or_else(|_| URL_SAFE_PAD_INDIFFERENT.decode(text))
        .ok()
}

/// Bytes, which are base64 in JSON.
#[derive(PartialEq, Eq)]
pub(super) struct Binary(pub(super) Vec<u8>);

impl Serialize for Binary {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(&STANDARD.encode(&self.0))
    }
}

impl<'de> Deserialize<'de> for Binary {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let bytes = from_base64(&String::deserialize(deserializer)?);
        bytes
            .map(Self)
            .ok_or_else(|| de::Error::custom("not base64"))
    }
}

/// A struct that must be a JSON object. On its own, serde would read it from an array too.
#[derive(Serialize)]
struct Object<T>(T);

impl<'de, T: Deserialize<'de>> Deserialize<'de> for Object<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(Members(PhantomData)).map(Self)
    }
}

struct Members<T>(PhantomData<T>);

impl<'de, T: Deserialize<'de>> Visitor<'de> for Members<T> {
    type Value = T;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<M: MapAccess<'de>>(self, map: M) -> Result<T, M::Error> {
        T::deserialize(MapAccessDeserializer::new(map))
    }
}
