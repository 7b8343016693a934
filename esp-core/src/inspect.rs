//! Looking into a record with no type for it and no judgement of it, as a tool does.

use std::collections::BTreeMap;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde::Serialize;
use serde_json::value::{RawValue, to_raw_value};

use crate::open::{Unopened, fingerprint, look_up};
use crate::registry::{SchemaId, SchemaRegistry};
use crate::transport::{Headers, Record};
use crate::wire::{Attribute, CloudEvent, MediaType, Reason, Refusal, framing};
use crate::{Classification, Deployment, Error, Limits};

/// A record's CloudEvents attributes, from either content mode. It may have none.
pub fn attributes(record: &Record) -> Result<BTreeMap<String, String>, Refusal> {
    CloudEvent::parse(record).map(|event| attributes_of(&event))
}

/// The schema that a record's framing names, if it has any.
pub fn schema_id(record: &Record) -> Option<SchemaId> {
    let header = record.headers().get(framing::ID_HEADER);
    Some(framing::unframe(header, record.value()?).ok()?.0)
}

fn attributes_of(event: &CloudEvent<'_>) -> BTreeMap<String, String> {
    let attributes = event.attributes();
    attributes.map(|(k, v)| (k.into(), v.into())).collect()
}

/// An event in the CloudEvents JSON format.
#[derive(Debug, Serialize)]
pub struct Inspected {
    /// By their CloudEvents names.
    #[serde(flatten)]
    pub attributes: BTreeMap<String, String>,
    /// On one line.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub data: Option<Box<RawValue>>,
    /// For data that is neither JSON, Avro nor text.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub data_base64: Option<String>,
}

/// Decodes any CloudEvent. Avro data becomes JSON, and its content type says so.
pub async fn inspect(
    record: &Record,
    registry: Option<&impl SchemaRegistry>,
    show_sensitive: bool,
) -> Result<Inspected, Unopened> {
    inspect_with(record, registry.map(|it| it as _), show_sensitive).await
}

/// A record's data, for people to read. Nothing in it has been verified.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Decoded {
    /// Its CloudEvents attributes, by name.
    pub attributes: BTreeMap<String, String>,
    /// Its data as JSON, unless it has none or that is not text.
    pub data: Option<String>,
    /// Whether its sensitive fields are masked. Only an Avro schema says which those are.
    pub is_masked: bool,
}

impl Deployment {
    /// Decodes any CloudEvent with no Rust type for it, or says why it cannot.
    ///
    /// # Errors
    ///
    /// If the registry is unavailable, or is needed and not set.
    pub async fn decode(&self, record: &Record) -> Result<Result<Decoded, Refusal>, Error> {
        let is_masked = CloudEvent::parse(record).is_ok_and(|it| is_avro(&it));
        Ok(
            match inspect_with(record, self.registry.as_deref(), false).await {
                Ok(it) => Ok(Decoded {
                    attributes: it.attributes,
                    data: it.data.map(|json| json.get().into()),
                    is_masked,
                }),
                Err(unopened) => Err(unopened
                    .into_refusal()?
                    .unwrap_or_else(|| Refusal::new(Reason::BadData, "it cannot be read"))),
            },
        )
    }
}

impl Classification {
    /// What a record's headers say of it, if anything. It is `Restricted` if this release does not know the label,
    /// or if the label would be inside its value.
    pub fn claimed_by(headers: &Headers) -> Option<Self> {
        let text = |name| headers.get(name).map(String::from_utf8_lossy);
        match text("content-type")
            .is_some_and(|it| it.to_lowercase().contains("application/cloudevents"))
        {
            true => Some(Self::Restricted),
            false => text("ce_dataclassification")
                .map(|it| Self::from_label(&it).unwrap_or(Self::Restricted)),
        }
    }
}

fn is_avro(event: &CloudEvent<'_>) -> bool {
    let kind = event.get(Attribute::ContentType).unwrap_or_default();
    !event.has_inline_data()
        && !matches!(event.media_type(), None | Some(MediaType::Json))
        && kind.to_lowercase().contains("avro")
}

async fn inspect_with(
    record: &Record,
    registry: Option<&dyn SchemaRegistry>,
    show_sensitive: bool,
) -> Result<Inspected, Unopened> {
    use Attribute::{ContentType, Id, Source, SpecVersion, Type};
    let event = CloudEvent::parse(record)?;
    let mut required = [Type, SpecVersion, Id, Source].into_iter();
    if let Some(missing) = required.find(|it| event.get(*it).is_none_or(str::is_empty)) {
        let detail = format!("it has no `{}` attribute", missing.name());
        return Err(Refusal::new(Reason::NotACloudEvent, detail).into());
    }
    let mut inspected = Inspected {
        attributes: attributes_of(&event),
        data: None,
        data_base64: None,
    };
    // A header of such a name would pass for the data.
    (inspected.attributes).retain(|name, _| name != "data" && name != "data_base64");
    let Ok(data) = event.data() else {
        return Ok(inspected);
    };

    let kind = event.get(ContentType).unwrap_or_default().to_lowercase();
    inspected.data = match event.media_type() {
        _ if event.has_inline_data() => Some(json(data)?),
        Some(MediaType::Json) => Some(json(framing::json_text(data))?),
        None => json(data).ok(),
        _ if is_avro(&event) => {
            (inspected.attributes).insert(ContentType.name().into(), MediaType::JSON.into());
            Some(json(
                avro(&event, registry, show_sensitive).await?.as_bytes(),
            )?)
        }
        _ if kind.starts_with("text/") || kind.contains("xml") => {
            (str::from_utf8(data).ok()).and_then(|text| to_raw_value(text).ok())
        }
        _ => None,
    };
    inspected.data_base64 = inspected.data.is_none().then(|| STANDARD.encode(data));
    Ok(inspected)
}

/// Keeps the text as it is, so that no number is rounded.
fn json(text: &[u8]) -> Result<Box<RawValue>, Refusal> {
    // In valid JSON, a line break is only ever between tokens.
    let on_one_line = |raw: &RawValue| raw.get().lines().map(str::trim).collect::<String>();
    let parsed = serde_json::from_slice(text).map(on_one_line);
    let parsed = parsed.and_then(|line| RawValue::from_string(line.replace('\r', "")));
    parsed.map_err(|error| Refusal::new(Reason::BadData, format!("its data is not JSON: {error}")))
}

async fn avro(
    event: &CloudEvent<'_>,
    registry: Option<&dyn SchemaRegistry>,
    show_sensitive: bool,
) -> Result<String, Unopened> {
    let (id, datum) = framing::unframe(event.schema_id(), event.data()?)?;
    let lacking = || Error::config("its data is Avro, which needs a schema registry");
    let registry = registry.ok_or_else(|| Unopened::Unavailable(lacking()))?;
    let limits = Limits::default();
    let schema = look_up(registry, id, fingerprint(event), &limits).await?;
    let json = esp_avro::__private::to_json(&schema, datum, limits.avro(), show_sensitive);
    Ok(json.map_err(|error| Refusal::new(Reason::BadData, error))?)
}
