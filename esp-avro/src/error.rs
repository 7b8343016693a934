//! The one error type, which says where and why but never what.

use std::fmt;

/// A foreign schema can make a path as long as itself.
const MAX_PATH_BYTES: usize = 1024;

/// Why a schema or a datum was refused.
///
/// The message has the field's path and the cause. It never has a value or a map key from a
/// datum, so it is safe to log.
#[derive(Debug, Clone)]
pub struct Error(Box<Located>);

#[derive(Debug, Clone)]
struct Located {
    path: String,
    cause: Cause,
}

/// Only limits and text from schemas may be stored here; that keeps data out of logs.
#[derive(Debug, Clone, thiserror::Error)]
pub(crate) enum Cause {
    #[error("invalid schema: {0}")]
    Schema(String),
    #[error("the writer's schema cannot be read: {0}")]
    Incompatible(String),
    #[error("{0}")]
    Datum(&'static str),
    #[error("{0}")]
    Unmatched(&'static str),
    #[error("{0}")]
    Json(String),
    #[error("it was encrypted for the field `{0}`")]
    OtherField(String),
    #[error("the value is out of range for {0}")]
    OutOfRange(&'static str),
    #[error("too large: encoding takes {size} bytes, and the limit is {limit}")]
    TooLarge { size: usize, limit: usize },
    #[error("nested deeper than the limit of {0} (max_depth)")]
    TooDeep(usize),
    #[error("more values that take no bytes than the limit of {0} (max_empty_values)")]
    TooManyEmpty(usize),
    #[error("the decimal has more decimal places than its scale of {0}, and is never rounded")]
    Scale(u32),
    #[error("the decimal has more digits than its precision of {0}")]
    Precision(u32),
}

impl Error {
    /// The path of the field at fault, such as `lines[2].price`. `[*]` stands for a map's key, or
    /// for every item of an array. `None` if the fault is in no one field.
    #[must_use]
    pub fn field(&self) -> Option<&str> {
        Some(self.0.path.as_str()).filter(|path| !path.is_empty())
    }

    /// Whether [`encode`](crate::encode) refused a value because it passed `max_bytes`.
    #[must_use]
    pub fn is_too_large(&self) -> bool {
        matches!(self.0.cause, Cause::TooLarge { .. })
    }

    /// Whether the datum may be sound, and only the reader's type cannot hold what it says.
    #[must_use]
    pub fn is_beyond_reader(&self) -> bool {
        use Cause as C;
        matches!(
            self.0.cause,
            C::Incompatible(_) | C::Unmatched(_) | C::OutOfRange(_) | C::Scale(_) | C::Precision(_)
        )
    }

    #[cold]
    pub(crate) fn unmatched(reason: &'static str) -> Self {
        Cause::Unmatched(reason).into()
    }

    #[cold]
    pub(crate) fn schema(reason: impl Into<String>) -> Self {
        Cause::Schema(reason.into()).into()
    }

    #[cold]
    pub(crate) fn datum(reason: &'static str) -> Self {
        Cause::Datum(reason).into()
    }

    #[cold]
    pub(crate) fn in_field(mut self, name: &str) -> Self {
        if !self.0.path.is_empty() && !self.0.path.starts_with('[') {
            self.0.path.insert(0, '.');
        }
        let path = &mut self.0.path;
        path.insert_str(0, &clip(name));
        if path.len() > MAX_PATH_BYTES {
            path.truncate(path.floor_char_boundary(MAX_PATH_BYTES));
            path.push('…');
        }
        self
    }

    #[cold]
    pub(crate) fn in_item(self, index: usize) -> Self {
        self.in_field(&format!("[{index}]"))
    }

    #[cold]
    pub(crate) fn in_any_item(self) -> Self {
        self.in_field("[*]")
    }
}

impl From<Cause> for Error {
    #[cold]
    fn from(cause: Cause) -> Self {
        let path = String::new();
        Self(Box::new(Located { path, cause }))
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(path) = self.field() {
            write!(f, "field `{path}`: ")?;
        }
        self.0.cause.fmt(f)
    }
}

impl std::error::Error for Error {}

/// Adds a field's name to the path of an error on its way out.
#[inline]
pub fn in_field<T>(result: Result<T, Error>, name: &str) -> Result<T, Error> {
    result.map_err(|error| error.in_field(name))
}

/// Makes text from a foreign schema fit for a log line.
pub(crate) fn clip(text: &str) -> String {
    let mut characters = text.escape_debug();
    let mut clipped: String = characters.by_ref().take(160).collect();
    if characters.next().is_some() {
        clipped.push('…');
    }
    clipped
}
