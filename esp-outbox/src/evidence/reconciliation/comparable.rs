//! Digests that are equal when values mean the same, whatever types the two sides hold them in.
//!
//! Digests are stored, so this encoding can never change. serde will not do for it: it gives a
//! decimal as a string, and then either `1.0` differs from `1.00` or version "1.1" equals "1.10".

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};

use chrono::{DateTime, NaiveDate, TimeZone};
use rust_decimal::Decimal;
use serde_json::Value;
use sha2::{Digest as _, Sha256};
use uuid::Uuid;

use sealed::Digested;

pub(super) type Digest = [u8; 32];

/// A value that can be compared by what it means. It is sealed.
///
/// | Types | Compared |
/// |---|---|
/// | Integers, floats, `Decimal` | As numbers: `1`, `1.0` and `1.00` are equal |
/// | `str`, `String`, `Uuid`, `NaiveDate` | As exact text |
/// | `DateTime` | As an instant, cut to the microsecond |
/// | `bool`, `Option` | `Some(x)` is `x`, and `None` is JSON's null |
/// | Tuples, arrays, slices, `Vec` | Item by item, in order |
/// | Maps and sets | In any order |
/// | `serde_json::Value` | As the above |
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot be compared in a reconciliation",
    note = "give a struct as a tuple of the fields that matter, and an enum as its name"
)]
pub trait Comparable: Digested {}

mod sealed {
    pub trait Digested {
        fn digest(&self) -> [u8; 32];
    }
}

/// Values of different kinds never have the same digest.
#[derive(Clone, Copy)]
enum Kind {
    Null = 0,
    Bool = 1,
    Number = 2,
    Text = 3,
    Instant = 4,
    List = 5,
    Set = 6,
    Map = 7,
}

impl Kind {
    fn of(self, content: impl AsRef<[u8]>) -> Digest {
        self.of_parts([content])
    }

    /// Several parts must be digests, whose fixed length keeps them apart.
    fn of_parts(self, parts: impl IntoIterator<Item: AsRef<[u8]>>) -> Digest {
        let start = Sha256::new_with_prefix([self as u8]);
        let hash = parts.into_iter().fold(start, Sha256::chain_update);
        hash.finalize().into()
    }

    fn of_unordered(self, items: impl Iterator<Item: Comparable>) -> Digest {
        let mut parts: Vec<_> = items.map(|item| item.digest()).collect();
        parts.sort_unstable();
        self.of_parts(parts)
    }
}

macro_rules! comparable {
    ($([$($generics:tt)*] $type:ty => |$value:pat_param| $digest:expr;)+) => {$(
        impl<$($generics)*> Comparable for $type {}

        impl<$($generics)*> Digested for $type {
            fn digest(&self) -> Digest {
                let $value = self;
                $digest
            }
        }
    )+};
}

comparable! {
    [] bool => |flag| Kind::Bool.of([u8::from(*flag)]);
    // A number is its shortest decimal text, with no exponent. Adding zero unsigns a zero.
    [] f32 => |number| Kind::Number.of((number + 0.0).to_string());
    [] f64 => |number| Kind::Number.of((number + 0.0).to_string());
    [] Decimal => |number| Kind::Number.of(number.normalize().to_string());
    [] str => |text| Kind::Text.of(text);
    [] String => |text| Kind::Text.of(text);
    [] Uuid => |id| Kind::Text.of(id.to_string());
    [] NaiveDate => |date| Kind::Text.of(date.to_string());
    [Z: TimeZone] DateTime<Z> => |time| Kind::Instant.of(time.timestamp_micros().to_be_bytes());
    [T: Comparable + ?Sized] &T => |value| T::digest(value);
    [T: Comparable] Option<T> => |value| value.as_ref().map_or_else(|| Kind::Null.of([]), T::digest);
    [T: Comparable] [T] => |items| Kind::List.of_parts(items.iter().map(T::digest));
    [T: Comparable, const N: usize] [T; N] => |items| items.as_slice().digest();
    [T: Comparable] Vec<T> => |items| items.as_slice().digest();
    [T: Comparable] BTreeSet<T> => |set| Kind::Set.of_unordered(set.iter());
    [T: Comparable, H] HashSet<T, H> => |set| Kind::Set.of_unordered(set.iter());
    [K: Comparable, V: Comparable] BTreeMap<K, V> => |map| Kind::Map.of_unordered(map.iter());
    [K: Comparable, V: Comparable, H] HashMap<K, V, H> => |map| Kind::Map.of_unordered(map.iter());
    [] Value => |json| match json {
        Value::Null => Kind::Null.of([]),
        Value::Bool(flag) => flag.digest(),
        Value::Number(number) => match (number.as_i128(), number.as_f64()) {
            (Some(whole), _) => whole.digest(),
            (None, Some(float)) => float.digest(),
            (None, None) => Kind::Number.of(number.to_string()),
        },
        Value::String(text) => text.digest(),
        Value::Array(items) => items.digest(),
        Value::Object(map) => Kind::Map.of_unordered(map.iter()),
    };
}

macro_rules! integers {
    ($($type:ty)+) => {
        comparable! { $([] $type => |number| Kind::Number.of(number.to_string());)+ }
    };
}

integers!(i8 i16 i32 i64 i128 isize u8 u16 u32 u64 u128 usize);

macro_rules! tuples {
    () => {};
    ($first:ident $First:ident $($item:ident $Item:ident)*) => {
        comparable! {
            [$First: Comparable, $($Item: Comparable),*] ($First, $($Item),*) =>
                |($first, $($item),*)| Kind::List.of_parts([$first.digest(), $($item.digest()),*]);
        }
        tuples!($($item $Item)*);
    };
}

tuples!(a A b B c C d D e E f F g G h H i I j J k K l L);
