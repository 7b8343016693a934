include!("../shop.rs");

/// What was ordered on each day.
#[derive(Product)]
#[product(owner = Support, topic = "totals", ordered_by = "day", retention = "30d")]
#[product(classification = public, derived_from(Placed))]
#[product(transformation = "Counts.", processing_version = "1", quality = "Exact.")]
struct Totals;

fn main() {}
