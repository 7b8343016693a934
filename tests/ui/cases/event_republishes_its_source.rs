include!("../shop.rs");

/// What was ordered on each day.
#[derive(Product)]
#[product(owner = Support, topic = "totals", ordered_by = "day", retention = "30d")]
#[product(classification = internal, derived_from(Placed))]
#[product(transformation = "Counts.", processing_version = "1", quality = "Exact.")]
struct Totals;

/// An order, again.
#[derive(Event)]
#[event(product = Totals, class = Observation, name = "com.acme.placed", version = "1.0")]
struct PlacedAgain {
    #[event(subject)]
    order: u64,
}

fn main() {}
