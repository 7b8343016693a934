include!("../shop.rs");

/// Parcels that came back.
#[derive(Product)]
#[product(owner = Sales, topic = "returns", ordered_by = "order", classification = internal)]
#[product(retention = "compacted", proposals)]
struct Returns;

fn main() {}
