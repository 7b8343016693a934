//! A view of a value that is safe to log.

use std::fmt;

use crate::Data;

/// Formats a value as `Debug` would, with `<sensitive>` for each sensitive field at any depth.
///
/// The value's own `Debug` is neither needed nor used.
pub struct Redacted<'a, T: Data>(&'a T);

impl<'a, T: Data> Redacted<'a, T> {
    /// Borrows `value` for formatting.
    #[must_use]
    pub fn new(value: &'a T) -> Self {
        Self(value)
    }
}

impl<T: Data> fmt::Debug for Redacted<'_, T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        T::avro_show(self.0, f)
    }
}

/// Stands in for a sensitive field.
pub struct Sensitive;

impl fmt::Debug for Sensitive {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("<sensitive>")
    }
}
