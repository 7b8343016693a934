//! Reading what an operator gives a process: variables and text files.

use std::env::{self, VarError};
use std::path::Path;

use crate::{Error, ErrorKind};

/// The variable that lists Kafka's brokers.
pub const KAFKA_BROKERS: &str = "ESP_KAFKA_BROKERS";
/// The variable that names a file of librdkafka settings.
pub const KAFKA_CONFIG: &str = "ESP_KAFKA_CONFIG";
/// The variable that holds the schema registry's URL.
pub const REGISTRY_URL: &str = "ESP_REGISTRY_URL";

/// A setting that is blank is as good as unset.
pub fn given(value: Option<&str>) -> Option<&str> {
    value.map(str::trim).filter(|value| !value.is_empty())
}

/// An environment variable, if it is [`given`].
pub fn variable(name: &str) -> Result<Option<String>, Error> {
    match env::var(name) {
        // That error quotes the value, which may hold a password.
        Err(VarError::NotUnicode(_)) => Err(Error::config(format!("{name} is not UTF-8 text"))),
        value => Ok(given(value.ok().as_deref()).map(str::to_owned)),
    }
}

/// Reads UTF-8, or the UTF-16 that Windows PowerShell redirects to, without a byte order mark and
/// with every kind of line end as `\n`.
pub fn read_text(file: &Path) -> Result<String, Error> {
    let bytes = std::fs::read(file).map_err(|cause| {
        let kind = match cause.kind() {
            std::io::ErrorKind::NotFound => ErrorKind::NotFound,
            _ => ErrorKind::Config,
        };
        Error::new(kind, format!("cannot read {}", file.display())).caused_by(cause)
    })?;
    let text = decode(&bytes).map(|text| text.replace("\r\n", "\n").replace('\r', "\n"));
    text.map_err(|line| {
        let message = format!("{}:{line}: this is not UTF-8 text", file.display());
        Error::new(ErrorKind::Invalid, message)
    })
}

/// Fails with the line of the first bad byte.
fn decode(bytes: &[u8]) -> Result<String, usize> {
    let line_after = |text: &str| text.matches('\n').count() + 1;
    let (unit, rest): (fn([u8; 2]) -> u16, _) = match bytes {
        [0xFF, 0xFE, rest @ ..] => (u16::from_le_bytes, rest),
        [0xFE, 0xFF, rest @ ..] => (u16::from_be_bytes, rest),
        [0xEF, 0xBB, 0xBF, rest @ ..] | rest => {
            let valid = || rest.utf8_chunks().next().map_or("", |chunk| chunk.valid());
            return String::from_utf8(rest.to_vec()).or(Err(line_after(valid())));
        }
    };
    let ((pairs, odd), mut text) = (rest.as_chunks(), String::new());
    for character in char::decode_utf16(pairs.iter().copied().map(unit)) {
        text.push(character.map_err(|_| line_after(&text))?);
    }
    if odd.is_empty() {
        Ok(text)
    } else {
        Err(line_after(&text))
    }
}
