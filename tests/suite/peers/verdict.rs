//! What a reader makes of a record, in the form that the peers print and the vectors hold.

use std::collections::BTreeMap;

use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};

use super::payments::Payment;

#[derive(Debug, Clone, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Verdict {
    Accepted(Accepted),
    /// With the reason of the dead letter.
    Refused(String),
    Skipped,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Accepted {
    pub time: DateTime<Utc>,
    /// The key's principal, which is also the name of its files in `tests/vectors/keys`.
    pub signed_by: Option<String>,
    pub extensions: BTreeMap<String, String>,
    pub data: Payment,
}
