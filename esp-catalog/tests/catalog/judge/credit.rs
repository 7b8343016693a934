//! Catalogs with the library's own content: a proposal, and a revision.

use esp_catalog::Catalog;
use esp_core::{Action, Actor, Deployment, Event, Producer, Product, ProposedAction, Revision};

use crate::shop::{Billing, OrderLifecycle, OrderManagement, OrderPlaced, Support, order_producer};

/// Pays an amount back to a customer.
#[derive(Action)]
#[action(executor = Billing, name = "com.acme.credit.issue")]
struct IssueCredit {
    #[action(subject, key)]
    account: String,
    #[action(key)]
    invoice: String,
    cents: i64,
}

/// What support would like billing to do.
#[derive(Product)]
#[product(owner = Support, topic = "support.for-billing", ordered_by = "account", proposals)]
#[product(retention = "30d", classification = internal, readers("billing"))]
struct Proposals;

/// Support thinks that a customer is owed a credit.
#[derive(Event)]
#[event(product = Proposals, class = ProposedAction, name = "com.acme.credit.proposed", version = "1.0")]
struct CreditProposed(ProposedAction<IssueCredit>);

/// An order was recorded wrongly.
#[derive(Event)]
#[event(product = OrderLifecycle, class = Revision, name = "com.acme.order.revised", version = "1.0")]
struct OrderRevised(Revision<OrderPlaced>);

pub(super) fn support() -> Catalog {
    let producer = Producer::<Support>::builder(&Deployment::new(), Actor::service("support"));
    Catalog::of::<Support>("support", &[&producer.publishes::<CreditProposed>()]).unwrap()
}

pub(super) fn revised_orders() -> Catalog {
    let producer = order_producer(&Deployment::new()).publishes::<OrderRevised>();
    Catalog::of::<OrderManagement>("orders", &[&producer]).unwrap()
}

/// The catalog as it is exported once a text in its declarations has changed.
pub(super) fn replacing(catalog: &Catalog, old: &str, new: &str) -> Catalog {
    let text = catalog.to_json();
    assert!(text.contains(old), "{old:?} is not in {text}");
    serde_json::from_str(&text.replace(old, new)).unwrap()
}
