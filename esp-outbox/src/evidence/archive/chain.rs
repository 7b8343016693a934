//! The chain of digests, and its sealer.
//!
//! An entry's place in the chain is given when it is sealed, and need not follow its id. So a
//! transaction that commits late, with a lower id, is simply sealed later.

use std::fmt;
use std::str::FromStr;
use std::time::Duration;

use esp_core::{Error, ErrorKind};
use futures_util::{Stream, stream};
use sha2::{Digest, Sha256};

use super::{Archive, acts};
use crate::store::database::{Arg, Column, Database, Row, Session, Sql, sql};

/// How many entries one transaction seals.
const BATCH: usize = 1000;

/// The end of the chain at some moment. It vouches for every entry that was sealed by then.
///
/// Keep it where those who can write to the database cannot. Its text is `<length>:<digest>`.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Head {
    pub(super) length: i64,
    pub(super) digest: [u8; 32],
}

impl Head {
    pub(super) const EMPTY: Self = Self {
        length: 0,
        digest: [0; 32],
    };

    /// How many entries it vouches for.
    pub fn length(&self) -> u64 {
        self.length.max(0).unsigned_abs()
    }

    /// The head once this entry is sealed.
    pub(super) fn then(self, id: i64, entry_digest: &[u8]) -> Self {
        let length = self.length.saturating_add(1);
        let digest = Sha256::new_with_prefix("esp archive chain 1")
            .chain_update(self.digest)
            .chain_update(length.to_be_bytes())
            .chain_update(id.to_be_bytes())
            .chain_update(entry_digest);
        let digest = digest.finalize().into();
        Self { length, digest }
    }

    /// Reads `chain_position, chain_digest`. A malformed digest is left for verification to name.
    pub(super) fn read<Db: Database>(row: &mut Row<Db>) -> Result<Self, Error> {
        let (length, digest) = (row.get()?, row.nullable::<Vec<u8>>()?);
        let digest = digest.and_then(|it| it.try_into().ok()).unwrap_or_default();
        Ok(Self { length, digest })
    }
}

impl fmt::Display for Head {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.length, hex::encode(self.digest))
    }
}

impl fmt::Debug for Head {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Head({self})")
    }
}

impl FromStr for Head {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        let parse = || {
            let (length, digest) = text.split_once(':')?;
            let head = Self {
                length: length.parse().ok()?,
                digest: hex::decode(digest).ok()?.try_into().ok()?,
            };
            (head.length > 0 || head == Self::EMPTY).then_some(head)
        };
        let form = "a head is a length, a colon and 64 hexadecimal digits";
        parse().ok_or_else(|| Error::new(ErrorKind::Invalid, form))
    }
}

impl<Db: Database> Archive<Db> {
    /// Chains the entries that are not sealed yet, and gives the head. Sealers take turns, so any
    /// number may run, and to drop the future loses nothing.
    ///
    /// # Errors
    ///
    /// If the database is unavailable.
    pub async fn seal(&self) -> Result<Head, Error> {
        loop {
            let (head, count) = self.seal_some().await?;
            if count < BATCH {
                return Ok(head);
            }
        }
    }

    /// Seals now and then after each `pause`, for as long as it is polled. It yields the first head
    /// and each new one, for you to export. It yields an error too, and goes on after the pause.
    pub fn sealer(&self, pause: Duration) -> impl Stream<Item = Result<Head, Error>> + use<Db> {
        let next = move |(archive, last, mut wait): (Self, Option<Head>, Duration)| async move {
            loop {
                tokio::time::sleep(wait).await;
                wait = pause;
                let sealed = archive.seal().await;
                let head = sealed.as_ref().ok().copied();
                if head.is_none() || head != last {
                    return Some((sealed, (archive, head.or(last), wait)));
                }
            }
        };
        stream::unfold((self.clone(), None, Duration::ZERO), next)
    }

    async fn seal_some(&self) -> Result<(Head, usize), Error> {
        const HEAD: Sql = sql!(
            "SELECT chain_position, chain_digest FROM esp_archive WHERE chain_position IS NOT NULL"
            "ORDER BY chain_position DESC LIMIT 1"
        );
        const UNSEALED: Sql = sql!(
            "SELECT id, digest FROM esp_archive WHERE chain_position IS NULL ORDER BY id LIMIT $1"
        );
        const SEAL: Sql = sql!(
            "UPDATE esp_archive SET chain_position = sealed.place, chain_digest = sealed.digest FROM"
            ["unnest($1::bigint[], $2::bigint[], $3::bytea[]) AS sealed (id, place, digest)"
             | "(SELECT value ->> 0 AS id, value ->> 1 AS place, unhex(value ->> 2) AS digest FROM json_each($1)) sealed"]
            "WHERE esp_archive.id = sealed.id"
        );
        let mut session = Session::open(&self.pool).await?;
        let mut tx = session.begin().await?;
        // An erasure updates the same rows in another order, so it takes the same turn.
        acts::advisory_lock::<Db>(&mut tx).await?;
        let last = HEAD.row::<Db>(&mut tx, &[]).await?;
        let mut head = last.map_or(Ok(Head::EMPTY), |mut row| Head::read(&mut row))?;
        let mut sealed = Vec::<(i64, Head)>::new();
        for mut row in UNSEALED.rows::<Db>(&mut tx, &[BATCH.into()]).await? {
            let id = row.get()?;
            head = head.then(id, &row.get::<Vec<u8>>()?);
            sealed.push((id, head));
        }
        if !sealed.is_empty() {
            let table = Arg::Table(vec![
                Column::Int(sealed.iter().map(|(id, _)| *id).collect()),
                Column::Int(sealed.iter().map(|(_, head)| head.length).collect()),
                Column::Bytes(sealed.iter().map(|(_, head)| &head.digest[..]).collect()),
            ]);
            SEAL.run::<Db>(&mut tx, &[table]).await?;
        }
        tx.commit().await.map(|()| (head, sealed.len()))
    }
}
