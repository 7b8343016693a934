//! Which fault comes when. The seed decides all of it.

use std::time::Duration;

use anyhow::{Result, ensure};
use fastrand::Rng;

use super::world::{BROKERS, STANDING_ROLES};
use crate::options::{Options, Sabotage};
use crate::worker::{GROUPS, LEASE, REPLICAS, Role, SESSION};
use esp_torture::proxy::Cut;

#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) enum Link {
    Database,
    Kafka,
    Provider,
}

/// What the services do while the database goes back.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) enum Meanwhile {
    Running,
    /// They run, but the relays' publishers hang from before until after.
    Stalled,
    /// The publishers hang, and then all are killed, so that only Kafka's offsets tell of some calls.
    Killed,
    Stopped,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) enum Fault {
    Kill(Role, usize),
    Freeze(Role, usize),
    KillBroker(usize),
    RestartDatabase { crash: bool },
    Failover(Meanwhile),
    Restore(Meanwhile),
    Deploy(usize),
    Cut(Link, Cut),
    RegistryErrors(u16, Role),
    Rebalance(Role),
    ResetOffsets { group: usize, by: i64 },
    LongTransaction,
}

impl Fault {
    pub(super) fn kind(self) -> &'static str {
        match self {
            Self::Kill(..) => "kill",
            Self::Freeze(..) => "freeze",
            Self::KillBroker(_) => "broker-kill",
            Self::RestartDatabase { .. } => "database-restart",
            Self::Failover(_) => "failover",
            Self::Restore(Meanwhile::Stopped) => "stopped-restore",
            Self::Restore(_) => "restore",
            Self::Deploy(_) => "deploy",
            Self::Cut(..) => "cut",
            Self::RegistryErrors(..) => "registry-errors",
            Self::Rebalance(_) => "rebalance",
            Self::ResetOffsets { .. } => "offset-reset",
            Self::LongTransaction => "long-transaction",
        }
    }
}

#[derive(Debug, PartialEq)]
pub(super) struct Step {
    pub(super) at: Duration,
    pub(super) fault: Fault,
    pub(super) length: Duration,
}

pub(super) fn plan(options: &Options) -> Result<Vec<Step>> {
    let run = Duration::from_secs(options.seconds.into());
    if let Some(sabotage) = options.sabotage {
        return Ok(exposing(sabotage, run));
    }
    let kinds = Vec::from_iter(one_of_each(&mut Rng::new()).into_iter().map(Fault::kind));
    for kind in &options.only {
        let is_known = kinds.contains(&kind.as_str());
        ensure!(
            is_known,
            "`{kind}` is no kind of fault; see CONTRIBUTING.md"
        );
    }
    let is_wanted =
        |fault: &Fault| options.only.is_empty() || options.only.iter().any(|it| it == fault.kind());
    let count = options.faults.unwrap_or(options.seconds / 2);
    let (mut rng, mut round) = (Rng::with_seed(options.seed), Vec::new());
    let steps = (0..count).filter_map(|index| {
        if round.is_empty() {
            round = one_of_each(&mut rng);
            round.retain(is_wanted);
        }
        let fault = round.pop()?;
        let least = match fault {
            Fault::Freeze(Role::Writer | Role::Relay, _) => LEASE * 3 / 2,
            Fault::Freeze(..) | Fault::Rebalance(_) | Fault::LongTransaction => SESSION * 5 / 4,
            Fault::Deploy(_) => SESSION,
            Fault::Failover(_) | Fault::Restore(_) => Duration::from_secs(1),
            _ => Duration::ZERO,
        };
        Some(Step {
            at: (run / count).mul_f64(f64::from(index) + rng.f64()),
            fault,
            length: least + Duration::from_millis(rng.u64(200..2_500)),
        })
    });
    Ok(steps.collect())
}

/// Faults are dealt in shuffled rounds, so that a short run meets every kind.
fn one_of_each(rng: &mut Rng) -> Vec<Fault> {
    let mut cut = |link| Fault::Cut(link, pick(rng, [Cut::Closed, Cut::RepliesLost]));
    let mut round = vec![cut(Link::Database), cut(Link::Kafka), cut(Link::Provider)];
    for role in STANDING_ROLES {
        round.push(Fault::Kill(role, rng.usize(..REPLICAS)));
        round.push(Fault::Freeze(role, rng.usize(..REPLICAS)));
    }
    let readers = GROUPS.map(|(role, _)| role);
    round.extend([
        Fault::KillBroker(rng.usize(..BROKERS)),
        Fault::RestartDatabase {
            crash: rng.u8(..4) > 0,
        },
        Fault::RegistryErrors(pick(rng, [401, 429, 500, 503]), pick(rng, readers)),
        Fault::Rebalance(Role::Relay),
        Fault::Rebalance(pick(rng, readers)),
        Fault::ResetOffsets {
            group: rng.usize(..GROUPS.len()),
            by: rng.i64(1..=2_000),
        },
        Fault::LongTransaction,
        Fault::Failover(pick(rng, [Meanwhile::Running, Meanwhile::Stalled])),
        Fault::Failover(Meanwhile::Killed),
        Fault::Restore(Meanwhile::Running),
        Fault::Restore(Meanwhile::Stalled),
        Fault::Restore(Meanwhile::Stopped),
        Fault::Deploy(rng.usize(..REPLICAS)),
    ]);
    rng.shuffle(&mut round);
    round
}

fn pick<T: Copy, const N: usize>(rng: &mut Rng, choices: [T; N]) -> T {
    choices[rng.usize(..N)]
}

/// The one fault that a mistake cannot survive, so that finding it takes no luck.
fn exposing(sabotage: Sabotage, run: Duration) -> Vec<Step> {
    let step = |at, fault, length| Step { at, fault, length };
    match sabotage {
        Sabotage::IdCursor => vec![step(Duration::ZERO, Fault::LongTransaction, run)],
        Sabotage::EarlyOffsets => (0..REPLICAS)
            .map(|replica| {
                step(
                    run / 2,
                    Fault::Kill(Role::Consumer, replica),
                    Duration::ZERO,
                )
            })
            .collect(),
        Sabotage::NoFence => vec![step(
            Duration::ZERO,
            Fault::Restore(Meanwhile::Stalled),
            run / 2,
        )],
        Sabotage::NoPosition => vec![step(
            Duration::ZERO,
            Fault::Restore(Meanwhile::Stopped),
            run / 2,
        )],
    }
}

#[cfg(test)]
mod tests {
    use std::collections::HashSet;

    use super::*;

    fn faults(count: &str, seed: &str) -> Vec<Step> {
        let arguments = ["--seed", seed, "--faults", count].map(String::from);
        plan(&Options::parse(arguments.into_iter()).unwrap()).unwrap()
    }

    #[test]
    fn the_seed_decides_the_plan_and_one_round_has_every_kind() {
        let round = |seed| faults("28", seed);
        assert_eq!(round("1"), round("1"));
        assert_ne!(round("1"), round("2"));
        let kinds: HashSet<_> = round("1").iter().map(|it| it.fault.kind()).collect();
        assert_eq!(kinds.len(), 13);
    }

    #[test]
    fn two_hundred_faults_take_the_database_back_at_least_35_times() {
        let goes_back = |it: &&Step| matches!(it.fault, Fault::Failover(_) | Fault::Restore(_));
        assert!(faults("200", "1").iter().filter(goes_back).count() >= 35);
    }
}
