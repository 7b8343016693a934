//! The products and events that the tests share.

use esp_core::{Action, Event, Product, ProposedAction};

pub use crate::contexts::{Accounts, Support};

/// Every movement on an account.
#[derive(Product)]
#[product(owner = Accounts, topic = "movements", ordered_by = "account")]
#[product(retention = "30d", classification = internal)]
pub struct Movements;

/// Money arrived in an account.
#[derive(Event, Debug, Clone, PartialEq)]
#[event(product = Movements, class = StateChange, name = "test.deposited", version = "1.0")]
pub struct Deposited {
    #[event(subject)]
    pub account: String,
    pub cents: i64,
    #[event(sensitive)]
    pub memo: String,
}

pub fn deposited(account: &str, cents: i64) -> Deposited {
    Deposited {
        account: account.into(),
        cents,
        memo: String::new(),
    }
}

/// We decided to freeze an account.
#[derive(Event)]
#[event(product = Movements, class = Decision, name = "test.frozen", version = "1.0")]
pub struct Frozen {
    #[event(subject)]
    pub account: String,
}

/// What we notice about accounts.
#[derive(Product)]
#[product(owner = Accounts, topic = "signals", ordered_by = "account")]
#[product(retention = "7d", classification = internal, format = json)]
pub struct Signals;

/// An account was scored for risk.
#[derive(Event, Debug, Clone, PartialEq, serde::Serialize, serde::Deserialize)]
#[event(product = Signals, class = Observation, name = "test.scored", version = "1.0")]
pub struct Scored {
    #[event(subject)]
    pub account: String,
    pub score: f64,
}

pub fn scored(account: &str, score: f64) -> Scored {
    Scored {
        account: account.into(),
        score,
    }
}

/// Credits an account.
#[derive(Action, Debug, Clone, PartialEq)]
#[action(executor = Accounts, name = "test.credit")]
pub struct Credit {
    #[action(subject)]
    pub account: String,
    #[action(key)]
    pub case: String,
    pub cents: i64,
}

/// What support would like done.
#[derive(Product)]
#[product(owner = Support, topic = "proposals", ordered_by = "account", proposals)]
#[product(retention = "30d", classification = internal)]
pub struct Proposals;

/// Support would like an account credited.
#[derive(Event)]
#[event(product = Proposals, class = ProposedAction, name = "test.credit-proposed", version = "1.0")]
pub struct CreditProposed(pub ProposedAction<Credit>);

pub fn proposed(account: &str, case: &str, cents: i64) -> CreditProposed {
    let credit = Credit {
        account: account.into(),
        case: case.into(),
        cents,
    };
    CreditProposed(ProposedAction::new(credit, "goodwill"))
}

pub fn read_deposit(record: &esp_core::transport::Record) -> Deposited {
    use esp_core::__private::avro::{Limits, Reader, Schema};
    let reader = Reader::new(&Schema::of::<Deposited>().unwrap()).unwrap();
    reader
        .read(&record.value().unwrap()[5..], &Limits::default())
        .unwrap()
}
