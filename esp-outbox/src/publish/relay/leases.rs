//! Sharing one outbox among relays.
//!
//! Subjects fall into 64 fixed shards, and each relay leases its fair share. A lease only saves
//! relays from repeating each other's work: order holds even when two believe they have one shard.
//! Every statement here stands alone, so a relay that freezes holds no lock.

use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use esp_core::Error;
use sqlx::Pool;
use tokio::time::Instant;

use crate::store::database::{Arg, Column, Database, Row, Sql, fragment, sql};

const SHARDS: usize = 64;
const GONE: Sql = sql!("DELETE FROM esp_relays WHERE relay = $1");

/// The statements agree: a lane's shard is its low six bits.
pub(super) fn shard_of(lane: i64) -> i64 {
    lane & 63
}

/// A set of shards.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(super) struct Shards(pub(super) u64);

impl Shards {
    pub(super) fn covers(self, lane: i64) -> bool {
        self.0 >> shard_of(lane) & 1 == 1
    }
}

impl From<Shards> for Arg<'_> {
    fn from(shards: Shards) -> Self {
        shards.0.cast_signed().into()
    }
}

impl FromIterator<i64> for Shards {
    fn from_iter<I: IntoIterator<Item = i64>>(lanes: I) -> Self {
        Self(
            lanes
                .into_iter()
                .fold(0, |set, lane| set | 1 << shard_of(lane)),
        )
    }
}

/// The shards that this relay may send for, and until when by its own clock.
#[derive(Default)]
pub(super) struct Tenure(Mutex<Option<(Shards, Instant)>>);

impl Tenure {
    pub(super) fn shards(&self) -> Shards {
        let current = self.lock().filter(|(_, until)| Instant::now() < *until);
        current.map(|(shards, _)| shards).unwrap_or_default()
    }

    pub(super) fn set(&self, tenure: Option<(Shards, Instant)>) {
        *self.lock() = tenure;
    }

    fn lock(&self) -> MutexGuard<'_, Option<(Shards, Instant)>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// One relay's leases.
pub(super) struct Leases {
    relay: String,
    length: Duration,
    /// Each is `epoch * 64 + shard`. A takeover raises the epoch, so a stale one matches no row.
    /// A database that has gone back gives epochs out again, so the relay's name must match too.
    held: Vec<i64>,
    /// How many of them it keeps. It starts nothing new for the rest, and gives them up next round.
    share: usize,
    /// Whether any other relay hears wake-ups, if there is any other.
    pub(super) others_listen: Option<bool>,
}

// When a lease of length `$1` ends, if it begins now.
fragment!(LEASE_END = NOW "+" (DURATION "$1"));

impl Leases {
    pub(super) fn new(relay: String, length: Duration) -> Self {
        Self {
            relay,
            length,
            held: Vec::new(),
            share: SHARDS,
            others_listen: None,
        }
    }

    /// What it may work on, given that the last round `started` then and worked.
    pub(super) fn tenure(&self, started: Instant) -> (Shards, Instant) {
        (
            self.held.iter().take(self.share).copied().collect(),
            started + self.length,
        )
    }

    /// Rounds come faster while shards are changing hands.
    pub(super) fn until_next_round(&self) -> Duration {
        let most = if self.held.len() == self.share {
            2000
        } else {
            200
        };
        (self.length / 3).min(Duration::from_millis(most))
    }

