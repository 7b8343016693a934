//! The command line.

use anyhow::{Context, Result, bail, ensure};
use serde::{Deserialize, Serialize};

/// A known mistake, made on purpose to show that the checks find it.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub(crate) enum Sabotage {
    IdCursor,
    EarlyOffsets,
    NoFence,
    NoPosition,
}

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Options {
    pub(crate) seed: u64,
    pub(crate) seconds: u32,
    pub(crate) faults: Option<u32>,
    /// The kinds of fault to deal. With none, all are.
    pub(crate) only: Vec<String>,
    /// Events a second, from all writers together.
    pub(crate) rate: u32,
    /// Whether entries go to a batch handler.
    pub(crate) batches: bool,
    pub(crate) sabotage: Option<Sabotage>,
}

impl Options {
    pub(crate) fn parse(mut arguments: impl Iterator<Item = String>) -> Result<Self> {
        let mut options = Self {
            seed: fastrand::u32(..).into(),
            seconds: 60,
            faults: None,
            only: Vec::new(),
            rate: 500,
            batches: false,
            sabotage: None,
        };
        while let Some(name) = arguments.next() {
            let value = arguments.next().unwrap_or_default();
            let no_number = || format!("{name} takes a whole number, not `{value}`");
            match (name.as_str(), value.as_str()) {
                ("--seed", _) => options.seed = value.parse().with_context(no_number)?,
                ("--seconds", _) => options.seconds = value.parse().with_context(no_number)?,
                ("--faults", _) => options.faults = Some(value.parse().with_context(no_number)?),
                ("--only", _) => options.only = value.split(',').map(Into::into).collect(),
                ("--rate", _) => options.rate = value.parse().with_context(no_number)?,
                ("--handler", "each" | "batch") => options.batches = value == "batch",
                ("--sabotage", "id-cursor") => options.sabotage = Some(Sabotage::IdCursor),
                ("--sabotage", "early-offsets") => options.sabotage = Some(Sabotage::EarlyOffsets),
                ("--sabotage", "no-fence") => options.sabotage = Some(Sabotage::NoFence),
                ("--sabotage", "no-position") => options.sabotage = Some(Sabotage::NoPosition),
                _ => bail!("`{name} {value}` is not an option; see scripts/torture --help"),
            }
        }
        ensure!(options.rate > 0, "--rate must be positive");
        Ok(options)
    }
}
