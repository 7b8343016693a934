//! The bounded contexts that own the tests' products.

use esp_core::Context;

#[derive(Context)]
#[context(name = "accounts", team = "Accounts", contact = "accounts@example.com")]
pub struct Accounts;

#[derive(Context)]
#[context(name = "support", team = "Support", contact = "support@example.com")]
pub struct Support;

#[derive(Context)]
#[context(name = "risk", team = "Risk", contact = "risk@example.com")]
pub struct Risk;

#[derive(Context)]
#[context(name = "payments", team = "Payments", contact = "payments@example.com")]
pub struct Payments;

#[derive(Context)]
#[context(name = "treasury", team = "Treasury", contact = "treasury@example.com")]
pub struct Treasury;
