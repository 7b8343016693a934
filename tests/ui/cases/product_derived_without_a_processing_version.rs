include!("../shop.rs");

/// What was ordered on each day.
#[derive(Product)]
#[product(owner = Support, topic = "totals", ordered_by = "day", retention = "30d")]
#[product(classification = internal, derived_from(Placed))]
#[product(transformation = "Counts.", quality = "Exact.")]
struct Totals;

fn main() {}
