//! One event type through its history.

use esp_core::Event;

use crate::contracts::Movements;

/// Money left an account, and a fee beside it.
#[derive(Event, Debug, PartialEq)]
#[event(product = Movements, class = StateChange, name = "test.sent", version = "1.0")]
pub struct SentV1 {
    #[event(subject)]
    pub account: String,
    pub cents: i64,
    pub fee: i64,
}

/// Money left an account, and a fee beside it.
#[derive(Event, Debug, PartialEq)]
#[event(product = Movements, class = StateChange, name = "test.sent", version = "1.1")]
pub struct SentV1_1 {
    #[event(default = "EUR")]
    pub currency: String,
    #[event(subject)]
    pub account: String,
    pub cents: i64,
    pub fee: i64,
    pub reference: Option<String>,
}

/// Money left an account. The amount includes the fee.
#[derive(Event, Debug, PartialEq)]
#[event(product = Movements, class = StateChange, name = "test.sent", version = "2.0")]
pub struct SentV2 {
    #[event(subject)]
    pub account: String,
    pub gross: i64,
}

/// An account's balance went down by this signed amount.
#[derive(Event, Debug, PartialEq)]
#[event(product = Movements, class = StateChange, name = "test.sent", version = "3.0")]
pub struct SentV3 {
    #[event(subject)]
    pub account: String,
    pub change: i64,
}

pub fn v1(account: &str, cents: i64, fee: i64) -> SentV1 {
    SentV1 {
        account: account.into(),
        cents,
        fee,
    }
}

pub fn v2(account: &str, gross: i64) -> SentV2 {
    SentV2 {
        account: account.into(),
        gross,
    }
}

pub fn v2_as_v1(new: &SentV2) -> SentV1 {
    v1(&new.account, new.gross - 1, 1)
}

pub fn v1_to_v2(old: SentV1) -> SentV2 {
    v2(&old.account, old.cents + old.fee)
}

pub fn v2_to_v3(old: SentV2) -> SentV3 {
    SentV3 {
        account: old.account,
        change: -old.gross,
    }
}
