//! What stands between a consumer and the events that it reads.
//!
//! A lint reports them all. A check reports those that a change would add.

use std::collections::BTreeMap;

use chrono::NaiveDate;

use crate::estate::{Estate, Reader, Stream};
use crate::finding::listed;
use crate::model::{Consumer, Product, Read};

pub(super) const SUNSET: &str = "sunset-stream";

pub(super) struct Obstacle<'a> {
    pub(super) rule: &'static str,
    pub(super) source: &'a str,
    /// The event type, or else the source again.
    pub(super) about: &'a str,
    pub(super) message: String,
    pub(super) evidence: Vec<String>,
}

pub(super) fn obstacles<'a>(
    estate: &Estate<'_>,
    reader: &Reader<'a>,
    today: NaiveDate,
) -> Vec<Obstacle<'a>> {
    let (context, consumer, mut found) = (reader.context, reader.consumer, Vec::new());
    for source in consumer.sources() {
        let obstacle = |about, (rule, message), evidence| Obstacle {
            rule,
            source,
            about,
            message,
            evidence,
        };
        let Some(stream) = estate.streams.get(source) else {
            let message = format!("it reads {source}, which no catalog publishes");
            found.push(obstacle(source, ("orphan-source", message), Vec::new()));
            continue;
        };
        let barred = to_stream(stream, consumer, today).into_iter();
        let denied = (stream.product).objections(&stream.owner.name, &context.name, consumer);
        let barred = barred.chain(denied);
        found.extend(barred.map(|why| obstacle(source, why, Vec::new())));
        for (name, reads) in by_type(consumer, source) {
            let missing = to_type(stream, name, &reads);
            found.extend(missing.map(|why| obstacle(name, why, Vec::new())));
            let unreadable = reads.iter().filter_map(|read| to_schema(estate, read));
            found.extend(unreadable.map(|(why, evidence)| obstacle(name, why, evidence)));
        }
    }
    found
}

/// A rule, and how it is broken.
type Why = (&'static str, String);

fn by_type<'a>(consumer: &'a Consumer, source: &str) -> BTreeMap<&'a str, Vec<&'a Read>> {
    let mut types: BTreeMap<_, Vec<_>> = BTreeMap::new();
    for read in consumer.reads.iter().filter(|read| read.source == source) {
        types.entry(read.name.as_str()).or_default().push(read);
    }
    types
}

fn to_stream(stream: &Stream<'_>, consumer: &Consumer, today: NaiveDate) -> Vec<Why> {
    let (product, topic) = (stream.product, &stream.product.topic);
    let retired = product.retired_on(today).map(|sunset| {
        let advice = product.deprecated.as_deref().unwrap_or_default();
        (
            SUNSET,
            format!("it reads {topic}, which has taken no events since {sunset}: {advice}"),
        )
    });
    let mut subscriptions = consumer.subscriptions();
    let astray = subscriptions.find(|it| it.0 == stream.source && it.1 != topic);
    let astray = astray.map(|(source, sought)| {
        let message = format!("it looks for {source} on {sought}, but that is on {topic}");
        ("wrong-topic", message)
    });
    let found = [retired, astray, to_authority(product, consumer)];
    found.into_iter().flatten().collect()
}

/// The consumer's own demand, so unlike the owner's terms it withholds no ACL.
fn to_authority(product: &Product, consumer: &Consumer) -> Option<Why> {
    let purpose = consumer.purpose.as_deref();
    (consumer.authoritative_only && !product.is_authority_for(purpose)).then(|| {
        let message = format!(
            "it takes only authoritative events, and {} is {}, with no grant for {}",
            product.topic,
            product.authority,
            purpose.unwrap_or("a reader with no purpose")
        );
        ("not-authoritative", message)
    })
}

/// One published major is enough: upcasters stay for majors that are no longer published.
fn to_type(stream: &Stream<'_>, name: &str, reads: &[&Read]) -> Option<Why> {
    let events = stream.events().filter(|event| *event.name == name);
    let published: Vec<_> = events.map(|event| event.version.major()).collect();
    let wanted: Vec<_> = reads.iter().map(|read| read.version.major()).collect();
    let topic = &stream.product.topic;
    if published.is_empty() {
        let message = format!("it reads {name}, which no catalog publishes on {topic}");
        return Some(("orphan-type", message));
    }
    let is_served = wanted.iter().any(|major| published.contains(major));
    (!is_served).then(|| {
        let (wanted, published) = (listed(wanted), listed(published));
        let message =
            format!("it reads major {wanted} of {name}, and {topic} has only {published}");
        ("orphan-major", message)
    })
}

fn to_schema(estate: &Estate<'_>, read: &Read) -> Option<(Why, Vec<String>)> {
    let event = estate.published(read)?;
    // A consumer that has a catalog decodes with esp.
    let mismatches = read.schema.mismatches(&event.schema).into_iter();
    let fatal = mismatches.filter(|it| !it.is_converted());
    let evidence: Vec<_> = fatal.map(|it| it.to_string()).collect();
    let message = format!(
        "its schema cannot read all of {} {}",
        event.name, event.version
    );
    (!evidence.is_empty()).then_some((("unreadable-schema", message), evidence))
}
