include!("../shop.rs");

/// A refund was ruled on.
#[derive(Event)]
#[event(product = Refunds, class = AdmissibilityOutcome)]
#[event(name = "com.acme.ruled", version = "1.0")]
struct Ruled(AdmissibilityOutcome<Refund>);

fn publish(sales: Producer<Sales>, ruled: Ruled) {
    let _ = sales.event(ruled);
}

fn main() {}
