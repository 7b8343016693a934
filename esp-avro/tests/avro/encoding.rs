//! What `encode` refuses, and how it says so.

use std::collections::BTreeMap;

use esp_avro::{Data, Error, Limits, Reader, Schema, encode};
use esp_derive::Data;
use rust_decimal::Decimal;

use crate::codec::{assert_refused, assert_round_trip, evolve, try_write, write};
use crate::samples::{Money, Tree};

#[derive(Data, Default)]
#[data(name = "Letter")]
struct Letter {
    pages: Vec<Page>,
    notes: Option<BTreeMap<String, Page>>,
    signature: String,
}

#[derive(Data, Clone)]
#[data(name = "Page")]
struct Page {
    number: i32,
    text: String,
}

fn page(length: usize) -> Page {
    let text = "x".repeat(length);
    Page { number: 1, text }
}

/// Encodes with a limit that only the datum's last byte passes.
fn one_byte_over(letter: &Letter) -> Error {
    let mut out = b"frame".to_vec();
    let size = out.len() + write(letter).len();
    let error = encode(letter, &mut out, size - 1, &Limits::default()).unwrap_err();
    assert_eq!(out, b"frame");
    assert!(error.is_too_large());
    assert!(error.to_string().ends_with(&format!("is {}", size - 1)));
    encode(letter, &mut out, size, &Limits::default()).unwrap();
    error
}

#[test]
fn the_large_field_is_blamed_and_not_the_last_one() {
    let mut letter = Letter {
        pages: vec![page(5), page(900), page(5)],
        ..Letter::default()
    };
    assert_eq!(one_byte_over(&letter).field(), Some("pages[1].text"));
    letter.pages = vec![page(5); 200];
    assert_eq!(one_byte_over(&letter).field(), Some("pages"));
    letter.notes = Some(BTreeMap::from([("secret".into(), page(9000))]));
    assert_eq!(one_byte_over(&letter).field(), Some("notes[*].text"));
}

#[test]
fn errors_name_the_field_but_no_value_or_key() {
    let money = Money {
        amount: Decimal::new(987_654, 3),
        currency: "EUR".into(),
    };
    let error = try_write(&BTreeMap::from([("map-key".to_owned(), vec![money])])).unwrap_err();
    assert_eq!(error.field(), Some("[*][0].amount"));
    assert!(!error.is_too_large());
    let shown = format!("{error} {error:?}");
    assert!(
        !shown.contains("map-key") && !shown.contains("987"),
        "{shown}"
    );
}

#[test]
fn integers_are_range_checked_both_ways() {
    assert_round_trip(&vec![i64::MIN, -65, -64, 0, 63, 64, i64::MAX]);
    assert_round_trip(&u32::MAX);
    assert_refused(try_write(&(1_u64 << 63)), None, "out of range");
    assert_refused(evolve::<_, u64>(&-1_i64), None, "out of range for u64");
    assert_refused(evolve::<_, u32>(&(1_i64 << 32)), None, "for u32");
    assert_refused(evolve::<_, u8>(&256), None, "for u8");
    assert_refused(evolve::<_, i16>(&-40_000), None, "for i16");
}

/// Whether the value encodes under `limits`, and whether it decodes.
fn passes<T: Data>(value: &T, limits: Limits) -> (bool, bool) {
    let reader = Reader::<T>::new(&Schema::of::<T>().unwrap()).unwrap();
    let encodes = encode(value, &mut Vec::new(), usize::MAX, &limits).is_ok();
    (encodes, reader.read(&write(value), &limits).is_ok())
}

#[test]
fn writing_and_reading_stop_at_the_same_depth() {
    let (left, right) = (None, None);
    let tree = (1..3).fold(Tree { left, right }, |tree, _| Tree {
        left: Some(Box::new(tree)),
        right: None,
    });
    let forest = vec![tree];
    let depth = |levels| Limits::default().with_max_depth(levels);
    assert_eq!(passes(&forest, depth(4)), (true, true));
    assert_eq!(passes(&forest, depth(3)), (false, false));
    let refused = encode(&forest, &mut Vec::new(), usize::MAX, &depth(3));
    assert_refused(refused, Some("[0].left.left"), "limit of 3 (max_depth)");
}

#[test]
fn empty_values_that_encode_also_decode() {
    #[derive(Data, Clone)]
    #[data(name = "Tick")]
    struct Tick;

    let limits = Limits::default().with_max_empty_values(10);
    for count in 0..20 {
        let (encodes, decodes) = passes(&vec![Tick; count], limits);
        assert!(decodes || !encodes);
        assert!(encodes || count > 10);
    }
    assert_eq!(passes(&vec![Tick; 20], limits), (false, false));
    assert_eq!(passes(&vec![Some(Tick); 500], limits), (true, true));
}
