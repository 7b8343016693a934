//! An entry's columns, and the digests that cover them.
//!
//! One list of columns gives both what is stored and what is hashed, so that none is left out.
//! Its order is that of the tables, and is part of the stored format.

use std::borrow::Cow;

use chrono::{DateTime, Utc};
use esp_core::{Error, Metadata};
use sha2::{Digest, Sha256};

use super::links::Reference;
use crate::store::database::{Column, Database, Row};

pub(super) const EVENT: &str = "event";
pub(super) const ERASURE: &str = "erasure";
pub(super) const HOLD: &str = "hold";
pub(super) const RELEASE: &str = "release";

trait Field: Sized {
    fn bytes(&self) -> Cow<'_, [u8]>;

    fn column<'a>(values: impl Iterator<Item = Option<&'a Self>>) -> Column<'a>
    where
        Self: 'a;
}

impl Field for String {
    fn bytes(&self) -> Cow<'_, [u8]> {
        self.as_bytes().into()
    }

    fn column<'a>(values: impl Iterator<Item = Option<&'a Self>>) -> Column<'a> {
        Column::NullableText(values.map(|value| value.map(Self::as_str)).collect())
    }
}

impl Field for Vec<u8> {
    fn bytes(&self) -> Cow<'_, [u8]> {
        self.into()
    }

    fn column<'a>(values: impl Iterator<Item = Option<&'a Self>>) -> Column<'a> {
        Column::NullableBytes(values.map(|value| value.map(Self::as_slice)).collect())
    }
}

impl Field for i64 {
    fn bytes(&self) -> Cow<'_, [u8]> {
        self.to_be_bytes().to_vec().into()
    }

    fn column<'a>(values: impl Iterator<Item = Option<&'a Self>>) -> Column<'a> {
        Column::NullableInt(values.map(Option::<&_>::copied).collect())
    }
}

/// To the microsecond. It is cut here, so that the database has nothing left to round.
impl Field for DateTime<Utc> {
    fn bytes(&self) -> Cow<'_, [u8]> {
        self.timestamp_micros().to_be_bytes().to_vec().into()
    }

    fn column<'a>(values: impl Iterator<Item = Option<&'a Self>>) -> Column<'a> {
        let cut = |time: Option<&Self>| Self::from_timestamp_micros(time?.timestamp_micros());
        Column::Time(values.map(cut).collect())
    }
}

/// Every field is optional, because verification must read whatever a row has been turned into.
macro_rules! columns {
    ($(#[$doc:meta])+ $name:ident { $($field:ident: $type:ty,)+ }) => {
        $(#[$doc])+
        #[derive(Default)]
        pub(super) struct $name {
            $(pub(super) $field: Option<$type>,)+
        }

        impl $name {
            pub(super) fn read<Db: Database>(row: &mut Row<Db>) -> Result<Self, Error> {
                Ok(Self { $($field: row.nullable()?,)+ })
            }

            pub(super) fn columns<'a>(rows: impl Iterator<Item = &'a Self> + Clone) -> Vec<Column<'a>> {
                vec![$(Field::column(rows.clone().map(|row| row.$field.as_ref()))),+]
            }

            fn feed(&self, digest: &mut Sha256) {
                $(feed(digest, self.$field.as_ref().map(Field::bytes).as_deref());)+
            }
        }
    };
}

columns! {
    /// What stays for good.
    Entry {
        kind: String,
        source: String,
        archived_at: DateTime<Utc>,
        event_id: String,
        major: i64,
        event_type: String,
        revised_type: String,
        class: String,
        classification: String,
        verification: String,
        recorded_at: DateTime<Utc>,
        topic: String,
        read_from: String,
        record_partition: i64,
        record_offset: i64,
        schema_digest: Vec<u8>,
        schema_id: String,
        actor: String,
        reason: String,
        cutoff: DateTime<Utc>,
        covers: String,
        body_digest: Vec<u8>,
    }
}

columns! {
    /// What an erasure removes. Without the salt, a guess at the rest cannot be put to the digest.
    Body {
        salt: Vec<u8>,
        subject: String,
        sequence: String,
        occurred_at: DateTime<Utc>,
        signer: String,
        signer_key: String,
        key: Vec<u8>,
        headers: Vec<u8>,
        value: Vec<u8>,
    }
}

impl Entry {
    pub(super) fn digest(&self) -> Vec<u8> {
        let mut digest = Sha256::new_with_prefix("esp archive entry 1");
        self.feed(&mut digest);
        digest.finalize().to_vec()
    }
}

impl Body {
    /// `links` must be sorted.
    pub(super) fn digest(&self, links: &[Reference]) -> Vec<u8> {
        let mut digest = Sha256::new_with_prefix("esp archive body 1");
        self.feed(&mut digest);
        for link in links {
            for part in [&link.relation, &link.source, &link.id] {
                feed(&mut digest, Some(part.as_bytes()));
            }
        }
        digest.finalize().to_vec()
    }
}

fn feed(digest: &mut Sha256, part: Option<&[u8]>) {
    let length = part.map_or(u64::MAX, |part| part.len() as u64);
    digest.update(length.to_be_bytes());
    digest.update(part.unwrap_or_default());
}

/// A body's `sequence`: the number, after `<epoch>:` unless that is 0. The digest's columns are
/// fixed, so an epoch in a column of its own could be altered unnoticed.
pub(super) fn write_sequence(event: &Metadata) -> Option<String> {
    event.sequence().map(|number| match event.sequence_epoch() {
        0 => number.to_string(),
        epoch => format!("{epoch}:{number}"),
    })
}

/// The epoch and the number.
pub(super) fn read_sequence(text: &str) -> Option<(u32, u64)> {
    let (epoch, number) = text.split_once(':').unwrap_or(("0", text));
    epoch.parse().ok().zip(number.parse().ok())
}

/// The entries that an act's `covers` lists.
pub(super) fn covered(covers: Option<&str>) -> impl Iterator<Item = i64> {
    let ids = covers.unwrap_or_default().split(',');
    ids.filter_map(|id| id.parse().ok())
}
