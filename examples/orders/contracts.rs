//! What the teams declare. In a real estate, each context's part is in a crate of its own.

use esp_core::{Action, Context, Data, Event, Product, ProposedAction};
use rust_decimal::Decimal;
use uuid::Uuid;

#[derive(Context)]
#[context(
    name = "order-management",
    team = "Orders",
    contact = "orders@example.com"
)]
pub(crate) struct OrderManagement;

/// Every accepted step in an order's life.
#[derive(Product)]
#[product(owner = OrderManagement, topic = "orders.lifecycle", ordered_by = "order")]
#[product(retention = "30d", classification = internal)]
pub(crate) struct OrderLifecycle;

/// The customer confirmed the order and we accepted it. Payment may still fail.
#[derive(Event)]
#[event(product = OrderLifecycle, class = StateChange)]
#[event(name = "com.acme.order.placed", version = "1.0")]
pub(crate) struct OrderPlaced {
    #[event(subject)]
    pub(crate) order_id: Uuid,
    /// Gross, with tax.
    pub(crate) total: Money,
    #[event(sensitive)]
    pub(crate) email: String,
}

/// We decided to give the customer their money back.
#[derive(Event)]
#[event(product = OrderLifecycle, class = Decision)]
#[event(name = "com.acme.order.refund-approved", version = "1.0")]
pub(crate) struct RefundApproved {
    #[event(subject)]
    pub(crate) order_id: Uuid,
    pub(crate) amount: Money,
}

/// An amount in one currency.
#[derive(Data)]
#[data(name = "com.acme.Money")]
pub(crate) struct Money {
    #[data(scale = 2)]
    pub(crate) amount: Decimal,
    /// ISO 4217.
    pub(crate) currency: String,
}

#[derive(Context)]
#[context(name = "billing", team = "Billing", contact = "billing@example.com")]
pub(crate) struct Billing;

/// Pays an amount back to the customer who placed an order.
#[derive(Action)]
#[action(executor = Billing, name = "com.acme.refund.issue")]
pub(crate) struct IssueRefund {
    #[action(subject, key)]
    pub(crate) order_id: Uuid,
    pub(crate) amount: Money,
}

#[derive(Context)]
#[context(name = "support", team = "Support", contact = "support@example.com")]
pub(crate) struct Support;

/// What the support agent would like to do for customers.
#[derive(Product)]
#[product(owner = Support, topic = "support.refund-proposals", ordered_by = "order", proposals)]
#[product(retention = "30d", classification = internal)]
pub(crate) struct RefundProposals;

/// The support agent thinks that a customer should be refunded.
#[derive(Event)]
#[event(product = RefundProposals, class = ProposedAction)]
#[event(name = "com.acme.refund.proposed", version = "1.0")]
pub(crate) struct RefundProposed(pub(crate) ProposedAction<IssueRefund>);
