//! What writers know of their transactions, kept outside the database that is under test.
//!
//! Each line is one unbuffered write, so the kernel has it even if SIGKILL comes next.

use std::collections::HashMap;
use std::fs::{self, File};
use std::io::Write;
use std::ops::Range;
use std::path::Path;

use anyhow::Result;
use esp_torture::chronicle::{Time, now};
use esp_torture::history::{Commit, Fate, Number};

const EXTENSION: &str = "journal";

pub(crate) struct Journal(File);

impl Journal {
    pub(crate) fn create(directory: &Path, incarnation: u32) -> Result<Self> {
        let path = directory.join(format!("{incarnation}.{EXTENSION}"));
        Ok(Self(File::create_new(path)?))
    }

    /// Replaces what was noted about these events before.
    pub(crate) fn note(&mut self, numbers: &Range<Number>, fate: Fate) -> Result<()> {
        let line = serde_json::to_string(&(numbers, fate, now()))? + "\n";
        Ok(self.0.write_all(line.as_bytes())?)
    }
}

pub(crate) fn read_all(directory: &Path) -> Result<(HashMap<Number, Fate>, Vec<Commit>)> {
    let (mut fates, mut commits) = (HashMap::new(), Vec::<Commit>::new());
    for entry in fs::read_dir(directory)? {
        let path = entry?.path();
        if path.extension().is_none_or(|found| found != EXTENSION) {
            continue;
        }
        let text = fs::read_to_string(path)?;
        // A kill can cut a write short at a page boundary. Nothing was done on the strength of it.
        for line in text
            .split_inclusive('\n')
            .filter(|line| line.ends_with('\n'))
        {
            let (numbers, fate, at): (Range<Number>, Fate, Time) = serde_json::from_str(line)?;
            fates.extend(numbers.clone().map(|number| (number, fate)));
            // A writer has one transaction at a time.
            match (fate, commits.last_mut()) {
                (Fate::Unknown, _) => commits.push(Commit {
                    numbers,
                    sent: at,
                    acknowledged: None,
                }),
                (Fate::Committed, Some(commit)) => commit.acknowledged = Some(at),
                _ => {}
            }
        }
    }
    Ok((fates, commits))
}
