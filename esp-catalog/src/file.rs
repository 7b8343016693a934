//! Reading and writing a catalog's text.

use std::path::Path;

use esp_core::{Error, ErrorKind};

use crate::Catalog;

impl Catalog {
    /// Reads a catalog's file. A byte order mark and CRLF line ends change nothing.
    ///
    /// # Errors
    ///
    /// If it cannot be read, or is not a catalog. The message starts with the file and the line.
    #[doc(hidden)]
    pub fn read(file: impl AsRef<Path>) -> Result<Self, Error> {
        let file = file.as_ref();
        Self::parse(&read_text(file)?, &file.display().to_string())
    }

    pub(crate) fn parse(text: &str, origin: &str) -> Result<Self, Error> {
        serde_json::from_str(text).map_err(|error| located(origin, &error))
    }

    /// The text of its file. The same catalog always gives the same text.
    pub fn to_json(&self) -> String {
        // Only a schema's own text could fail, and that was made from JSON.
        serde_json::to_string_pretty(self).unwrap_or_default() + "\n"
    }
}

/// Puts the place of a JSON error in front, as compilers do.
pub(crate) fn located(origin: &str, error: &serde_json::Error) -> Error {
    let (line, column, text) = (error.line(), error.column(), error.to_string());
    let place = format!(" at line {line} column {column}");
    let problem = text.strip_suffix(&place).unwrap_or(&text);
    let message = format!("{origin}:{}:{}: {problem}", line.max(1), column.max(1));
    Error::new(ErrorKind::Invalid, message)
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
