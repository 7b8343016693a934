//! The lowest floor: the driver, sessions, migrations, and the records that every floor above keeps.

pub(crate) mod database;
pub(crate) mod intervention;
pub(crate) mod migrations;
pub(crate) mod page;
pub(crate) mod recoveries;
pub(crate) mod wiping;
