//! The legacy topic, and the two owned streams that replace it.

use esp_core::{Context, Event, Product};
use esp_core::{ForeignEvent, ForeignId, ForeignRecord, Json};
use serde::Deserialize;

/// A record of the topic that every system writes to. Nobody can say what a missing field means,
/// or whether a field is news or only the sender's own old copy.
#[derive(Deserialize)]
pub(crate) struct CustomerUpdate {
    pub(crate) message_id: String,
    pub(crate) system: System,
    pub(crate) customer: String,
    /// The version of the sender's own row.
    pub(crate) version: u64,
    pub(crate) email: Option<String>,
    pub(crate) marketing: Option<bool>,
}

#[derive(Clone, Copy, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum System {
    /// Where staff keep contact details.
    Crm,
    /// Where customers give and withdraw consent.
    Digital,
}

impl ForeignEvent for CustomerUpdate {
    type Format = Json;
    const TOPIC: &str = "customer-updates";

    fn identify(&self, _: &ForeignRecord<'_>) -> Option<ForeignId> {
        Some(ForeignId::new(&self.message_id, &self.customer))
    }
}

#[derive(Context)]
#[context(
    name = "customer-profile",
    team = "Profile",
    contact = "profile@example.com"
)]
pub(crate) struct CustomerProfile;

/// Who a customer is, and how to reach them. It says nothing of whether we may.
#[derive(Product)]
#[product(owner = CustomerProfile, topic = "customer-profile-events", ordered_by = "customer")]
#[product(retention = "30d", classification = internal, translated_from("customer-updates"))]
pub(crate) struct Profiles;

/// We recorded a new email address for a customer.
#[derive(Event)]
#[event(product = Profiles, class = StateChange)]
#[event(name = "com.acme.customer.email-changed", version = "1.0")]
pub(crate) struct EmailChanged {
    #[event(subject)]
    pub(crate) customer: String,
    #[event(sensitive)]
    pub(crate) email: String,
}

#[derive(Context)]
#[context(
    name = "consent-management",
    team = "Consent",
    contact = "consent@example.com"
)]
pub(crate) struct ConsentManagement;

/// What each customer allows us to do. No other stream has a say in that.
#[derive(Product)]
#[product(owner = ConsentManagement, topic = "customer-consent-events", ordered_by = "customer")]
#[product(retention = "30d", classification = internal, translated_from("customer-updates"))]
pub(crate) struct Consents;

/// A customer gave or withdrew their consent to marketing. It holds from now on.
#[derive(Event)]
#[event(product = Consents, class = StateChange)]
#[event(name = "com.acme.consent.changed", version = "1.0")]
pub(crate) struct ConsentChanged {
    #[event(subject)]
    pub(crate) customer: String,
    pub(crate) marketing: bool,
}
