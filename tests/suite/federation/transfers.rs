//! A signed Avro product, whose event has two fields that only the schema tells apart.

use esp_core::transport::Record;
use esp_core::{Actor, Deployment, Draft, Event, Producer, Product};
use esp_outbox::{HandlerError, Projection};

use super::sites::*;
use crate::contracts::Accounts;
use crate::log::record_of;

/// Money that left an account.
#[derive(Product)]
#[product(owner = Accounts, topic = "transfers", ordered_by = "account", signed)]
#[product(retention = "30d", classification = internal)]
pub struct Transfers;

/// Money left an account, for a fee.
#[derive(Event)]
#[event(product = Transfers, class = StateChange, name = "test.transferred", version = "1.0")]
pub struct Transferred {
    #[event(subject)]
    pub account: String,
    pub cents: i64,
    pub fee: i64,
}

/// Money left an account, for a fee.
#[derive(Event)]
#[event(product = Transfers, class = StateChange, name = "test.transferred", version = "1.1")]
pub struct Swapped {
    #[event(subject)]
    pub account: String,
    pub fee: i64,
    pub cents: i64,
}

pub struct Owner(Producer<Accounts>);

impl Owner {
    pub async fn new(sites: &Sites, deployment: &Deployment) -> Self {
        let actor = Actor::service("ledger");
        Self(sites.producer::<_, Transferred>(deployment, actor).await)
    }

    /// The fee is always 1.
    pub fn draft(&self, account: &str, cents: i64) -> Draft<Transferred> {
        self.0.event(Transferred {
            account: account.into(),
            cents,
            fee: 1,
        })
    }

    pub async fn transfer(&self, account: &str, cents: i64) -> Record {
        record_of(self.draft(account, cents)).await
    }
}

pub async fn journal_transfer(
    event: &Envelope<Transferred>,
    mut cx: Projection<'_, Db>,
) -> Result<(), HandlerError> {
    let it = event.data();
    Ok(note(cx.db(), &format!("{} {}+{}", it.account, it.cents, it.fee)).await?)
}
