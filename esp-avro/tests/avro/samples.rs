//! One type with every kind of field, and random values of it.

use std::collections::{BTreeMap, HashMap};

use bytes::Bytes;
use chrono::{DateTime, NaiveDate, NaiveDateTime, NaiveTime, Utc};
use esp_derive::Data;
use proptest::collection::{btree_map, hash_map, vec};
use proptest::option;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use rust_decimal::Decimal;
use uuid::Uuid;

#[derive(Data, Debug, Clone, PartialEq)]
#[data(name = "com.acme.Order")]
pub(crate) struct Order {
    pub(crate) id: OrderId,
    pub(crate) numbers: Numbers,
    pub(crate) times: Times,
    pub(crate) note: Option<String>,
    pub(crate) blob: Vec<u8>,
    pub(crate) shared: Bytes,
    pub(crate) digest: [u8; 4],
    pub(crate) status: Status,
    pub(crate) payment: Option<Payment>,
    pub(crate) lines: Vec<Money>,
    pub(crate) labels: HashMap<String, i64>,
    pub(crate) parts: BTreeMap<String, Tree>,
}

#[derive(Data, Debug, Clone, PartialEq)]
pub(crate) struct OrderId(pub(crate) Uuid);

#[derive(Data, Debug, Clone, PartialEq)]
#[data(name = "Numbers")]
pub(crate) struct Numbers(i8, i16, i32, i64, u8, u16, u32, u64, f32, f64, bool);

#[derive(Data, Debug, Clone, PartialEq)]
#[data(name = "Times")]
pub(crate) struct Times {
    at: DateTime<Utc>,
    local: NaiveDateTime,
    day: NaiveDate,
    time: NaiveTime,
}

#[derive(Data, Debug, Clone, PartialEq)]
#[data(name = "com.acme.Money")]
pub(crate) struct Money {
    #[data(scale = 2)]
    pub(crate) amount: Decimal,
    pub(crate) currency: String,
}

#[derive(Data, Debug, Clone, Copy, PartialEq)]
#[data(name = "Status")]
pub(crate) enum Status {
    #[data(default)]
    Unknown,
    Open,
    #[data(name = "PAID")]
    Paid,
}

#[derive(Data, Debug, Clone, PartialEq)]
#[data(name = "com.acme.Payment")]
pub(crate) enum Payment {
    Cash,
    Card {
        #[data(sensitive)]
        number: String,
        expires: u16,
    },
    Voucher(Money),
}

#[derive(Data, Debug, Clone, PartialEq)]
#[data(name = "com.acme.Tree")]
pub(crate) struct Tree {
    pub(crate) left: Option<Box<Tree>>,
    pub(crate) right: Option<Box<Tree>>,
}

/// The same cases on every run.
pub(crate) fn seeded(cases: u32) -> ProptestConfig {
    ProptestConfig {
        cases,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    }
}

fn numbers() -> impl Strategy<Value = Numbers> {
    let small = any::<(i8, i16, i32, i64, u8, u16, u32, bool)>();
    (small, 0..=u64::MAX / 2, -1e30_f32..1e30, -1e300..1e300)
        .prop_map(|(n, big, f, d)| Numbers(n.0, n.1, n.2, n.3, n.4, n.5, n.6, big, f, d, n.7))
}

fn times() -> impl Strategy<Value = Times> {
    (-8_000_000_000_000_000_000..8_000_000_000_000_000_000_i64).prop_map(|micros| {
        let at = DateTime::from_timestamp_micros(micros).unwrap();
        Times {
            at,
            local: at.naive_utc(),
            day: at.date_naive(),
            time: at.time(),
        }
    })
}

pub(crate) fn money() -> impl Strategy<Value = Money> {
    (any::<i64>(), 0..64_u32, "[A-Z]{3}").prop_map(|(cents, shift, currency)| Money {
        amount: Decimal::new(cents >> shift, 2),
        currency,
    })
}

fn payment() -> impl Strategy<Value = Payment> {
    prop_oneof![
        Just(Payment::Cash),
        ("[0-9]{16}", any::<u16>()).prop_map(|(number, expires)| Payment::Card { number, expires }),
        money().prop_map(Payment::Voucher),
    ]
}

fn tree() -> impl Strategy<Value = Tree> {
    let (left, right) = (None, None);
    Just(Tree { left, right }).prop_recursive(4, 8, 2, |tree| {
        let child = option::of(tree.prop_map(Box::new));
        (child.clone(), child).prop_map(|(left, right)| Tree { left, right })
    })
}

prop_compose! {
    pub(crate) fn order()(
        (id, digest) in any::<(u128, [u8; 4])>(),
        numbers in numbers(),
        times in times(),
        note in option::of(".{0,80}"),
        blob in vec(any::<u8>(), 0..20),
        status in prop_oneof![Just(Status::Open), Just(Status::Paid)],
        payment in option::of(payment()),
        lines in vec(money(), 0..4),
        labels in hash_map(".{0,4}", any::<i64>(), 0..3),
        parts in btree_map("[a-z]{1,4}", tree(), 0..3),
    ) -> Order {
        Order {
            id: OrderId(Uuid::from_u128(id)),
            shared: Bytes::from(blob.clone()),
            numbers, times, note, blob, digest, status, payment, lines, labels, parts,
        }
    }
}
