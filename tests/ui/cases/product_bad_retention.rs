include!("../shop.rs");

/// Parcels that came back.
#[derive(Product)]
#[product(owner = Sales, topic = "returns", ordered_by = "order")]
#[product(retention = "a while", classification = internal)]
struct Returns;

fn main() {}
