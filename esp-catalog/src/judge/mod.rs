//! Judging catalogs: one against its predecessor with [`check()`], and many together with [`lint()`].
//!
//! Both are plain functions of the catalogs and the day. `docs/guides/checks.md` lists their rules.

mod acceptances;
mod check;
mod entry;
mod lint;
mod obstacles;

pub use acceptances::Acceptances;
pub use check::{CheckReport, check};
pub use lint::{LintReport, lint};
