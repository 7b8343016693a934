include!("../shop.rs");

/// A refund was ruled on.
#[derive(Event)]
#[event(product = Refunds, class = AdmissibilityOutcome)]
#[event(name = "com.acme.ruled", version = "1.0")]
struct Ruled(AdmissibilityOutcome<Refund>);

/// A ruling was wrong.
#[derive(Event)]
#[event(product = Refunds, class = Revision)]
#[event(name = "com.acme.revised", version = "1.0")]
struct Revised(Revision<Ruled>);

fn main() {}
