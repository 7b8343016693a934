//! Bounds on the work that a schema or a datum can ask for.

/// Bounds on schemas and datums. Whatever encodes under some limits decodes under the same ones.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Limits {
    max_depth: usize,
    max_schema_bytes: usize,
    max_empty_values: usize,
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            max_depth: 64,
            max_schema_bytes: 1 << 20,
            max_empty_values: 4096,
        }
    }
}

impl Limits {
    /// Sets how many records, arrays and maps may nest in a datum. The default is 64.
    ///
    /// Each level takes stack. The default suits a 2 MB stack in a debug build; a limit in the
    /// thousands needs a larger one.
    #[must_use]
    pub const fn with_max_depth(mut self, levels: usize) -> Self {
        self.max_depth = levels;
        self
    }

    /// Sets the most text that a schema and its references may have together. The default is 1 MiB.
    #[must_use]
    pub const fn with_max_schema_bytes(mut self, bytes: usize) -> Self {
        self.max_schema_bytes = bytes;
        self
    }

    /// Sets how many values that take no bytes a datum may hold, beyond one for each of its bytes.
    /// The default is 4096.
    ///
    /// Such values are records with no fields, and nulls outside a union; a `None` takes a byte.
    /// Without this bound, a few bytes could declare billions of them.
    #[must_use]
    pub const fn with_max_empty_values(mut self, values: usize) -> Self {
        self.max_empty_values = values;
        self
    }

    /// See [`with_max_depth`](Self::with_max_depth).
    #[must_use]
    pub const fn max_depth(&self) -> usize {
        self.max_depth
    }

    /// See [`with_max_schema_bytes`](Self::with_max_schema_bytes).
    #[must_use]
    pub const fn max_schema_bytes(&self) -> usize {
        self.max_schema_bytes
    }

    /// See [`with_max_empty_values`](Self::with_max_empty_values).
    #[must_use]
    pub const fn max_empty_values(&self) -> usize {
        self.max_empty_values
    }
}
