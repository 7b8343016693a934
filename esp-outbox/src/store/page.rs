//! Reading a listing in parts.

/// Which part of a listing to read. Listings are in order of id: rising, unless one has the newest first.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Page {
    pub(crate) after: i64,
    pub(crate) size: usize,
}

impl Page {
    /// The first `size` entries.
    pub fn first(size: usize) -> Self {
        Self { after: 0, size }
    }

    /// The same number of entries, starting after the one with this id.
    #[must_use]
    pub fn after(self, id: i64) -> Self {
        Self { after: id, ..self }
    }

    /// Where it starts in a listing that has the newest first.
    pub(crate) fn before(self) -> i64 {
        if self.after == 0 {
            i64::MAX
        } else {
            self.after
        }
    }
}
