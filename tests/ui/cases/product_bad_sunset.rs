include!("../shop.rs");

/// Parcels that came back.
#[derive(Product)]
#[product(owner = Sales, topic = "returns", ordered_by = "order", classification = internal)]
#[product(retention = "30d", deprecated = "Use refunds.", sunset = "2030-02-30")]
struct Returns;

fn main() {}
