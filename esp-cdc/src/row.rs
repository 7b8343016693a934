//! A row's columns, by name.

use std::fmt;

use esp_core::{Error, ErrorKind};

use crate::column::Cell;
use crate::document::{Members, Schema};
use crate::encoding::Form;
use crate::{Encoding, FromColumn, Table};

/// The columns of a captured row, or of its primary key.
pub struct Row<'a> {
    columns: &'a Members<'a>,
    schema: Option<&'a Schema>,
    encodings: &'static [(&'static str, Encoding)],
    placeholder: &'static str,
}

impl<'a> Row<'a> {
    pub(crate) fn of<T: Table>(columns: &'a Members<'a>, schema: Option<&'a Schema>) -> Self {
        Self {
            columns,
            schema,
            encodings: T::ENCODINGS,
            placeholder: T::PLACEHOLDER,
        }
    }

    /// Reads a column.
    ///
    /// # Errors
    ///
    /// [`Invalid`](ErrorKind::Invalid) if the row has no such column, or its value cannot be a `T`
    /// exactly. The message names the column, and never shows its value.
    pub fn get<T: FromColumn>(&self, column: &str) -> Result<T, Error> {
        let invalid =
            |why: &str| Error::new(ErrorKind::Invalid, format!("column `{column}` {why}"));
        let json = self.columns.get(column);
        let json = json.ok_or_else(|| invalid("is not in the record"))?;
        let stated = self.schema.and_then(|it| it.of_field(column)).map(Form::of);
        let declared = self.encodings.iter().find(|(name, _)| *name == column);
        let form = stated.or(declared.map(|(_, encoding)| Form::Declared(*encoding)));
        let cell = Cell::new(json, form.unwrap_or(Form::Unstated), self.placeholder);
        T::from_cell(cell).map_err(invalid)
    }

    /// Whether it has this column, which a change from before the column was added does not.
    pub fn has(&self, column: &str) -> bool {
        self.columns.contains_key(column)
    }
}

/// Shows the columns' names, and no values.
impl fmt::Debug for Row<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_set().entries(self.columns.keys()).finish()
    }
}
