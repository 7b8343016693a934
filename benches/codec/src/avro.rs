//! The bare Avro datum: esp-avro beside apache-avro.

use anyhow::{Result, ensure};
use apache_avro::reader::datum::GenericDatumReader;
use apache_avro::writer::datum::GenericDatumWriter;
use chrono::{DateTime, Utc};
use esp_avro::{Limits, Reader, Schema};
use esp_core::Data;
use uuid::Uuid;

use crate::contest::{Contest, side};
use crate::order::{Channel, Line, OrderPlaced};

const DIRECT: &str = "apache-avro, direct serde";

/// An earlier minor version: it has no coupon, a narrower total, and a field that has since gone.
#[derive(Data)]
#[data(name = "com.acme.order.placed")]
struct OlderOrder {
    order_id: Uuid,
    number: i64,
    customer_id: String,
    placed_at: DateTime<Utc>,
    channel: Channel,
    warehouse: String,
    lines: Vec<Line>,
    total_cents: i32,
    currency: String,
}

pub(crate) fn encode(order: &OrderPlaced) -> Result<Contest> {
    let (datum, limits) = (datum(order)?, Limits::default());
    let writer = GenericDatumWriter::builder(peer_schema::<OrderPlaced>()?).build()?;
    let is_right = |(_, buffer): &(OrderPlaced, Vec<u8>), ()| Ok(*buffer == datum);
    Ok(Contest {
        name: "avro-encode",
        peer: DIRECT,
        goal: 8.0,
        ours: side(
            (order.clone(), Vec::new()),
            move |(order, buffer)| {
                buffer.clear();
                Ok(esp_avro::encode(order, buffer, usize::MAX, &limits)?)
            },
            is_right,
        )?,
        theirs: side(
            (order.clone(), Vec::new()),
            move |(order, buffer)| {
                buffer.clear();
                Ok(writer.write_ser(buffer, order).map(drop)?)
            },
            is_right,
        )?,
    })
}

pub(crate) fn decode(order: &OrderPlaced) -> Result<Contest> {
    let reader = GenericDatumReader::builder(peer_schema::<OrderPlaced>()?).build()?;
    Ok(Contest {
        name: "avro-decode",
        peer: DIRECT,
        goal: 2.5,
        ours: our_reading(order, order)?,
        theirs: side(
            datum(order)?,
            move |datum| Ok(reader.read_deser::<OrderPlaced>(&mut datum.as_slice())?),
            |_, read| Ok(read == *order),
        )?,
    })
}

pub(crate) fn decode_older(order: &OrderPlaced) -> Result<Contest> {
    let older = OlderOrder {
        order_id: order.order_id,
        number: order.number,
        customer_id: order.customer_id.clone(),
        placed_at: order.placed_at,
        channel: order.channel,
        warehouse: "rotterdam".into(),
        lines: order.lines.clone(),
        total_cents: order.total_cents.try_into()?,
        currency: order.currency.clone(),
    };
    let expected = OrderPlaced {
        coupon: None,
        ..order.clone()
    };
    let reader = GenericDatumReader::builder(peer_schema::<OlderOrder>()?)
        .reader_schema(peer_schema::<OrderPlaced>()?)
        .build()?;
    Ok(Contest {
        name: "avro-decode-older",
        peer: "apache-avro, with a reader schema",
        goal: 10.0,
        ours: our_reading(&older, &expected)?,
        // Its direct path does not resolve schemas, so the way is through `Value`.
        theirs: side(
            datum(&older)?,
            move |datum| {
                let value = reader.read_value(&mut datum.as_slice())?;
                Ok(apache_avro::from_value::<OrderPlaced>(&value)?)
            },
            |_, read| Ok(read == expected),
        )?,
    })
}

fn our_reading<W: Data>(written: &W, expected: &OrderPlaced) -> Result<Box<dyn FnMut()>> {
    let reader = Reader::<OrderPlaced>::new(&Schema::of::<W>()?)?;
    let limits = Limits::default();
    side(
        datum(written)?,
        move |datum| Ok(reader.read(datum, &limits)?),
        |_, read| Ok(read == *expected),
    )
}

fn datum(value: &impl Data) -> Result<Vec<u8>> {
    let mut datum = Vec::new();
    esp_avro::encode(value, &mut datum, usize::MAX, &Limits::default())?;
    Ok(datum)
}

/// Leaked, because the peer's readers and writers borrow their schemas.
fn peer_schema<T: Data>() -> Result<&'static apache_avro::Schema> {
    // A UUID is a string in these schemas, and serde gives one only to a readable format.
    let readable = apache_avro::util::set_serde_human_readable(true);
    ensure!(readable, "apache-avro is already set to binary UUIDs");
    let schema = apache_avro::Schema::parse_str(Schema::of::<T>()?.json())?;
    Ok(Box::leak(Box::new(schema)))
}
