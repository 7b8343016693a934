//! Letting a finding through on purpose.

use std::collections::BTreeSet;
use std::path::Path;

use esp_core::__private::setup::read_text;
use esp_core::{Error, ErrorKind};

/// The findings that a team has decided to live with.
///
/// Each is named by the token that its report prints, such as
/// `partitions-changed:orders.lifecycle:12`. There are no wildcards, so this one would not
/// also let 24 partitions through.
#[derive(Debug, Clone, Default)]
pub struct Acceptances(BTreeSet<String>);

impl Acceptances {
    /// Reads a file of tokens, one on a line. A `#` starts a comment.
    ///
    /// # Errors
    ///
    /// If it cannot be read, or a line is not a token. The message starts with the file and the line.
    pub fn read(file: impl AsRef<Path>) -> Result<Self, Error> {
        let (file, mut acceptances) = (file.as_ref(), Self::default());
        for (number, line) in (1..).zip(read_text(file)?.lines()) {
            let token = line.split_once('#').map_or(line, |(token, _)| token).trim();
            if !token.is_empty() {
                acceptances.add(token).map_err(|error| {
                    let message = format!("{}:{number}: {error}", file.display());
                    Error::new(ErrorKind::Invalid, message)
                })?;
            }
        }
        Ok(acceptances)
    }

    /// Accepts one more finding.
    ///
    /// # Errors
    ///
    /// If no finding could have this token.
    pub fn add(&mut self, token: &str) -> Result<(), Error> {
        if !token.contains(':') || !token.chars().all(is_token_character) {
            let message = format!(
                "{token:?} is not an acceptance: copy one from a report, such as \
                 partitions-changed:orders.lifecycle:12"
            );
            return Err(Error::new(ErrorKind::Invalid, message));
        }
        self.0.insert(token.to_owned());
        Ok(())
    }

    pub(super) fn has(&self, token: &str) -> bool {
        self.0.contains(token)
    }

    pub(super) fn other_than<'a>(&self, used: impl Iterator<Item = &'a str>) -> Vec<String> {
        let used: BTreeSet<_> = used.collect();
        let unused = self.0.iter().filter(|it| !used.contains(it.as_str()));
        unused.cloned().collect()
    }
}

/// Joins the parts into one word that a shell needs no quotes for.
pub(super) fn token(parts: [&str; 3]) -> String {
    let parts: Vec<_> = parts.into_iter().filter(|it| !it.is_empty()).collect();
    parts.join(":").replace(|c| !is_token_character(c), "-")
}

fn is_token_character(c: char) -> bool {
    c.is_alphanumeric() || "._-,:/%".contains(c)
}
