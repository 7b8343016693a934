//! The whole event, to and from a Kafka record: esp beside cloudevents-sdk with serde_json.

mod ours;
mod peer;

use std::collections::BTreeMap;

use anyhow::Result;
use esp_core::transport::Record;

use crate::contest::{Contest, side};
use crate::order::OrderPlaced;

const PEER: &str = "cloudevents-sdk with serde_json";

pub(crate) fn write(order: &OrderPlaced) -> Result<Contest> {
    let (writer, reader) = ours::start()?;
    let model = writer.write(order)?;
    let peer = peer::Writer::like(&model)?;
    Ok(Contest {
        name: "envelope-write",
        peer: PEER,
        goal: 4.0,
        ours: side(
            order.clone(),
            move |order| writer.write(order),
            |order, record| Ok(reader.read(&record)?.data() == order),
        )?,
        theirs: side(
            order.clone(),
            move |order| peer.write(order),
            |order, record| Ok(are_alike(&record, &model) && peer::read(&record)?.1 == *order),
        )?,
    })
}

pub(crate) fn read(order: &OrderPlaced) -> Result<Contest> {
    let (writer, reader) = ours::start()?;
    let model = writer.write(order)?;
    Ok(Contest {
        name: "envelope-read",
        peer: PEER,
        goal: 4.0,
        theirs: side(
            peer::Writer::like(&model)?.write(order)?,
            |record| peer::read(record),
            |record, (event, data)| {
                Ok(data == *order && event.iter().count() == record.headers().iter().count())
            },
        )?,
        ours: side(
            model,
            move |record| reader.read(record),
            |_, envelope| Ok(envelope.data() == order),
        )?,
    })
}

/// Whether two records have one key and the same headers, but for the values that must differ.
fn are_alike(one: &Record, other: &Record) -> bool {
    const OWN: [&[u8]; 4] = [b"ce_id", b"ce_time", b"ce_recordedtime", b"content-type"];
    let [ones, others] = [one, other].map(|record| {
        (record.headers().iter())
            .map(|(name, value)| (name, value.filter(|_| !OWN.contains(&name))))
            .collect::<BTreeMap<_, _>>()
    });
    one.key() == other.key() && ones == others
}
