include!("../shop.rs");

/// Parcels that came back.
#[derive(Product)]
#[product(owner = Sales, topic = "returns", ordered_by = "order", classification = internal)]
#[product(retention = "30d", sunset = "2030-06-30")]
struct Returns;

fn main() {}
