//! Reading and writing a catalog's text.

use std::path::Path;

use esp_core::__private::setup::read_text;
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