    /// Says that this relay lives, gives up its surplus except what is `busy`, renews the rest,
    /// and takes free shards up to its share. One that is not fit has a share only if no other is.
    pub(super) async fn round<Db: Database>(
        &mut self,
        pool: &Pool<Db>,
        busy: Shards,
        is_fit: bool,
        listens: bool,
    ) -> Result<(), Error> {
        const ALIVE: Sql = sql!(
            "INSERT INTO esp_relays (relay, listens, expires_at) VALUES ($2, $3," LEASE_END ")"
            "ON CONFLICT (relay) DO UPDATE SET listens = excluded.listens, expires_at = excluded.expires_at"
        );
        const BURY: Sql = sql!("DELETE FROM esp_relays WHERE expires_at <=" NOW);
        const PEERS: Sql =
            sql!("SELECT relay, listens, expires_at <=" NOW "FROM esp_relays WHERE relay <> $1");
        const RENEW: Sql = sql!(
            "UPDATE esp_shards SET expires_at =" LEASE_END "WHERE epoch * 64 + shard" (IN "$2")
            "AND relay = $3 RETURNING epoch * 64 + shard"
        );
        const TAKE: Sql = sql!(
            "UPDATE esp_shards SET relay = $2, epoch = epoch + 1, expires_at =" LEASE_END
            "WHERE expires_at <=" NOW "AND shard IN"
            "(SELECT shard FROM esp_shards WHERE expires_at <=" NOW "ORDER BY shard LIMIT $3)"
            "RETURNING epoch * 64 + shard"
        );
        let surplus = self
            .held
            .iter()
            .skip(self.share)
            .filter(|lease| !busy.covers(**lease));
        let surplus: Vec<_> = surplus.copied().collect();
        self.held.retain(|lease| !surplus.contains(lease));
        release(pool, &self.relay, surplus).await?;

        let (length, relay) = (|| Arg::from(self.length), self.relay.as_str());
        match is_fit {
            true => {
                ALIVE
                    .apply(pool, &[length(), relay.into(), listens.into()])
                    .await?
            }
            false => GONE.apply(pool, &[relay.into()]).await?,
        };
        let read =
            |mut row: Row<Db>| Ok((row.get::<String>()?, row.get::<bool>()?, row.get::<bool>()?));
        let mut peers = PEERS.list(pool, &[relay.into()], read).await?;
        if peers.extract_if(.., |(_, _, is_dead)| *is_dead).count() > 0 {
            BURY.apply(pool, &[]).await?;
        }
        let rank = peers.iter().filter(|peer| peer.0.as_str() < relay).count();
        self.others_listen = (!peers.is_empty()).then(|| peers.iter().any(|peer| peer.1));
        self.share = if is_fit || peers.is_empty() {
            share(peers.len() + 1, rank)
        } else {
            0
        };

        let args = [
            length(),
            Column::Int(self.held.clone()).into(),
            relay.into(),
        ];
        let renewed = RENEW.list(pool, &args, |mut row| row.get::<i64>()).await?;
        self.held.retain(|lease| renewed.contains(lease));
        if self.held.len() < self.share {
            let args = [
                length(),
                relay.into(),
                (self.share - self.held.len()).into(),
            ];
            self.held
                .extend(TAKE.list(pool, &args, |mut row| row.get::<i64>()).await?);
        }
        Ok(())
    }

    /// Lets the others take over at once.
    pub(super) async fn leave<Db: Database>(&self, pool: &Pool<Db>) -> Result<(), Error> {
        const FREE: Sql = sql!("UPDATE esp_shards SET relay = NULL, epoch = epoch + 1, expires_at =" NOW "WHERE relay = $1");
        for statement in [GONE, FREE] {
            statement
                .list(pool, &[self.relay.as_str().into()], |_| Ok(()))
                .await?;
        }
        Ok(())
    }
}

async fn release<Db: Database>(
    pool: &Pool<Db>,
    relay: &str,
    leases: Vec<i64>,
) -> Result<(), Error> {
    const FREE: Sql = sql!(
        "UPDATE esp_shards SET relay = NULL, epoch = epoch + 1, expires_at =" NOW "WHERE epoch * 64 + shard" (IN "$1")
        "AND relay = $2"
    );
    if !leases.is_empty() {
        FREE.list(
            pool,
            &[Column::Int(leases).into(), relay.into()],
            |_| Ok(()),
        )
        .await?;
    }
    Ok(())
}

/// How many shards go to the relay that is `rank`th, from 0, of this many.
fn share(relays: usize, rank: usize) -> usize {
    SHARDS / relays + usize::from(rank < SHARDS % relays)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_shares_cover_every_shard_and_differ_by_one_at_most() {
        for relays in 1..100 {
            let shares: Vec<_> = (0..relays).map(|rank| share(relays, rank)).collect();
            assert_eq!(shares.iter().sum::<usize>(), SHARDS);
            assert!(shares[0] - shares[relays - 1] <= 1);
        }
    }
}
