//! One service as an AsyncAPI 3 document.

mod avro;
mod json_schema;
mod message;

use std::collections::BTreeMap;

use esp_core::{Error, Retention};
use serde::Serialize;
use serde_json::{Map, Value, json};
use sha2::{Digest, Sha256};

use super::invalid;
use super::text::{is_web_address, markdown};
use crate::model::{Catalog, Consumer, Context, Name, Product};

const KAFKA_BINDING: &str = "0.5.0";

/// Describes what a service sends and receives, in AsyncAPI 3.0.
///
/// A received message has no content type, and a foreign topic is a channel with no messages. Text is escaped for Markdown.
///
/// # Errors
///
/// [`Invalid`](esp_core::ErrorKind::Invalid) if a schema nests too deep to be written in place.
pub fn asyncapi(catalog: &Catalog) -> Result<Value, Error> {
    let mut document = Document::default();
    for product in &catalog.products {
        document.send(catalog, product)?;
    }
    for consumer in catalog.consumers.iter().filter(|it| !it.intent) {
        document.receive(consumer)?;
    }
    let mut schemas = document.schemas;
    schemas.insert(message::HEADERS.into(), message::shared_headers());
    let mut json = json!({
        "asyncapi": "3.0.0",
        "id": format!("urn:esp-service:{}:{}", catalog.context.name, catalog.service),
        "info": {
            "title": catalog.service,
            // A catalog has no version of its own, and this one changes exactly when it does.
            "version": hex::encode(&Sha256::digest(catalog.to_json())[..6]),
            "contact": contact(&catalog.context),
            "x-esp-context": catalog.context,
        },
        "channels": document.channels,
        "operations": document.operations,
        "components": { "schemas": schemas },
    });
    // Another crate can switch serde_json to keeping insertion order.
    json.sort_all_objects();
    Ok(json)
}

#[derive(Default)]
struct Document {
    /// By topic.
    channels: Map<String, Value>,
    operations: Map<String, Value>,
    schemas: Map<String, Value>,
}

impl Document {
    fn send(&mut self, catalog: &Catalog, product: &Product) -> Result<(), Error> {
        let (topic, source) = (&product.topic, catalog.source_of(product));
        let mut messages = Map::new();
        for event in &product.events {
            let message = message::published(&source, product, event, &mut self.schemas)?;
            messages.insert(message::id(&event.name, event.version), message);
        }
        let sent: Vec<_> = messages.keys().map(|id| message_at(topic, id)).collect();
        let mut operation = json!({ "action": "send", "channel": channel_at(topic) });
        operation["messages"] = sent.into();
        self.operations.insert(format!("send:{topic}"), operation);

        let mut channel = json!({
            "address": topic,
            "title": product.name,
            "description": markdown(&product.meaning),
            "messages": messages,
            "bindings": { "kafka": {
                "bindingVersion": KAFKA_BINDING,
                "partitions": product.partitions,
                "topicConfiguration": topic_configuration(*product.retention),
            }},
            "x-esp-source": source,
        });
        extend(
            &mut channel,
            product,
            &["name", "topic", "meaning", "partitions", "events"],
        )?;
        self.channels.insert(topic.to_string(), channel);
        Ok(())
    }

    fn receive(&mut self, consumer: &Consumer) -> Result<(), Error> {
        let foreign = consumer.foreign_topics.iter();
        let mut topics: BTreeMap<_, _> = foreign.map(|topic| (topic, Vec::new())).collect();
        for read in &consumer.reads {
            let (id, message) = (message::id(&read.name, read.version), message::read(read)?);
            let messages = &mut self.channel(&read.topic)["messages"];
            // A reader's schema is its own, so two consumers may see one type differently.
            let mut ids = (1..).map(|number| format!("{id}.reader{number}"));
            let id = ids.find(|id| messages[id].is_null() || messages[id] == message);
            let id = id.unwrap_or_default();
            messages[&id] = message;
            topics
                .entry(&read.topic)
                .or_default()
                .push(message_at(&read.topic, &id));
        }
        for whole in &consumer.whole_products {
            // With no list of messages, an operation receives all that its channel carries.
            topics.insert(&whole.topic, Vec::new());
            self.channel(&whole.topic)["x-esp-source"] = json!(whole.source);
        }
        for (topic, messages) in topics {
            self.channel(topic);
            let mut operation = json!({
                "action": "receive",
                "channel": channel_at(topic),
                "bindings": { "kafka": {
                    "bindingVersion": KAFKA_BINDING,
                    "groupId": { "type": "string", "enum": [consumer.name] },
                }},
            });
            // An empty list would say that nothing is received.
            if !messages.is_empty() {
                operation["messages"] = messages.into();
            }
            extend(
                &mut operation,
                consumer,
                &["name", "reads", "whole_products", "foreign_topics"],
            )?;
            self.operations
                .insert(format!("receive:{topic}:{}", consumer.name), operation);
        }
        Ok(())
    }

    fn channel(&mut self, topic: &Name) -> &mut Value {
        let channel = self.channels.entry(topic.as_str());
        channel.or_insert_with(|| json!({ "address": topic }))
    }
}

// A name holds nothing that a JSON pointer must escape.
fn channel_at(topic: &Name) -> Value {
    json!({ "$ref": format!("#/channels/{topic}") })
}

fn message_at(topic: &Name, id: &str) -> Value {
    json!({ "$ref": format!("#/channels/{topic}/messages/{id}") })
}

/// Adds each of a catalog entry's facts as an extension, but for those that are `said` otherwise.
fn extend(object: &mut Value, entry: &impl Serialize, said: &[&str]) -> Result<(), Error> {
    let facts = serde_json::to_value(entry).map_err(|error| invalid(error.to_string()))?;
    for (key, fact) in facts.as_object().into_iter().flatten() {
        if !said.contains(&key.as_str()) {
            object[format!("x-esp-{}", key.replace('_', "-"))] = fact.clone();
        }
    }
    Ok(())
}

fn topic_configuration(retention: Retention) -> Value {
    let millis = match retention {
        Retention::Compacted => return json!({ "cleanup.policy": ["compact"] }),
        Retention::For(time) => i64::try_from(time.as_millis()).unwrap_or(i64::MAX),
        _ => -1,
    };
    json!({ "cleanup.policy": ["delete"], "retention.ms": millis })
}

/// A contact may be any text, and AsyncAPI checks the form of an address.
fn contact(context: &Context) -> Value {
    let is_word = |word: &str| {
        let legal = |c: char| c.is_ascii_alphanumeric() || c == '-';
        !word.is_empty() && word.chars().all(legal) && word.trim_matches('-') == word
    };
    let is_email = context.contact.split_once('@').is_some_and(|(user, host)| {
        user.split(['.', '_', '+']).all(is_word)
            && host.contains('.')
            && host.split('.').all(is_word)
    });
    let is_plain = |c: char| c.is_ascii_alphanumeric() || "-._~:/?&=".contains(c);
    let mut contact = json!({ "name": context.team });
    if is_email {
        contact["email"] = json!(context.contact);
    } else if is_web_address(&context.contact) && context.contact.chars().all(is_plain) {
        contact["url"] = json!(context.contact);
    }
    contact
}
